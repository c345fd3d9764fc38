#include "curvature/noise.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/math.hpp"
#include "curvature/filter_simd.hpp"
#include "curvature/sources.hpp"
#include "filters/robust.hpp"

namespace etendue::surface {
namespace {

constexpr std::array<double, 2> kProbeSigmas = {1, 2};
constexpr Index kProbeReach = 8;
constexpr Index kBandRows = 4;
constexpr Index kMostBands = 32;
constexpr Index kWantedSamples = 1 << 15;

struct NoiseSample {
  std::array<std::vector<float>, 2> responses;  // To each probe, where the pixels are noisy.
  std::vector<float> sizes;                     // Of every finite pixel.
  Index on_floor = 0;  // Noisy pixels that nothing beside them in their row is below.
};

// Noise turns up and down often. Fills, clipped areas and clean shapes do not.
bool looks_noisy(const float* pixel) {
  int turns = 0;
  float heading = 0;
  for (Index i = -kProbeReach; i < kProbeReach; ++i) {
    if (pixel[i + 1] == pixel[i]) continue;
    const float next = pixel[i + 1] > pixel[i] ? 1 : -1;
    turns += next == -heading ? 1 : 0;
    heading = next;
  }
  return turns >= 2;
}

NoiseSample sample_band(const PaddedSource& padded, Index width, Index frame, Rows rows,
                        Index stride) {
  Image<float> pixels = padded.allocate(rows.count);
  padded.read(frame, rows.first, pixels.view().rows(0, padded.around(rows).count));
  const float* corner = pixels.row(kProbeReach) + kProbeReach;
  std::array<Image<float>, 2> responses;
  Image<float> scratch;
  for (int i = 0; i < 2; ++i) {
    responses[i] = {round_up(width, kFilterStep), rows.count};
    filter_block(laplacian_taps(kProbeSigmas[i], true), corner, pixels.width(),
                 responses[i].view().columns(0, width), scratch);
  }
  NoiseSample sample;
  for (Index y = 0; y < rows.count; ++y) {
    for (Index x = y * stride / kBandRows; x < width; x += stride) {
      const float* pixel = corner + y * pixels.width() + x;
      if (!std::isfinite(responses[1].row(y)[x])) continue;
      sample.sizes.push_back(std::abs(*pixel));
      if (!looks_noisy(pixel)) continue;
      const float least = *std::min_element(pixel - kProbeReach, pixel + kProbeReach + 1);
      sample.on_floor += *pixel == least ? 1 : 0;
      for (int i = 0; i < 2; ++i) sample.responses[i].push_back(responses[i].row(y)[x]);
    }
  }
  return sample;
}

NoiseSample sample_frame(const Job& job, const Source& image, Index frame) {
  const Shape shape = image.shape();
  const PaddedSource padded(image, kProbeReach, CurvatureEdge::reflect);
  const Index rows = std::min(kBandRows, shape.height);
  std::vector<NoiseSample> bands(std::min(kMostBands, shape.height / rows));
  const Index count = std::ssize(bands);
  const Index stride = ceil_div(count * rows * shape.width, kWantedSamples);
  const Index workers = std::clamp<Index>(job.memory() / (400 * padded.pitch()), 1, kMostBands);
  job.parallel_for(count, static_cast<int>(workers), [&](Index i, int /*worker*/) {
    const Index first = (shape.height * (2 * i + 1) / count - rows) / 2;
    bands[i] = sample_band(padded, shape.width, frame, {first, rows}, stride);
  });
  NoiseSample all;
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (const NoiseSample& band : bands) {
    append(all.sizes, band.sizes);
    all.on_floor += band.on_floor;
    for (int i = 0; i < 2; ++i) append(all.responses[i], band.responses[i]);
  }
  return all;
}

// The second estimate leaves out the spots that widened the first.
double clipped_sigma(std::vector<float> values) {
  const double first = filters::robust_sigma(values, 0);
  std::erase_if(values, [&](float value) { return std::abs(value) > 3 * first; });
  return filters::robust_sigma(std::move(values), 0);
}

// The standard deviation of the response to white noise of 1.
double white_noise_gain(double sigma) {
  const std::vector<double> g =
      filters::gaussian_weights(sigma, 0, filters::gaussian_radius(sigma));
  const std::vector<double> d = second_weights(sigma, true);
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  return std::sqrt(2 * (dot(g, g) * dot(d, d) + dot(g, d) * dot(g, d)));
}

// White noise that was blurred by c gives (sigma^2 / (sigma^2 + c^2))^1.5 of its own response.
// Returns the c^2 for which the second probe sees `ratio` times what the first does.
double squared_blur(double ratio) {
  const double t = std::clamp(std::cbrt(ratio * ratio), 1.0, 3.0);
  return 4 * (t - 1) / (4 - t);
}

// A response this small may be float32's rounding of the frame's larger values.
double rounding_level(std::vector<float> sizes) {
  return sizes.empty() ? 0 : 4e-6 * filters::quantile(std::move(sizes), 0.99);
}

}  // namespace

NoiseThresholds noise_thresholds(const Job& job, const Source& image, Index frame, bool integers,
                                 std::span<const double> sigmas, double snr) {
  NoiseSample sample = sample_frame(job, image, frame);
  const bool one_sided = 2 * sample.on_floor > std::ssize(sample.responses[0]);
  double white = 0;  // The pixel noise that the first probe implies.
  double blur = 0;
  if (10 * sample.responses[0].size() > sample.sizes.size()) {
    std::array<double, 2> seen = {};
    job.parallel_for(2, [&](Index i, int /*worker*/) {
      seen[i] = clipped_sigma(std::move(sample.responses[i])) / white_noise_gain(kProbeSigmas[i]);
    });
    white = seen[0];
    if (white > 0) blur = squared_blur(seen[1] / white);
  }
  NoiseThresholds result{{}, white > 0, white > 0 && one_sided};
  if (integers) white = std::max(white, std::sqrt(1.0 / 12));

  // Slight unevenness of the background is significant at large scales, so a spot must also be
  // about as high as the noise of a pixel.
  const double least =
      std::max(white * white_noise_gain(kProbeSigmas[0]), rounding_level(std::move(sample.sizes)));
  for (const double sigma : sigmas) {
    const double variance = std::max(sigma * sigma, 1.0);
    const double correlation = std::pow((1 + blur) * variance / (variance + blur), 1.5);
    result.levels.push_back(std::max(snr * white * white_noise_gain(sigma) * correlation, least));
  }
  return result;
}

double edge_noise_gain(Index position, Index size, double sigma) {
  const auto likeness = [&](Index inside) {
    const double to_image = (2 * static_cast<double>(inside) + 1) / (2 * sigma);
    return to_image > 4 ? 0 : std::exp(-to_image * to_image);
  };
  return std::sqrt(1 + likeness(position) + likeness(size - 1 - position));
}

}  // namespace etendue::surface
