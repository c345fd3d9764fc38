// These are plain loops: the compiler vectorises them for each target.
#include "io/decoding/bytes_simd.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/decoding/bytes_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE T load_swapped(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
  if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
  if constexpr (sizeof(T) == 8) return __builtin_bswap64(value);
  return value;
}

template <class T>
void swap_values(const std::byte* from, std::byte* to, Index count, std::uint64_t flip) {
  for (Index i = 0; i < count; ++i) {
    const T value = load_swapped<T>(from + i * sizeof(T)) ^ static_cast<T>(flip);
    std::memcpy(to + i * sizeof(T), &value, sizeof value);
  }
}

void swap_any(const std::byte* from, std::byte* to, Index count, Index size, std::uint64_t flip) {
  if (size == 1) return swap_values<std::uint8_t>(from, to, count, flip);
  if (size == 2) return swap_values<std::uint16_t>(from, to, count, flip);
  if (size == 4) return swap_values<std::uint32_t>(from, to, count, flip);
  swap_values<std::uint64_t>(from, to, count, flip);
}

HWY_INLINE void interleave(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to,
                           Index count, Index size) {
  for (Index i = 0; i < count; ++i) {
    for (Index byte = 0; byte < size; ++byte) to[i * size + byte] = from[byte * count + i];
  }
}

void interleave_any(const std::byte* from, std::byte* to, Index count, Index size) {
  if (size == 2) return interleave(from, to, count, 2);
  if (size == 4) return interleave(from, to, count, 4);
  interleave(from, to, count, size);
}

// Each word is a square of 8 x 8 bits, which is turned over its diagonal by ever larger blocks.
void interleave_bits(const std::byte* from, std::byte* to, Index count) {
  interleave(from, to, count / 8, 8);
  for (Index i = 0; i < count; i += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, to + i, sizeof word);
    const auto exchange = [&](int distance, std::uint64_t mask) {
      const std::uint64_t unlike = (word ^ word >> distance) & mask;
      word ^= unlike | unlike << distance;
    };
    exchange(7, 0x00aa00aa00aa00aa);
    exchange(14, 0x0000cccc0000cccc);
    exchange(28, 0x00000000f0f0f0f0);
    std::memcpy(to + i, &word, sizeof word);
  }
}

std::uint64_t sum_words(const std::byte* bytes, Index words) {
  std::uint64_t sum = 0;
  for (Index i = 0; i < words; ++i) sum += load_swapped<std::uint32_t>(bytes + 4 * i);
  return sum;
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(swap_any);
HWY_EXPORT(interleave_any);
HWY_EXPORT(interleave_bits);
HWY_EXPORT(sum_words);

void io::swap_bytes(const std::byte* from, std::byte* to, Index count, Index size,
                    std::uint64_t flip) {
  HWY_DYNAMIC_DISPATCH(swap_any)(from, to, count, size, flip);
}

void io::unshuffle(const std::byte* from, std::byte* to, Index count, Index size) {
  HWY_DYNAMIC_DISPATCH(interleave_any)(from, to, count, size);
}

void io::unshuffle_bits(const std::byte* from, std::byte* to, Index count) {
  HWY_DYNAMIC_DISPATCH(interleave_bits)(from, to, count);
}

std::uint32_t io::fold_checksum(std::uint64_t total) {
  while (total >> 32 != 0) total = (total & 0xffffffff) + (total >> 32);
  return static_cast<std::uint32_t>(total);
}

std::uint32_t io::checksum_part(const std::byte* bytes, Index count, Index offset) {
  std::uint64_t sum = HWY_DYNAMIC_DISPATCH(sum_words)(bytes, count / 4);
  for (Index i = count / 4 * 4; i < count; ++i) {
    sum += std::to_integer<std::uint64_t>(bytes[i]) << (24 - 8 * (i % 4));
  }
  // In ones' complement, moving every byte along turns the sum by as much.
  return std::rotr(fold_checksum(sum), static_cast<int>(8 * (offset % 4)));
}

}  // namespace etendue
#endif
