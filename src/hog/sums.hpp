// The sums over pixels from which every statistic follows, and how each is a matrix product.
// The kernels use the same numbering.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "etendue/image.hpp"

namespace etendue::gradients {

/// Over the usable pixels of one pair of maps a and b, with weights w, orientation phi and
/// direction psi.
enum Sum {
  kCos,           ///< w cos 2phi
  kWeight,        ///< w
  kSin,           ///< w sin 2phi
  kCosDirection,  ///< w cos psi
  kSinDirection,  ///< w sin psi
  kCosDoubled,    ///< cos 4phi
  kAB,
  kA,
  kB,
  kAA,
  kBB,
  // Without a map of weights, these repeat sums above and are not computed.
  kWeightSquared,
  kCount,
  kPlainCos,
  kPlainSin,
  kPlainCosDirection,
  kPlainSinDirection,
  kSums,
};

using Sums = std::array<double, kSums>;

/// What one map contributes at one pixel, where its gradient has the angle t. Zero if dropped.
enum Feature {
  kCos2t,
  kSin2t,
  kUsable,
  kCos1t,
  kSin1t,
  kCos4t,
  kSin4t,
  kValue,
  kSquare,
  kFeatures
};
inline constexpr int kFeaturesForV = kCos1t;

/// With a map of weights, the first input has these too, after its others.
enum WeightedFeature { kWCos2t, kWSin2t, kW, kWSquared, kWCos1t, kWSin1t, kWeightedFeatures };
inline constexpr int kWeightedFeaturesForV = kWCos1t;

/// A sum as the dot product of the features `left` and `right`, plus `sign` times that of
/// `other_left` and `other_right`.
struct Product {
  int sum = 0;
  int left = 0;
  int right = 0;
  int sign = 0;
  int other_left = 0;
  int other_right = 0;
};

/// Within a tile, the feature kValue is (pixel - centre) / scale. That keeps its square in
/// range, and stops a large mean from swamping the variance.
struct Level {
  float centre = 0;
  float scale = 1;
};

/// Over one map's own usable pixels in a tile or a cell, without weights.
struct Moments {
  double cos = 0;  ///< Of 2t.
  double sin = 0;
  double count = 0;

  Moments& operator+=(const Moments& other) {
    cos += other.cos;
    sin += other.sin;
    count += other.count;
    return *this;
  }

  /// The mean of cos 2phi that the two maps' mean orientations would give.
  double agreement(const Moments& other) const {
    const double both = count * other.count;
    return both > 0 ? (cos * other.cos + sin * other.sin) / both : 0;
  }
};

/// What the significance takes from the cells inside the rim. A cell's excess is its kCos, less for
/// two images what their `Moments::agreement` there gives.
enum Scatter {
  kInnerCos,
  kInnerWeight,
  kExcess,
  kResidualSquares,  ///< Of each cell's excess, less its weight's share of the whole's.
  kWeightSquares,    ///< Of each cell's weight.
  kScatters,
};

/// The sums of a block of channel pairs. Slots are in the order of the plan's products.
struct Totals {
  Index pairs = 1;
  std::vector<double> sums;   ///< [slot][pair]
  std::vector<double> cells;  ///< [cell][kCos or kWeight][pair], from `first_cell` on.
  Index first_cell = 0;

  std::vector<double> scatter = {};  ///< [Scatter][pair]. It may stand in for the cells.

  /// Of each side: [cell][channel], for every cell. Empty unless the pass is for the significance.
  std::array<std::vector<Moments>, 2> moments = {};

  /// Every pixel of both maps is known to be ordinary, as the engine says, or else NaN.
  bool ordinary = false;

  double cell(Index index, Sum sum, Index pair) const {
    return cells[((index - first_cell) * 2 + sum) * pairs + pair];
  }

  void add_moments(Index cell, const std::array<Moments, 2>& of_pair) {
    if (moments[0].empty()) return;
    for (const int side : {0, 1}) moments.at(side)[cell] += of_pair.at(side);
  }

  /// Adds sums over a part of one cell, for a single pair.
  void add(Index cell, std::span<const double> part) {
    for (std::size_t slot = 0; slot < sums.size(); ++slot) sums[slot] += part[slot];
    for (const Sum sum : {kCos, kWeight}) cells[2 * (cell - first_cell) + sum] += part[sum];
  }
};

}  // namespace etendue::gradients
