#include "hog/cpu/tiles_simd.hpp"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/cpu/tiles_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "hog/cpu/directions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

HWY_INLINE double total(Floats lanes) {
  return hn::GetLane(hn::SumOfLanes(kFloats, lanes));
}

HWY_INLINE Turn doubled(const Turn& turn) {
  return {hn::MulSub(turn.cos, turn.cos, hn::Mul(turn.sin, turn.sin)),
          hn::Mul(hn::Add(turn.cos, turn.cos), turn.sin)};
}

HWY_INLINE Turn between(const Turn& a, const Turn& b) {
  return {hn::MulAdd(a.cos, b.cos, a.sin * b.sin), a.cos * b.sin - a.sin * b.cos};
}

HWY_INLINE Floats one_if(hn::Mask<Wide<float>> mask) {
  return hn::IfThenElseZero(mask, all(1));
}

// Sums in each lane of the vectors, in the order of `kNames`.
template <class D, Sum... kNames>
struct Lanes {
  HWY_INLINE Lanes() {
    for (auto& each : values) each = hn::Zero(D{});
  }
  HWY_INLINE void add(const Lanes& other) {
    for (std::size_t i = 0; i < sizeof...(kNames); ++i) values[i] += other.values[i];
  }
  HWY_INLINE void store(Sums& sums) const {
    const auto* each = values;
    ((sums[kNames] = hn::GetLane(hn::SumOfLanes(D{}, *each++))), ...);
  }

  hn::Vec<D> values[sizeof...(kNames)];
};

using PlainLanes = Lanes<Wide<float>, kPlainCos, kPlainSin, kPlainCosDirection, kPlainSinDirection,
                         kCount, kCosDoubled>;
using WeightedLanes =
    Lanes<Wide<float>, kCos, kSin, kCosDirection, kSinDirection, kWeight, kWeightSquared>;
using ValueLanes = Lanes<Wide<double>, kAB, kA, kB, kAA, kBB>;

// A dropped pixel's direction is zero, so only the count needs to know of it.
HWY_INLINE void add_angles(const Turn& psi, Floats usable, PlainLanes& lanes) {
  auto& [cos2, sin2, cos1, sin1, count, cos4] = lanes.values;
  const Turn alpha = doubled(psi);
  cos2 += alpha.cos;
  sin2 += alpha.sin;
  cos1 += psi.cos;
  sin1 += psi.sin;
  count += usable;
  cos4 += doubled(alpha).cos;
}

HWY_INLINE void add_weighted_angles(const Turn& psi, Floats w, WeightedLanes& lanes) {
  auto& [cos2, sin2, cos1, sin1, weight, weight_squared] = lanes.values;
  const Turn alpha = doubled(psi);
  cos2 = hn::MulAdd(w, alpha.cos, cos2);
  sin2 = hn::MulAdd(w, alpha.sin, sin2);
  cos1 = hn::MulAdd(w, psi.cos, cos1);
  sin1 = hn::MulAdd(w, psi.sin, sin1);
  weight += w;
  weight_squared = hn::MulAdd(w, w, weight_squared);
}

// In double, which has the range for the squares and the digits for a large mean.
HWY_INLINE void add_values(Floats a, Floats b, ValueLanes& lanes) {
  constexpr Wide<double> kDoubles;
  constexpr hn::Rebind<float, Wide<double>> kHalf;
  HWY_ALIGN float both[2][kLanes];
  hn::Store(a, kFloats, both[0]);
  hn::Store(b, kFloats, both[1]);
  auto& [ab, sum_a, sum_b, aa, bb] = lanes.values;
  for (Index x = 0; x < kLanes; x += Index{hn::MaxLanes(kDoubles)}) {
    const auto first = hn::PromoteTo(kDoubles, hn::Load(kHalf, both[0] + x));
    const auto second = hn::PromoteTo(kDoubles, hn::Load(kHalf, both[1] + x));
    ab = hn::MulAdd(first, second, ab);
    sum_a += first;
    sum_b += second;
    aa = hn::MulAdd(first, first, aa);
    bb = hn::MulAdd(second, second, bb);
  }
}

HWY_INLINE Floats orientation_of(const Turn& psi) {
  const Floats rise = hn::Xor(psi.sin, hn::And(psi.cos, hn::SignBit(kFloats)));
  return atan2(kFloats, rise, hn::Abs(psi.cos));
}

// A tile has few enough pixels for float.
struct MomentLanes {
  HWY_INLINE MomentLanes() : xx(all(0)), xy(all(0)), count(all(0)) {}

