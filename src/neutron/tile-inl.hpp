// Vector access to a tile. Like hwy/highway.h, this is compiled once for each target.
#if defined(ETENDUE_NEUTRON_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ETENDUE_NEUTRON_TILE_INL
#undef ETENDUE_NEUTRON_TILE_INL
#else
#define ETENDUE_NEUTRON_TILE_INL
#endif

#include <bit>

#include "core/simd-inl.hpp"
#include "neutron/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = etendue::HWY_NAMESPACE::Wide<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
using Flags = hn::Mask<FloatTag>;
constexpr FloatTag kFloats;
constexpr IntTag kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(kFloats, from);
}

HWY_INLINE Floats all(float value) {
  return hn::Set(kFloats, value);
}

/// The pixel at `offset` from each of `places`.
HWY_INLINE Floats gather(const float* pixels, Ints places, Offset offset = {}) {
  return hn::GatherIndex(kFloats, pixels + (offset.y * kTilePitch + offset.x), places);
}

/// A bit for each flagged lane among the first `count`.
HWY_INLINE unsigned bits_of(Flags flags, int count) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(kFloats, flags, bytes);
  return (bytes[0] | bytes[1] << 8) & ((1U << std::min(count, kLanes)) - 1);
}

/// Lists the flagged pixels of the vector at (x, y).
HWY_INLINE void list_flagged(Flags flags, const Tile& tile, int x, int y, TileList& list) {
  for (unsigned bits = bits_of(flags, tile.width - x); bits != 0; bits &= bits - 1) {
    list.add(y * kTilePitch + x + std::countr_zero(bits));
  }
}

}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
