#include "filters/exposure/shot_noise.hpp"

#include <array>
#include <numeric>

#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

// Of 5 x 5 pixels, counted from their patch's least value. For counts of size c, the mean of
// `roughness` is c times `light`. A star's own shape hardly shows in it.
struct Roughness {
  static constexpr Index kReach = 2;

  Roughness(const Cutout& patch, Index x, Index y, double floor) {
    constexpr std::array kFourthDifference = {1.0, -4.0, 6.0, -4.0, 1.0};
    constexpr double kNorm = 70;
    double difference = 0;
    for_square(kReach, [&](Index dx, Index dy) {
      const double weight = kFourthDifference[dx + kReach] * kFourthDifference[dy + kReach] / kNorm;
      const double value = patch.about(x + dx, y + dy) - floor;
      difference += weight * value;
      light += weight * weight * value;
      peak = std::max(peak, value);
    });
    roughness = difference * difference;
  }

  double roughness = 0;
  double light = 0;
  double peak = 0;
};

// Those on sources, where 3 x 3 pixels are above the patch's least value, or else the others.
std::vector<Roughness> roughnesses_in(const Cutout& patch, bool on_sources) {
  const double floor = quantile(patch.pixels, 0);
  std::vector<Roughness> found;
  for_square(patch.half() - Roughness::kReach, [&](Index x, Index y) {
    bool raised = true;
    for_square(1, [&](Index dx, Index dy) { raised &= patch.about(x + dx, y + dy) > floor; });
    if (raised != on_sources) return;
    if (const Roughness each(patch, x, y, floor); std::isfinite(each.light)) found.push_back(each);
  });
  return found;
}

// The second round leaves out narrow stars and hits.
double count_size_in(std::span<const Cutout> sky) {
  constexpr double kMostCountsOnSky = 8;
  std::vector<std::vector<Roughness>> patches;
  for (const Cutout& patch : sky) patches.push_back(roughnesses_in(patch, false));
  const auto size_below = [&](double peak) {
    std::vector<double> sizes;
    for (const std::vector<Roughness>& patch : patches) {
      double roughness = 0;
      double light = 0;
      for (const Roughness& each : patch) {
        roughness += each.peak < peak ? each.roughness : 0;
        light += each.peak < peak ? each.light : 0;
      }
      sizes.push_back(roughness / light);
    }
    return median(std::move(sizes));
  };
  return size_below(kMostCountsOnSky * size_below(INFINITY));
}

}  // namespace

std::optional<bool> has_shot_noise(const Job& job, const Exposure& exposure,
                                   std::span<const Cutout> sky) {
  constexpr Index kMostPatchesAcross = 48;
  constexpr double kLeastCounts = 4;
  constexpr double kMostCounts = 20;  // In brighter stars, the shape outweighs the noise.
  constexpr double kMostRatio = 4;    // Two deviations, which takes this share of the mean:
  constexpr double kShareKept = 0.92;
  constexpr double kScatter = 2.6;  // Of one ratio, allowing for their overlap.
  constexpr double kFewest = 64;
  constexpr double kLeastOfCounts = 0.7;  // They have 1, and a clipped sky 0.2 to 0.5.
  constexpr double kMostOfOthers = 0.6;

  const double size = count_size_in(sky);
  const Index half = sky.front().half();
  const std::vector<Pixel> places =
      sky_grid(exposure.image.shape(), 2 * (half - Roughness::kReach) + 1, kMostPatchesAcross);
  const std::vector<Cutout> patches = cut(job, exposure, places, half);
  std::vector<double> sums(patches.size());
  std::vector<double> counts(patches.size());
  job.parallel_for(std::ssize(patches), [&](Index i, int /*worker*/) {
    for (const Roughness& each : roughnesses_in(patches[i], true)) {
      if (!(each.light > kLeastCounts * size && each.peak < kMostCounts * size)) continue;
      sums[i] += std::min(each.roughness / (size * each.light), kMostRatio) / kShareKept;
      ++counts[i];
    }
  });
  const double count = std::reduce(counts.begin(), counts.end());
  if (count < kFewest) return std::nullopt;
  const double ratio = std::reduce(sums.begin(), sums.end()) / count;
  const double doubt = std::exp(2 * kScatter / std::sqrt(count));
  if (ratio * doubt < kMostOfOthers) return false;
  if (ratio > std::max(kLeastOfCounts, kMostOfOthers * std::sqrt(doubt))) return true;
  return std::nullopt;
}

}  // namespace etendue::filters
