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

// The cosine and sine of an angle.
struct Turn {
  Floats cos;
  Floats sin;
};

HWY_INLINE Turn doubled(const Turn& turn) {
  return {hn::MulSub(turn.cos, turn.cos, hn::Mul(turn.sin, turn.sin)),
          hn::Mul(hn::Add(turn.cos, turn.cos), turn.sin)};
}

HWY_INLINE Turn between(const Directions& a, const Directions& b, Index x) {
  return {hn::MulAdd(load(a.x + x), load(b.x + x), hn::Mul(load(a.y + x), load(b.y + x))),
          hn::Sub(hn::Mul(load(a.x + x), load(b.y + x)), hn::Mul(load(a.y + x), load(b.x + x)))};
}

HWY_INLINE auto usable_in_both(const Directions& a, const Directions& b, Index x) {
  return hn::Not(hn::Or(hn::IsNaN(load(a.value + x)), hn::IsNaN(load(b.value + x))));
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
HWY_INLINE PlainLanes sum_angles(const Directions& a, const Directions& b, Index width) {
  PlainLanes lanes;
  auto& [cos2, sin2, cos1, sin1, count, cos4] = lanes.values;
  for (Index x = 0; x < width; x += kLanes) {
    const Turn psi = between(a, b, x);
    const Turn alpha = doubled(psi);
    cos2 += alpha.cos;
    sin2 += alpha.sin;
    cos1 += psi.cos;
    sin1 += psi.sin;
    count += hn::IfThenElseZero(usable_in_both(a, b, x), all(1));
    cos4 += doubled(alpha).cos;
  }
  return lanes;
}

HWY_INLINE WeightedLanes sum_weighted_angles(const Directions& a, const Directions& b,
                                             const float* weights, Index width) {
  WeightedLanes lanes;
  auto& [cos2, sin2, cos1, sin1, weight, weight_squared] = lanes.values;
  for (Index x = 0; x < width; x += kLanes) {
    const Floats w = hn::IfThenElseZero(usable_in_both(a, b, x), load(weights + x));
    const Turn psi = between(a, b, x);
    const Turn alpha = doubled(psi);
    cos2 = hn::MulAdd(w, alpha.cos, cos2);
    sin2 = hn::MulAdd(w, alpha.sin, sin2);
    cos1 = hn::MulAdd(w, psi.cos, cos1);
    sin1 = hn::MulAdd(w, psi.sin, sin1);
    weight += w;
    weight_squared = hn::MulAdd(w, w, weight_squared);
  }
  return lanes;
}

// In double, which has the range for the squares and the digits for a large mean. It leaves the
// values spoilt.
HWY_INLINE ValueLanes sum_values(Directions& a, Directions& b, Index width) {
  for (Index x = 0; x < width; x += kLanes) {
    const auto usable = usable_in_both(a, b, x);
    hn::Store(hn::IfThenElseZero(usable, load(a.value + x)), kFloats, a.value + x);
    hn::Store(hn::IfThenElseZero(usable, load(b.value + x)), kFloats, b.value + x);
  }
  constexpr Wide<double> kDoubles;
  constexpr hn::Rebind<float, Wide<double>> kHalf;
  ValueLanes lanes;
  auto& [ab, sum_a, sum_b, aa, bb] = lanes.values;
  for (Index x = 0; x < width; x += Index{hn::MaxLanes(kDoubles)}) {
    const auto first = hn::PromoteTo(kDoubles, hn::LoadU(kHalf, a.value + x));
    const auto second = hn::PromoteTo(kDoubles, hn::LoadU(kHalf, b.value + x));
    ab = hn::MulAdd(first, second, ab);
    sum_a += first;
    sum_b += second;
    aa = hn::MulAdd(first, first, aa);
    bb = hn::MulAdd(second, second, bb);
  }
  return lanes;
}

void store_angles(const Directions& a, const Directions& b, Index width, float* phi) {
  for (Index x = 0; x < width; x += kLanes) {
    const Turn psi = between(a, b, x);
    const Floats rise = hn::Xor(psi.sin, hn::And(psi.cos, hn::SignBit(kFloats)));
    store_some(hn::IfThenElse(usable_in_both(a, b, x), atan2(kFloats, rise, hn::Abs(psi.cos)),
                              hn::Set(kFloats, kNan)),
               kFloats, phi + x, width - x);
  }
}

// A tile has few enough pixels for float.
struct MomentLanes {
  HWY_INLINE void add(const Turn& twice, Floats usable) {
    cos = hn::Add(cos, twice.cos);
    sin = hn::Add(sin, twice.sin);
    count = hn::Add(count, usable);
  }
  HWY_INLINE Moments sum() const { return {total(cos), total(sin), total(count)}; }

  Floats cos;
  Floats sin;
  Floats count;
};

// For unit vectors, cos 2t is 2 x x - 1.
HWY_INLINE void add_moments(const Directions& row, Index width, MomentLanes& lanes) {
  Floats xx = all(0);
  Floats xy = all(0);
  Floats count = all(0);
  for (Index x = 0; x < width; x += kLanes) {
    xx = hn::MulAdd(load(row.x + x), load(row.x + x), xx);
    xy = hn::MulAdd(load(row.x + x), load(row.y + x), xy);
    count += hn::IfThenZeroElse(hn::IsNaN(load(row.value + x)), all(1));
  }
  lanes.add({xx + xx - count, xy + xy}, count);
}

void store_tile_orientations(const Plan& plan, const Tile& tile, const BandPixels& pixels,
                             const Moments& mean, const OrientationPlanes& planes) {
  const float* weights = pixels.layers[kWeights];
  const Turn centre{all(static_cast<float>(mean.cos / mean.count)),
                    all(static_cast<float>(mean.sin / mean.count))};
  DirectionRows rows;
  for (Index y = 0; y < tile.height; ++y) {
    const Directions& row = find_directions(plan, tile, pixels, y, rows);
    for (Index x = 0; x < tile.width; x += kLanes) {
      const Floats w =
          hn::IfThenZeroElse(hn::IsNaN(load(row.value + x)),
                             weights ? load(weights + first_pixel(plan, tile, y) + x) : all(1));
      const Turn twice = doubled({load(row.x + x), load(row.y + x)});
      const Index left = tile.width - x;
      store_some(w * (twice.cos - centre.cos), kFloats, planes[0].row(y) + tile.x + x, left);
      store_some(w * (twice.sin - centre.sin), kFloats, planes[1].row(y) + tile.x + x, left);
      store_some(w, kFloats, planes[2].row(y) + tile.x + x, left);
    }
  }
}

PairSums sum_pair_tile(const Plan& plan, const Tile& tile, const BandPixels& first,
                       const BandPixels& second, View<float> phi) {
  const float* weights = first.layers[kWeights];
  const Index width = round_up(tile.width, kLanes);
  PlainLanes plain;
  WeightedLanes weighted;
  ValueLanes values;
  MomentLanes of_first{all(0), all(0), all(0)};
  MomentLanes of_second = of_first;
  std::array<DirectionRows, 2> rows;
  for (Index row = 0; row < tile.height; ++row) {
    Directions& a = find_directions(plan, tile, first, row, rows[0]);
    Directions& b = find_directions(plan, tile, second, row, rows[1]);
    add_moments(a, width, of_first);
    add_moments(b, width, of_second);
    plain.add(sum_angles(a, b, width));
    if (weights) {
      weighted.add(sum_weighted_angles(a, b, weights + first_pixel(plan, tile, row), width));
    }
    if (phi.data) store_angles(a, b, tile.width, phi.row(row) + tile.x);
    values.add(sum_values(a, b, width));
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
  MomentLanes moments{all(0), all(0), all(0)};
  DirectionRows rows;
  for (Index y = 0; y < tile.height; ++y) {
    const Directions& row = find_directions(plan, tile, pixels, y, rows);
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
      const auto dropped = hn::IsNaN(load(row.value + x));
      const Floats usable = hn::IfThenZeroElse(dropped, hn::Set(kFloats, 1));
      const Turn once{load(row.x + x), load(row.y + x)};
      const Turn twice = doubled(once);
      moments.add(twice, usable);
      put_turn(kCos2t, twice, usable);
      put(kUsable, usable);
      if (complete) {
        put_turn(kCos1t, once, usable);
        put_turn(kCos4t, doubled(twice), usable);
        put(kValue, load(row.value + x));
      }
      if (!weights) continue;
      const Floats w = hn::IfThenZeroElse(dropped, load(weights + first_pixel(plan, tile, y) + x));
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
                                        const BandPixels& second, View<float> phi) {
  return HWY_DYNAMIC_DISPATCH(sum_pair_tile)(plan, tile, first, second, phi);
}

gradients::TileSummary gradients::make_features(const Plan& plan, const Tile& tile,
                                                const BandPixels& pixels, bool complete,
                                                View<float> features, Lookahead next) {
  return HWY_DYNAMIC_DISPATCH(make_tile_features)(plan, tile, pixels, complete, features, next);
}

}  // namespace etendue
#endif
