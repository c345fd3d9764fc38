#include "hog/tiles_simd.hpp"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/tiles_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace gradients;
using Floats = hn::Vec<Wide<float>>;
constexpr Wide<float> kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(kFloats, from);
}

HWY_INLINE double total(Floats lanes) {
  return hn::GetLane(hn::SumOfLanes(kFloats, lanes));
}

// One row of a tile: the gradient as a unit vector, and the pixel. Where the pixel is dropped,
// the vector is zero and the value NaN.
struct Directions {
  HWY_ALIGN float x[kWidestCpuTile];
  HWY_ALIGN float y[kWidestCpuTile];
  HWY_ALIGN float value[kWidestCpuTile];
};

// `centre` is the first pixel of the row.
void differentiate(const Plan& plan, const float* centre, Index width, Directions& out) {
  HWY_ALIGN float steps[kWidestCpuTile + 2 * kLargestRadius + kMaxLanes];
  HWY_ALIGN float rises[kWidestCpuTile + 2 * kLargestRadius + kMaxLanes];
  const Index radius = plan.radius;
  const Index pitch = plan.pitch();
  const Tap* taps = plan.taps.data();
  for (Index x = 0; x < width + 2 * radius; x += kLanes) {
    const float* below = centre - radius + x;
    const float* above = below;
    Floats step = hn::Mul(hn::Set(kFloats, taps[0].smooth), hn::Sub(load(below + 1), load(below)));
    Floats rise = hn::Zero(kFloats);
    for (Index u = 1; u <= radius; ++u) {
      const Floats high = load(above += pitch);
      const Floats low = load(below -= pitch);
      const Floats both = hn::Add(hn::Sub(load(above + 1), high), hn::Sub(load(below + 1), low));
      step = hn::MulAdd(hn::Set(kFloats, taps[u].smooth), both, step);
      rise = hn::MulAdd(hn::Set(kFloats, taps[u].slope), hn::Sub(high, low), rise);
    }
    hn::Store(step, kFloats, steps + x);
    hn::Store(rise, kFloats, rises + x);
  }
  for (Index x = 0; x < width; x += kLanes) {
    const float* step = steps + radius + x;
    const float* rise = rises + radius + x;
    Floats gx = hn::Zero(kFloats);
    Floats gy = hn::Mul(hn::Set(kFloats, taps[0].smooth), load(rise));
    for (Index u = 1; u <= radius; ++u) {
      gx = hn::MulAdd(hn::Set(kFloats, taps[u].step), hn::Add(load(step + u - 1), load(step - u)),
                      gx);
      gy =
          hn::MulAdd(hn::Set(kFloats, taps[u].smooth), hn::Add(load(rise + u), load(rise - u)), gy);
    }
    hn::Store(gx, kFloats, out.x + x);
    hn::Store(gy, kFloats, out.y + x);
  }
}

// About 1 / max(|x|, |y|), from the exponent alone, so that no square overflows or vanishes.
HWY_INLINE Floats inverse_size(Floats x, Floats y) {
  constexpr Wide<std::uint32_t> kBits;
  const auto exponent =
      hn::And(hn::BitCast(kBits, hn::Max(hn::Abs(x), hn::Abs(y))), hn::Set(kBits, 0x7f800000));
  return hn::BitCast(kFloats, hn::Sub(hn::Set(kBits, 0x7f400000), exponent));
}

Index first_pixel(const Plan& plan, const Tile& tile, Index row) {
  return (row + plan.radius) * plan.pitch() + plan.radius + tile.x;
}