  HWY_INLINE void add(const Direction& direction) {
    xx = hn::MulAdd(direction.turn.cos, direction.turn.cos, xx);
    xy = hn::MulAdd(direction.turn.cos, direction.turn.sin, xy);
    count += one_if(direction.usable);
  }
  HWY_INLINE void add(const MomentLanes& other) {
    xx += other.xx;
    xy += other.xy;
    count += other.count;
  }

  // For unit vectors, cos 2t is 2 x x - 1.
  HWY_INLINE Moments sum() const { return {total(xx + xx - count), 2 * total(xy), total(count)}; }

  Floats xx;
  Floats xy;
  Floats count;
};

void store_tile_orientations(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                             const Moments& mean, const OrientationPlanes& planes) {
  const Turn centre{all(static_cast<float>(mean.cos / mean.count)),
                    all(static_cast<float>(mean.sin / mean.count))};
  GradientRows rows;
  for (Index y = 0; y < tile.height; ++y) {
    const DirectionRow row(plan, tile, pixels, y, rows);
    for (Index x = 0; x < tile.width; x += kLanes) {
      const Direction direction = row.at(x);
      const Floats w = hn::IfThenElseZero(direction.usable, row.weight(x));
      const Turn twice = doubled(direction.turn);
      const Index left = tile.width - x;
      store_some(w * (twice.cos - centre.cos), kFloats, planes[0].row(y) + tile.x + x, left);
      store_some(w * (twice.sin - centre.sin), kFloats, planes[1].row(y) + tile.x + x, left);
      store_some(w, kFloats, planes[2].row(y) + tile.x + x, left);
    }
  }
}

// Sums in float are taken row by row, which loses less.
PairSums sum_pair_tile(const Plan& plan, const Tile& tile, const BandPixels& first,
                       const BandPixels& second, View<float> phi, std::array<Lookahead, 2> next) {
  const float* weights = first.layers[kWeights];
  PlainLanes plain;
  WeightedLanes weighted;
  ValueLanes values;
  MomentLanes of_first;
  MomentLanes of_second;
  std::array<GradientRows, 2> rows;
  for (Index y = 0; y < tile.height; ++y) {
    const DirectionRow a(plan, tile, first, y, rows[0]);
    const DirectionRow b(plan, tile, second, y, rows[1]);
    for (Lookahead& each : next) each.fetch_row();
    PlainLanes plain_row;
    WeightedLanes weighted_row;
    MomentLanes first_row;
    MomentLanes second_row;
    Turn turns[kWidestCpuTile / kLanes];
    hn::Mask<Wide<float>> usables[kWidestCpuTile / kLanes];
    for (Index x = 0; x < tile.width; x += kLanes) {
      const Direction one = a.at(x);
      const Direction two = b.at(x);
      first_row.add(one);
      second_row.add(two);
      usables[x / kLanes] = hn::And(one.usable, two.usable);
      turns[x / kLanes] = between(one.turn, two.turn);
    }
    for (Index x = 0; x < tile.width; x += kLanes) {
      const auto usable = usables[x / kLanes];
      add_angles(turns[x / kLanes], one_if(usable), plain_row);
      add_values(hn::IfThenElseZero(usable, a.value(x)), hn::IfThenElseZero(usable, b.value(x)),
                 values);
    }
    for (Index x = 0; (weights || phi.data) && x < tile.width; x += kLanes) {
      const auto usable = usables[x / kLanes];
      const Turn& psi = turns[x / kLanes];
      if (weights) add_weighted_angles(psi, hn::IfThenElseZero(usable, a.weight(x)), weighted_row);
      if (phi.data) {
        store_some(hn::IfThenElse(usable, orientation_of(psi), all(kNan)), kFloats,
                   phi.row(y) + tile.x + x, tile.width - x);
      }
    }
    plain.add(plain_row);
    weighted.add(weighted_row);
    of_first.add(first_row);
    of_second.add(second_row);
  }
  Sums sums{};
  plain.store(sums);
  weighted.store(sums);
  values.store(sums);
  if (!weights) {
    sums[kCos] = sums[kPlainCos];
    sums[kSin] = sums[kPlainSin];
    sums[kCosDirection] = sums[kPlainCosDirection];
    sums[kSinDirection] = sums[kPlainSinDirection];
    sums[kWeight] = sums[kCount];
  }
  return {sums, {of_first.sum(), of_second.sum()}};
}

