// What the CPU and the GPU do with each scale's Hessian. kernels/ridges.cl has the formulas.
#pragma once

#include <functional>

#include "engine/operation.hpp"
#include "etendue/ridges.hpp"
#include "filters/aspect.hpp"
#include "filters/separable/hessian.hpp"

namespace etendue::ridge {

/// A response below this part of its pixel's value is the rounding of a flat area.
inline constexpr float kRounding = 1e-6F;

inline filters::Aspect aspect_of(const RidgeOptions& options) {
  return {options.aspect, options.volume};
}

struct Pass {
  const RidgeOptions& options;
  RidgeOutputs outputs = {};
  std::vector<filters::Hessian> scales = {};  ///< By increasing sigma.
  std::vector<double> gammas = {};

  /// A survey writes nothing, but tells this of the largest norm in `rows` and `columns` of a tile.
  std::function<void(Index frame, float norm)> surveyed = {};
  Rows rows = {};
  Rows columns = {};

  bool frangi() const { return options.method == RidgeMethod::frangi; }
  float blob_factor() const { return static_cast<float>(-0.5 / (options.beta * options.beta)); }
  float inverse_gamma(Index frame) const {
    const double gamma = gammas.empty() ? options.gamma.value_or(0) : gammas[frame];
    return gamma > 0 ? static_cast<float>(1 / gamma) : 0;
  }

  /// Those of `rows` that a tile has, counted from its first.
  Rows surveyed_in(Rows tile) const {
    const Index first = std::max(rows.first, tile.first);
    return {first - tile.first, std::max<Index>(std::min(rows.end(), tile.end()) - first, 0)};
  }
};

engine::Method cpu_method(const Pass& pass, Index width);
engine::Method gpu_method(const Pass& pass, Index width);

}  // namespace etendue::ridge
