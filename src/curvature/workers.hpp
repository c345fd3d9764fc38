// How the CPU and a GPU each make a tile's maps.
#pragma once

#include <atomic>
#include <optional>

#include "curvature/maps_simd.hpp"
#include "engine/operation.hpp"
#include "filters/separable/separable.hpp"

namespace etendue::surface {

/// How far the differences look.
inline constexpr Index kStencilReach = 2;

/// The operation has an output for each of `kinds`.
struct Setup {
  Shape shape;
  Steps steps;
  engine::Input heights;
  std::optional<filters::Separable> smoothing = {};
  std::vector<CurvatureKind> kinds = {};  ///< In rising order.
  bool past_cache = false;                ///< The maps are large, and are made where they stay.

  /// Of all frames, the rows that a GPU has found ordinary.
  std::atomic<Index>* ordinary_rows = nullptr;

  Rows with_stencil(Rows rows) const { return rows.grown(kStencilReach, shape.height); }
};

engine::Method cpu_method(const Setup& setup);
engine::Method gpu_method(const Setup& setup);

}  // namespace etendue::surface
