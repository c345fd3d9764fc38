#include "hog/tiles_simd.hpp"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/tiles_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

// Unrolled, so that arrays of vectors live in registers.
#define EACH_ROW(i) _Pragma("GCC unroll 8") for (Index i = 0; (i) < kRows; ++(i))

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace gradients;
using Floats = hn::Vec<Wide<float>>;
constexpr Wide<float> kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);
constexpr Index kRows = kLanes > 8 ? kRowsAtOnce : kRowsAtOnce / 2;  // AVX-512 has 32 registers.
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

using DirectionRows = std::array<Directions, kRows>;

constexpr Index kLongestRow = kWidestCpuTile + 2 * kLargestRadius + kMaxLanes;

// One vector of columns along y, for several rows from `centre` down: the slope of the pixels,
// or else the smoothed steps from each column to the next. The two ends of the kernel slide
// through registers, so that a tap costs two rows' loads for all of them.
template <bool kSlope>
HWY_INLINE void filter_columns(const Plan& plan, const float* centre, Index pitch, float* to) {
  const auto sample = [](const float* at)
                          HWY_ATTR { return kSlope ? load(at) : hn::Sub(load(at + 1), load(at)); };
  Floats above[kRows];
  Floats below[kRows];
  Floats sums[kRows];
  EACH_ROW(i) {
    above[i] = below[i] = sample(centre + i * pitch);
    sums[i] = kSlope ? hn::Zero(kFloats) : hn::Mul(hn::Set(kFloats, plan.taps[0].smooth), above[i]);
  }
  const float* next_above = centre + (kRows - 1) * pitch;
  const float* next_below = centre;
  for (const Tap& tap : std::span(plan.taps).subspan(1)) {
    EACH_ROW(i) {
      const Index j = kRows - 1 - i;
      above[i] = j > 0 ? above[std::min(i + 1, kRows - 1)] : sample(next_above += pitch);
      below[j] = j > 0 ? below[std::max<Index>(j - 1, 0)] : sample(next_below -= pitch);
    }
    const Floats weight = hn::Set(kFloats, kSlope ? tap.slope : tap.smooth);
    EACH_ROW(i) {
      const Floats both = kSlope ? hn::Sub(above[i], below[i]) : hn::Add(above[i], below[i]);
      sums[i] = hn::MulAdd(weight, both, sums[i]);
    }
  }
  EACH_ROW(i) hn::Store(sums[i], kFloats, to + i * kLongestRow);
}

// The vectors that start at `from`, and 1, 2, 3 and 4 floats on. A load that crosses a cache line
// costs more than a shuffle.
HWY_INLINE std::array<Floats, 5> load_five(const float* from) {
#if HWY_TARGET == HWY_SCALAR
  return {load(from), load(from + 1), load(from + 2), load(from + 3), load(from + 4)};
#else
  const Floats low = load(from);
  const Floats high = load(from + 4);
  return {low, hn::CombineShiftRightBytes<4>(kFloats, high, low),
          hn::CombineShiftRightBytes<8>(kFloats, high, low),
          hn::CombineShiftRightBytes<12>(kFloats, high, low), high};
#endif
}

// One vector of each row along x: the slope from the steps, or else the smoothed rises.
template <bool kSlope>
HWY_INLINE void filter_rows(const Plan& plan, const float* centre, Index x, DirectionRows& out) {
  constexpr Index kLag = kSlope ? 1 : 0;  // Step i lies between columns i and i + 1.
  const Tap* taps = plan.taps.data();
  const auto weight = [&](Index u) HWY_ATTR {
    return hn::Set(kFloats, kSlope ? taps[u].step : taps[u].smooth);
  };
  Floats sums[kRows];
  EACH_ROW(i) {
    sums[i] = kSlope ? hn::Zero(kFloats) : hn::Mul(weight(0), load(centre + i * kLongestRow));
  }
  Index done = 0;
  for (; done + 4 <= plan.radius; done += 4) {
    EACH_ROW(i) {
      const auto right = load_five(centre + i * kLongestRow + done);
      const auto left = load_five(centre + i * kLongestRow - done - 4);
#pragma GCC unroll 4
      for (Index u = 1; u <= 4; ++u) {
        sums[i] = hn::MulAdd(weight(done + u), hn::Add(right[u - kLag], left[4 - u]), sums[i]);
      }
    }
  }
  for (Index u = done + 1; u <= plan.radius; ++u) {
    EACH_ROW(i) {
      const float* at = centre + i * kLongestRow;
      sums[i] = hn::MulAdd(weight(u), hn::Add(load(at + u - kLag), load(at - u)), sums[i]);
    }
  }
  EACH_ROW(i) hn::Store(sums[i], kFloats, (kSlope ? out[i].x : out[i].y) + x);
}

