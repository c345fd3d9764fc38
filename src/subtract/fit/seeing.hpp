// What the shapes of stars say of the two exposures.
#pragma once

#include "filters/exposure/exposure.hpp"

namespace etendue::subtraction {

/// Second moments, in pixels squared.
struct Spread {
  double xx = 0;
  double xy = 0;
  double yy = 0;
};

/// Widths are the sigmas of Gaussians, in pixels.
struct Seeing {
  double science_width = 0;
  double reference_width = 0;
  double longest_width = 0;   ///< Along the major axis, in either exposure.
  double extra_variance = 0;  ///< A star's squared width in the science less that in the reference.
  double flux_scale = 0;      ///< Science over reference.
  double offset = 0;          ///< Between the exposures; a tenth of the frame has more.
  double science_peak = 0;    ///< Typical height of these stars.
  double reference_peak = 0;
  Spread extra_spread;  ///< A star's in the science less that in the reference.
};

/// Throws `DataError` if there is no star, or if the exposures do not have them in the same places.
Seeing measure_seeing(const Job& job, const Exposure& science, const ExposureModel& science_model,
                      const Exposure& reference, const ExposureModel& reference_model,
                      std::span<const filters::Pixel> stars);

}  // namespace etendue::subtraction
