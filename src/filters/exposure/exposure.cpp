#include "filters/exposure/exposure.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "etendue/error.hpp"
#include "filters/exposure/rounding.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

constexpr Index kSkyPatchHalf = 14;
constexpr double kLeastSkewness = 0.04;  // Of a sky that is confused, clipped or of few counts.

struct PatchNoise {
  double deviation = NAN;
  double skewness =
      NAN;  // The excess of differences over 0: stars are narrow and their valleys wide.
};

// Second differences two pixels apart: blind to gradients, and nearly so to resampling.
PatchNoise noise_of(const Cutout& patch) {
  const Index length = patch.side - 4;
  std::vector<float> differences(patch.side * length);
  for (Index y = 0; y < patch.side; ++y) {
    const float* row = patch.view().row(y) + 2;
    for (Index x = 0; x < length; ++x)
      differences[y * length + x] = (row[x - 2] - row[x]) + (row[x + 2] - row[x]);
  }
  int excess = 0;
  for (const float difference : differences)
    excess += (difference > 0 ? 1 : 0) - (difference < 0 ? 1 : 0);
  const double skewness = excess / static_cast<double>(differences.size());
  return {clipped_deviation(std::move(differences)) / std::sqrt(6.0), skewness};
}

// The deviation from differences of neighbours of order 2, 4 and 6, taken both ways. Stars show
// ever less in them, and noise that was resampled does too.
std::array<double, 3> fine_noises_of(Cutout patch, double unit) {
  constexpr std::array kWhiteResponse = {6.0, 70.0, 924.0};
  for (float& pixel : patch.pixels) pixel = static_cast<float>(pixel / unit);
  std::array<double, 3> noises{};
  for (std::size_t i = 0; i < noises.size(); ++i) {
    Cutout next = Cutout::reaching(patch.half() - 1);
    for_square(next.half(), [&](Index x, Index y) {
      const auto along = [&](Index row) {
        return (patch.about(x - 1, row) - patch.about(x, row)) +
               (patch.about(x + 1, row) - patch.about(x, row));
      };
      next.about(x, y) = along(y - 1) + along(y + 1) - 2 * along(y);
    });
    patch = std::move(next);
    noises.at(i) = unit * clipped_deviation(patch.pixels) / kWhiteResponse.at(i);
  }
  return noises;
}

// The median of each of those over the patches.
std::array<double, 3> fine_noises_of(const Job& job, std::span<const Cutout> patches, double unit) {
  std::array<std::vector<double>, 3> orders;
  orders.fill(std::vector<double>(patches.size()));
  job.parallel_for(std::ssize(patches), [&](Index i, int) {
    const std::array own = fine_noises_of(patches[i], unit);
    for (std::size_t k = 0; k < own.size(); ++k) orders.at(k)[i] = own.at(k) > 0 ? own.at(k) : NAN;
  });
  return {median(orders[0]), median(orders[1]), median(orders[2])};
}

// Where stars leave no empty sky, their light passes for noise, though a difference has none of it.
double without_confusion(const Job& job, std::span<const Cutout> patches, double noise) {
  constexpr double kWhite = 0.92;   // Order 6 over order 4.
  constexpr double kLossPower = 4;  // Of that ratio: roughly what resampling has taken of order 2.
  constexpr double kLeastShare = 0.02;
  constexpr double kMostOfRounding = 0.45;  // It has 0.29 by itself.
  constexpr double kBluerThanWhite = 1.04;  // A box of 3 x 3 gives 1.07.
  const std::array orders = fine_noises_of(job, patches, noise);
  const double ratio = orders[2] / orders[1];
  // Smoothing has left only rounding at the finest scales, or the side lobes of a box.
  const auto is_whole = [](float pixel) { return !(std::abs(pixel - std::rint(pixel)) > 0); };
  const bool rounded = orders[1] < kMostOfRounding &&
                       std::ranges::all_of(patches[patches.size() / 2].pixels, is_whole);
  if (rounded || ratio > kBluerThanWhite) return noise;
  const double fine = ratio > kWhite ? orders[1] : orders[0] / std::pow(ratio, kLossPower);
  return fine > kLeastShare * noise ? std::min(fine, noise) : noise;
}

