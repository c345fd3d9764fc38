#include "filters/algebra/algebra_simd.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filters/algebra/algebra_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

constexpr Wide<double> kDoubles;
constexpr Index kDoubleStep = hn::MaxLanes(kDoubles);

// The rows of each side whose products fill the registers.
constexpr int kDotsDown = kDoubleStep == 8 ? filters::kRowsDottedAtOnce : 3;
constexpr int kDotsAcross = 4;

HWY_NOINLINE std::array<double, Index{kDotsDown} * kDotsAcross> dot_block(
    const std::array<const double*, kDotsDown>& a, const std::array<const double*, kDotsAcross>& b,
    Index length) {
  hn::Vec<Wide<double>> sums[kDotsDown * kDotsAcross];
#pragma GCC unroll 24
  for (auto& sum : sums) sum = hn::Zero(kDoubles);
  for (Index k = 0; k < length; k += kDoubleStep) {
#pragma GCC unroll 24
    for (int n = 0; n < kDotsDown * kDotsAcross; ++n) {
      sums[n] = hn::MulAdd(hn::LoadU(kDoubles, a[n % kDotsDown] + k),
                           hn::LoadU(kDoubles, b[n / kDotsDown] + k), sums[n]);
    }
  }
  std::array<double, Index{kDotsDown} * kDotsAcross> dots;
#pragma GCC unroll 24
  for (int n = 0; n < kDotsDown * kDotsAcross; ++n) {
    dots[n] = hn::GetLane(hn::SumOfLanes(kDoubles, sums[n]));
  }
  return dots;
}

void dot_rows(View<const double> a, View<const double> b, View<double> out) {
  for (Index i = 0; i < a.height; i += kDotsDown) {
    const auto down = rows_from<kDotsDown>(a, i);
    for (Index j = 0; j < b.height; j += kDotsAcross) {
      const auto dots = dot_block(down, rows_from<kDotsAcross>(b, j), a.width);
      for (Index p = 0; p < kDotsDown && i + p < a.height; ++p) {
        for (Index q = 0; q < kDotsAcross && j + q < b.height; ++q) {
          out.row(i + p)[j + q] = dots[q * kDotsDown + p];
        }
      }
    }
  }
}

template <int kVectors>
HWY_INLINE void sum_vectors(const double* in, Index step, std::span<const double> weights,
                            double* out) {
  hn::Vec<Wide<double>> sums[kVectors];
#pragma GCC unroll 8
  for (auto& sum : sums) sum = hn::Zero(kDoubles);
  for (Index i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] == 0) continue;
    const auto weight = hn::Set(kDoubles, weights[i]);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(weight, hn::LoadU(kDoubles, in + i * step + v * kDoubleStep), sums[v]);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kDoubles, out + v * kDoubleStep);
}

void sum_rows(const double* in, Index step, std::span<const double> weights, Index length,
              double* out) {
  Index k = 0;
  for (; k + 8 * kDoubleStep <= length; k += 8 * kDoubleStep) {
    sum_vectors<8>(in + k, step, weights, out + k);
  }
  for (; k < length; k += kDoubleStep) sum_vectors<1>(in + k, step, weights, out + k);
}

template <int kVectors>
HWY_NOINLINE void multiply_block(View<const double> a, View<const double> b, View<double> out) {
  const auto rows = rows_from<kDotsDown>(a, 0);
  hn::Vec<Wide<double>> sums[kDotsDown * kVectors];
#pragma GCC unroll 24
  for (auto& sum : sums) sum = hn::Zero(kDoubles);
  for (Index k = 0; k < a.width; ++k) {
#pragma GCC unroll 24
    for (int n = 0; n < kDotsDown * kVectors; ++n) {
      sums[n] = hn::MulAdd(hn::Set(kDoubles, rows[n / kVectors][k]),
                           hn::LoadU(kDoubles, b.row(k) + n % kVectors * kDoubleStep), sums[n]);
    }
  }
  const auto to = rows_from<kDotsDown>(out, 0);
#pragma GCC unroll 24
  for (int n = 0; n < kDotsDown * kVectors; ++n)
    hn::StoreU(sums[n], kDoubles, to[n / kVectors] + n % kVectors * kDoubleStep);
}

void multiply_rows(View<const double> a, View<const double> b, View<double> out) {
  for (Index x = 0, step = 0; x < b.width; x += step) {
    const bool whole = x + kDotsAcross * kDoubleStep <= b.width;
    step = (whole ? kDotsAcross : 1) * kDoubleStep;
    for (Index i = 0; i < a.height; i += kDotsDown) {
      (whole ? multiply_block<kDotsAcross>
             : multiply_block<1>)(a.rows(i, a.height - i), b.columns(x, step),
                                  out.rows(i, a.height - i).columns(x, step));
    }
  }
}

// A vector of columns at a time. What lies below the diagonal counts twice.
std::array<double, 2> two_forms(const double* matrix, Index size, View<const double> x) {
  const auto lanes = hn::Iota(kDoubles, 0);
  const auto two = hn::Set(kDoubles, 2);
  hn::Vec<Wide<double>> totals[2] = {hn::Zero(kDoubles), hn::Zero(kDoubles)};
  for (Index first = 0; first < size; first += kDoubleStep) {
    hn::Vec<Wide<double>> sums[2] = {hn::Zero(kDoubles), hn::Zero(kDoubles)};
    const double* row = matrix + filters::packed(first, first);
    for (Index i = first; i < size; row += ++i) {
      auto values = hn::LoadU(kDoubles, row);
      if (i < first + kDoubleStep) {
        const auto diagonal = hn::Set(kDoubles, static_cast<double>(i - first));
        values = hn::IfThenElse(
            hn::Lt(lanes, diagonal), values,
            hn::IfThenElseZero(hn::Eq(lanes, diagonal), hn::Mul(values, hn::Set(kDoubles, 0.5))));
      }
      for (int n = 0; n < 2; ++n)
        sums[n] = hn::MulAdd(values, hn::Set(kDoubles, x.row(n)[i]), sums[n]);
    }
    for (int n = 0; n < 2; ++n)
      totals[n] =
          hn::MulAdd(hn::Mul(two, sums[n]), hn::LoadU(kDoubles, x.row(n) + first), totals[n]);
  }
  return {hn::GetLane(hn::SumOfLanes(kDoubles, totals[0])),
          hn::GetLane(hn::SumOfLanes(kDoubles, totals[1]))};
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(dot_rows);
HWY_EXPORT(sum_rows);
HWY_EXPORT(multiply_rows);
HWY_EXPORT(two_forms);

void filters::dot_products(View<const double> a, View<const double> b, View<double> out) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(a, b, out);
}

void filters::weighted_sum(const double* in, Index step, std::span<const double> weights,
                           Index length, double* out) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(in, step, weights, length, out);
}

void filters::multiply(View<const double> a, View<const double> b, View<double> out) {
  HWY_DYNAMIC_DISPATCH(multiply_rows)(a, b, out);
}

std::array<double, 2> filters::quadratic_forms(const double* matrix, Index size,
                                               View<const double> x) {
  return HWY_DYNAMIC_DISPATCH(two_forms)(matrix, size, x);
}

}  // namespace etendue
#endif