// `centre` is the first pixel of the first row.
void differentiate(const Plan& plan, const float* centre, Index width, DirectionRows& out) {
  HWY_ALIGN float steps[kRows * kLongestRow];
  HWY_ALIGN float rises[kRows * kLongestRow];
  const Index radius = plan.radius;
  const Index pitch = plan.pitch();
  for (Index x = 0; x < width + 2 * radius; x += kLanes) {
    filter_columns<false>(plan, centre - radius + x, pitch, steps + x);
    filter_columns<true>(plan, centre - radius + x, pitch, rises + x);
  }
  for (Index x = 0; x < width; x += kLanes) {
    filter_rows<true>(plan, steps + radius + x, x, out);
    filter_rows<false>(plan, rises + radius + x, x, out);
  }
}

HWY_INLINE Floats inverse_root(Floats square) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4  // The estimate has 12 bits, and one step doubles them.
  const Floats guess = hn::ApproximateReciprocalSqrt(square);
  const Floats error = hn::NegMulAdd(hn::Mul(square, guess), guess, hn::Set(kFloats, 1));
  return hn::MulAdd(hn::Mul(guess, hn::Set(kFloats, 0.5F)), error, guess);
#else
  return hn::Div(hn::Set(kFloats, 1), hn::Sqrt(square));
#endif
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

// Turns a row's gradients into what `Directions` describes.
void normalise(const Tile& tile, const BandPixels& pixels, Index at, Directions& out) {
  const Index width = round_up(tile.width, kMaxLanes);
  const auto [values, vector_y, mask, noise, weights] = pixels.layers;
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
    const Floats inverse = inverse_root(square);
    hn::Store(hn::IfThenElseZero(usable, hn::Mul(gx, inverse)), kFloats, out.x + x);
    hn::Store(hn::IfThenElseZero(usable, hn::Mul(gy, inverse)), kFloats, out.y + x);
    hn::Store(hn::IfThenElse(usable, value, hn::Set(kFloats, kNan)), kFloats, out.value + x);
  }
}

// Call it for each row of the tile in turn, with the same `rows`.
Directions& find_directions(const Plan& plan, const Tile& tile, const BandPixels& pixels, Index row,
                            DirectionRows& rows) {
  const Index at = first_pixel(plan, tile, row);
  const Index width = round_up(tile.width, kMaxLanes);
  Directions& out = rows[row % kRows];
  if (pixels.layers[kVectorY]) {
    std::copy_n(pixels.layers[kPixels] + at, width, out.x);
    std::copy_n(pixels.layers[kVectorY] + at, width, out.y);
  } else if (row % kRows == 0) {
    differentiate(plan, pixels.layers[kPixels] + at, width, rows);
  }
  normalise(tile, pixels, at, out);
  return out;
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
  std::array<DirectionRows, 2> rows;
  for (Index row = 0; row < tile.height; ++row) {
    Directions& a = find_directions(plan, tile, first, row, rows[0]);
    Directions& b = find_directions(plan, tile, second, row, rows[1]);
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
  DirectionRows rows;
  for (Index y = 0; y < tile.height; ++y) {
    const Directions& row = find_directions(plan, tile, pixels, y, rows);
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
