// kernels/rule.cl, compiled for the CPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "filters/missing/rule.hpp"

namespace etendue::filters {
namespace in_kernel_dialect {

using i64 = Index;
using std::fabs, std::fmax, std::fmin, std::isfinite, std::max, std::min;

// NOLINTBEGIN
template <class PIXEL>
struct PixelRule {
  static constexpr int AREA_RUN = kAreaRun;
  static constexpr int AREA_REACH = kAreaReach;
#define FUNCTION static
#define GLOBAL
#include "filters/missing/kernels/rule.cl"
#undef FUNCTION
#undef GLOBAL
#undef NEARLY_AS_LOW

  static Plane plane_of(View<const PIXEL> view) {
    return {view.data, view.stride, static_cast<int>(view.width), static_cast<int>(view.height)};
  }
};
// NOLINTEND

}  // namespace in_kernel_dialect

using in_kernel_dialect::PixelRule;

}  // namespace etendue::filters
