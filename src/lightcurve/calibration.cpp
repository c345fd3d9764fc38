#include "lightcurve/calibration.hpp"

#include <fmt/format.h>

#include "etendue/error.hpp"
#include "filters/photometry/apertures.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/robust.hpp"

namespace etendue::light_curves {
namespace {

constexpr Index kMostStandards = 2000;
constexpr double kLeastStandardSnr = 5;
constexpr double kLeastStandardError = 0.01;  // Magnitudes.
constexpr double kLargestUsualScatter = 0.25;

// A list may go far deeper than the image, so only its brightest stars must be there.
void require_stars_present(std::span<const filters::CoreFlux> fluxes) {
  constexpr std::size_t kJudged = 30;
  constexpr Index kMostForOneSeen = 4;
  const auto bright = fluxes.first(std::min(fluxes.size(), kJudged));
  const auto seen = std::ranges::count_if(
      bright, [](const filters::CoreFlux& f) { return f.flux > kLeastStandardSnr * f.error; });
  if (kMostForOneSeen * seen >= std::ssize(bright)) return;
  throw DataError(fmt::format(
      "the reference shows only {} of its {} brightest stars: they are for another grid or field",
      seen, bright.size()));
}

}  // namespace

std::optional<Point> offset_from_list(const StarField& field, std::span<const Point> listed) {
  constexpr std::size_t kMostStars = 200;
  constexpr Index kFewestStars = 5;
  constexpr double kReachInFwhm = 2;
  constexpr double kLeastInFwhm = 0.05;  // Which costs a flux 0.4%.
  constexpr double kMostScatterInFwhm = 0.25;
  constexpr double kLeastInErrors = 5;
  const double fwhm = field.model.fwhm;
  std::vector<double> across;
  std::vector<double> down;
  for (const Star& star : std::span(field.stars).first(std::min(field.stars.size(), kMostStars))) {
    const auto square = [&](Point place) {
      return std::fmin(std::pow(star.at.x - place.x, 2) + std::pow(star.at.y - place.y, 2),
                       HUGE_VAL);
    };
    const auto nearest = std::ranges::min_element(listed, {}, square);
    if (nearest == listed.end() || square(*nearest) > std::pow(kReachInFwhm * fwhm, 2)) continue;
    across.push_back(star.at.x - nearest->x);
    down.push_back(star.at.y - nearest->y);
  }
  if (std::ssize(across) < kFewestStars) return std::nullopt;
  const Point offset{filters::median(across), filters::median(down)};
  const double scatter =
      std::max(filters::robust_sigma(across, offset.x), filters::robust_sigma(down, offset.y));
  const double least = std::max(
      kLeastInFwhm * fwhm, kLeastInErrors * scatter / std::sqrt(static_cast<double>(down.size())));
  if (scatter > kMostScatterInFwhm * fwhm || std::hypot(offset.x, offset.y) < least)
    return std::nullopt;
  return offset;
}

filters::Estimate find_zero_point(const Exposure& reference, const StarField& field,
                                  std::vector<StandardStar> stars, const Execution& execution) {
  const Job job(execution);
  std::erase_if(stars, [&](const StandardStar& star) {
    return !filters::is_inside(star.at, field.shape) || !std::isfinite(star.magnitude);
  });
  if (stars.empty()) throw DataError("none of its stars is on the reference, with a magnitude");
  std::ranges::stable_sort(stars, {}, &StandardStar::magnitude);
  stars.resize(std::min(std::ssize(stars), kMostStandards));
  std::vector<Point> places(stars.size());
  std::ranges::transform(stars, places.begin(), &StandardStar::at);
  const auto fluxes =
      filters::core_fluxes(job, reference, field.model, places, filters::Centring::on_star);
  require_stars_present(fluxes);

  std::vector<filters::Estimate> each;
  std::vector<double> values;
  for (std::size_t i = 0; i < stars.size(); ++i) {
    const auto [flux, error, clean] = fluxes[i];
    if (!clean || !(flux > kLeastStandardSnr * error)) continue;
    values.push_back(stars[i].magnitude + 2.5 * std::log10(flux * field.aperture_correction));
    each.push_back({values.back(), std::hypot(kMagnitudesPerLog * error / flux,
                                              std::fmax(stars[i].error, kLeastStandardError))});
  }
  filters::Estimate zero_point = filters::robust_mean(std::move(each));
  if (zero_point.count == 0) throw DataError("all its stars are saturated or masked");
  if (const double scatter = filters::robust_sigma(values, zero_point.value);
      scatter > kLargestUsualScatter) {
    job.warn(fmt::format(
        "the calibration stars scatter by {:.2f} magnitudes: check their filter and positions",
        scatter));
  }
  zero_point.error = std::hypot(zero_point.error, kMagnitudesPerLog * field.aperture_error);
  return zero_point;
}

}  // namespace etendue::light_curves
