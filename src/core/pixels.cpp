#include "core/pixels.hpp"

#include <fmt/format.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <stdexcept>
#include <utility>

#include "core/math.hpp"
#include "core/platform.hpp"
#include "etendue/error.hpp"

namespace etendue {
namespace {

template <class To, class From>
To convert_pixel(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(std::rint(value));
  } else {
    if (std::cmp_less(value, Limits::min())) return Limits::min();
    if (std::cmp_greater(value, Limits::max())) return Limits::max();
    return static_cast<To>(value);
  }
}

}  // namespace

Index size_of(PixelType type) {
  return with_pixel_type(type, [](auto pixel) { return Index{sizeof pixel}; });
}

std::string_view name_of(PixelType type) {
  static constexpr std::array<std::string_view, 10> kNames = {
      "uint8", "int8",   "uint16", "int16",   "uint32",
      "int32", "uint64", "int64",  "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(type));
}

void convert(ConstAnyView from, AnyView to) {
  if (from.width != to.width || from.height != to.height) {
    throw ArgumentError(fmt::format("cannot copy {} x {} pixels into {} x {}", from.width,
                                    from.height, to.width, to.height));
  }
  if (from.width == 0) return;
  if (from.type == to.type && from.width == 1) {  // A table's column.
    return with_pixel_type(from.type, [&]<class T>(T) {
      for (Index y = 0; y < from.height; ++y) std::memcpy(to.row(y), from.row(y), sizeof(T));
    });
  }
  if (from.type == to.type) {
    const Index bytes = from.width * size_of(from.type);
    for (Index y = 0; y < from.height; ++y) std::memcpy(to.row(y), from.row(y), bytes);
    return;
  }
  with_pixel_type(from.type, [&]<class From>(From) {
    with_pixel_type(to.type, [&]<class To>(To) {
      for (Index y = 0; y < from.height; ++y) {
        const From* in = from.as<const From>().row(y);
        std::transform(in, in + from.width, to.as<To>().row(y), convert_pixel<To, From>);
      }
    });
  });
}

std::string describe(const Shape& shape) {
  return shape.frames == 1 ? fmt::format("{} x {}", shape.width, shape.height)
                           : fmt::format("{} x {} x {}", shape.width, shape.height, shape.frames);
}

void detail::FreePixels::operator()(void* pixels) const {
  std::free(static_cast<void**>(pixels)[-1]);
}

void* detail::allocate_pixels(Index width, Index height, Index pixel_size) {
  constexpr Index kCacheLine = 64;
  constexpr double kAddressSpace = 0x1p56;
  if (width < 0 || height < 0 ||
      static_cast<double>(width) * static_cast<double>(height) > kAddressSpace) {
    throw ArgumentError(fmt::format("an image cannot be {} x {} pixels", width, height));
  }
  const Index bytes = std::max(width * height * pixel_size, Index{1});
  // Faulting in small pages can cost more than the arithmetic that fills them.
  const bool large = bytes >= 2 * kHugePage;
  // Aligned by hand: glibc's posix_memalign cannot reuse the blocks that it has given out, so with
  // many threads the heap grew to twice --memory. The block's address lies just before the pixels.
  const Index alignment = large ? kHugePage : kCacheLine;
  auto* block = static_cast<std::byte*>(std::malloc(bytes + alignment));
  if (!block) throw std::bad_alloc();
  const Index gap = alignment - reinterpret_cast<std::intptr_t>(block) % alignment;
  std::byte* pixels = block + gap;
  std::memcpy(pixels - sizeof block, static_cast<void*>(&block), sizeof block);
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block, gap - sizeof block);
  ASAN_POISON_MEMORY_REGION(pixels + bytes, alignment - gap);
#endif
  if (large) platform::prefer_huge_pages(pixels, bytes);
  return pixels;
}

}  // namespace etendue
