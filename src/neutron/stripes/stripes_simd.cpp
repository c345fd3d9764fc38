// Sorting and running medians, with a line of a sinogram in each lane.
#include "neutron/stripes/stripes.hpp"

#include <algorithm>
#include <cmath>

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

constexpr Index kWidth = kStripeColumns;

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
  if (!tags) return exchange_rows(network, values);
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

// The window is kept sorted, and begins as infinities. In one sweep, those after the value that
// leaves move down, and those after the value that enters move up.
void slide_medians(float* values, Index count, int size) {
  constexpr int kVectors = kWidth / kLanes;
  Image<float> window(kWidth, size + 1);
  std::fill_n(window.data(), window.size(), INFINITY);
  Floats leaving[kVectors];
  for (Floats& each : leaving) each = all(INFINITY);
  for (Index first = 1 - size; first < count; ++first) {
    for (int v = 0; v < kVectors; ++v) {
      const Floats entering = load(values + (first + size - 1) * kWidth + v * kLanes);
      float* sorted = window.data() + v * kLanes;
      Floats below = all(-INFINITY);
      Floats here = load(sorted);
#pragma GCC unroll 4
      for (int i = 0; i < size; ++i, sorted += kWidth) {
        const Floats next = load(sorted + kWidth);
        const Floats kept = hn::IfThenElse(hn::Lt(here, leaving[v]), here, next);
        hn::StoreU(hn::Max(below, hn::Min(kept, entering)), kFloats, sorted);
        below = kept;
        here = next;
      }
      if (first < 0) continue;
      float* place = values + first * kWidth + v * kLanes;
      leaving[v] = load(place);
      hn::StoreU(load(window.row(size / 2) + v * kLanes), kFloats, place);
    }
  }
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(sort_down);
HWY_EXPORT(slide_medians);

void sort_columns(const Network& network, float* values, std::int32_t* tags) {
  HWY_DYNAMIC_DISPATCH(sort_down)(network, values, tags);
}

void running_medians(float* values, Index count, int size) {
  HWY_DYNAMIC_DISPATCH(slide_medians)(values, count, size);
}

}  // namespace etendue::neutron
#endif
