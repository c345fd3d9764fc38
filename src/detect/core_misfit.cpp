#include "detect/core_misfit.hpp"

#include <array>

#include "filters/algebra/cholesky_simd.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

struct StarMisfit {
  CoreMisfit misfit;
  double core = NAN;   // What is left under the star's profile, over its flux.
  double error = NAN;  // Of that.
};

// Fits a level, the profile and its Laplacian, and returns the last two's amounts and the profile's
// if it is fitted without the Laplacian.
std::optional<std::array<double, 3>> fit_core(const Cutout& image, const Cutout& profile) {
  SymmetricSystem system(3, 1);
  for_square(profile.half() - 1, [&](Index x, Index y) {
    const double own = profile.about(x, y);
    const std::array<double, 4> sample = {1, own,
                                          profile.about(x - 1, y) + profile.about(x + 1, y) +
                                              profile.about(x, y - 1) + profile.about(x, y + 1) -
                                              4 * own,
                                          image.about(x, y)};
    if (std::isnan(sample[3])) return;
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j <= std::min(i, 2); ++j) system.at(i, j) += sample[i] * sample[j];
    }
  });
  if (std::isnan(image.about(0, 0)) || !system.factorise()) return std::nullopt;
  const double alone = system.at(3, 1) / system.at(1, 1);
  const std::vector<double> amounts = system.solve(3);
  return std::array{amounts[1], amounts[2], alone};
}

// The weighted mean, without variable stars.
CoreMisfit mean_misfit(std::vector<StarMisfit> stars) {
  constexpr double kOutlying = 4;  // Errors.
  constexpr Index kFewestStars = 3;
  std::erase_if(stars, [](const StarMisfit& star) { return !std::isfinite(star.core); });
  if (std::ssize(stars) < kFewestStars) return {};
  std::ranges::stable_sort(stars, {}, &StarMisfit::error);
  std::vector<double> best(stars.size() / 4 + 2);
  for (std::size_t i = 0; i < best.size(); ++i) best[i] = stars[i].core;
  const double usual = median(best);
  CoreMisfit sum;
  double weights = 0;
  for (const StarMisfit& star : stars) {
    const double kept =
        std::max(1 - std::pow((star.core - usual) / star.error / kOutlying, 2), 0.0);
    const double weight = kept / (star.error * star.error);
    sum = {sum.height + weight * star.misfit.height, sum.widening + weight * star.misfit.widening};
    weights += weight;
  }
  return weights > 0 ? CoreMisfit{sum.height / weights, sum.widening / weights} : CoreMisfit{};
}

}  // namespace

CoreMisfit measure_core_misfit(const Job& job, const Roles& roles, const KernelFit& fit,
                               const Source& difference, const PsfModel& psf) {
  constexpr Index kMostStars = 24;
  constexpr double kReachFwhm = 2.5;
  constexpr double kStarArea = 3;  // In FWHM squared, for a flux's noise.
  constexpr double kStarToStar = 0.01;
  constexpr double kLeastSnr = 8;
  const Shape shape = difference.shape();
  const Index half = std::min(std::lround(kReachFwhm * psf.fwhm()) + 2, psf.half());
  const std::vector<Pixel> centres = first_stamps(fit, kMostStars);
  const std::vector<Cutout> left = cut(job, {difference}, centres, half);
  const std::vector<Cutout> sources = cut(job, roles.source, centres, half, roles.source_model);
  std::vector<StarMisfit> stars(centres.size());
  job.parallel_for(std::ssize(centres), [&](Index i, int) {
    const std::optional<Centroid> centroid = centre_on(sources[i], border_level(sources[i]));
    if (!centroid) return;
    const Terms place =
        terms_at(UnitAxis(shape.width)(centres[i].x), UnitAxis(shape.height)(centres[i].y));
    const auto star = fit_core(sources[i], psf.of_source(place).at(centroid->at, half));
    const auto rest = fit_core(left[i], shifted(psf.at(place).pixels, centroid->at, half));
    if (!star || !rest) return;
    const double scale = evaluate(sum_polynomial(fit.kernel), place);
    const double flux = scale * (*star)[2];
    const double noise = std::hypot(roles.target_model.noise, scale * roles.source_model.noise) *
                         std::sqrt(kStarArea) * psf.fwhm();
    if (!(flux > kLeastSnr * noise)) return;
    stars[i] = {{(*rest)[0] / flux, (*rest)[1] / flux},
                (*rest)[2] / flux,
                std::hypot(noise / flux, kStarToStar)};
  });
  return mean_misfit(std::move(stars));
}

}  // namespace etendue::detection
