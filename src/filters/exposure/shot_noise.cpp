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
      mean += value / std::pow(kFourthDifference.size(), 2);
      peak = std::max(peak, value);
    });
    roughness = difference * difference;
  }

  double roughness = 0;
  double light = 0;
  double mean = 0;
  double peak = -INFINITY;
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

// Enough of them to hold some stars, like those of the `sky`.
std::vector<Cutout> many_patches(const Job& job, const Exposure& exposure,
                                 std::span<const Cutout> sky) {
  constexpr Index kMostAcross = 48;
  const Index half = sky.front().half();
  const Index step = 2 * (half - Roughness::kReach) + 1;
  return cut(job, exposure, sky_grid(exposure.image.shape(), step, kMostAcross), half);
}

// In the darker half of a patch, how far each pixel lies above a ring about it.
std::vector<float> excesses_where_dark(const Cutout& patch) {
  constexpr Index kOuter = 3;
  constexpr float kRingPixels = 40;
  std::vector<float> rings;
  std::vector<float> excesses;
  for_square(patch.half() - kOuter, [&](Index x, Index y) {
    float sum = 0;
    for_square(kOuter, [&](Index dx, Index dy) {
      if (std::max(std::abs(dx), std::abs(dy)) > 1) sum += patch.about(x + dx, y + dy);
    });
    rings.push_back(sum / kRingPixels);
    excesses.push_back(patch.about(x, y) - rings.back());
  });
  const double middle = median(rings);
  for (std::size_t i = 0; i < rings.size(); ++i)
    excesses[i] = rings[i] < middle ? excesses[i] : NAN;
  return excesses;
}

// Hot pixels too make the bright places of a sky rough, but they leave its noise a tail below.
bool lacks_lower_tail(const Job& job, std::span<const Cutout> sky) {
  constexpr std::array kParts = {0.015, 0.16, 0.5};
  constexpr double kShort = 0.86;  // Of the first range, over the second. A Gaussian has 1.18.
  std::vector<double> ratios(sky.size());
  job.parallel_for(std::ssize(sky), [&](Index i, int /*worker*/) {
    const std::vector<float> excesses = excesses_where_dark(sky[i]);
    const auto at = [&](int part) { return quantile(excesses, kParts.at(part)); };
    ratios[i] = (at(1) - at(0)) / (at(2) - at(1));
  });
  return median(std::move(ratios)) < kShort;
}

// How roughness goes with the level, in units of what they are where a patch is rather dark.
struct Trend {
  Trend() = default;
  Trend(const Cutout& patch, double noise) {
    constexpr double kDarkest = 0.08;
    constexpr double kRatherDark = 0.35;
    constexpr double kLeastHeight = 6;  // Of a star, in noises.
    constexpr double kMostPeak = 70;    // In brighter or sharper ones, the shape outweighs noise.
    constexpr double kMostSharpness = 5;
    constexpr double kMedianOverMean = 0.845;  // Of the size of Gaussian noise.
    std::vector<Roughness> places;
    for_square(patch.half() - Roughness::kReach,
               [&](Index x, Index y) { places.emplace_back(patch, x, y, patch.about(0, 0)); });
    if (std::ranges::any_of(places, [](const Roughness& at) { return std::isnan(at.mean); }))
      return;
    std::ranges::sort(places, {}, &Roughness::mean);
    const auto level_and_size = [&](double from, double to) {
      const auto rank = [&](double part) { return static_cast<Index>(part * std::ssize(places)); };
      const Index count = rank(to) - rank(from);
      std::pair<double, double> means;
      for (const Roughness& at : std::span(places).subspan(rank(from), count))
        means = {means.first + at.mean / count, means.second + std::sqrt(at.roughness) / count};
      return means;
    };
    const auto [least_level, least_size] = level_and_size(0, kDarkest);
    const auto [level, size] = level_and_size(kDarkest, kRatherDark);
    fall = 1 - std::pow(least_size / size, 2);
    depth = level - least_level;
    for (const Roughness& at : places) {
      const double height = at.mean - level;
      if (height < kLeastHeight * noise ||
          at.peak - level > std::min(kMostPeak * noise, kMostSharpness * height))
        continue;
      star_heights.push_back(height);
      star_roughnesses.push_back(at.roughness / std::pow(kMedianOverMean * size, 2));
    }
  }

