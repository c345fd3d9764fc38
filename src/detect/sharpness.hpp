// How a source in one exposure differs from a star, as a hot pixel does that stacking has smeared.
#pragma once

#include "filters/exposure/exposure.hpp"

namespace etendue::detection {

/// Shares are norms over the star's, and significances are normal deviates.
struct Alone {
  double flux = 0;
  double sharper = 0;  ///< The share that a narrower source explains.
  double significance = 0;
  double rougher = 0;    ///< The share that is then left in the core, beyond the noise.
  double roughness = 0;  ///< The significance of that.
};

/// Fits the profile, a narrower Gaussian and a level.
Alone fit_alone(const filters::Cutout& image, const filters::Cutout& profile, Point centre,
                const ExposureModel& model);

}  // namespace etendue::detection
