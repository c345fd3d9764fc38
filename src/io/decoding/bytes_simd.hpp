// Byte order and checksums at memory speed. The host is little-endian.
#pragma once

#include <bit>

#include "etendue/image.hpp"

namespace etendue::io {

static_assert(std::endian::native == std::endian::little);

/// Reverses the bytes of `count` values of `size` bytes each, and then inverts the bits of `flip`
/// in each. `to` may be `from`; neither need be aligned.
void swap_bytes(const std::byte* from, std::byte* to, Index count, Index size,
                std::uint64_t flip = 0);

/// Puts together `count` values of `size` bytes each, from all their first bytes, then all their
/// second bytes, and so on: the order in which they compress best.
void unshuffle(const std::byte* from, std::byte* to, Index count, Index size);

/// Puts together `count` bytes, a multiple of 8, from all their lowest bits, then all their next
/// bits, and so on. The first byte's bits are the lowest in theirs.
void unshuffle_bits(const std::byte* from, std::byte* to, Index count);

/// What `bytes`, lying `offset` bytes into an HDU's data, add to its FITS checksum. Add such
/// parts in any order, and pass the total to `fold_checksum`.
std::uint32_t checksum_part(const std::byte* bytes, Index count, Index offset);
std::uint32_t fold_checksum(std::uint64_t total);

}  // namespace etendue::io
