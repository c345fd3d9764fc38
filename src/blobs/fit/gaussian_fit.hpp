// The fit of one Gaussian spot on a sloping background (Thompson, Larson & Webb 2002).
#pragma once

#include <optional>
#include <vector>

#include "blobs/refine.hpp"
#include "core/rows.hpp"

namespace etendue::spots {

/// Each pixel holds the Gaussian's integral over it. In an image the width along z is 0.
struct Spot {
  double flux = 0;
  double background = 0;
  Offsets place = {};
  Widths widths = {};
  Offsets slopes = {};  ///< Of the background, which has its value where the fit began.
};

/// A box of pixels, plane after plane. Those that are not finite do not count.
struct Window {
  std::array<Rows, 3> extent;  ///< Along x, y and z.
  std::vector<double> pixels = {};

  /// Along each axis, the noise of pixels n apart has this correlation to the power of n squared.
  std::array<double, 3> likeness = {};

  /// Takes off a spot, without its background.
  void subtract(const Spot& spot);

  /// Along each axis, the variance of the pixels' second differences over that of their first. For
  /// noise of likeness L on a plane it is 3 - L - L^2 - L^3.
  std::array<double, 3> roughness() const;
};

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
