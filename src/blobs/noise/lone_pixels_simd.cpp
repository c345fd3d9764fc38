#include "blobs/noise/lone_pixels.hpp"

#include "blobs/noise/noise_map.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "blobs/noise/lone_pixels_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace floats;
using spots::kNoiseCell;

// A lone pixel is beyond all its neighbours, or far beyond any line through it.
HWY_INLINE auto may_be_lone(const float* at, Index pitch, Floats least, Floats in_relief) {
  const Floats own = load(at);
  const Floats lower = hn::Min(load(at - 1), load(at + 1));
  const Floats upper = hn::Max(load(at - 1), load(at + 1));
  Floats sum = load(at - 1) + load(at + 1);
  Floats lowest = lower;
  Floats highest = upper;
  Floats ridge = lower;
  Floats valley = upper;
  for (const Index step : {pitch - 1, pitch, pitch + 1}) {
    const Floats one = load(at - step);
    const Floats other = load(at + step);
    sum = sum + (one + other);
    lowest = hn::Min(lowest, hn::Min(one, other));
    ridge = hn::Max(ridge, hn::Min(one, other));
    highest = hn::Max(highest, hn::Max(one, other));
    valley = hn::Min(valley, hn::Max(one, other));
  }
  const auto hot = hn::Or(own > highest, own - ridge > in_relief * (ridge - lowest));
  const auto dead = hn::Or(own<lowest, valley - own> in_relief * (highest - valley));
  const auto beside_missing = hn::Not(hn::Abs(sum) < all(INFINITY));
  return hn::Or(hn::Or(hn::And(hot, own - lower > least), hn::And(dead, upper - own > least)),
                beside_missing);
}

void screen_rows(const float* corner, Index pitch, float least, float least_in_relief,
                 std::uint32_t* rows) {
  for (Index y = 1; y <= kNoiseCell; ++y) {
    std::uint64_t bits = 1U | 1U << (kNoiseCell + 1);
    for (Index x = 1; x <= kNoiseCell; x += kLanes) {
      const auto may = may_be_lone(corner + y * pitch + x, pitch, all(least), all(least_in_relief));
      bits |= bits_of(kFloats, may, kLanes) << x;
    }
    rows[y - 1] = static_cast<std::uint32_t>(bits);
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(screen_rows);

void spots::screen_cell(const float* corner, Index pitch, float least, float least_in_relief,
                        std::uint32_t* rows) {
  HWY_DYNAMIC_DISPATCH(screen_rows)(corner, pitch, least, least_in_relief, rows);
}

}  // namespace etendue
#endif
