// The filters of one scale.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "blobs/options.hpp"
#include "filters/separable/separable.hpp"

namespace etendue::spots {

/// The scale-normalised Laplacian of Gaussian, positive on a bright spot: a term for each axis,
/// which has `second` along it and `smooth` along the others.
struct Scale {
  /// `as_scikit_image`, the filter responds a little to a constant, and every term has the square
  /// of the mean width for its factor and not that of its own.
  Scale(const Widths& sizes, bool as_scikit_image);

  int axes() const { return widths[2] > 0 ? 3 : 2; }
  Index radius_z() const { return std::ssize(smooth[2]) / 2; }

  /// The response to a pixel of 1, at that pixel or at the next along x or y.
  double weight_at(Index x = 0, Index y = 0) const;

  Widths widths;
  Widths factors;
  std::array<std::vector<double>, 3> smooth;  ///< An image has one weight along z.
  std::array<std::vector<double>, 3> second;

  filters::Separable filter;  ///< The terms of x and y, within a plane.

  /// For a volume: `filter` follows the first of `across_planes`, and `blur` the second.
  std::vector<filters::Taps> across_planes;
  std::optional<filters::Separable> blur;

  /// For each axis, those of order 0, 1 and 2 one after another, times the width to that power,
  /// and then those of the slopes before and after a spot, and of the level about it.
  /// Along x and y they have the radius of `filter`.
  std::array<std::vector<float>, 3> derivatives;
};

}  // namespace etendue::spots
