// The fit of one Gaussian spot on a sloping background (Thompson, Larson & Webb 2002).
#pragma once

#include <optional>

#include "blobs/fit/window.hpp"

namespace etendue::spots {

struct FittedSpot {
  Spot values;
  Spot errors;
};

/// By unweighted least squares. The ratio of the widths along y and x stays that of `start`, whose
/// background is not needed. The errors come from the residuals (HC3 of MacKinnon & White 1985),
/// and so need no gain; they allow for `likeness`. Empty if the fit does not settle on a spot
/// within the window.
std::optional<FittedSpot> fit_spot(const Window& window, const Spot& start);

}  // namespace etendue::spots
