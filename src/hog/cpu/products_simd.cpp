#include "hog/cpu/products_simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/cpu/products_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace floats;
using namespace gradients;

// As many rows of each side as the registers hold the products of.
constexpr int kDown = kLanes > 8 ? 6 : 3;
constexpr int kAcross = 4;

template <bool kSubtract>
HWY_INLINE void add_to_patch(const Factors& factors, Index i, Index j, const float* ahead,
                             Floats (&patch)[kDown][kAcross]) {
  const auto left = rows_from<kDown>(factors.left, i);
  const auto right = rows_from<kAcross>(factors.right, j);
  const Index length = factors.left.width;
  for (Index k = 0; k < length; k += kLanes) {
    __builtin_prefetch(ahead + k, 0, 2);
#pragma GCC unroll 24
    for (int n = 0; n < kDown * kAcross; ++n) {
      Floats& sum = patch[n % kDown][n / kDown];
      const Floats a = load(left[n % kDown] + k);
      const Floats b = load(right[n / kDown] + k);
      sum = kSubtract ? hn::NegMulAdd(a, b, sum) : hn::MulAdd(a, b, sum);
    }
  }
}

// The right's rows and then the left's, of which the last is repeated.
HWY_INLINE const float* row_to_fetch(const Factors& next, Index row) {
  return row < next.right.height
             ? next.right.row(row)
             : next.left.row(std::min(row - next.right.height, next.left.height - 1));
}

// Some rows of the left stay in the first-level cache while those of the right go by.
template <int kSign>
HWY_NOINLINE void multiply_patches(const Terms& terms, bool add, View<float> sums,
                                   const Terms& next) {
  Index done = 0;  // Each patch fetches a row.
  for (Index i = 0; i < sums.height; i += kDown) {
    for (Index j = 0; j < sums.width; j += kAcross, ++done) {
      Floats patch[kDown][kAcross];
#pragma GCC unroll 24
      for (int n = 0; n < kDown * kAcross; ++n) patch[n % kDown][n / kDown] = all(0);
      add_to_patch<false>(terms.first, i, j, row_to_fetch(next.first, done), patch);
      if (kSign != 0) {
        add_to_patch<(kSign < 0)>(terms.second, i, j, row_to_fetch(next.second, done), patch);
      }
#pragma GCC unroll 6
      for (int r = 0; r < kDown; ++r) {
        if (i + r >= sums.height) continue;
        store_totals(kFloats, patch[r], add, sums.row(i + r) + j, sums.width - j);
      }
    }
  }
}

// As many pixels as let a patch's rows of the left fit the first-level cache.
constexpr Index kPixelsAtOnce = 512;

Terms pixels_from(const Terms& terms, Index first) {
  const Index count = std::min(kPixelsAtOnce, terms.first.left.width - first);
  const auto cut = [&](const Factors& factors) {
    return Factors{factors.left.columns(first, count), factors.right.columns(first, count)};
  };
  return {cut(terms.first), terms.sign, cut(terms.second)};
}

void multiply_terms(const Terms& terms, View<float> sums, const Terms& next) {
  constexpr std::array kBySign = {multiply_patches<-1>, multiply_patches<0>, multiply_patches<1>};
  const Index length = terms.first.left.width;
  for (Index first = 0; first < length; first += kPixelsAtOnce) {
    const Index end = first + kPixelsAtOnce;
    kBySign.at(terms.sign + 1)(pixels_from(terms, first), first > 0, sums,
                               end < length ? pixels_from(terms, end) : pixels_from(next, 0));
  }
}

// The compiler vectorises these two.
void add_plain_sums(View<const float> products, View<double> sums, View<double> cell) {
  const auto add = [&](Index slot, double* to) HWY_ATTR {
    const float* from = products.row(slot);
    for (Index j = 0; j < products.width; ++j) to[j] += from[j];
  };
  for (Index slot = 0; slot < products.height; ++slot) {
    if (slot < kAB || slot > kBB) add(slot, sums.row(slot));
    if (slot < cell.height) add(slot, cell.row(slot));
  }
}

void add_value_sums(View<const float> products, Sum count, Level one, std::span<const Level> others,
                    View<double> sums) {
#pragma GCC ivdep
  for (Index j = 0; j < products.width; ++j) {
    const Level two = others[j];
    const auto product = [&](Sum sum) HWY_ATTR -> double { return products.row(sum)[j]; };
    const double n = product(count);
    const double a = product(kA) * one.scale;
    const double b = product(kB) * two.scale;
    sums.row(kA)[j] += a + n * one.centre;
    sums.row(kB)[j] += b + n * two.centre;
    sums.row(kAB)[j] +=
        product(kAB) * one.scale * two.scale + b * one.centre + (a + n * one.centre) * two.centre;
    sums.row(kAA)[j] +=
        product(kAA) * one.scale * one.scale + (2 * a + n * one.centre) * one.centre;
    sums.row(kBB)[j] +=
        product(kBB) * two.scale * two.scale + (2 * b + n * two.centre) * two.centre;
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(multiply_terms);
HWY_EXPORT(add_plain_sums);
HWY_EXPORT(add_value_sums);

void gradients::multiply(const Terms& terms, View<float> sums, const Terms& next) {
  HWY_DYNAMIC_DISPATCH(multiply_terms)(terms, sums, next);
}

void gradients::add_products(View<const float> products, View<double> sums, View<double> cell) {
  HWY_DYNAMIC_DISPATCH(add_plain_sums)(products, sums, cell);
}

void gradients::add_value_products(View<const float> products, Sum count, Level one,
                                   std::span<const Level> others, View<double> sums) {
  HWY_DYNAMIC_DISPATCH(add_value_sums)(products, count, one, others, sums);
}

}  // namespace etendue
#endif
