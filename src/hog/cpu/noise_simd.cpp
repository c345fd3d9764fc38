#include "hog/cpu/noise_simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/cpu/noise_simd.cpp"
#include <hwy/foreach_target.h>
// The next two must follow it.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using Bits = hn::Vec<Wide<std::uint32_t>>;

template <int... kTurns>
HWY_INLINE void mix_rounds(Bits& a, Bits& b) {
  ((a = hn::Add(a, b), b = hn::Xor(a, hn::RotateRight<32 - kTurns>(b))), ...);
}

HWY_INLINE void threefry(std::uint32_t key0, std::uint32_t key1, Bits& a, Bits& b) {
  constexpr Wide<std::uint32_t> kTag;
  const std::uint32_t keys[] = {key0, key1, key0 ^ key1 ^ 0x1BD11BDA};
#pragma GCC unroll 6
  for (std::uint32_t i = 0; i <= 5; ++i) {
    if (i % 2 == 1) mix_rounds<13, 15, 26, 6>(a, b);
    if (i % 2 == 0 && i > 0) mix_rounds<17, 29, 16, 24>(a, b);
    a = hn::Add(a, hn::Set(kTag, keys[i % 3]));
    b = hn::Add(b, hn::Set(kTag, keys[(i + 1) % 3] + i));
  }
}

// Between 0 and 1, and never either.
HWY_INLINE hn::Vec<Wide<float>> uniform(Bits bits) {
  constexpr Wide<float> kTag;
  const auto whole =
      hn::ConvertTo(kTag, hn::BitCast(Wide<std::int32_t>{}, hn::ShiftRight<9>(bits)));
  return hn::Mul(hn::Add(whole, hn::Set(kTag, 0.5F)), hn::Set(kTag, 0x1p-23F));
}

void add_row_noise(const gradients::NoiseRow& noise, std::span<const std::int32_t> columns,
                   float* pixels) {
  constexpr Wide<float> kReal;
  constexpr Wide<std::int32_t> kSigned;
  constexpr Wide<std::uint32_t> kUnsigned;
  for (std::size_t x = 0; x < columns.size(); x += hn::MaxLanes(kReal)) {
    const auto column = hn::LoadU(kSigned, &columns[x]);
    Bits a = hn::Add(hn::BitCast(kUnsigned, column), hn::Set(kUnsigned, noise.first_pixel));
    Bits b = hn::Set(kUnsigned, noise.frame);
    threefry(noise.seed, noise.stream, a, b);
    const auto length = hn::Sqrt(hn::Mul(hn::Set(kReal, -2), hn::Log(kReal, uniform(a))));
    const auto angle = hn::Mul(hn::Set(kReal, 2 * std::numbers::pi_v<float>), uniform(b));
    const auto level =
        noise.levels ? hn::LoadU(kReal, noise.levels + x) : hn::Set(kReal, noise.level);
    const auto outside = hn::RebindMask(kReal, hn::Lt(column, hn::Zero(kSigned)));
    const auto normal = hn::IfThenZeroElse(outside, hn::Mul(length, hn::Cos(kReal, angle)));
    hn::StoreU(hn::MulAdd(level, normal, hn::LoadU(kReal, pixels + x)), kReal, pixels + x);
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(add_row_noise);

void gradients::add_noise(const NoiseRow& noise, std::span<const std::int32_t> columns,
                          float* pixels) {
  HWY_DYNAMIC_DISPATCH(add_row_noise)(noise, columns, pixels);
}

}  // namespace etendue
#endif
