#include "align/landmarks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "core/math.hpp"
#include "core/rows.hpp"
#include "filters/robust.hpp"

namespace etendue::alignment {
namespace {

constexpr Index kPatch = 128;  // The sky is taken as flat over this many pixels each way.
constexpr int kWindowReach = 12;
constexpr Index kMostLandmarks = 2000;
constexpr double kLeastSignificance = 7;

struct Star {
  Landmark landmark;
  double flux = 0;
};

struct Patch {
  View<const float> pixels;  // The patch's rows and a halo, as wide as the image.
  Rows rows;
  Rows columns;
  double sky = 0;
  double noise = 0;

  double above_sky(Index x, Index y) const { return pixels.row(y)[x] - sky; }
};

void measure_sky(Patch& patch) {
  constexpr Index kStep = 7;
  std::vector<float> sample;
  for (Index y = patch.rows.first; y < patch.rows.end(); y += kStep) {
    for (Index x = patch.columns.first; x < patch.columns.end(); x += kStep) {
      sample.push_back(patch.pixels.row(y)[x]);
    }
  }
  patch.sky = filters::median(sample);
  patch.noise = filters::robust_sigma(sample, patch.sky);
}

// The sum of 3 x 3 pixels above the sky, if the middle one is the peak of something wider than a
// pixel each way; else 0.
double peak_strength(const Patch& patch, Index x, Index y) {
  const double peak = patch.above_sky(x, y);
  double sum = 0;
  for (int i = 0; i < 9; ++i) {
    const double value = patch.above_sky(x + i % 3 - 1, y + i / 3 - 1);
    if (!(i < 4 ? value < peak : value <= peak)) return 0;
    sum += value;
  }
  const double across = patch.above_sky(x - 1, y) + patch.above_sky(x + 1, y);
  const double down = patch.above_sky(x, y - 1) + patch.above_sky(x, y + 1);
  return std::min(across, down) > 0.25 * peak && sum > 3 * kLeastSignificance * patch.noise ? sum
                                                                                            : 0;
}

struct Moments {
  double flux = 0;
  Point mean;
  Point variance;
};

// Under a Gaussian window, about its centre. Empty if it holds a missing pixel or leaves the image.
std::optional<Moments> windowed_moments(const Patch& patch, Point centre, double sigma) {
  const int reach = std::min(static_cast<int>(std::ceil(3.5 * sigma)), kWindowReach);
  const Index left = std::lround(centre.x) - reach;
  const Index top = std::lround(centre.y) - reach;
  if (left < 0 || top < 0 || left + 2 * reach >= patch.pixels.width ||
      top + 2 * reach >= patch.pixels.height) {
    return std::nullopt;
  }
  const auto window = [&](double offset) {
    return std::exp(-0.5 * offset * offset / (sigma * sigma));
  };
  std::array<double, 2 * kWindowReach + 1> across{};
  for (int i = 0; i <= 2 * reach; ++i) across[i] = window(static_cast<double>(left + i) - centre.x);

  Moments sums;
  for (int j = 0; j <= 2 * reach; ++j) {
    const double dy = static_cast<double>(top + j) - centre.y;
    const double down = window(dy);
    for (int i = 0; i <= 2 * reach; ++i) {
      const double dx = static_cast<double>(left + i) - centre.x;
      const double value = patch.above_sky(left + i, top + j) * across[i] * down;
      sums = {sums.flux + value,
              {sums.mean.x + value * dx, sums.mean.y + value * dy},
              {sums.variance.x + value * dx * dx, sums.variance.y + value * dy * dy}};
    }
  }
  if (!(sums.flux > 0) || !std::isfinite(sums.flux)) return std::nullopt;
  return Moments{sums.flux,
                 {sums.mean.x / sums.flux, sums.mean.y / sums.flux},
                 {sums.variance.x / sums.flux, sums.variance.y / sums.flux}};
}

// The window moves and widens until it matches the star. A Gaussian under its own window has
// half its variance, and its centroid shows half of its offset.
std::optional<Star> centre_on(const Patch& patch, Point peak) {
  constexpr int kMostSteps = 30;
  Point centre = peak;
  double sigma = 1.5;
  for (int step = 0; step < kMostSteps && distance(centre, peak) < kWindowReach / 2.0; ++step) {
    const auto moments = windowed_moments(patch, centre, sigma);
    if (!moments) break;
    const auto [narrow, wide] = std::minmax(moments->variance.x, moments->variance.y);
    if (!(wide < 4 * narrow)) break;
    centre = {centre.x + 1.8 * moments->mean.x, centre.y + 1.8 * moments->mean.y};
    const double before =
        std::exchange(sigma, std::clamp(std::sqrt(narrow + wide), 1.0, kWindowReach / 3.0));
    if (distance(moments->mean, {}) < 1e-3 && std::abs(sigma - before) < 0.02) {
      return Star{{centre, 2.5 * sigma * sigma * patch.noise / moments->flux}, moments->flux};
    }
  }
  return std::nullopt;
}

std::vector<Star> stars_in(Patch patch, Index most) {
  measure_sky(patch);
  const auto floor = static_cast<float>(patch.sky + 3 * patch.noise);
  std::vector<Star> peaks;
  const Index first = std::max<Index>(patch.columns.first, 1);
  const Index end = std::min(patch.columns.end(), patch.pixels.width - 1);
  for (Index y = std::max<Index>(patch.rows.first, 1);
       y < std::min(patch.rows.end(), patch.pixels.height - 1); ++y) {
    const float* row = patch.pixels.row(y);
    for (Index x = first; x < end; ++x) {
      if (!(row[x] > floor)) continue;
      const double strength = peak_strength(patch, x, y);
      if (strength > 0)
        peaks.push_back({{{static_cast<double>(x), static_cast<double>(y)}}, strength});
    }
  }
  std::stable_sort(peaks.begin(), peaks.end(), [](auto& a, auto& b) { return a.flux > b.flux; });

  std::vector<Star> stars;
  for (const Star& peak : std::span(peaks).first(std::min(most, std::ssize(peaks)))) {
    const std::optional<Star> star = centre_on(patch, peak.landmark.at);
    const auto same = [&](const Star& other) {
      return distance(other.landmark.at, star->landmark.at) < 1;
    };
    if (star && std::none_of(stars.begin(), stars.end(), same)) stars.push_back(*star);
  }
  return stars;
}

}  // namespace

std::vector<Landmark> find_landmarks(const Job& job, const Source& image) {
  const Shape shape = image.shape();
  const Index bands = ceil_div(shape.height, kPatch);
  const Index across = ceil_div(shape.width, kPatch);
  const Index most_in_patch = 4 + 2 * kMostLandmarks / std::max<Index>(bands * across, 1);
  const Index workers = job.memory() / std::max<Index>(8 * kPatch * shape.width, 1);
  std::vector<std::vector<Star>> by_band(bands);
  job.parallel_for(bands, static_cast<int>(std::clamp<Index>(workers, 1, job.threads())),
                   [&](Index band, int /*worker*/) {
                     const Rows own{band * kPatch, std::min(kPatch, shape.height - band * kPatch)};
                     const Rows held = own.grown(2 * kWindowReach, shape.height);
                     RowReader reader(image, PixelType::float32);
                     const auto pixels = reader.read(0, held).as<const float>();
                     for (Index x = 0; x < shape.width; x += kPatch) {
                       const Patch patch{pixels,
                                         {own.first - held.first, own.count},
                                         {x, std::min(kPatch, shape.width - x)}};
                       for (Star star : stars_in(patch, most_in_patch)) {
                         star.landmark.at.y += static_cast<double>(held.first);
                         by_band[band].push_back(star);
                       }
                     }
                   });

  std::vector<Star> stars;
  for (const auto& band : by_band) stars.insert(stars.end(), band.begin(), band.end());
  std::stable_sort(stars.begin(), stars.end(), [](auto& a, auto& b) { return a.flux > b.flux; });
  std::vector<Landmark> landmarks(std::min(kMostLandmarks, std::ssize(stars)));
  for (std::size_t i = 0; i < landmarks.size(); ++i) landmarks[i] = stars[i].landmark;
  return landmarks;
}

}  // namespace etendue::alignment
