// A Gaussian spot, and the pixels about it.
#pragma once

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

/// Along one axis: a pixel's share of a Gaussian, its derivatives by the centre and the width, and
/// the background's terms. Each derivative of a spot's model is a sum of products of one for each
/// axis.
enum Factor { kShare, kByPlace, kByWidth, kOne, kAway, kFactors };
using Factors = std::array<double, kFactors>;
using Profiles = std::array<std::vector<Factors>, 3>;

/// `kAway` counts from `origin`.
void make_profiles(const Window& window, const Spot& spot, const Offsets& origin,
                   Profiles& profiles);

}  // namespace etendue::spots
