// Vector helpers that Highway 1.0 lacks. Include after hwy/highway.h in a *_simd.cpp file; like
// that header, this one is compiled once for each target.
#if defined(ETENDUE_CORE_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ETENDUE_CORE_SIMD_INL
#undef ETENDUE_CORE_SIMD_INL
#else
#define ETENDUE_CORE_SIMD_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/simd.hpp"
#include "etendue/image.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A vector of `T` as wide as the target's, up to `kMaxLanes` 32-bit lanes.
template <class T>
using Wide = hn::CappedTag<T, kMaxLanes * 4 / sizeof(T)>;

/// Short names for code that works on whole vectors of float.
namespace floats {

using Floats = hn::Vec<Wide<float>>;
constexpr Wide<float> kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats all(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(kFloats, from);
}

/// The power of two at or below a size, and the inverse of such a power. Dividing by it keeps
/// squares within float32 at no cost in accuracy.
HWY_INLINE Floats power_below(Floats size) {
  return hn::And(size, all(INFINITY));
}

HWY_INLINE Floats inverse_power(Floats power) {
  constexpr Wide<std::uint32_t> kBits;
  return hn::BitCast(kFloats, hn::Sub(hn::Set(kBits, 0x7f000000), hn::BitCast(kBits, power)));
}

HWY_INLINE Floats length(Floats a, Floats b) {
  const Floats power = power_below(hn::Max(hn::Abs(a), hn::Abs(b)));
  const Floats x = a * inverse_power(power);
  const Floats y = b * inverse_power(power);
  return hn::Sqrt(hn::MulAdd(x, x, y * y)) * power;
}

}  // namespace floats

/// A bit for each lane that is set among the first `count`, which is positive.
template <class D>
HWY_INLINE std::uint64_t bits_of(D d, hn::Mask<D> mask, Index count) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits & ~std::uint64_t{0} >> (64 - std::min<Index>(count, hn::MaxLanes(d)));
}

/// Loads up to `count` values; lanes past them are zero. Touches no memory beyond.
template <class D>
HWY_INLINE hn::Vec<D> load_some(D d, const hn::TFromD<D>* from, Index count) {
  if (HWY_LIKELY(count >= static_cast<Index>(hn::Lanes(d)))) return hn::LoadU(d, from);
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D{})] = {};
  std::copy_n(from, std::max<Index>(count, 0), lanes);
  return hn::Load(d, lanes);
}

/// Stores up to `count` lanes. Touches no memory beyond.
template <class D>
HWY_INLINE void store_some(hn::Vec<D> values, D d, hn::TFromD<D>* to, Index count) {
  if (HWY_LIKELY(count >= static_cast<Index>(hn::Lanes(d)))) return hn::StoreU(values, d, to);
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D{})];
  hn::Store(values, d, lanes);
  std::copy_n(lanes, std::max<Index>(count, 0), to);
}

#if HWY_TARGET != HWY_SCALAR
template <class D>
HWY_INLINE auto sum_of_quads(D /*tag*/, hn::Vec<D> lanes) {
  if constexpr (hn::MaxLanes(D{}) == 4) {
    return lanes;
  } else {
    constexpr hn::Half<D> kHalf;
    return sum_of_quads(kHalf, hn::Add(hn::LowerHalf(kHalf, lanes), hn::UpperHalf(kHalf, lanes)));
  }
}
#endif

/// Stores or adds the sums of the lanes of the first `count` vectors, which costs little more than
/// one such sum.
template <class D>
HWY_INLINE void store_totals([[maybe_unused]] D d, const hn::Vec<D> (&vectors)[4], bool add,
                             float* to, Index count) {
#if HWY_TARGET == HWY_SCALAR
  for (Index i = 0; i < std::min<Index>(count, 4); ++i) {
    to[i] = hn::GetLane(vectors[i]) + (add ? to[i] : 0);
  }
#else
  const auto merged = [d](hn::Vec<D> a, hn::Vec<D> b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
  };
  const auto totals =
      sum_of_quads(d, merged(merged(vectors[0], vectors[2]), merged(vectors[1], vectors[3])));
  constexpr hn::Full128<float> kQuad;
  store_some(add ? hn::Add(totals, load_some(kQuad, to, count)) : totals, kQuad, to, count);
#endif
}

/// `kCount` rows from `first`, for a block of a matrix product. Past the last row, it is repeated.
template <int kCount, class T>
HWY_INLINE std::array<T*, kCount> rows_from(View<T> matrix, Index first) {
  std::array<T*, kCount> rows{};
  for (int i = 0; i < kCount; ++i) rows[i] = matrix.row(std::min(first + i, matrix.height - 1));
  return rows;
}

/// atan2 of finite floats, to 3e-7 radians; 0 at the origin.
template <class D>
HWY_INLINE hn::Vec<D> atan2(D d, hn::Vec<D> y, hn::Vec<D> x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const auto zero = hn::Zero(d);
  const auto small = hn::Min(hn::Abs(x), hn::Abs(y));
  const auto large = hn::Max(hn::Abs(x), hn::Abs(y));
  // Past 22.5 degrees, measure from the diagonal, so that the Taylor series converges quickly.
  const auto diagonal = hn::Gt(small, hn::Mul(large, hn::Set(d, 0.41421356F)));
  const auto rise = hn::IfThenElse(diagonal, hn::Sub(small, large), small);
  const auto run = hn::IfThenElse(diagonal, hn::Add(small, large), large);
  const auto t = hn::IfThenElseZero(hn::Gt(run, zero), hn::Div(rise, run));
  const auto minus_t2 = hn::Neg(hn::Mul(t, t));
  auto series = hn::Set(d, 1.0F / 15);
  for (const float term : {1.0F / 13, 1.0F / 11, 1.0F / 9, 1.0F / 7, 1.0F / 5, 1.0F / 3, 1.0F}) {
    series = hn::MulAdd(series, minus_t2, hn::Set(d, term));
  }
  auto angle = hn::MulAdd(series, t, hn::IfThenElseZero(diagonal, hn::Set(d, kPi / 4)));
  angle =
      hn::IfThenElse(hn::Gt(hn::Abs(y), hn::Abs(x)), hn::Sub(hn::Set(d, kPi / 2), angle), angle);
  angle = hn::IfThenElse(hn::Lt(x, zero), hn::Sub(hn::Set(d, kPi), angle), angle);
  return hn::CopySign(angle, y);
}

}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
