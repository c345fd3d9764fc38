// A source in other units.
#pragma once

#include "core/pixels.hpp"
#include "etendue/stream.hpp"

namespace etendue {

/// `image` times `factor`, worked in double.
class ScaledSource final : public Source {
 public:
  ScaledSource(const Source& image, double factor) : image_(image), factor_(factor) {}

  Shape shape() const override { return image_.shape(); }
  PixelType type() const override { return PixelType::float64; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    Image<double> values(rows.width, rows.height);
    image_.read(frame, first_row, values.view());
    for (Index i = 0; i < values.size(); ++i) values.data()[i] *= factor_;
    convert(values.view(), rows);
  }

 private:
  const Source& image_;
  double factor_;
};

}  // namespace etendue
