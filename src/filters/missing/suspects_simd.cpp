#include "filters/missing/suspects_simd.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filters/missing/suspects_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kRun = 8;  // Vectors that are judged together.

// Whether a run lies between a negative floor and a positive ceiling, and has no pixel of the
// mark's size. Taken as signed, the bits of floats rise with the positive ones up to NaN, and as
// unsigned with the negative ones. That needs no masks, which are slow to combine.
template <class D, class V = hn::Vec<D>>
HWY_INLINE bool are_plain(D d, const hn::TFromD<D>* run, V floor, V ceiling, V mark) {
  const hn::RebindToSigned<D> as_signed;
  const hn::RebindToUnsigned<D> as_unsigned;
  auto high = hn::Zero(as_signed);
  auto low = hn::Zero(as_unsigned);
  auto apart = hn::Not(low);
#pragma GCC unroll 8
  for (int i = 0; i < kRun; ++i) {
    const V pixels = hn::LoadU(d, run + i * hn::Lanes(d));
    high = hn::Max(high, hn::BitCast(as_signed, pixels));
    low = hn::Max(low, hn::BitCast(as_unsigned, pixels));
    apart = hn::Min(apart, hn::BitCast(as_unsigned, hn::Abs(hn::Xor(pixels, mark))));
  }
  return hn::AllTrue(as_signed, hn::Lt(high, hn::BitCast(as_signed, ceiling))) &&
         hn::AllTrue(as_unsigned, hn::And(hn::Lt(low, hn::BitCast(as_unsigned, floor)),
                                          hn::Ne(apart, hn::Zero(as_unsigned))));
}

template <class T>
Index find_suspect(const filters::Suspects& suspects, const T* row, Index x, Index width) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  const auto mark = static_cast<T>(suspects.mark);
  const auto floor = static_cast<T>(suspects.range.floor);
  const auto ceiling = static_cast<T>(suspects.range.ceiling);
  const auto marks = hn::Set(d, mark);
  const auto floors = hn::Set(d, floor);
  const auto ceilings = hn::Set(d, ceiling);
  const auto seeks_gaps = hn::FirstN(d, suspects.gaps ? lanes : 0);
  const auto any_in = [&](const T* at, int vectors) HWY_ATTR {
    auto hits = hn::FirstN(d, 0);
    auto sum = hn::Zero(d);
    for (Index i = 0; i < vectors; ++i) {
      const auto pixels = hn::LoadU(d, at + i * lanes);
      const auto outside = hn::Or(hn::Lt(pixels, floors), hn::Gt(pixels, ceilings));
      hits = hn::Or(hits, hn::Or(hn::Eq(pixels, marks), outside));
      sum = hn::Add(sum, pixels);
    }
    return !hn::AllFalse(d, hn::Or(hits, hn::AndNot(hn::IsFinite(sum), seeks_gaps)));
  };
  const bool holds_zero = floor < 0 && ceiling > 0;
  const auto any_in_run = [&](const T* at) HWY_ATTR {
    return !(holds_zero && are_plain(d, at, floors, ceilings, marks)) && any_in(at, kRun);
  };
  while (x < width) {
    // A load that crosses a cache line costs two, so the first and the last vector overlap others.
    if (x + lanes <= width && !any_in(row + x, 1)) {
      x += lanes - reinterpret_cast<std::intptr_t>(row + x) / Index{sizeof(T)} % lanes;
      while (x + kRun * lanes <= width && !any_in_run(row + x)) x += kRun * lanes;
      while (x + lanes <= width && !any_in(row + x, 1)) x += lanes;
      if (x + lanes > width && !any_in(row + width - lanes, 1)) break;
    }
    for (const Index end = HWY_MIN(x + lanes, width); x < end; ++x) {
      const bool outside = row[x] < floor || row[x] > ceiling;
      if (row[x] == mark || outside || (suspects.gaps && !std::isfinite(row[x]))) return x;
    }
  }
  return width;
}

Index next_suspect_float(const filters::Suspects& suspects, const float* row, Index x, Index end) {
  return find_suspect(suspects, row, x, end);
}

Index next_suspect_double(const filters::Suspects& suspects, const double* row, Index x,
                          Index end) {
  return find_suspect(suspects, row, x, end);
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(next_suspect_float);
HWY_EXPORT(next_suspect_double);

Index filters::next_suspect(const Suspects& suspects, const float* row, Index x, Index width) {
  return HWY_DYNAMIC_DISPATCH(next_suspect_float)(suspects, row, x, width);
}

Index filters::next_suspect(const Suspects& suspects, const double* row, Index x, Index width) {
  return HWY_DYNAMIC_DISPATCH(next_suspect_double)(suspects, row, x, width);
}

}  // namespace etendue
#endif
