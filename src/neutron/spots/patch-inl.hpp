// Vector access to a patch. Like hwy/highway.h, this is compiled once for each target.
#if defined(ETENDUE_NEUTRON_PATCH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ETENDUE_NEUTRON_PATCH_INL
#undef ETENDUE_NEUTRON_PATCH_INL
#else
#define ETENDUE_NEUTRON_PATCH_INL
#endif

#include <bit>

#include "core/simd-inl.hpp"
#include "neutron/spots/patch.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using namespace etendue::HWY_NAMESPACE;
using namespace floats;
using IntTag = hn::RebindToSigned<Wide<float>>;
using Ints = hn::Vec<IntTag>;
using Flags = hn::Mask<Wide<float>>;
constexpr IntTag kInts;

/// The pixel at `offset` from each of `places`.
HWY_INLINE Floats gather(const float* pixels, Ints places, Offset offset = {}) {
  return hn::GatherIndex(kFloats, pixels + (offset.y * kPatchPitch + offset.x), places);
}

HWY_INLINE Floats noise_at(const NoiseTable& noise, Floats level) {
  const Floats cell = hn::Mul(hn::Sub(level, all(noise.lowest)), all(noise.scale));
  const Floats inside =
      hn::Min(hn::IfThenElseZero(hn::Gt(cell, all(0)), cell), all(kNoiseCells - 1));
  return hn::GatherIndex(kFloats, noise.cells.data(), hn::ConvertTo(kInts, inside));
}

/// With the growth above the table, which a dense pass can do without.
HWY_INLINE Floats full_noise_at(const NoiseTable& noise, Floats level) {
  if (!(noise.highest > 0)) return noise_at(noise, level);
  const Floats growth = hn::Sqrt(hn::Max(hn::Div(level, all(noise.highest)), all(1)));
  return hn::Mul(noise_at(noise, level), growth);
}

/// Lists the flagged pixels of the vector at (x, y).
HWY_INLINE void list_flagged(Flags flags, const Patch& patch, int x, int y, PatchList& list) {
  for (auto bits = bits_of(kFloats, flags, patch.width - x); bits != 0; bits &= bits - 1) {
    list.add(y * kPatchPitch + x + std::countr_zero(bits));
  }
}

}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