std::vector<Cutout> few_patches(const Job& job, const Exposure& exposure) {
  constexpr Index kPatchesAcross = 6;
  return cut(job, exposure, sky_grid(exposure.image.shape(), 2 * kSkyPatchHalf, kPatchesAcross),
             kSkyPatchHalf);
}

}  // namespace

float threshold_for(double level) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  const auto nearest = static_cast<float>(std::clamp(level, -kLargest, kLargest));
  return nearest < level ? std::nextafter(nearest, std::numeric_limits<float>::infinity())
                         : nearest;
}

std::vector<Pixel> sky_grid(const Shape& shape, Index least_step, Index most_across) {
  const Index columns = std::clamp<Index>(shape.width / least_step, 1, most_across);
  const Index rows = std::clamp<Index>(shape.height / least_step, 1, most_across);
  std::vector<Pixel> grid;
  for (Index j = 0; j < rows; ++j) {
    for (Index i = 0; i < columns; ++i) {
      grid.push_back(
          {(2 * i + 1) * shape.width / (2 * columns), (2 * j + 1) * shape.height / (2 * rows)});
    }
  }
  return grid;
}

std::vector<Pixel> sky_grid_among(std::span<const Pixel> stars) {
  if (stars.empty()) return {};
  const auto [left, right] = std::ranges::minmax(stars, {}, &Pixel::x);
  const auto [top, bottom] = std::ranges::minmax(stars, {}, &Pixel::y);
  std::vector<Pixel> grid = sky_grid({right.x - left.x + 1, bottom.y - top.y + 1});
  for (Pixel& place : grid) place = {place.x + left.x, place.y + top.y};
  return grid;
}

ExposureModel measure_sky(const Job& job, const Exposure& exposure, std::string_view name,
                          SkyCheck check) {
  if (exposure.measured) return *exposure.measured;
  const std::vector<Cutout> patches =
      cut(job, exposure, sky_grid(exposure.image.shape()), kSkyPatchHalf);
  std::vector<double> levels(patches.size());
  std::vector<double> noises(patches.size());
  std::vector<double> skews(patches.size());
  job.parallel_for(std::ssize(patches), [&](Index i, int) {
    levels[i] = median(patches[i].pixels);
    const PatchNoise own = noise_of(patches[i]);
    noises[i] = own.deviation;
    skews[i] = own.deviation > 0 ? own.skewness : NAN;
  });
  // A constant patch is padding, unless all are.
  if (std::any_of(noises.begin(), noises.end(), [](double noise) { return noise > 0; })) {
    for (std::size_t i = 0; i < noises.size(); ++i) {
      if (noises[i] == 0) levels[i] = noises[i] = NAN;
    }
  }
  std::vector<double> zeros;
  for (std::size_t i = 0; i < patches.size(); ++i) {
    const std::vector<float>& pixels = patches[i].pixels;
    if (noises[i] > 0)
      zeros.push_back(static_cast<double>(std::count(pixels.begin(), pixels.end(), 0.0F)));
  }
  const double noise = median(noises);
  const bool skewed = median(skews) > kLeastSkewness;
  if (check == SkyCheck::linear)
    require_linear_sky(job, exposure, patches, skewed ? std::optional(noise) : std::nullopt, name);
  ExposureModel model{.sky = median(levels),
                      .noise = skewed ? without_confusion(job, patches, noise) : noise,
                      .zero_is_bad = median(zeros) == 0};
  if (std::isnan(model.noise)) {
    throw DataError(fmt::format("the {} image has too few usable pixels to show stars{}", name,
                                exposure.mask ? " (a mask is 0 where pixels are good)" : ""));
  }
  return model;
}

