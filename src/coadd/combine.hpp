// From frames on one grid to their clipped, weighted mean. kernels/combine.cl has the formulas.
#pragma once

#include <array>

#include "engine/operation.hpp"
#include "filters/algebra/polynomial.hpp"
#include "filters/exposure/cell_map.hpp"

namespace etendue::coaddition {

/// A star's height is the largest median this near.
inline constexpr Index kPeakReach = 2;

/// One frame. Values are worked in units of a typical frame's noise, so that float32 holds their
/// squares. The same as `Term` in kernels/combine.cl.
struct Term {
  std::array<float, filters::terms_of(2)> sky;  ///< As the frame is stored.
  float saturation;                             ///< Likewise.
  float factor;                                 ///< From there to the working units.
  float weight;
  float light;      ///< The variance that a unit of light adds.
  float tolerance;  ///< The part of a star's height by which its seeing may move a pixel.
  std::int32_t slot;
};

struct Combination {
  std::vector<Term> terms;
  Shape shape;
  Index slots = 0;  ///< Those of the stack that are filled.
  float clip_squared = 0;
  float saturation = 0;     ///< The least result where a frame that is kept is saturated.
  float unit = 0;           ///< From the working units to the result's.
  float variance_unit = 0;  ///< The same for its variance.

  /// For each cell of a `CellMap`: the sky's variance in each term, and then their upper quartile.
  std::vector<float> variances = {};

  Index cells_across() const { return ceil_div(shape.width, filters::CellMap::kSide); }
  const float* variances_at(Index x, Index y) const {
    constexpr Index kSide = filters::CellMap::kSide;
    return &variances[(y / kSide * cells_across() + x / kSide) * (terms.size() + 1)];
  }
};

/// The input is the stack, with a halo of `kPeakReach`. The outputs are the mean, its variance and,
/// as int16, the count.
engine::Method cpu_method(const Combination& combination);
engine::Method gpu_method(const Combination& combination);

}  // namespace etendue::coaddition
