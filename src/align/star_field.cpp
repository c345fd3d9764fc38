// An exposure's seeing and the fluxes of its stars, and the ratio of those of two.
#include "etendue/star_field.hpp"

#include "align/landmarks.hpp"
#include "etendue/error.hpp"
#include "filters/exposure/hot_pixels.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "filters/exposure/pair.hpp"
#include "filters/photometry/apertures.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue {
namespace {

constexpr Index kMostSeeingStars = 150;
constexpr Index kMostGrowthStars = 40;

// Galaxies and blends are wider than the seeing, and hits narrower.
double seeing_of(const align::Survey& found, double saturation) {
  constexpr double kCompactShare = 0.3;
  std::vector<double> widths;
  for (const align::Landmark& star : found.landmarks) {
    if (star.peak < saturation && std::ssize(widths) < kMostSeeingStars)
      widths.push_back(star.width);
  }
  return filters::kFwhmPerSigma * filters::quantile(std::move(widths), kCompactShare);
}

// If the sky is still there, its noise is taken to be that of its own photons.
double guessed_gain(const ExposureModel& model) {
  constexpr double kLeastSkyInDeviations = 5;
  return model.sky > kLeastSkyInDeviations * model.noise ? model.sky / model.noise / model.noise
                                                         : INFINITY;
}

void add_fluxes(const Job& job, const Exposure& exposure, StarField& field) {
  std::vector<Point> places(field.stars.size());
  std::ranges::transform(field.stars, places.begin(), &Star::at);
  const auto cores = filters::core_fluxes(job, exposure, field.model, places);
  std::vector<Point> brightest;
  for (std::size_t i = 0; i < cores.size() && std::ssize(brightest) < kMostGrowthStars; ++i) {
    if (cores[i].clean && cores[i].flux > 0) brightest.push_back(places[i]);
  }
  const filters::Estimate whole =
      filters::aperture_correction(job, exposure, field.model, brightest);
  field.aperture_correction = whole.value;
  field.aperture_error = whole.error / whole.value;
  for (std::size_t i = 0; i < cores.size(); ++i) {
    field.stars[i].flux = cores[i].clean ? cores[i].flux * whole.value : NAN;
    field.stars[i].flux_err = cores[i].error * whole.value;
  }
}

}  // namespace

StarField measure_stars(const Exposure& exposure, const FieldOptions& options,
                        const Execution& execution) {
  if (options.gain && !(*options.gain > 0)) throw ArgumentError("the gain must be positive");
  const Job job(execution);
  align::require_single(exposure, "given");
  filters::Mended image(job, exposure.image, {options.missing});
  const Exposure own{image.source_for_cutouts(), exposure.mask, exposure.variance};
  const align::Survey found =
      align::find_landmarks(job, own, "given", filters::sky_check_for(options.missing));
  StarField field{.shape = exposure.image.shape(),
                  .model = found.model,
                  .stars = {},
                  .missing = options.missing,
                  .surface_brightness = options.surface_brightness,
                  .gain_of_sums = options.gain};
  ExposureModel& model = field.model;
  filters::settle_zeros(options.missing, model);
  model.saturation = align::saturation_of(job, own, found, options.saturation);
  model.fwhm = seeing_of(found, model.saturation);
  if (std::isnan(model.fwhm)) throw DataError("it shows no unsaturated stars");
  constexpr double kRounding = 1e-6;  // Of the brightest pixel: the noise of an image with none.
  model.noise = std::max(model.noise, kRounding * std::abs(found.landmarks.front().peak));
  model.gain = options.gain.value_or(guessed_gain(model));
  model.least_noise = model.noise;
  for (const align::Landmark& star : found.landmarks) field.stars.push_back({star.at, star.error});
  field.hot_pixels = align::hot_pixels_of(job, own, found, model.saturation);
  add_fluxes(job, filters::WithoutHotPixels(own, field.hot_pixels).exposure(), field);
  image.report();
  return field;
}

FluxRatio flux_ratio(const StarField& science, const StarField& reference,
                     const Alignment& alignment) {
  constexpr double kStarsScatter = 0.01;  // Whatever their brightness.
  const std::vector<align::Landmark> theirs = align::landmarks_of(reference);
  const align::PointGrid grid(theirs);
  std::vector<filters::Estimate> logarithms;
  for (const Star& star : science.stars) {
    Point place = star.at;
    alignment.to_reference({&place, 1});
    const Index found = grid.nearest(place, std::max(reference.model.fwhm / 2, 1.0));
    if (found < 0) continue;
    const Star& other = reference.stars[found];
    const double stretch =
        reference.surface_brightness
            ? std::abs(filters::jacobian_at(alignment.to_reference, star.at).determinant()) /
                  (alignment.scale * alignment.scale)
            : 1;
    logarithms.push_back(
        {std::log(other.flux / star.flux / stretch),
         std::hypot(star.flux_err / star.flux, other.flux_err / other.flux, kStarsScatter)});
  }
  const filters::Estimate mean = filters::robust_mean(std::move(logarithms));
  if (mean.count == 0) throw DataError("every star that the images share is saturated or masked");
  return {std::exp(mean.value),
          std::hypot(mean.error, science.aperture_error, reference.aperture_error), mean.count};
}

}  // namespace etendue
