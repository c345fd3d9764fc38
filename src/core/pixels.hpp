// Moving pixels between types.
#pragma once

#include <string>

#include "etendue/image.hpp"

namespace etendue {

inline constexpr Index kHugePage = Index{2} << 20;  ///< Bytes. Large images are given such pages.

/// Calls `function` with a zero of the C++ type that `type` names.
template <class Function>
decltype(auto) with_pixel_type(PixelType type, Function&& function) {
  switch (type) {
    case PixelType::uint8:
      return function(std::uint8_t{});
    case PixelType::int8:
      return function(std::int8_t{});
    case PixelType::uint16:
      return function(std::uint16_t{});
    case PixelType::int16:
      return function(std::int16_t{});
    case PixelType::uint32:
      return function(std::uint32_t{});
    case PixelType::int32:
      return function(std::int32_t{});
    case PixelType::uint64:
      return function(std::uint64_t{});
    case PixelType::int64:
      return function(std::int64_t{});
    case PixelType::float32:
      return function(float{});
    case PixelType::float64:
      break;
  }
  return function(double{});
}

constexpr bool is_float(PixelType type) {
  return type == PixelType::float32 || type == PixelType::float64;
}

/// Whether float32 holds every value of the type.
inline bool fits_float(PixelType type) {
  return size_of(type) <= 2 || type == PixelType::float32;
}

/// `View::columns`, for a type known only at run time.
template <class Byte>
BasicAnyView<Byte> columns_of(BasicAnyView<Byte> rows, Index first, Index count) {
  rows.data += first * size_of(rows.type);
  rows.width = count;
  return rows;
}

/// Copies `from` to `to`, which has the same size. Conversion to an integer type rounds to
/// nearest and saturates, and makes NaN zero.
void convert(ConstAnyView from, AnyView to);

/// Rows of a type known only at run time, uninitialised.
class AnyImage {
 public:
  AnyImage() = default;
  AnyImage(PixelType type, Index width, Index height)
      : bytes_(width * size_of(type), height), view_(bytes_.data(), type, width, height) {}

  AnyView view() const { return view_; }

 private:
  Image<std::byte> bytes_;
  AnyView view_;
};

/// "width x height" or "width x height x frames", for messages.
std::string describe(const Shape& shape);

}  // namespace etendue
