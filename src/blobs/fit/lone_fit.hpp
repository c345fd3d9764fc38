// The fit of a spot with lone pixels about it, which may be hot ones or amplified photons.
#pragma once

#include <span>

#include "blobs/fit/gaussian_fit.hpp"

namespace etendue::spots {

/// `fit_spot`, less those of the window's `lone` pixels that are far outside the scatter of the
/// rest. It makes them NaN.
std::optional<FittedSpot> fit_among_lone_pixels(Window& window, const Spot& start,
                                                std::span<const Index> lone);

}  // namespace etendue::spots
