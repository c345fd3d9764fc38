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

template <class T>
Index find_suspect(const filters::Suspects& suspects, const T* row, Index x, Index width) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  const auto mark = static_cast<T>(suspects.mark);
  const auto floor = static_cast<T>(suspects.floor);
  const auto marks = hn::Set(d, mark);
  const auto floors = hn::Set(d, floor);
  const auto seeks_gaps = hn::FirstN(d, suspects.gaps ? lanes : 0);
  while (x < width) {
    for (; x + 4 * lanes <= width; x += 4 * lanes) {
      auto hits = hn::FirstN(d, 0);
      auto sum = hn::Zero(d);
      for (Index i = 0; i < 4; ++i) {
        const auto pixels = hn::LoadU(d, row + x + i * lanes);
        hits = hn::Or(hits, hn::Or(hn::Eq(pixels, marks), hn::Lt(pixels, floors)));
        sum = hn::Add(sum, pixels);
      }
      if (!hn::AllFalse(d, hn::Or(hits, hn::AndNot(hn::IsFinite(sum), seeks_gaps)))) break;
    }
    for (const Index end = HWY_MIN(x + 4 * lanes, width); x < end; ++x) {
      if (row[x] == mark || row[x] < floor || (suspects.gaps && !std::isfinite(row[x]))) return x;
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
