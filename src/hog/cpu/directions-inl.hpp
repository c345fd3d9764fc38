// From a tile's pixels to the directions of their gradients. Like hwy/highway.h, this is compiled
// once for each target.
#if defined(ETENDUE_HOG_DIRECTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ETENDUE_HOG_DIRECTIONS_INL
#undef ETENDUE_HOG_DIRECTIONS_INL
#else
#define ETENDUE_HOG_DIRECTIONS_INL
#endif

#include <limits>

#include "core/simd-inl.hpp"
#include "hog/cpu/tiles_simd.hpp"

// Unrolled, so that arrays of vectors live in registers.
#define EACH_ROW(i) _Pragma("GCC unroll 8") for (Index i = 0; (i) < kRows; ++(i))

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {

using namespace gradients;
using namespace floats;
constexpr Index kRows = kLanes > 8 ? kRowsAtOnce : kRowsAtOnce / 2;  // AVX-512 has 32 registers.
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// One row of a tile.
struct Gradients {
  HWY_ALIGN float x[kWidestCpuTile];
  HWY_ALIGN float y[kWidestCpuTile];
};

using GradientRows = std::array<Gradients, kRows>;

constexpr Index kLongestRow = kWidestCpuTile + 2 * kLargestRadius + kMaxLanes;

// One vector of columns along y, for several rows from `centre` down: the slope of the pixels,
// or else the smoothed steps from each column to the next. The two ends of the kernel slide
// through rings of registers, so that a tap costs two rows' loads for all of them.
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
  const Tap* tap = plan.taps.data();
  for (const Tap* const last = tap + plan.radius; tap != last;) {
    EACH_ROW(turn) {
      above[turn] = sample(next_above += pitch);
      below[kRows - 1 - turn] = sample(next_below -= pitch);
      if (!kSlope) __builtin_prefetch(next_above + 2 * kMaxLanes);
      ++tap;
      const Floats weight = hn::Set(kFloats, kSlope ? tap->slope : tap->smooth);
      EACH_ROW(i) {
        const Floats high = above[(i + turn + 1) % kRows];
        const Floats low = below[(i + kRows - 1 - turn) % kRows];
        sums[i] = hn::MulAdd(weight, kSlope ? high - low : high + low, sums[i]);
      }
      if (tap == last) break;
    }
  }
  EACH_ROW(i) hn::Store(sums[i], kFloats, to + i * kLongestRow);
}

// The vectors that start at `from`, and 1, 2, 3 and 4 floats on.
HWY_INLINE std::array<Floats, 5> load_five(const float* from) {
  return {load(from), load(from + 1), load(from + 2), load(from + 3), load(from + 4)};
}

// The same by shuffles, which cost less than a load that crosses a cache line.
HWY_INLINE std::array<Floats, 5> shuffle_five(const float* from) {
#if !HWY_ARCH_X86 || HWY_TARGET > HWY_AVX2
  return load_five(from);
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
HWY_INLINE void filter_rows(const Plan& plan, const float* centre, Index x, GradientRows& out) {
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
    asm("" : "+r"(centre));  // Or GCC carries vectors to the next turn, and spills the sums.
    EACH_ROW(i) {
      // With AVX-512 nearly every load would cross. With AVX2 it is best to share the work.
      const float* before = centre + i * kLongestRow - done - 4;
      const auto right = shuffle_five(centre + i * kLongestRow + done);
      const auto left = kLanes > 8 ? shuffle_five(before) : load_five(before);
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
inline void differentiate(const Plan& plan, const float* centre, Index width, GradientRows& out) {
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

inline Index first_pixel(const Plan& plan, const Tile& tile, Index row) {
  return (row + plan.radius) * plan.pitch() + plan.radius + tile.x;
}

// The cosine and sine of an angle.
struct Turn {
  Floats cos;
  Floats sin;
};

// The direction of the gradient, which is zero where the pixel is dropped.
struct Direction {
  Turn turn;
  hn::Mask<Wide<float>> usable;
};

// The directions in one row of a tile. Lanes past its end are dropped pixels.
class DirectionRow {
 public:
  // Make one for each row of the tile in turn, with the same `rows`.
  HWY_INLINE DirectionRow(const Plan& plan, const Tile& tile, const BandPixels& pixels, Index row,
                          GradientRows& rows)
      : gradients_(rows[row % kRows]), threshold_(pixels.threshold) {
    const auto start = [&](Role role) {
      const float* layer = pixels.layers[role];
      return layer ? layer + first_pixel(plan, tile, row) : nullptr;
    };
    values_ = start(kPixels);
    mask_ = start(kMask);
    weights_ = start(kWeights);
    const Index width = round_up(tile.width, kLanes);
    if (pixels.layers[kVectorY]) {
      std::copy_n(values_, width, gradients_.x);
      std::copy_n(start(kVectorY), width, gradients_.y);
    } else if (row % kRows == 0) {
      differentiate(plan, values_, width, rows);
    }
    float* last = gradients_.x + width - kLanes;
    hn::Store(
        hn::IfThenElse(hn::FirstN(kFloats, tile.width + kLanes - width), load(last), all(kNan)),
        kFloats, last);
  }

  HWY_INLINE Direction at(Index x) const {
    const Floats scale = inverse_size(load(gradients_.x + x), load(gradients_.y + x));
    const Floats gx = load(gradients_.x + x) * scale;
    const Floats gy = load(gradients_.y + x) * scale;
    const Floats square = hn::MulAdd(gx, gx, gy * gy);
    const Floats least = all(threshold_) * scale;
    // A value that is not finite has made the square NaN.
    auto usable = hn::Gt(square, least * least);
    if (mask_) usable = hn::And(usable, hn::Ge(load(mask_ + x), all(1)));
    if (weights_) usable = hn::And(usable, hn::IsFinite(weight(x)));
    const Floats inverse = inverse_root(square);
    return {{hn::IfThenElseZero(usable, gx * inverse), hn::IfThenElseZero(usable, gy * inverse)},
            usable};
  }

  HWY_INLINE Floats value(Index x) const { return load(values_ + x); }
  HWY_INLINE Floats weight(Index x) const { return weights_ ? load(weights_ + x) : all(1); }

 private:
  Gradients& gradients_;
  float threshold_;
  const float* values_;
  const float* mask_;
  const float* weights_;
};

}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
