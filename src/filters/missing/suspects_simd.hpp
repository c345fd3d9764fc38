// The search that lets a clean row pass at the speed of the cache.
#pragma once

#include "filters/missing/rule.hpp"

namespace etendue::filters {

/// Pixels that the rule for missing ones may concern.
struct Suspects {
  double mark;      ///< Those equal to this, which may be NaN.
  bool gaps;        ///< Those that are not finite.
  DataRange range;  ///< Those outside this.
};

/// The first from `x` on, or else `width`.
Index next_suspect(const Suspects& suspects, const float* row, Index x, Index width);
Index next_suspect(const Suspects& suspects, const double* row, Index x, Index width);

}  // namespace etendue::filters
