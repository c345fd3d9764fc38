#include "neutron/spots/likeness.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "filters/robust.hpp"

namespace etendue::neutron {
namespace {

constexpr double kWidestGain = 2.5;    // Beyond it, either way, one of two frames had no beam.
constexpr double kLeastContrast = 10;  // Deviations between two levels that can show an offset.
constexpr Index kBrightStep = 4;       // So few of the bright samples are enough to match levels.
constexpr float kStandOut = 5;         // Deviations by which a sample disagrees.

// A neighbour is passed over if this share of samples disagree, and so many times the best's.
constexpr double kOddShare = 0.12;
constexpr double kOddFactor = 3;

// Hits are bright and cover little. Anything more means that the scene has changed.
constexpr double kMostBright = 0.15;
constexpr double kMostDark = 0.005;
constexpr double kMostBroad = 0.005;        // Bright at both of a sample's pixels,
constexpr double kBroadestHits = 1200;      // or so many pixels of a small frame,
constexpr double kMostMovedIfBroad = 0.12;  // if at most this is darker than two others.
constexpr float kMostNoiseRatio = 2;        // Along time, over that within the frame.

// A neighbour at the frame's level.
struct Witness {
  float operator()(float pixel) const { return pixel * gain + offset; }

  int slot = 0;
  float gain = 1;
  float offset = 0;
};

// The frame's dark parts and its bright ones, told apart by each sample's second pixel.
std::array<std::vector<const TimeSample*>, 2> dark_and_bright(std::span<const TimeSample> samples) {
  std::vector<float> levels;
  levels.reserve(samples.size());
  for (const TimeSample& sample : samples) levels.push_back(sample.pairs[0][1]);
  const double middle = filters::median(levels);
  const double low = filters::quantile(std::move(levels), 1.0 / 16);
  std::array<std::vector<const TimeSample*>, 2> parts;
  for (const TimeSample& sample : samples) {
    if (!std::isfinite(sample.pairs[0][0]) || !std::isfinite(sample.pairs[0][1])) continue;
    if (sample.pairs[0][1] <= low) parts[0].push_back(&sample);
    if (sample.pairs[0][1] >= middle && (&sample - samples.data()) % kBrightStep == 0)
      parts[1].push_back(&sample);
  }
  return parts;
}

// The source flickers, but the camera's offset does not: so a line through two levels if the frame
// has them, and else a ratio. Empty for a neighbour that is blank, unlit, or a copy.
std::optional<Witness> match(const std::array<std::vector<const TimeSample*>, 2>& parts, int slot) {
  std::array<double, 2> level{};
  std::array<double, 2> change{};
  double spread = 0;
  bool differs = false;
  for (const int part : {0, 1}) {
    std::vector<float> values;
    std::vector<float> changes;
    values.reserve(parts.at(part).size());
    changes.reserve(parts.at(part).size());
    for (const TimeSample* sample : parts.at(part)) {
      const float value = sample->pairs.at(slot + 1)[0];
      if (!std::isfinite(value)) continue;
      values.push_back(value);
      changes.push_back(sample->pairs[0][0] - value);
      differs |= changes.back() != 0;
    }
    if (2 * values.size() <= parts.at(part).size()) return {};
    level.at(part) = filters::median(std::move(values));
    change.at(part) = filters::median(changes);
    if (part == 1) spread = filters::robust_sigma(std::move(changes), change[1]);
  }
  double growth = 0;
  if (level[1] - level[0] > kLeastContrast * spread) {
    growth = (change[1] - change[0]) / (level[1] - level[0]);
  } else if (level[1] > kLeastContrast * spread) {
    growth = change[1] / level[1];
  } else if (std::abs(change[1]) > std::max(kLeastContrast * spread, std::abs(level[1]))) {
    return {};
  }
  if (!differs || !(1 + growth < kWidestGain && 1 + growth > 1 / kWidestGain)) return {};
  return Witness{slot, static_cast<float>(1 + growth),
                 static_cast<float>(change[1] - growth * level[1])};
}

// The middle two of four, at one of a sample's pixels.
std::array<float, 2> middle_of(const TimeSample& sample, int pixel,
                               const std::vector<Witness>& witnesses) {
  std::array<float, rule::kNeighbours> v{};
  for (std::size_t i = 0, next = 0; i < v.size(); ++i) {
    v[i] = witnesses[next](sample.pairs[witnesses[next].slot + 1][pixel]);
    if (++next == witnesses.size()) next = 0;
  }
  const float a = std::max(std::min(v[0], v[1]), std::min(v[2], v[3]));
  const float b = std::min(std::max(v[0], v[1]), std::max(v[2], v[3]));
  return {std::min(a, b), std::max(a, b)};
}

// What stays in place cancels along time, and what changes smoothly cancels between two pixels.
NoiseTable noise_along_time(std::span<const TimeSample> samples,
                            const std::vector<Witness>& witnesses, float least, float event) {
  std::vector<NoiseSample> points;
  points.reserve(samples.size());
  for (const TimeSample& sample : samples) {
    const auto expected = [&](int pixel) {
      const auto [low, high] = middle_of(sample, pixel, witnesses);
      return 0.5F * low + 0.5F * high;
    };
    const float level = expected(0);
    points.push_back(
        {level, kPairToOne * ((sample.pairs[0][0] - level) - (sample.pairs[0][1] - expected(1)))});
  }
  return fit_noise(std::move(points), least, event);
}

// Whether any was.
bool pass_over_odd_ones(std::span<const TimeSample> samples, const NoiseTable& noise,
                        std::vector<Witness>& witnesses) {
  std::array<double, rule::kNeighbours> shares{};
  for (const TimeSample& sample : samples) {
    const float pixel = sample.pairs[0][0];
    const float limit = kStandOut * noise.at(pixel);
    for (const Witness& witness : witnesses) {
      const bool odd = std::abs(pixel - witness(sample.pairs[witness.slot + 1][0])) > limit;
      shares[witness.slot] += odd ? 1.0 / kTimeSamples : 0;
    }
  }
  double best = 1;
  for (const Witness& witness : witnesses) best = std::min(best, shares.at(witness.slot));
  return std::erase_if(witnesses, [&](const Witness& witness) {
           return shares.at(witness.slot) > std::max(kOddShare, kOddFactor * best);
         }) > 0;
}

// A frame of one row seems to have no noise of its own, as each pixel lies on a line down it.
float noise_across(std::span<const TimeSample> samples) {
  constexpr double kQuartileToDeviation = 2.22;  // For a difference of two.
  std::vector<float> steps;
  steps.reserve(samples.size());
  for (const TimeSample& sample : samples) {
    steps.push_back(std::abs(sample.pairs[0][0] - sample.pairs[0][1]));
  }
  return static_cast<float>(kQuartileToDeviation * filters::quantile(std::move(steps), 0.25));
}

bool are_alike(std::span<const TimeSample> samples, const std::vector<Witness>& witnesses,
               const NoiseTable& noise, const NoiseTable& alone, const Shape& frame) {
  const float across = noise_across(samples);
  double known = 0;
  double bright = 0;
  double broad = 0;
  double dark = 0;
  double moved = 0;
  double noisy = 0;
  for (const TimeSample& sample : samples) {
    const float pixel = sample.pairs[0][0];
    const auto [low, high] = middle_of(sample, 0, witnesses);
    if (!std::isfinite(pixel) || !std::isfinite(high)) continue;
    float most = kMissing;
    float least = kMissing;
    for (const Witness& witness : witnesses) {
      if (witness.slot >= 2) break;
      most = std::min(most, witness(sample.most[witness.slot]));
      least = std::min(least, witness(sample.least[witness.slot]));
    }
    const float deviation = noise.at(low);
    known += 1;
    if (pixel - std::max(high, most) > kStandOut * deviation) {
      bright += 1;
      broad +=
          sample.pairs[0][1] - middle_of(sample, 1, witnesses)[1] > kStandOut * deviation ? 1 : 0;
    }
    moved += high - pixel > kStandOut * deviation ? 1 : 0;
    if (witnesses[1].slot >= 2) least = std::min(low, least);  // One witness may have a hit.
    dark += least - pixel > kStandOut * deviation ? 1 : 0;
    noisy += deviation > kMostNoiseRatio * std::max(alone.at(low), across) ? 1 : 0;
  }
  const double of_hits = kBroadestHits / static_cast<double>(frame.width * frame.height);
  const double most_broad = std::max(kMostBroad, moved < kMostMovedIfBroad * known ? of_hits : 0);
  return bright < kMostBright * known && broad < most_broad * known && dark < kMostDark * known &&
         noisy < known / 2;
}

}  // namespace

Neighbours::Neighbours(Index frame, Rows window) {
  if (window.count < rule::kLeastFrames) return;
  for (int distance = 1; distance < window.count; ++distance) {
    if (frame - distance >= window.first) steps.at(count++) = -distance;
    if (frame + distance < window.end()) steps.at(count++) = distance;
  }
  for (int i = count; i < rule::kNeighbours; ++i) steps.at(i) = steps.at(i - count);
}

TimeRule compare_frames(std::span<const TimeSample> samples, const Neighbours& neighbours,
                        const NoiseTable& alone, float least, const Shape& frame) {
  TimeRule found;
  if (neighbours.count == 0) return found;
  const auto parts = dark_and_bright(samples);
  std::vector<Witness> witnesses;
  for (int slot = 0; slot < neighbours.count; ++slot) {
    if (const auto witness = match(parts, slot)) witnesses.push_back(*witness);
  }
  do {
    // One of the two nearest must be there, to show how far features have moved.
    if (std::ssize(witnesses) + 1 < rule::kLeastFrames || witnesses[0].slot >= 2) return found;
    found.noise = noise_along_time(samples, witnesses, least, alone.event);
  } while (pass_over_odd_ones(samples, found.noise, witnesses));
  found.least_noise = std::ranges::min(found.noise.cells);
  found.alike = are_alike(samples, witnesses, found.noise, alone, frame) ? 1 : 0;
  for (std::size_t i = 0; i < rule::kNeighbours; ++i) {
    const Witness& witness = witnesses[i % witnesses.size()];
    found.steps.at(i) = neighbours.steps.at(witness.slot);
    found.gains.at(i) = witness.gain;
    found.offsets.at(i) = witness.offset;
  }
  return found;
}

}  // namespace etendue::neutron
