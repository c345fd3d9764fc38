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

void find_signed_summits(float least, float sign, View<const float> plane,
                         std::vector<Peak>& peaks) {
  const Floats signs = all(sign);
  const Floats level = all(least);
  const auto signed_at = [&](const float* at) HWY_ATTR { return signs * hn::LoadU(kFloats, at); };
  const auto search_vector = [&](int x, int y) HWY_ATTR {
    const float* at = plane.row(y) + x;
    auto highest = hn::Gt(signed_at(at), level);
    if (hn::AllFalse(kFloats, highest)) return;
    for (int i = 0; i < 9; ++i) {
      const Floats other = signed_at(at + (i / 3 - 1) * plane.stride + i % 3 - 1);
      highest = hn::And(highest, hn::Ge(signed_at(at), other));
    }
    for (auto bits = bits_of(kFloats, highest, plane.width - x); bits != 0; bits &= bits - 1) {
      peaks.push_back({x + std::countr_zero(bits), y, sign});
    }
  };
  for (int y = 0; y < plane.height; ++y) {
    for (int x = 0; x < plane.width; x += kFilterStep) {
      auto any = hn::FirstN(kFloats, 0);
      for (int i = x; i < x + kFilterStep; i += kLanes) {
        any = hn::Or(any, hn::Gt(signed_at(plane.row(y) + i), level));
      }
      if (hn::AllFalse(kFloats, any)) continue;
      for (int i = x; i < std::min<Index>(x + kFilterStep, plane.width); i += kLanes)
        search_vector(i, y);
    }
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(find_signed_summits);

void spots::find_summits(const PeakRule& rule, float level, View<const float> plane,
                         std::vector<Peak>& peaks) {
  if (rule.bright) HWY_DYNAMIC_DISPATCH(find_signed_summits)(level, 1, plane, peaks);
  if (rule.dark) HWY_DYNAMIC_DISPATCH(find_signed_summits)(level, -1, plane, peaks);
}

}  // namespace etendue
#endif
