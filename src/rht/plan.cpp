#include "rht/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/math.hpp"
#include "core/pixels.hpp"
#include "rht/options.hpp"

namespace etendue {

std::vector<double> rht_angles(const RhtOptions& options) {
  validate(options);
  constexpr double kPi = std::numbers::pi;
  const double count = std::ceil(kPi * (options.wlen - 1) / std::numbers::sqrt2);
  const double step = (options.drht ? 2 * kPi : kPi) / count;
  std::vector<double> angles(static_cast<std::size_t>(count));
  for (std::size_t k = 0; k < angles.size(); ++k) angles[k] = static_cast<double>(k) * step;
  return angles;
}

namespace filaments {
namespace {

struct Offset {
  int dx;
  int dy;
};
using Offsets = std::vector<Offset>;

// At 30 degrees and its like, the last bit of a product decides: keep these operations as they are.
Offsets clark_line(const std::vector<int>& disc, double angle) {
  const int radius = disc.front();
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  Offsets line;
  for (int dy = -radius; dy <= radius; ++dy) {
    int first = -disc[std::abs(dy)];
    int last = -first;
    if (std::abs(cosine) > 0.01) {  // Look only near the crossing.
      const double crossing = -dy * sine / cosine;
      const double reach = 0.5 / std::abs(cosine) + 1;
      first = std::max(first, static_cast<int>(crossing - reach));
      last = std::min(last, static_cast<int>(crossing + reach));
    }
    for (int dx = first; dx <= last; ++dx) {
      if (std::abs(dx * cosine + dy * sine) <= 0.5) line.push_back({dx, dy});
    }
  }
  return line;
}

void keep_ray(Offsets& line, int k, int angles) {
  const int half = angles / 2;
  std::erase_if(line, [&](Offset p) {
    return (k < half ? p.dx < 0 : p.dx > 0) || (k == 0 && p.dy >= 0) || (k == half && p.dy <= 0);
  });
}

Offsets juvela_line(int radius, double angle) {
  Offsets line;
  for (int step = -radius; step <= radius; ++step) {
    line.push_back({static_cast<int>(std::floor(0.5 - step * std::sin(angle))),
                    static_cast<int>(std::floor(0.5 + step * std::cos(angle)))});
  }
  return line;
}

std::vector<Offsets> all_lines(const RhtOptions& options, const std::vector<double>& angles) {
  const int radius = options.wlen / 2;
  const std::vector<int> disc = disc_half_widths(radius);
  const int count = static_cast<int>(angles.size());
  std::vector<Offsets> lines;
  for (int k = 0; k < count; ++k) {
    lines.push_back(options.method == RhtMethod::juvela ? juvela_line(radius, angles[k])
                                                        : clark_line(disc, angles[k]));
    if (options.drht) keep_ray(lines.back(), k, count);
  }
  return lines;
}

int largest_count_without_power(const RhtOptions& options, int length) {
  // 0.6 * 35 is meant to be 21, however it rounds.
  if (options.method == RhtMethod::juvela) return static_cast<int>(options.thresh * length + 1e-9);
  int count = 0;
  while (count < length && (count + 1.0) / length - options.thresh <= 0) ++count;
  return count;
}

}  // namespace

std::vector<int> disc_half_widths(int radius) {
  std::vector<int> half_widths;
  for (int dy = 0; dy <= radius; ++dy) {
    half_widths.push_back(static_cast<int>(std::sqrt(radius * radius - dy * dy)));
  }
  return half_widths;
}

Plan::Plan(const RhtOptions& chosen, PixelType type)
    : options(chosen), radius(chosen.wlen / 2), pixel(PixelType::float64) {
  const std::vector<double> theta = rht_angles(options);
  const int count = static_cast<int>(theta.size());
  const bool juvela = options.method == RhtMethod::juvela;

  mean_disc = disc_half_widths(options.smr);
  erosion_disc = disc_half_widths(juvela ? 0 : radius);
  for (int dy = -options.smr; dy <= options.smr; ++dy) mean_area += 2 * mean_disc[std::abs(dy)] + 1;
  if (juvela || type == PixelType::float32) pixel = PixelType::float32;
  // Doubles add integers of up to 32 bits exactly.
  if (is_float(type) || size_of(type) > 4) sum_error = 0x1p-52 * mean_area * mean_area;

  const std::vector<Offsets> offsets = all_lines(options, theta);
  double largest_power = 0;
  int largest_floor = 0;
  int largest_excess = 1;
  for (int k = 0; k < count; ++k) {
    const int length = static_cast<int>(offsets[k].size());
    lengths_.push_back(length);
    floors_.push_back(largest_count_without_power(options, length));
    largest_power = std::max(largest_power, power(k, length - floors_[k]));
    largest_floor = std::max(largest_floor, floors_[k]);
    largest_excess = std::max(largest_excess, length - floors_[k]);
  }
  excess_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(largest_excess)));
  const int largest = std::max(largest_floor, largest_excess);
  count_bits = largest < 64 ? 6 : largest < 256 ? 8 : 11;
  // A term has to fit a float's mantissa, and the sum a word.
  if (largest_power > 0) sum_scale = 0.99 * std::min(0x1p23, 0x1p32 / count) / largest_power;

  const auto place = [&](Offset p) { return 4 * ((p.dy + radius) * tile_pitch() + p.dx + radius); };
  const int zeros = place({-radius, radius + 1});
  for (int k = 0; k < count; ++k) {
    for (const Offset p : offsets[k]) taps.push_back(place(p));
    taps.resize(round_up(std::ssize(taps), kTapsPerStep), zeros);

    const double cut = juvela ? 0 : std::max(options.thresh * lengths_[k] - floors_[k], 0.0);
    const double gain = 1.0 / lengths_[k] / kExcessUnit;
    const auto line = [&](double phase) {
      return Line{static_cast<int>(ceil_div(lengths_[k], kTapsPerStep)),
                  (1 << count_bits) - floors_[k],
                  static_cast<float>(cut * kExcessUnit),
                  static_cast<float>(gain * sum_scale),
                  static_cast<float>(gain * std::cos(phase)),
                  static_cast<float>(gain * std::sin(phase))};
    };
    lines.push_back(line(2 * theta[k]));
    if (options.drht) ray_lines.push_back(line(theta[k]));
  }
  taps.resize(taps.size() + kTapsPerStep, zeros);
}

double Plan::power(int angle, int excess) const {
  if (excess == 0) return 0;
  const double length = lengths_[angle];
  if (options.method == RhtMethod::juvela) return excess / length;
  return (floors_[angle] + excess) / length - options.thresh;
}

}  // namespace filaments
}  // namespace etendue
