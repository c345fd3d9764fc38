#include "hog/products_simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/products_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {
namespace patches {

using namespace floats;

// As many rows of each side as the registers hold the products of.
constexpr int kDown = kLanes > 8 ? 6 : 3;
constexpr int kAcross = 4;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void add_totals(const Floats (&vectors)[kAcross], float factor, float* to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] += factor * hn::GetLane(vectors[i]);
}
#else
template <class D>
HWY_INLINE auto sum_of_quads(D /*tag*/, hn::Vec<D> lanes) {
  if constexpr (hn::MaxLanes(D{}) == 4) {
    return lanes;
  } else {
    constexpr hn::Half<D> kHalf;
    return sum_of_quads(kHalf, hn::Add(hn::LowerHalf(kHalf, lanes), hn::UpperHalf(kHalf, lanes)));
  }
}

// Adds the sum of each vector's lanes, times `factor`, to the first `count` of `to`. Summed one by
// one they would cost a small tile as much as its products.
HWY_INLINE void add_totals(const Floats (&vectors)[kAcross], float factor, float* to, Index count) {
  const auto merged = [](Floats a, Floats b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b));
  };
  const auto totals =
      sum_of_quads(kFloats, merged(merged(vectors[0], vectors[2]), merged(vectors[1], vectors[3])));
  constexpr hn::Full128<float> kQuad;
  store_some(hn::MulAdd(hn::Set(kQuad, factor), totals, load_some(kQuad, to, count)), kQuad, to,
             count);
}
#endif

// Products beyond `sums` are dropped.
HWY_NOINLINE void add_patch(const std::array<const float*, kDown>& left,
                            const std::array<const float*, kAcross>& right, Index length,
                            float factor, View<float> sums, const float* ahead) {
  Floats patch[kDown][kAcross];
#pragma GCC unroll 24
  for (int n = 0; n < kDown * kAcross; ++n) patch[n % kDown][n / kDown] = all(0);
  for (Index k = 0; k < length; k += kLanes) {
    __builtin_prefetch(ahead + k, 0, 2);
#pragma GCC unroll 24
    for (int n = 0; n < kDown * kAcross; ++n) {
      Floats& sum = patch[n % kDown][n / kDown];
      sum = hn::MulAdd(load(left[n % kDown] + k), load(right[n / kDown] + k), sum);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kDown; ++r) {
    if (r < sums.height) add_totals(patch[r], factor, sums.row(r), sums.width);
  }
}

}  // namespace patches

// Some rows of `left` stay in the first-level cache while those of `right` go by.
void add_all_products(const gradients::Factors& factors, float factor, View<float> sums,
                      const gradients::Factors& next) {
  using namespace patches;
  const auto [left, right] = factors;
  Index done = 0;  // Each patch fetches a row.
  const auto ahead = [&] {
    const Index row = done++;
    return row < next.right.height
               ? next.right.row(row)
               : next.left.row(std::min(row - next.right.height, next.left.height - 1));
  };
  for (Index i = 0; i < left.height; i += kDown) {
    const auto down = rows_from<kDown>(left, i);
    const View<float> part = sums.rows(i, std::min<Index>(kDown, left.height - i));
    for (Index j = 0; j < right.height; j += kAcross) {
      add_patch(down, rows_from<kAcross>(right, j), left.width, factor,
                part.columns(j, std::min<Index>(kAcross, right.height - j)), ahead());
    }
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(add_all_products);

void gradients::add_products(const Factors& factors, float factor, View<float> sums,
                             const Factors& next) {
  HWY_DYNAMIC_DISPATCH(add_all_products)(factors, factor, sums, next);
}

}  // namespace etendue
#endif
