// A NumPy array that is read where it lies, though its rows have gaps or its bytes are swapped.
#pragma once

#include <fmt/format.h>

#include "core/pixels.hpp"
#include "etendue/error.hpp"
#include "etendue/stream.hpp"
#include "io/decoding/bytes_simd.hpp"

namespace etendue::python {

class StridedSource final : public Source {
 public:
  /// Strides are in bytes, and may be zero or negative. A row's pixels are adjacent.
  struct Layout {
    const std::byte* data;
    PixelType type;
    Shape shape;
    Index frame_stride;
    Index row_stride;
    bool swapped;
  };

  explicit StridedSource(const Layout& array) : array_(array) {}

  Shape shape() const override { return array_.shape; }
  PixelType type() const override { return array_.type; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    if (frame < 0 || frame >= shape().frames || first_row < 0 ||
        first_row + rows.height > shape().height || rows.width != shape().width) {
      throw ArgumentError(fmt::format("an array of {} has no such rows", describe(shape())));
    }
    const bool direct = rows.type == type();
    const AnyImage native(type(), rows.width, array_.swapped && !direct ? 1 : 0);
    for (Index y = 0; y < rows.height; ++y) {
      const std::byte* row =
          array_.data + frame * array_.frame_stride + (first_row + y) * array_.row_stride;
      if (array_.swapped) {
        std::byte* to = direct ? rows.row(y) : native.view().data;
        io::swap_bytes(row, to, rows.width, size_of(type()));
        if (direct) continue;
        row = to;
      }
      convert(ConstAnyView(row, type(), rows.width, 1), rows.rows(y, 1));
    }
  }

 private:
  Layout array_;
};

}  // namespace etendue::python
