// Sorting networks, with a column of a sinogram in each lane.
#include "neutron/stripes/stripes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "neutron/stripes/stripes_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace etendue::HWY_NAMESPACE::floats;

template <Index kWidth>
HWY_INLINE void exchange_rows(const Network& network, float* values) {
  for (const auto& [low, high] : network) {
    float* first = values + low * kWidth;
    float* second = values + high * kWidth;
#pragma GCC unroll 8
    for (Index x = 0; x < kWidth; x += kLanes) {
      const Floats a = load(first + x);
      const Floats b = load(second + x);
      hn::StoreU(hn::Min(a, b), kFloats, first + x);
      hn::StoreU(hn::Max(a, b), kFloats, second + x);
    }
  }
}

void sort_down(const Network& network, float* values, std::int32_t* tags) {
  if (!tags) return exchange_rows<kStripeColumns>(network, values);
  constexpr hn::RebindToSigned<decltype(kFloats)> kTags;
  for (const auto& [low, high] : network) {
    for (Index x = 0; x < kStripeColumns; x += kLanes) {
      const Index i = low * kStripeColumns + x;
      const Index j = high * kStripeColumns + x;
      const Floats a = load(values + i);
      const Floats b = load(values + j);
      const auto s = hn::LoadU(kTags, tags + i);
      const auto t = hn::LoadU(kTags, tags + j);
      const auto swap = hn::Or(hn::RebindMask(kTags, hn::Gt(a, b)),
                               hn::And(hn::RebindMask(kTags, hn::Eq(a, b)), hn::Gt(s, t)));
      const auto change = hn::IfThenElseZero(swap, hn::Xor(s, t));
      hn::StoreU(hn::Min(a, b), kFloats, values + i);
      hn::StoreU(hn::Max(a, b), kFloats, values + j);
      hn::StoreU(hn::Xor(s, change), kTags, tags + i);
      hn::StoreU(hn::Xor(t, change), kTags, tags + j);
    }
  }
}

void running_medians(const Network& network, int size, const float* row, Index count,
                     float* medians) {
  constexpr Index kWidth = 2 * kStripeColumns;  // Enough for exchanges not to wait for each other.
  Image<float> window(kWidth, size);
  for (Index left = 0; left < count; left += kWidth) {
    const Index some = std::min(kWidth, count - left);
    for (Index i = 0; i < size; ++i) {
      for (Index x = 0; x < kWidth; x += kLanes) {
        hn::StoreU(load(row + left + i + (x < some ? x : 0)), kFloats, window.row(i) + x);
      }
    }
    exchange_rows<kWidth>(network, window.data());
    std::copy_n(window.row(size / 2), some, medians + left);
  }
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(sort_down);
HWY_EXPORT(running_medians);

void sort_columns(const Network& network, float* values, std::int32_t* tags) {
  HWY_DYNAMIC_DISPATCH(sort_down)(network, values, tags);
}

void medians_along(const Network& network, int size, const float* row, Index count,
                   float* medians) {
  HWY_DYNAMIC_DISPATCH(running_medians)(network, size, row, count, medians);
}

}  // namespace etendue::neutron
#endif
