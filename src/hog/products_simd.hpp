// The matrix product on the CPU.
#pragma once

#include "etendue/image.hpp"

namespace etendue::gradients {

/// Two matrices whose rows have one length, a multiple of `kMaxLanes`.
struct Factors {
  View<const float> left;
  View<const float> right;
};

/// Adds `factor` times the dot product of row i of `left` and row j of `right` to `sums` at row
/// i and column j. Meanwhile it fetches `next`, whose rows are as long, into the cache.
void add_products(const Factors& factors, float factor, View<float> sums, const Factors& next);

}  // namespace etendue::gradients
