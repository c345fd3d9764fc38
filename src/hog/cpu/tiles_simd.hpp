// The gradients of one tile, taken straight to the sums of a pair or the features of a channel.
#pragma once

#include "core/lookahead.hpp"
#include "core/math.hpp"
#include "core/simd.hpp"
#include "hog/plan.hpp"
#include "hog/tiling.hpp"

namespace etendue::gradients {

inline constexpr Index kWidestCpuTile = 256;

/// The most rows that are filtered together. A band's storage must reach this far below its halo.
inline constexpr Index kRowsAtOnce = 8;

/// The padded rows of one channel that a band needs, `Plan::pitch()` apart. Null where the side
/// has no such layer.
struct BandPixels {
  std::array<const float*, kRoles> layers{};
  float threshold = 0;
};

struct PairSums {
  Sums sums{};
  std::array<Moments, 2> moments{};
};

/// `phi`, unless its data is null, is the tile's rows of the angle map. Meanwhile it fetches
/// `next`.
PairSums sum_pair(const Plan& plan, const Tile& tile, const BandPixels& first,
                  const BandPixels& second, View<float> phi, std::array<Lookahead, 2> next);

/// w (cos 2t - mean), w (sin 2t - mean) and w. All three are zero where a pixel is dropped.
using OrientationPlanes = std::array<View<float>, 3>;

/// Fills the tile's columns of `planes`, which start at its first row.
void store_orientations(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                        const Moments& mean, const OrientationPlanes& planes);

/// Values in one feature of a tile. Zeros follow its last row.
inline Index feature_length(Index width, Index height) {
  return round_up(width * height, kMaxLanes);
}

/// Values that `make_features` may write for one feature.
inline Index feature_room(Index width, Index height) {
  return feature_length(width, height) + kMaxLanes;
}

struct TileSummary {
  Level level;
  Moments moments;
};

/// Fills a row of `features` for each feature of this side, and meanwhile fetches `next`.
TileSummary make_features(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                          bool complete, View<float> features, Lookahead next);

}  // namespace etendue::gradients
