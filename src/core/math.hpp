// Integer helpers for tiling.
#pragma once

#include "etendue/image.hpp"

namespace etendue {

constexpr Index ceil_div(Index value, Index step) {
  return (value + step - 1) / step;
}

constexpr Index round_up(Index value, Index step) {
  return ceil_div(value, step) * step;
}

/// The position in [0, size) that `index` takes when the edges are mirrors (b a | a b).
constexpr Index reflected(Index index, Index size) {
  const Index period = 2 * size;
  const Index folded = (index % period + period) % period;
  return folded < size ? folded : period - 1 - folded;
}

}  // namespace etendue
