// The inner loops of texture.cpp.
#pragma once

#include "hog/cpu/tiles_simd.hpp"

namespace etendue::gradients {

/// Lags on half of a square about the origin. The other half mirrors them.
inline constexpr int kRingLags = 8;

/// At each of its lags, the covariances of (cos 2t, sin 2t).
struct Ring {
  using Lags = std::array<float, kRingLags>;

  Lags cos{};
  Lags sin{};
  Lags mixed{};    ///< Times the root of 2, as it stands for two.
  Lags overlap{};  ///< The share of the usable pixels whose partner at that lag is usable.
};

struct Lag {
  Index x;
  Index y;  ///< Not negative.
};

/// Of pixels times their partners: cos cos, sin sin, both mixed products, and w w.
using LagSums = std::array<float, 4>;

/// At each of `lags`. The pixels are `columns` of every `step`th of `rows`. The planes' last row
/// holds zeros, and stands for all those below.
void sum_at_lags(const OrientationPlanes& planes, Rows columns, Rows rows, Index step,
                 std::span<const Lag> lags, LagSums* sums);

struct RingPair {
  const Ring* a;
  const Ring* b;
  float share;
};

/// How the rings of two maps combine.
struct Pairing {
  /// Each map's mean orientation in the form of a ring's three covariances, times the share in
  /// which it adds to the variance.
  std::array<float, 3> mean_a;
  std::array<float, 3> mean_b;
  float nested;  ///< 1 if one mask lies within the other, and 0 if they are unrelated.
};

/// The sum over the lags, and over the pairs by their shares.
double multiply_rings(std::span<const RingPair> pairs, const Pairing& pairing);

}  // namespace etendue::gradients
