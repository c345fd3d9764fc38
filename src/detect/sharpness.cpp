#include "detect/sharpness.hpp"

#include "detect/scene.hpp"
#include "filters/algebra/cholesky_simd.hpp"
#include "filters/robust.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

// The normal deviate that is as rare as that chi-squared (Wilson & Hilferty 1931).
double deviate_of(double chi2, double freedom) {
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(chi2 / freedom) - 1 + variance) / std::sqrt(variance);
}

}  // namespace

Alone fit_alone(const Cutout& image, const Cutout& profile, Point centre,
                const ExposureModel& model) {
  constexpr double kNarrower = 0.75;
  constexpr double kOwnFwhm = 1.3;
  constexpr double kLitSigmas = 3;
  constexpr double kCoreShare = 0.04;  // Of the narrower Gaussian, at the edge of the core.
  constexpr double kFitted = 4;        // Its flux, width and place.
  const double fwhm = model.fwhm;
  const std::vector<float> variance = relative_variance(image, model);
  const double sky = (median(image.pixels) - model.sky) / model.noise;
  const double lit = sky + kLitSigmas * std::sqrt(median(variance));
  const double flux = ((image.about(0, 0) - model.sky) / model.noise - sky) / profile.about(0, 0);
  const double rate = 4 / std::pow(kNarrower * fwhm, 2);
  std::vector<std::array<double, 5>> samples;  // The three, the pixel and its variance.
  SymmetricSystem system(3, 1);
  Index k = 0;
  for_square(image.half(), [&](Index dx, Index dy) {
    const double pixel = (image.pixels[k] - model.sky) / model.noise;
    const double own_variance = variance[k++];
    const double distance = length(offset_of(dx, dy), centre);
    const bool on_neighbour =
        distance > kOwnFwhm * fwhm && pixel > lit + 2 * flux * profile.about(dx, dy);
    if (std::isnan(pixel) || on_neighbour) return;
    const double narrow = std::exp2(-rate * distance * distance);
    const auto& sample = samples.emplace_back(
        std::array<double, 5>{1, profile.about(dx, dy), narrow, pixel, own_variance});
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j <= std::min(i, 2); ++j) system.at(i, j) += sample[i] * sample[j];
    }
  });
  if (!system.factorise()) return {};
  // The factor's rows make the three orthogonal, and its last holds the pixels' share of each.
  double noise_squared = 0;
  double chi2 = 0;
  double signal = 0;
  double freedom = -kFitted;
  for (const auto& sample : samples) {
    const double level = sample[0] / system.at(0, 0);
    const double star = (sample[1] - system.at(1, 0) * level) / system.at(1, 1);
    const double rest =
        (sample[2] - system.at(2, 0) * level - system.at(2, 1) * star) / system.at(2, 2);
    noise_squared += rest * rest * sample[4];
    if (sample[2] < kCoreShare) continue;
    const double left =
        sample[3] - system.at(3, 0) * level - system.at(3, 1) * star - system.at(3, 2) * rest;
    chi2 += left * left / sample[4];
    signal += std::pow(system.at(3, 1) * star, 2) / sample[4];
    ++freedom;
  }
  return {system.at(3, 1) / system.at(1, 1) * model.noise, system.at(3, 2) / system.at(3, 1),
          system.at(3, 2) / std::sqrt(noise_squared),
          std::sqrt(std::max(chi2 - freedom, 0.0) / signal),
          freedom > 0 ? deviate_of(chi2, freedom) : 0};
}

}  // namespace etendue::detection