bool is_smoothed(const Job& job, const Exposure& exposure, const ExposureModel& model) {
  constexpr double kLeastOfWhite = 0.98;  // Order 6 over order 4. A sum ratio of 2 gives 0.965.
  // Order 2 over the noise two pixels apart. Rounding, or a box's side lobes, whiten the others.
  constexpr double kLeastOfCoarser = 0.8;
  const std::vector<Cutout> patches = few_patches(job, exposure);
  std::vector<double> ratios(patches.size());
  std::vector<double> noises(patches.size());
  job.parallel_for(std::ssize(patches), [&](Index i, int) {
    const std::array orders = fine_noises_of(patches[i], model.noise);
    ratios[i] = orders[2] / orders[1];
    noises[i] = orders[0] > 0 ? orders[0] : NAN;
  });
  return median(std::move(ratios)) < kLeastOfWhite ||
         median(std::move(noises)) < kLeastOfCoarser * model.noise;
}

// Noise lies evenly about its median. A crowd leans upwards, and does so in every patch.
double noise_of_peaks(const Job& job, const Exposure& exposure) {
  constexpr double kOneDeviationBelow = 0.1587;
  constexpr double kTail = 0.025;
  constexpr double kPlainerPatches = 0.25;
  constexpr double kLeanOfCrowd = 1.15;
  constexpr Index kApart = 8;
  std::vector<double> noises;
  std::vector<double> leans;
  for (const Cutout& patch : few_patches(job, exposure)) {
    Cutout sums = Cutout::reaching(patch.half() - 1);
    for_square(sums.half(), [&](Index x, Index y) {
      for_square(1, [&](Index dx, Index dy) { sums.about(x, y) += patch.about(x + dx, y + dy); });
    });
    std::vector<float> heights;
    for (Index y = -sums.half(); y <= sums.half(); ++y) {
      for (Index x = kApart - sums.half(); x <= sums.half() - kApart; ++x) {
        heights.push_back(2 * sums.about(x, y) - sums.about(x - kApart, y) -
                          sums.about(x + kApart, y));
      }
    }
    const double scatter = median(heights) - quantile(heights, kOneDeviationBelow);
    if (scatter > 0) noises.push_back(scatter / std::sqrt(9.0 * 6));
    const double middle = median(sums.pixels);
    leans.push_back((quantile(sums.pixels, 1 - kTail) - middle) /
                    (middle - quantile(sums.pixels, kTail)));
  }
  return quantile(std::move(leans), kPlainerPatches) < kLeanOfCrowd ? median(std::move(noises))
                                                                    : NAN;
}

bool exceeds_saturation(const Job& job, const Exposure& exposure, double level) {
  constexpr double kFarAbove = 4;  // A flat field or a cautious level gives less.
  constexpr Index kFewestPatches = 3;
  const auto is_far_above = [&](float pixel) { return pixel > kFarAbove * level; };
  return level > 0 &&
         std::ranges::count_if(cut(job, exposure, sky_grid(exposure.image.shape()), kSkyPatchHalf),
                               [&](const Cutout& patch) {
                                 return std::ranges::any_of(patch.pixels, is_far_above);
                               }) >= kFewestPatches;
}

std::vector<float> relative_variance(const Cutout& cutout, const ExposureModel& model) {
  const RelativeVariance relative(model);
  std::vector<float> variance(cutout.pixels.size());
  std::transform(cutout.pixels.begin(), cutout.pixels.end(), variance.begin(), relative);
  for (std::size_t k = 0; k < cutout.local.size(); ++k) variance[k] *= cutout.local[k];
  for (std::size_t k = 0; k < cutout.variance.size(); ++k) {
    const double mapped = cutout.variance[k];
    variance[k] =
        is_good_variance(mapped) ? static_cast<float>(mapped / (model.noise * model.noise)) : 1;
  }
  return variance;
}

void fill_gap(std::span<float> row, Index first, Index end, float fallback) {
  constexpr Index kLongestBridge = 4;
  const bool has_right = end < std::ssize(row);
  const float left = first > 0 ? row[first - 1] : (has_right ? row[end] : fallback);
  const float right = has_right ? row[end] : left;
  for (Index x = first; x < end; ++x) {
    const float fraction = static_cast<float>(x - first + 1) / static_cast<float>(end - first + 1);
    // A long bridge from a star would be a streak.
    row[x] =
        end - first <= kLongestBridge ? left + fraction * (right - left) : std::min(left, right);
  }
}

}  // namespace etendue::filters
