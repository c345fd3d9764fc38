#include "align/landmarks.hpp"

#include <numbers>

#include "etendue/error.hpp"
#include "filters/exposure/hot_pixels.hpp"
#include "filters/exposure/pair.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::align {
namespace {

using namespace filters;

constexpr Index kLandmarkHalf = 13;
constexpr Index kMostLandmarks = 1024;
constexpr Index kBrightestPeaks = 100;

struct BrightStar {
  Landmark landmark;
  double flux = 0;
};

// Appends those of the peaks that are round stars.
void centre_stars(const Job& job, const Exposure& exposure, const ExposureModel& model,
                  std::span<const Pixel> peaks, std::vector<BrightStar>& stars) {
  const std::vector<Cutout> cutouts = cut(job, exposure, peaks, kLandmarkHalf, model.zero_is_bad);
  std::vector<BrightStar> measured(peaks.size());
  job.parallel_for(std::ssize(peaks), [&](Index i, int) {
    const std::optional<Centroid> star = centre_on(cutouts[i], border_level(cutouts[i]));
    if (!star) return;
    measured[i] = {{{static_cast<double>(peaks[i].x) + star->at.x,
                     static_cast<double>(peaks[i].y) + star->at.y},
                    2.5 * star->sigma * star->sigma * model.noise / star->flux,
                    star->width,
                    cutouts[i].about(0, 0)},
                   star->flux};
  });
  std::copy_if(measured.begin(), measured.end(), std::back_inserter(stars),
               [](const BrightStar& star) { return star.flux > 0; });
}

// Hot pixels that were debayered or smeared pass for sharp stars. But stars fall anywhere on a
// pixel, and those all in one place on theirs.
std::vector<BrightStar> without_hot_pixels(const std::vector<BrightStar>& stars) {
  constexpr double kWidestHotPixel = 1.15;  // A flat square of 3 x 3 has 1.07.
  constexpr double kLeastReach = 0.06;
  constexpr double kReachInErrors = 2.5;
  constexpr double kLeastExcess = 2.5;
  constexpr double kExcessInDeviations = 4;
  constexpr double kExactReach = 0.12;
  constexpr Index kFewestExact = 3;
  constexpr Index kMostTried = 32;
  constexpr Index kFewestStars = 5;  // Simulations may centre all of theirs.
  const auto reach = [](const Landmark& star) {
    return star.width < kWidestHotPixel ? kLeastReach + kReachInErrors * star.error : 0;
  };
  const auto placed_like = [&](Point model) {
    return [&reach, model](const BrightStar& star) {
      const double dx = star.landmark.at.x - model.x;
      const double dy = star.landmark.at.y - model.y;
      return std::pow(dx - std::rint(dx), 2) + std::pow(dy - std::rint(dy), 2) <
             std::pow(reach(star.landmark), 2);
    };
  };
  double by_chance = 0;
  double variance = 0;
  std::vector<Point> models;
  for (const BrightStar& star : stars) {
    const double chance = std::min(std::numbers::pi * std::pow(reach(star.landmark), 2), 1.0);
    by_chance += chance;
    variance += chance * (1 - chance);
    if (chance > 0 && std::ssize(models) < kMostTried) models.push_back(star.landmark.at);
  }
  const auto count = [&](Point model) { return std::ranges::count_if(stars, placed_like(model)); };
  const auto best = std::ranges::max_element(models, {}, count);
  if (best == models.end()) return stars;
  // A few will do, if they are well measured and most of the sharp ones that are.
  const auto is_exact = [&](const BrightStar& star) {
    return reach(star.landmark) > 0 && reach(star.landmark) < kExactReach;
  };
  const Index alike = std::ranges::count_if(
      stars, [&](const BrightStar& star) { return is_exact(star) && placed_like(*best)(star); });
  const bool few = alike >= kFewestExact && 2 * alike > std::ranges::count_if(stars, is_exact);
  const bool many = static_cast<double>(count(*best)) >=
                    by_chance + kLeastExcess + kExcessInDeviations * std::sqrt(variance);
  if (!few && !many) return stars;
  std::vector<BrightStar> rest = stars;
  std::erase_if(rest, placed_like(*best));
  return std::ssize(rest) < kFewestStars ? stars : rest;
}

}  // namespace

Survey find_landmarks(const Job& job, const Exposure& exposure, std::string_view name,
                      SkyCheck check) {
  Survey found{measure_sky(job, exposure, name, check), {}, {}};
  std::vector<Pixel> peaks;
  for (const Peak& peak : find_peaks(job, exposure, found.model)) peaks.push_back(peak.at);
  found.brightest.assign(peaks.begin(),
                         peaks.begin() + std::min(kBrightestPeaks, std::ssize(peaks)));

  // Where bad pixels spoil most of the brightest stars, fainter ones take their place.
  const Index batch = std::clamp<Index>(job.memory() / (64 << 10), 16, kMostLandmarks);
  const Index most = std::min(8 * kMostLandmarks, std::ssize(peaks));
  std::vector<BrightStar> all;
  std::vector<BrightStar> stars;
  for (Index round = 0; round < most && 2 * std::ssize(stars) < kMostLandmarks;
       round += kMostLandmarks) {
    const Index end = std::min(round + kMostLandmarks, most);
    for (Index first = round; first < end; first += batch) {
      centre_stars(job, exposure, found.model,
                   std::span(peaks).subspan(first, std::min(batch, end - first)), all);
    }
    stars = without_hot_pixels(all);
  }
  found.has_hot_pixels = stars.size() < all.size();
  std::stable_sort(stars.begin(), stars.end(), [](auto& a, auto& b) { return a.flux > b.flux; });
  for (Index i = 0; i < std::ssize(stars); ++i) {
    // A flat top may have a peak in two cells, and both lead to the same centre and flux.
    const auto same = [&](const BrightStar& other) {
      return distance(other.landmark.at, stars[i].landmark.at) < 1;
    };
    if (std::none_of(&stars[std::max<Index>(i - 16, 0)], &stars[i], same))
      found.landmarks.push_back(stars[i].landmark);
  }
  return found;
}

std::vector<HotPixel> hot_pixels_of(const Job& job, const Exposure& exposure, const Survey& found,
                                    double saturation) {
  constexpr Index kModelStars = 30;
  if (!found.has_hot_pixels) return {};
  std::vector<Pixel> stars;
  for (const Landmark& star : found.landmarks) {
    if (star.peak < saturation && std::ssize(stars) < kModelStars)
      stars.push_back({std::lround(star.at.x), std::lround(star.at.y)});
  }
  ExposureModel model = found.model;
  model.saturation = saturation;
  return find_hot_pixels(job, exposure, model, stars);
}

double saturation_of(const Job& job, const Exposure& exposure, const Survey& found,
                     std::optional<double> given) {
  // An exposure has often been flat-fielded, stacked or resampled already, which leaves its
  // flat-topped stars somewhat below the level that its header gives.
  constexpr double kSafelyUnsaturated = 0.9;
  return given ? kSafelyUnsaturated * *given : find_saturation(job, exposure, found.brightest);
}

std::vector<Landmark> landmarks_of(const StarField& field) {
  std::vector<Landmark> landmarks(field.stars.size());
  std::ranges::transform(field.stars, landmarks.begin(), [](const Star& star) {
    return Landmark{star.at, star.error};
  });
  return landmarks;
}

void require_single(const Exposure& exposure, std::string_view name) {
  if (exposure.image.shape().frames != 1) {
    throw DataError("only single images can be aligned, not stacks");
  }
  check_maps(exposure, name);
}

}  // namespace etendue::align
