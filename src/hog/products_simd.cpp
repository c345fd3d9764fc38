#include "hog/products_simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/products_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

// The dot products of kRows rows from i with kColumns rows from j, all held in registers. Rows past
// the last repeat it, and their products are dropped.
template <int kRows, int kColumns>
HWY_INLINE void add_patch(View<const float> left, Index i, View<const float> right, Index j,
                          float factor, View<float> sums) {
  constexpr Wide<float> kTag;
  hn::Vec<Wide<float>> patch[kRows * kColumns];
#pragma GCC unroll 32
  for (auto& each : patch) each = hn::Zero(kTag);
  for (Index k = 0; k < left.width; k += Index{hn::MaxLanes(kTag)}) {
    hn::Vec<Wide<float>> b[kColumns];
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) {
      b[c] = hn::LoadU(kTag, right.row(std::min(j + c, right.height - 1)) + k);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto a = hn::LoadU(kTag, left.row(std::min(i + r, left.height - 1)) + k);
#pragma GCC unroll 8
      for (int c = 0; c < kColumns; ++c) {
        patch[r * kColumns + c] = hn::MulAdd(a, b[c], patch[r * kColumns + c]);
      }
    }
  }
#pragma GCC unroll 32
  for (int n = 0; n < kRows * kColumns; ++n) {
    if (i + n / kColumns >= left.height || j + n % kColumns >= right.height) continue;
    sums.row(i + n / kColumns)[j + n % kColumns] +=
        factor * hn::GetLane(hn::SumOfLanes(kTag, patch[n]));
  }
}

// The rows of `left` stay in the first-level cache while those of `right` go by.
template <int kRows>
HWY_INLINE void add_patches(View<const float> left, Index i, View<const float> right, float factor,
                            View<float> sums) {
  if (right.height == 1) return add_patch<kRows, 1>(left, i, right, 0, factor, sums);
  for (Index j = 0; j < right.height; j += 3) add_patch<kRows, 3>(left, i, right, j, factor, sums);
}

void add_all_products(View<const float> left, View<const float> right, float factor,
                      View<float> sums) {
  // AVX-512 has the registers for a larger patch, and its second-level cache needs the relief.
  constexpr int kRows = hn::MaxLanes(Wide<float>{}) > 8 ? 6 : 4;
  Index i = 0;
  for (; i + 1 < left.height; i += kRows) add_patches<kRows>(left, i, right, factor, sums);
  if (i < left.height) add_patches<1>(left, i, right, factor, sums);
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(add_all_products);

void gradients::add_products(View<const float> left, View<const float> right, float factor,
                             View<float> sums) {
  HWY_DYNAMIC_DISPATCH(add_all_products)(left, right, factor, sums);
}

}  // namespace etendue
#endif
