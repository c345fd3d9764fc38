#include <algorithm>
#include <bit>
#include <cmath>

#include "blobs/peaks.hpp"
#include "filters/separable/separable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "blobs/peaks_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace spots;
using namespace floats;
using filters::kFilterStep;

template <int kSign>
void find_signed_summits(float least, View<const float> plane, std::vector<Peak>& peaks) {
  const Floats level = all(least);
  const auto signed_at = [](const float* at)
                             HWY_ATTR { return kSign > 0 ? load(at) : hn::Neg(load(at)); };
  const auto search_vector = [&](int x, int end, int y) HWY_ATTR {
    const float* at = plane.row(y) + x;
    const auto tops = [&](Index dx, Index dy) HWY_ATTR {
      return hn::Ge(signed_at(at), signed_at(at + dy * plane.stride + dx));
    };
    // Few rows of a spot are the highest in their column.
    auto highest = hn::And(hn::Gt(signed_at(at), level), hn::And(tops(0, -1), tops(0, 1)));
    if (hn::AllFalse(kFloats, highest)) return;
    for (const int dy : {-1, 0, 1}) highest = hn::And(highest, hn::And(tops(-1, dy), tops(1, dy)));
    for (auto bits = bits_of(kFloats, highest, end - x); bits != 0; bits &= bits - 1) {
      peaks.push_back({x + std::countr_zero(bits), y, kSign});
    }
  };
  constexpr Index kRowsAhead = 3;  // The plane has left the second cache since it was filled.
  for (int y = 0; y < plane.height; ++y) {
    // From the border on, which lies at the start of a cache line.
    for (int x = -kPlaneBorder; x < plane.width; x += kFilterStep) {
      auto any = hn::FirstN(kFloats, 0);
      const float* step = plane.row(y) + x;
#pragma GCC unroll 16
      for (Index i = 0; i < kFilterStep; i += kLanes) {
        if (i % kMaxLanes == 0) __builtin_prefetch(step + i + kRowsAhead * plane.stride);
        any = hn::Or(any, hn::Gt(signed_at(step + i), level));
      }
      if (hn::AllFalse(kFloats, any)) continue;
      const auto end = static_cast<int>(std::min<Index>(x + kFilterStep, plane.width));
      for (int i = std::max(x, 0); i < end; i += kLanes) search_vector(i, end, y);
    }
  }
}

void find_any_summits(const PeakRule& rule, float level, View<const float> plane,
                      std::vector<Peak>& peaks) {
  if (rule.bright) find_signed_summits<1>(level, plane, peaks);
  if (rule.dark) find_signed_summits<-1>(level, plane, peaks);
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(find_any_summits);

void spots::find_summits(const PeakRule& rule, float level, View<const float> plane,
                         std::vector<Peak>& peaks) {
  HWY_DYNAMIC_DISPATCH(find_any_summits)(rule, level, plane, peaks);
}

}  // namespace etendue
#endif
