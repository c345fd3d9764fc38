// A source whose pixels a function makes as they are read.
#pragma once

#include <functional>
#include <span>

#include "core/rows.hpp"

namespace etendue {

/// A copy of some rows. A source of one frame serves every frame.
template <class T>
Image<T> rows_as(const Source& source, Index frame, Rows rows) {
  Image<T> copy(source.shape().width, rows.count);
  source.read(source.shape().frames > 1 ? frame : 0, rows.first, copy.view());
  return copy;
}

template <class T>
class DerivedSource final : public Source {
 public:
  /// Fills `pixels`, which are those rows with no gaps. Several threads may call it at once.
  using Fill = std::function<void(Index frame, Rows rows, std::span<T> pixels)>;

  DerivedSource(const Shape& shape, Fill fill) : shape_(shape), fill_(std::move(fill)) {}

  Shape shape() const override { return shape_; }
  PixelType type() const override { return pixel_type_of<T>(); }

  void read(Index frame, Index first_row, AnyView rows) const override {
    constexpr Index kPixelsAtOnce = 1 << 15;
    const Index step = std::min(kPixelsAtOnce / rows.width + 1, rows.height);
    Image<T> pixels(rows.width, step);
    for (Index y = 0; y < rows.height; y += step) {
      const Index count = std::min(step, rows.height - y);
      fill_(frame, {first_row + y, count}, std::span(pixels.data(), count * rows.width));
      convert(pixels.view().rows(0, count), rows.rows(y, count));
    }
  }

 private:
  Shape shape_;
  Fill fill_;
};

/// `change` of each pixel of `source`, which it takes as a double.
template <class T, class Change>
std::unique_ptr<Source> each_pixel(const Source& source, Change change) {
  return std::make_unique<DerivedSource<T>>(
      source.shape(), [&source, change](Index frame, Rows rows, std::span<T> pixels) {
        const Image<double> values = rows_as<double>(source, frame, rows);
        for (Index i = 0; i < values.size(); ++i)
          pixels[i] = static_cast<T>(change(values.data()[i]));
      });
}

}  // namespace etendue
