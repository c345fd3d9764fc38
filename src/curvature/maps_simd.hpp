// Derivatives and curvatures of a height map, on the CPU. kernels/maps.cl does the same on a GPU.
#pragma once

#include <array>

#include "core/rows.hpp"
#include "curvature/options.hpp"

namespace etendue::surface {

/// What turns a difference over two pixels into a derivative.
struct Steps {
  /// For second differences.
  float xx() const { return slope_x * bend_x; }
  float xy() const { return slope_x * bend_y; }
  float yy() const { return slope_y * bend_y; }

  float slope_x = 0;  ///< For heights: the height scale over twice the spacing.
  float slope_y = 0;
  float bend_x = 0;  ///< For slopes: one over twice the spacing.
  float bend_y = 0;
};

/// Some rows of a frame, and the two on each side as far as it has them.
struct Heights {
  View<const float> pixels;
  Index top = 0;  ///< The frame's row that is the first of `pixels`.
  Index frame_height = 0;
};

/// A view for each `CurvatureKind`; those with no data are not made.
using MapViews = std::array<View<float>, kCurvatureKindNames.size()>;

/// `past_cache` lets them go straight to memory, which is faster if nothing reads them soon.
/// Returns rows whose heights it has found to be ordinary, which may be none.
Rows make_maps(const Heights& heights, const Steps& steps, Rows rows, const MapViews& maps,
               bool past_cache);

/// Row `y` of the maps, from a row each of fx, fy, fxx, fxy and fyy. Those are whole vectors long.
void make_map_row(View<const float> derivatives, const MapViews& maps, Index y);

}  // namespace etendue::surface
