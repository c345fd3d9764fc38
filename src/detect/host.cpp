#include "detect/host.hpp"

#include <array>
#include <numeric>

#include "detect/psf.hpp"
#include "filters/algebra/cholesky_simd.hpp"
#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

// The source, and then each kind of residual at its likely size.
constexpr int kBumps = 9;
constexpr int kUnknowns = 10 + kBumps;
using Patterns = std::array<double, kUnknowns>;

// The mean under a Gaussian of the pixels that there are.
Cutout smoothed(const Cutout& square, double sigma) {
  Cutout values = Cutout::reaching(square.half());
  Cutout present = values;
  for (std::size_t k = 0; k < square.pixels.size(); ++k) {
    if (std::isnan(square.pixels[k])) continue;
    values.pixels[k] = square.pixels[k];
    present.pixels[k] = 1;
  }
  const VaryingKernel kernel = gaussian_kernel(sigma);
  values = convolved(values, kernel, square.half());
  present = convolved(present, kernel, square.half());
  for (std::size_t k = 0; k < square.pixels.size(); ++k) values.pixels[k] /= present.pixels[k];
  return values;
}

// To low order, a wrong kernel has the wrong sum, centre and width. Its missing wings spread the
// light widely, and bring in some from beyond the site, which may have any smooth shape.
class HostModel {
 public:
  HostModel(const Cutout& light, double mean_light, const HostErrors& errors)
      : light_(light),
        spread_(smoothed(light, kSpreadFwhm * errors.fwhm)),
        nearby_(smoothed(light, kSpreadFwhm / 2 * errors.fwhm)),
        border_(border_level(light)),
        outside_(
            std::hypot(errors.halo_error * mean_light,
                       errors.level * std::min(mean_light / (kBrightHost * errors.noise), 1.0))),
        errors_(errors) {
    for (Index i = -light.half(); i <= light.half(); ++i) {
      const auto bump = [&](double centre) {
        return std::exp(
            -std::pow((static_cast<double>(i) / errors.fwhm - centre) / kSpreadFwhm, 2) / 2);
      };
      bumps_.push_back({bump(-kBumpSpacing), bump(0), bump(kBumpSpacing)});
    }
  }

  // The first is left to the caller.
  Patterns at(Index x, Index y) const {
    const double own = light_.about(x, y);
    const auto near = [&](Index dx, Index dy) {
      const double value = light_.about(x + dx, y + dy);
      return std::isnan(value) ? 0 : value - own;
    };
    const double sigma = errors_.fwhm / kFwhmPerSigma;
    const double shift = errors_.kernel_error * sigma;
    const double widening = shift * sigma;
    Patterns patterns = {
        0,
        errors_.kernel_error * kSumShare * (own - (std::isnan(border_) ? 0 : border_)),
        shift * (near(1, 0) - near(-1, 0)) / 2,
        shift * (near(0, 1) - near(0, -1)) / 2,
        widening * (near(1, 0) + near(-1, 0)),
        widening * (near(0, 1) + near(0, -1)),
        widening * (near(1, 1) + near(-1, -1) - near(1, -1) - near(-1, 1)) / 4,
        errors_.halo_error * spread_.about(x, y),
        errors_.halo_error * (nearby_.about(x, y) - spread_.about(x, y)),
        std::hypot(outside_, errors_.level_error)};
    for (int i = 0; i < kBumps; ++i) {
      const Index half = light_.half();
      patterns[kUnknowns - kBumps + i] =
          outside_ * bumps_[half + x][i % 3] * bumps_[half + y][i / 3];
    }
    return patterns;
  }

 private:
  static constexpr double kSpreadFwhm = 1.3;
  static constexpr double kBumpSpacing = 2.2;  // In FWHM.
  static constexpr double kSumShare = 0.5;     // Of the kernel's error: most is in its shape.
  static constexpr double kBrightHost = 10;    // In deviations of the sky.

  const Cutout& light_;
  Cutout spread_;
  Cutout nearby_;
  double border_;
  double outside_;
  const HostErrors& errors_;
  std::vector<std::array<double, 3>> bumps_;  // Along either axis.
};

std::vector<double> solved(const std::array<Patterns, kUnknowns>& normal, const Patterns& right) {
  SymmetricSystem system(kUnknowns, 1);
  for (int i = 0; i < kUnknowns; ++i) {
    for (int j = 0; j <= i; ++j) system.at(i, j) = normal[i][j] + (i == j && i > 0 ? 1 : 0);
    system.at(kUnknowns, i) = right[i];
  }
  return system.factorise() ? system.solve(kUnknowns) : std::vector<double>{};
}

}  // namespace

std::optional<HostFit> fit_with_host(const Cutout& residual, const Cutout& profile, double flux,
                                     const Cutout& light, const HostErrors& errors) {
  constexpr double kSlight = 0.1;   // Of the flux's noise.
  constexpr double kLitSigmas = 3;  // Fainter light sets no weight, as it may be noise.
  const double lit = kLitSigmas * errors.noise;
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const float pixel : light.pixels) {
    if (std::isnan(pixel)) continue;
    ++count;
    sum += pixel;
    squares += std::pow(std::max(pixel - lit, 0.0), 2);
  }
  const double mean_light = std::max(sum / count, 0.0);
  const double level = std::hypot(errors.halo_error * mean_light, errors.level_error);
  if (!(std::hypot(errors.kernel_error * std::sqrt(squares), 2 * errors.fwhm * level) >
        kSlight * errors.noise)) {
    return std::nullopt;
  }

  // The source's pattern is its profile at a flux of one noise, so that all are of a size.
  struct Sample {
    Pixel at;
    Patterns patterns;
    double weight;
  };
  const HostModel model(light, mean_light, errors);
  std::vector<Sample> samples;
  samples.reserve(light.pixels.size());
  std::array<Patterns, kUnknowns> normal{};
  Patterns right{};
  for_square(light.half() - 1, [&](Index x, Index y) {
    if (std::isnan(residual.about(x, y) + light.about(x, y))) return;
    const double variance = errors.noise * errors.noise +
                            errors.variance_per_light * std::max(light.about(x, y) - lit, 0.0);
    Sample& sample = samples.emplace_back(Sample{{x, y}, model.at(x, y), 1 / variance});
    sample.patterns[0] = errors.noise * profile.about(x, y);
    for (int i = 0; i < kUnknowns; ++i) {
      const double weighted = sample.weight * sample.patterns[i];
      right[i] += weighted * residual.about(x, y);
      for (int j = 0; j <= i; ++j) normal[i][j] += weighted * sample.patterns[j];
    }
  });
  const std::vector<double> amounts = solved(normal, right);
  const std::vector<double> response = solved(normal, {errors.noise});
  if (amounts.empty() || !std::isfinite(amounts[0])) return std::nullopt;

  HostFit fit{flux + amounts[0] * errors.noise,
              std::sqrt(std::inner_product(response.begin() + 1, response.end(),
                                           response.begin() + 1, 0.0)),
              Cutout::reaching(light.half()), residual};
  for (const Sample& sample : samples) {
    const auto along = [&](const std::vector<double>& by) {
      return std::inner_product(by.begin(), by.end(), sample.patterns.begin(), 0.0);
    };
    fit.weights.about(sample.at.x, sample.at.y) =
        static_cast<float>(sample.weight * along(response));
    fit.residual.about(sample.at.x, sample.at.y) -= static_cast<float>(along(amounts));
  }
  return fit;
}

}  // namespace etendue::detection
