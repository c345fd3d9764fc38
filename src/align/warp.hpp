// A pixel map in the form that the resampling code takes, and the interpolation weights.
#pragma once

#include <vector>

#include "core/rows.hpp"
#include "etendue/align.hpp"

namespace etendue::alignment {

inline constexpr int kCell = 16;  ///< The map is evaluated every this many pixels.
inline constexpr int kTaps = 8;
inline constexpr int kPhases = 1024;

/// The map within one cell, bilinear in a pixel's place (i, j) there. Positions are counted from
/// a whole pixel nearby, so that float32 holds them. The same as `Cell` in kernels/resample.cl.
struct Cell {
  std::int32_t origin_x;
  std::int32_t origin_y;
  float x, x_per_i, x_per_j, x_per_ij;
  float y, y_per_i, y_per_j, y_per_ij;
  float gain;  ///< The ratio of pixel areas; NaN where the map does not reach the reference.
};

/// The cells for some rows of the result, which start at a multiple of `kCell`.
struct Warp {
  Index columns = 0;
  std::vector<Cell> cells;
  Rows needed;  ///< The rows of the reference that they reach; origins count from the first.
};

/// `binning` is how many of the map's reference pixels, each way, make one of `reference`.
Warp make_warp(const PixelMap& map, Index width, Rows rows, const Shape& reference, int binning);

/// Reference pixels to a pixel of the result, about `point`, as columns of the Jacobian.
struct Jacobian {
  Point per_x;
  Point per_y;

  double determinant() const { return per_x.x * per_y.y - per_x.y * per_y.x; }
};
Jacobian jacobian_at(const PixelMap& map, Point point);

/// [kPhases + 1][kTaps]: the weights of pixels -3 to 4 for a place `phase / kPhases` past pixel 0.
const std::vector<float>& lanczos_weights();

/// Resamples `rows` of the result, counted from the warp's first, on the CPU.
void resample_rows(const Warp& warp, View<const float> reference, Resampling kind, Rows rows,
                   View<float> result);

}  // namespace etendue::alignment