// Turns `values`, in which NaN is dropped, into the features kValue and kSquare.
Level level_values(float* values, float* squares, Index length) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  Floats lows = hn::Set(kFloats, kLargest);
  Floats highs = hn::Set(kFloats, -kLargest);
  for (Index i = 0; i < length; i += kLanes) {
    const Floats value = load(values + i);
    lows = hn::IfThenElse(hn::Lt(value, lows), value, lows);
    highs = hn::IfThenElse(hn::Gt(value, highs), value, highs);
  }
  const float low = hn::GetLane(hn::MinOfLanes(kFloats, lows));
  const float high = hn::GetLane(hn::MaxOfLanes(kFloats, highs));
  const float centre = low > high ? 0 : std::clamp(0.0F, low, high);
  const float scale = std::clamp(std::max(high - centre, centre - low), 1e-37F, 1e37F);
  for (Index i = 0; i < length; i += kLanes) {
    const Floats moved = hn::Sub(load(values + i), hn::Set(kFloats, centre));
    const Floats value =
        hn::IfThenZeroElse(hn::IsNaN(moved), hn::Mul(moved, hn::Set(kFloats, 1 / scale)));
    hn::StoreU(value, kFloats, values + i);
    hn::StoreU(hn::Mul(value, value), kFloats, squares + i);
  }
  return {centre, scale};
}

TileSummary make_tile_features(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                               bool complete, View<float> features, Lookahead next) {
  const Index length = feature_length(tile.width, tile.height);
  for (int feature = 0; feature < features.height; ++feature) {
    std::fill_n(features.row(feature) + length - kMaxLanes, kMaxLanes,
                complete && feature == kValue ? kNan : 0);
  }
  const float* weights = pixels.layers[kWeights];
  const int weighted = complete ? kFeatures : kFeaturesForV;
  MomentLanes moments;
  GradientRows rows;
  for (Index y = 0; y < tile.height; ++y) {
    const DirectionRow row(plan, tile, pixels, y, rows);
    next.fetch_row();
    next.fetch_row();  // With its halo it has more rows than the tile.
    // Lanes past a row's end are dropped pixels, and the next row overwrites them.
    for (Index x = 0; x < tile.width; x += kLanes) {
      const auto put = [&](int feature, Floats value) HWY_ATTR {
        hn::StoreU(value, kFloats, features.row(feature) + y * tile.width + x);
      };
      const auto put_turn = [&](int feature, const Turn& turn, Floats w) HWY_ATTR {
        put(feature, hn::Mul(w, turn.cos));
        put(feature + 1, hn::Mul(w, turn.sin));
      };
      const Direction direction = row.at(x);
      const Floats usable = one_if(direction.usable);
      const Turn& once = direction.turn;
      const Turn twice = doubled(once);
      moments.add(direction);
      put_turn(kCos2t, twice, usable);
      put(kUsable, usable);
      if (complete) {
        put_turn(kCos1t, once, usable);
        put_turn(kCos4t, doubled(twice), usable);
        put(kValue, hn::IfThenElse(direction.usable, row.value(x), all(kNan)));
      }
      if (!weights) continue;
      const Floats w = hn::IfThenElseZero(direction.usable, row.weight(x));
      put_turn(weighted + kWCos2t, twice, w);
      put(weighted + kW, w);
      put(weighted + kWSquared, hn::Mul(w, w));
      if (complete) put_turn(weighted + kWCos1t, once, w);
    }
  }
  TileSummary summary{{}, moments.sum()};
  if (complete) {
    summary.level = level_values(features.row(kValue), features.row(kSquare), length);
  }
  return summary;
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(sum_pair_tile);
HWY_EXPORT(store_tile_orientations);
HWY_EXPORT(make_tile_features);

void gradients::store_orientations(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                                   const Moments& mean, const OrientationPlanes& planes) {
  HWY_DYNAMIC_DISPATCH(store_tile_orientations)(plan, tile, pixels, mean, planes);
}

gradients::PairSums gradients::sum_pair(const Plan& plan, const Tile& tile, const BandPixels& first,
                                        const BandPixels& second, View<float> phi,
                                        std::array<Lookahead, 2> next) {
  return HWY_DYNAMIC_DISPATCH(sum_pair_tile)(plan, tile, first, second, phi, next);
}

gradients::TileSummary gradients::make_features(const Plan& plan, const Tile& tile,
                                                const BandPixels& pixels, bool complete,
                                                View<float> features, Lookahead next) {
  return HWY_DYNAMIC_DISPATCH(make_tile_features)(plan, tile, pixels, complete, features, next);
}

}  // namespace etendue
#endif