void find_directions(const Plan& plan, const Tile& tile, const BandPixels& pixels, Index row,
                     Directions& out) {
  const Index at = first_pixel(plan, tile, row);
  const Index width = round_up(tile.width, kMaxLanes);
  const auto [values, vector_y, mask, noise, weights] = pixels.layers;
  if (vector_y) {
    std::copy_n(values + at, width, out.x);
    std::copy_n(vector_y + at, width, out.y);
  } else {
    differentiate(plan, values + at, width, out);
  }
  const Floats one = hn::Set(kFloats, 1);
  const Floats threshold = hn::Set(kFloats, pixels.threshold);
  const Floats end = hn::Set(kFloats, static_cast<float>(tile.width));
  Floats column = hn::Iota(kFloats, 0);
  for (Index x = 0; x < width; x += kLanes, column = hn::Add(column, hn::Set(kFloats, kLanes))) {
    const Floats scale = inverse_size(load(out.x + x), load(out.y + x));
    const Floats gx = hn::Mul(load(out.x + x), scale);
    const Floats gy = hn::Mul(load(out.y + x), scale);
    const Floats square = hn::MulAdd(gx, gx, hn::Mul(gy, gy));
    const Floats least = hn::Mul(threshold, scale);
    const Floats value = load(values + at + x);
    auto usable = hn::And(hn::Gt(square, hn::Mul(least, least)), hn::IsFinite(value));
    usable = hn::And(usable, hn::Lt(column, end));
    if (mask) usable = hn::And(usable, hn::Ge(load(mask + at + x), one));
    if (weights) usable = hn::And(usable, hn::IsFinite(load(weights + at + x)));
    const Floats inverse = hn::Div(one, hn::Sqrt(square));
    hn::Store(hn::IfThenElseZero(usable, hn::Mul(gx, inverse)), kFloats, out.x + x);
    hn::Store(hn::IfThenElseZero(usable, hn::Mul(gy, inverse)), kFloats, out.y + x);
    hn::Store(hn::IfThenElse(usable, value, hn::Set(kFloats, kNan)), kFloats, out.value + x);
  }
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

// Adds to the sums with weights or, if `weights` is null, to those without.
void sum_angles(const Directions& a, const Directions& b, const float* weights, Index width,
                Sums& sums) {
  const Floats zero = hn::Zero(kFloats);
  Turn orientation{zero, zero};
  Turn direction{zero, zero};
  Floats weight = zero;
  Floats weight_squared = zero;
  Floats cos_doubled = zero;
  for (Index x = 0; x < width; x += kLanes) {
    const Floats w = hn::IfThenElseZero(usable_in_both(a, b, x),
                                        weights ? load(weights + x) : hn::Set(kFloats, 1));
    const Turn psi = between(a, b, x);
    const Turn alpha = doubled(psi);
    orientation = {hn::MulAdd(w, alpha.cos, orientation.cos),
                   hn::MulAdd(w, alpha.sin, orientation.sin)};
    direction = {hn::MulAdd(w, psi.cos, direction.cos), hn::MulAdd(w, psi.sin, direction.sin)};
    weight = hn::Add(weight, w);
    weight_squared = hn::MulAdd(w, w, weight_squared);
    cos_doubled = hn::Add(cos_doubled, doubled(alpha).cos);
  }
  sums[weights ? kCos : kPlainCos] += total(orientation.cos);
  sums[weights ? kSin : kPlainSin] += total(orientation.sin);
  sums[weights ? kCosDirection : kPlainCosDirection] += total(direction.cos);
  sums[weights ? kSinDirection : kPlainSinDirection] += total(direction.sin);
  sums[weights ? kWeight : kCount] += total(weight);
  sums[weights ? kWeightSquared : kCosDoubled] += total(weights ? weight_squared : cos_doubled);
}

// In double, which has the range for the squares and the digits for a large mean. It leaves the
// values spoilt.
void sum_values(Directions& a, Directions& b, Index width, Sums& sums) {
  for (Index x = 0; x < width; x += kLanes) {
    const auto usable = usable_in_both(a, b, x);
    hn::Store(hn::IfThenElseZero(usable, load(a.value + x)), kFloats, a.value + x);
    hn::Store(hn::IfThenElseZero(usable, load(b.value + x)), kFloats, b.value + x);
  }
  constexpr Wide<double> kDoubles;
  constexpr hn::Rebind<float, Wide<double>> kHalf;
  hn::Vec<Wide<double>> lanes[5];
  for (auto& each : lanes) each = hn::Zero(kDoubles);
  for (Index x = 0; x < width; x += Index{hn::MaxLanes(kDoubles)}) {
    const auto first = hn::PromoteTo(kDoubles, hn::LoadU(kHalf, a.value + x));
    const auto second = hn::PromoteTo(kDoubles, hn::LoadU(kHalf, b.value + x));
    lanes[0] = hn::MulAdd(first, second, lanes[0]);
    lanes[kA - kAB] = hn::Add(first, lanes[kA - kAB]);
    lanes[kB - kAB] = hn::Add(second, lanes[kB - kAB]);
    lanes[kAA - kAB] = hn::MulAdd(first, first, lanes[kAA - kAB]);
    lanes[kBB - kAB] = hn::MulAdd(second, second, lanes[kBB - kAB]);
  }
  for (int i = 0; i < 5; ++i) sums[kAB + i] += hn::GetLane(hn::SumOfLanes(kDoubles, lanes[i]));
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

Sums sum_pair_tile(const Plan& plan, const Tile& tile, const BandPixels& first,
                   const BandPixels& second, View<float> phi) {
  const float* weights = first.layers[kWeights];
  const Index width = round_up(tile.width, kLanes);
  Sums sums{};
  Directions a;
  Directions b;
  for (Index row = 0; row < tile.height; ++row) {
    find_directions(plan, tile, first, row, a);
    find_directions(plan, tile, second, row, b);
    sum_angles(a, b, nullptr, width, sums);
    if (weights) sum_angles(a, b, weights + first_pixel(plan, tile, row), width, sums);
    if (phi.data) store_angles(a, b, tile.width, phi.row(row) + tile.x);
    sum_values(a, b, width, sums);
  }
  if (!weights) {
    sums[kCos] = sums[kPlainCos];
    sums[kSin] = sums[kPlainSin];
    sums[kCosDirection] = sums[kPlainCosDirection];
    sums[kSinDirection] = sums[kPlainSinDirection];
    sums[kWeight] = sums[kCount];
  }
  return sums;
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
                               bool complete, View<float> features) {
  const Index width = round_up(tile.width, kMaxLanes);
  const float* weights = pixels.layers[kWeights];
  const int weighted = complete ? kFeatures : kFeaturesForV;
  Floats count = hn::Zero(kFloats);
  Directions row;
  for (Index y = 0; y < tile.height; ++y) {
    find_directions(plan, tile, pixels, y, row);
    for (Index x = 0; x < width; x += kLanes) {
      const auto put = [&](int feature, Floats value) HWY_ATTR {
        hn::StoreU(value, kFloats, features.row(feature) + y * width + x);
      };
      const auto put_turn = [&](int feature, const Turn& turn, Floats w) HWY_ATTR {
        put(feature, hn::Mul(w, turn.cos));
        put(feature + 1, hn::Mul(w, turn.sin));
      };
      const auto dropped = hn::IsNaN(load(row.value + x));
      const Floats usable = hn::IfThenZeroElse(dropped, hn::Set(kFloats, 1));
      const Turn once{load(row.x + x), load(row.y + x)};
      const Turn twice = doubled(once);
      count = hn::Add(count, usable);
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
  TileSummary summary{{}, total(count) == tile.width * tile.height};
  if (complete) {
    summary.level = level_values(features.row(kValue), features.row(kSquare), width * tile.height);
  }
  return summary;
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(sum_pair_tile);
HWY_EXPORT(make_tile_features);

gradients::Sums gradients::sum_pair(const Plan& plan, const Tile& tile, const BandPixels& first,
                                    const BandPixels& second, View<float> phi) {
  return HWY_DYNAMIC_DISPATCH(sum_pair_tile)(plan, tile, first, second, phi);
}

gradients::TileSummary gradients::make_features(const Plan& plan, const Tile& tile,
                                                const BandPixels& pixels, bool complete,
                                                View<float> features) {
  return HWY_DYNAMIC_DISPATCH(make_tile_features)(plan, tile, pixels, complete, features);
}

}  // namespace etendue
#endif
