// Pixels in memory. Coordinates are zero-based: x is the column and y the row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>

namespace etendue {

using Index = std::int64_t;

enum class PixelType { uint8, int8, uint16, int16, uint32, int32, uint64, int64, float32, float64 };

/// Bytes in one pixel.
Index size_of(PixelType type);

/// NumPy's name for the type.
std::string_view name_of(PixelType type);

template <class T>
constexpr PixelType pixel_type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? PixelType::float32 : PixelType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? PixelType::int8 : PixelType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? PixelType::int16 : PixelType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? PixelType::int32 : PixelType::uint32;
  } else {
    return std::is_signed_v<T> ? PixelType::int64 : PixelType::uint64;
  }
}

/// The size of an image (one frame), a stack or a cube.
struct Shape {
  Index width = 0;
  Index height = 0;
  Index frames = 1;

  friend bool operator==(const Shape&, const Shape&) = default;
};

/// Rows of pixels that someone else owns. `View<const T>` is read-only.
template <class T>
struct View {
  T* data = nullptr;
  Index width = 0;
  Index height = 0;
  Index stride = width;  ///< Pixels from one row to the next.

  T* row(Index y) const { return data + y * stride; }
  View rows(Index first, Index count) const { return {row(first), width, count, stride}; }
  View columns(Index first, Index count) const { return {data + first, count, height, stride}; }
  operator View<const T>() const { return {data, width, height, stride}; }
};

/// A view whose pixel type is known only at run time. Use `AnyView` or `ConstAnyView`.
template <class Byte>
struct BasicAnyView {
  Byte* data = nullptr;
  PixelType type = PixelType::float32;
  Index width = 0;
  Index height = 0;
  Index pitch = 0;  ///< Bytes from one row to the next.

  BasicAnyView() = default;

  /// Rows with no gap between them.
  BasicAnyView(Byte* pixels, PixelType pixel_type, Index columns, Index row_count)
      : data(pixels),
        type(pixel_type),
        width(columns),
        height(row_count),
        pitch(columns * size_of(pixel_type)) {}

  template <class T>
  BasicAnyView(View<T> view)
      : data(reinterpret_cast<Byte*>(view.data)),
        type(pixel_type_of<std::remove_const_t<T>>()),
        width(view.width),
        height(view.height),
        pitch(view.stride * Index{sizeof(T)}) {}

  template <class Other>
  BasicAnyView(const BasicAnyView<Other>& other)
      : data(other.data),
        type(other.type),
        width(other.width),
        height(other.height),
        pitch(other.pitch) {}

  Byte* row(Index y) const { return data + y * pitch; }

  BasicAnyView rows(Index first, Index count) const {
    BasicAnyView part = *this;
    part.data = row(first);
    part.height = count;
    return part;
  }

  /// The typed view; `T` must be the view's pixel type.
  template <class T>
  View<T> as() const {
    return {reinterpret_cast<T*>(data), width, height, pitch / Index{sizeof(T)}};
  }
};

using AnyView = BasicAnyView<std::byte>;
using ConstAnyView = BasicAnyView<const std::byte>;

namespace detail {
struct FreePixels {
  void operator()(void* pixels) const;
};
void* allocate_pixels(Index width, Index height, Index pixel_size);
}  // namespace detail

/// Pixels that this object owns, row after row with no gaps. They start uninitialised.
template <class T>
class Image {
 public:
  Image() = default;
  Image(Index width, Index height)
      : pixels_(static_cast<T*>(detail::allocate_pixels(width, height, sizeof(T)))),
        width_(width),
        height_(height) {}

  Index width() const { return width_; }
  Index height() const { return height_; }
  Index size() const { return width_ * height_; }
  T* data() { return pixels_.get(); }
  const T* data() const { return pixels_.get(); }
  T* row(Index y) { return data() + y * width_; }
  const T* row(Index y) const { return data() + y * width_; }
  View<T> view() { return {data(), width_, height_}; }
  View<const T> view() const { return {data(), width_, height_}; }

 private:
  std::unique_ptr<T, detail::FreePixels> pixels_;
  Index width_ = 0;
  Index height_ = 0;
};

}  // namespace etendue