  double fall = NAN;   // Of the roughness, to the darkest places,
  double depth = NAN;  // which are so much lower.
  std::vector<double> star_heights;
  std::vector<double> star_roughnesses;
};

std::vector<Trend> trends_of(const Job& job, std::span<const Cutout> patches, double noise) {
  std::vector<Trend> trends(patches.size());
  job.parallel_for(std::ssize(patches),
                   [&](Index i, int /*worker*/) { trends[i] = Trend(patches[i], noise); });
  std::erase_if(trends, [](const Trend& trend) { return !std::isfinite(trend.fall); });
  return trends;
}

}  // namespace

bool was_clipped(const Job& job, const Exposure& exposure, std::span<const Cutout> sky,
                 double noise) {
  constexpr double kLeastFall = 0.12;  // With a fifth of it clipped, it is about 0.18.
  // For each noise of depth. So much is clipped then that resampling's rings make a lower tail.
  constexpr double kSteepFall = 2.2;
  constexpr double kMedianError = 1.25;
  constexpr double kScatter = 3.5;    // Of a median of roughnesses, allowing for their overlap.
  constexpr double kOfCounts = 0.45;  // They have 0.4 to 1, and a clipped sky 0.15 to 0.3.
  constexpr Index kFewestPatches = 12;
  std::vector<double> falls;
  std::vector<double> depths;
  for (const Trend& trend : trends_of(job, sky, noise)) {
    falls.push_back(trend.fall);
    depths.push_back(trend.depth);
  }
  const double fall = median(falls);
  const double error = kMedianError * robust_sigma(falls, fall) / std::sqrt(falls.size());
  if (std::ssize(falls) < kFewestPatches || fall - error < kLeastFall) return false;
  const double slope = (fall - error) / median(std::move(depths));
  if (slope * noise < kSteepFall && !lacks_lower_tail(job, sky)) return false;

  std::vector<double> heights;
  std::vector<double> roughnesses;
  for (const Trend& trend : trends_of(job, many_patches(job, exposure, sky), noise)) {
    std::ranges::copy(trend.star_heights, std::back_inserter(heights));
    std::ranges::copy(trend.star_roughnesses, std::back_inserter(roughnesses));
  }
  const double of_counts = 1 + slope * median(heights);
  const double margin = std::exp(2 * kScatter / std::sqrt(heights.size()));
  return median(std::move(roughnesses)) * margin < kOfCounts * of_counts;
}

std::optional<bool> has_shot_noise(const Job& job, const Exposure& exposure,
                                   std::span<const Cutout> sky) {
  constexpr double kLeastCounts = 4;
  constexpr double kMostCounts = 20;  // In brighter stars, the shape outweighs the noise.
  constexpr double kMostRatio = 4;    // Two deviations, which takes this share of the mean:
  constexpr double kShareKept = 0.92;
  constexpr double kScatter = 2.6;  // Of one ratio, allowing for their overlap.
  constexpr double kFewest = 64;
  constexpr double kLeastOfCounts = 0.7;  // They have 1, and a clipped sky 0.2 to 0.5.
  constexpr double kMostOfOthers = 0.6;

  const double size = count_size_in(sky);
  const std::vector<Cutout> patches = many_patches(job, exposure, sky);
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
  const double margin = std::exp(2 * kScatter / std::sqrt(count));
  if (ratio * margin < kMostOfOthers) return false;
  if (ratio > std::max(kLeastOfCounts, kMostOfOthers * std::sqrt(margin))) return true;
  return std::nullopt;
}

}  // namespace etendue::filters
