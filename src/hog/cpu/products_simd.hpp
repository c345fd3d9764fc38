// The matrix products on the CPU.
#pragma once

#include <span>

#include "hog/sums.hpp"

namespace etendue::gradients {

/// Two matrices whose rows have one length, a multiple of `kMaxLanes`.
struct Factors {
  View<const float> left;
  View<const float> right;
};

/// A product, plus `sign` times another of the same shape.
struct Terms {
  Factors first;
  int sign = 0;
  Factors second;  ///< If `sign` is 0, the first again.
};

/// Sets row i and column j of `sums` from the dot products of row i on the left and row j on the
/// right. Meanwhile it fetches `next`, whose rows are as long, into the cache.
void multiply(const Terms& terms, View<float> sums, const Terms& next);

/// Adds a tile's products for one channel against many to `sums`, and to `cell` those that are
/// kept by cell. All three are [slot][channel].
void add_products(View<const float> products, View<double> sums, View<double> cell);

/// The same for the sums of pixel values, which the tile has about the channels' levels.
void add_value_products(View<const float> products, Sum count, Level one,
                        std::span<const Level> others, View<double> sums);

}  // namespace etendue::gradients
