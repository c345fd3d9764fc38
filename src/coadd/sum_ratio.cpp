#include "coadd/sum_ratio.hpp"

#include <array>
#include <numbers>
#include <numeric>

#include "filters/algebra/polynomial.hpp"
#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::coaddition {
namespace {

using filters::Cutout;
using filters::for_square;

constexpr Index kRipplePatchHalf = 15;

// Less its sky, in units of `noise`.
std::vector<Cutout> patches_of(const Job& job, const AlignedFrame& frame, double noise) {
  const Shape shape = frame.image.shape();
  const std::vector<filters::Pixel> places = filters::sky_grid(shape);
  std::vector<Cutout> patches = filters::cut(job, {frame.image}, places, kRipplePatchHalf);
  const filters::UnitAxis across(shape.width);
  const filters::UnitAxis down(shape.height);
  for (std::size_t i = 0; i < places.size(); ++i) {
    for_square(kRipplePatchHalf, [&](Index x, Index y) {
      const double sky = filters::evaluate(
          frame.sky, filters::terms_at(across(places[i].x + x), down(places[i].y + y)));
      float& pixel = patches[i].about(x, y);
      pixel = static_cast<float>((pixel - sky) / (frame.scale * noise));
    });
  }
  return patches;
}

// 1 on blank sky, or on a crowd's darker half, and 0 on stars, hits and missing pixels. It falls
// smoothly, as an edge would make ripples of its own.
Cutout blankness_of(const Cutout& one, const Cutout& other) {
  constexpr std::array kBlur = {1 / 16.0F, 4 / 16.0F, 6 / 16.0F, 4 / 16.0F, 1 / 16.0F};
  constexpr Index kReach = 2;
  constexpr double kSkyShare = 0.25;
  constexpr double kLeastStar = 3;  // In deviations. The sum has a noise of its own.
  Cutout light = Cutout::reaching(one.half() - kReach);
  for_square(light.half(), [&](Index x, Index y) {
    for_square(kReach, [&](Index dx, Index dy) {
      light.about(x, y) += kBlur[dx + kReach] * kBlur[dy + kReach] *
                           (one.about(x + dx, y + dy) + other.about(x + dx, y + dy));
    });
  });
  const double sky = filters::quantile(light.pixels, kSkyShare);
  const double star = std::max(kLeastStar, filters::median(light.pixels) - sky);
  for (float& pixel : light.pixels) {
    const double square = std::pow(std::fdim(pixel, sky) / star, 2);
    pixel = std::isfinite(square) ? static_cast<float>(1 / (1 + square * square)) : 0;
  }
  return light;
}

// Ripples of a range of wavenumbers, in half waves across a patch.
struct Band {
  double power() const { return std::pow(filters::clipped_deviation(ripples), 2); }
  double squared_wavenumber() const { return squares / static_cast<double>(ripples.size()); }

  int least;
  int end;
  std::vector<float> ripples = {};  // Scaled so that white noise keeps its deviation.
  double squares = 0;
};

// The cosine transform of a difference's blank part. It takes little from what is smooth.
void add_ripples(const Cutout& one, const Cutout& other, std::span<Band> bands) {
  constexpr double kLeastBlank = 0.25;
  const Cutout blank = blankness_of(one, other);
  const auto weighted = [&](Index x, Index y, double level) {
    const double weight = blank.about(x, y);
    return weight > 0 ? weight * (one.about(x, y) - other.about(x, y) - level) : 0;
  };
  const double area =
      std::inner_product(blank.pixels.begin(), blank.pixels.end(), blank.pixels.begin(), 0.0);
  if (area < kLeastBlank * static_cast<double>(blank.pixels.size())) return;
  double mean = 0;
  for_square(blank.half(),
             [&](Index x, Index y) { mean += blank.about(x, y) * weighted(x, y, 0) / area; });
  const Index side = blank.side;
  const int end = bands.back().end;
  Image<double> waves(side, end);
  for (Index i = 0; i < waves.size(); ++i) {
    const Index phase = i / side * (2 * (i % side) + 1);
    waves.data()[i] =
        std::cos(std::numbers::pi * static_cast<double>(phase) / static_cast<double>(2 * side));
  }
  for (int across = 1; across < end; ++across) {
    std::vector<double> rows(side);
    for_square(blank.half(), [&](Index x, Index y) {
      rows[y + blank.half()] += waves.row(across)[x + blank.half()] * weighted(x, y, mean);
    });
    for (int down = 1; down < end; ++down) {
      const int square = across * across + down * down;
      for (Band& band : bands) {
        if (square < band.least * band.least || square >= band.end * band.end) continue;
        const double sum = std::inner_product(rows.begin(), rows.end(), waves.row(down), 0.0);
        band.ripples.push_back(static_cast<float>(2 * sum / std::sqrt(area)));
        band.squares += square;
      }
    }
  }
}

// The power of the broadest ripples, if it falls off through both bands as a Gaussian's does.
double power_of_broadest(const Band& broad, const Band& fine) {
  const double reach =
      broad.squared_wavenumber() / (fine.squared_wavenumber() - broad.squared_wavenumber());
  return broad.power() * std::pow(broad.power() / fine.power(), reach);
}

}  // namespace

// The broadest ripples themselves would have the fringes and clouds by which frames differ. Those
// of 5 to 18 pixels tell best, but in a crowd they have what unlike seeing leaves of the stars.
// Those of 3 to 5 pixels do not.
double sum_ratio_of(const Job& job, const AlignedFrame& one, const AlignedFrame& other) {
  constexpr std::size_t kFewestRipples = 96;
  constexpr double kMostOverFine = 1.5;
  const double noise = std::hypot(one.noise, other.noise);
  const std::vector<Cutout> ours = patches_of(job, one, noise);
  const std::vector<Cutout> theirs = patches_of(job, other, noise);
  std::array bands = {Band{3, 6}, Band{6, 10}, Band{10, 14}, Band{14, 18}};
  for (std::size_t i = 0; i < ours.size(); ++i) add_ripples(ours[i], theirs[i], bands);
  if (bands[0].ripples.size() < kFewestRipples) return NAN;
  const double usual = power_of_broadest(bands[0], bands[1]);
  const double fine = power_of_broadest(bands[2], bands[3]);
  return usual < kMostOverFine * fine ? usual : fine;
}

}  // namespace etendue::coaddition
