// The matrix product on the CPU.
#pragma once

#include "etendue/image.hpp"

namespace etendue::gradients {

/// Adds `factor` times the dot product of row i of `left` and row j of `right` to `sums` at row
/// i and column j. The rows' length is a multiple of `kMaxLanes`.
void add_products(View<const float> left, View<const float> right, float factor, View<float> sums);

}  // namespace etendue::gradients
