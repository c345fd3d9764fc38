#include "subtract/convolution.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "subtract/convolution_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using subtraction::Taps;

// One row's kernel and background, which are polynomials in X alone.
struct FoldedRow {
  std::vector<float> taps;
  std::array<float, 4> background;
};

// Sums `planes` arrays of `count`, each times its power of y.
void fold_planes(const float* values, int planes, Index count, float y, float* folded) {
  constexpr Wide<float> kD;
  for (Index i = 0; i < count; i += hn::MaxLanes(kD)) {
    auto sum = hn::Zero(kD);
    for (int plane = planes - 1; plane >= 0; --plane) {
      sum = hn::MulAdd(sum, hn::Set(kD, y), load_some(kD, values + plane * count + i, count - i));
    }
    store_some(sum, kD, folded + i, count - i);
  }
}

// `kVectors` of pixels at a time: their sums, one for each power, fill the registers.
template <int kPowers, int kVectors>
HWY_NOINLINE void convolve_row(const Taps& taps, const FoldedRow& folded, View<const float> input,
                               const float* minuend, Index first_x, Index width, float* result) {
  constexpr Wide<float> kD;
  constexpr Index kStep = hn::MaxLanes(kD);
  static_assert(kVectors * kStep <= subtraction::kBlockSlack);
  const int side = taps.side();
  for (Index x = 0; x < width; x += kVectors * kStep) {
    hn::Vec<Wide<float>> sums[kVectors][kPowers];
#pragma GCC unroll 8
    for (auto& vector : sums) {
#pragma GCC unroll 8
      for (auto& sum : vector) sum = hn::Zero(kD);
    }
    for (int row = 0; row < side; ++row) {
      const float* pixels = input.row(row) + x;
      const float* tap = &folded.taps[row * taps.row_length];
      for (int column = 0; column < side; ++column, tap += kPowers) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          auto pixel = hn::LoadU(kD, pixels + column + v * kStep);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
          asm("" : "+v"(pixel.raw));  // Or GCC repeats this unaligned load for each power.
#endif
#pragma GCC unroll 8
          for (int p = 0; p < kPowers; ++p) {
            sums[v][p] = hn::MulAdd(pixel, hn::Set(kD, tap[p]), sums[v][p]);
          }
        }
      }
    }

#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Index at = x + v * kStep;
      if (at >= width) break;
      const auto offset =
          static_cast<float>(static_cast<double>(first_x + at) - taps.x_axis.centre);
      const auto position =
          hn::Mul(hn::Iota(kD, offset), hn::Set(kD, static_cast<float>(taps.x_axis.scale)));
      auto value = sums[v][kPowers - 1];
#pragma GCC unroll 8
      for (int p = kPowers - 2; p >= 0; --p) {
        value = hn::MulAdd(value, position, sums[v][p]);
      }
      auto level = hn::Set(kD, folded.background[3]);
      for (int p = 2; p >= 0; --p) {
        level = hn::MulAdd(level, position, hn::Set(kD, folded.background[p]));
      }
      value = hn::Add(value, level);
      if (minuend) value = hn::Sub(load_some(kD, minuend + at, width - at), value);
      value = hn::MulAdd(value, hn::Zero(kD), value);  // Infinity becomes NaN.
      store_some(value, kD, result + at, width - at);
    }
  }
}

void convolve_rows(const Taps& taps, View<const float> input, View<const float> minuend, Index x,
                   Index y, View<float> result) {
  // The square of a kernel, which carries variance, has an even order.
  static constexpr std::array kByOrder = {convolve_row<1, 8>, convolve_row<2, 4>,
                                          convolve_row<3, 4>, convolve_row<4, 2>,
                                          convolve_row<5, 2>, convolve_row<7, 2>};
  const auto convolve_one = kByOrder.at(std::min(taps.order, 5));
  FoldedRow folded{std::vector<float>(taps.side() * taps.row_length), {}};
  for (Index row = 0; row < result.height; ++row) {
    const float position = static_cast<float>(static_cast<double>(y + row) - taps.y_axis.centre) *
                           static_cast<float>(taps.y_axis.scale);
    fold_planes(taps.values.data(), taps.powers(), std::ssize(folded.taps), position,
                folded.taps.data());
    fold_planes(taps.background.data(), 4, 4, position, folded.background.data());
    convolve_one(taps, folded, input.rows(row, taps.side()),
                 minuend.data ? minuend.row(row) : nullptr, x, result.width, result.row(row));
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(convolve_rows);

void subtraction::convolve_block(const Taps& taps, View<const float> input,
                                 View<const float> minuend, Index x, Index y, View<float> result) {
  HWY_DYNAMIC_DISPATCH(convolve_rows)(taps, input, minuend, x, y, result);
}

}  // namespace etendue
#endif
