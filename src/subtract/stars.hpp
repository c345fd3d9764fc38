// Choosing the stars to fit on, and what their shapes say of the two exposures.
#pragma once

#include "subtract/peaks.hpp"

namespace etendue::subtraction {

/// A Gaussian's FWHM over its sigma.
inline constexpr double kFwhmPerSigma = 2.354820045;

/// Up to `count` peaks below `saturation`, bright ones from every part of the frame, with none
/// within `spacing` of another. The highest comes first.
std::vector<Pixel> choose_stars(std::span<const Peak> peaks, const Shape& shape, double saturation,
                                Index count, Index spacing);

/// The level at which the brightest stars are cut flat; infinity if they are not.
double find_saturation(const Job& job, const Exposure& exposure, std::span<const Pixel> stars);

/// Widths are the sigmas of Gaussians, in pixels.
struct Seeing {
  double science_width = 0;
  double reference_width = 0;
  double longest_width = 0;   ///< Along the major axis, in either exposure.
  double extra_variance = 0;  ///< A star's squared width in the science less that in the reference.
  double flux_scale = 0;      ///< Science over reference.
  double offset = 0;          ///< Between a star's two centres; one in ten has more.
  double science_peak = 0;    ///< Typical height of these stars.
  double reference_peak = 0;
};

/// Throws `DataError` if there is no star, or if the exposures do not have them in the same places.
Seeing measure_seeing(const Job& job, const Exposure& science, const ExposureModel& science_model,
                      const Exposure& reference, const ExposureModel& reference_model,
                      std::span<const Pixel> stars);

}  // namespace etendue::subtraction
