// A source or a sink in other units.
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

/// What is written goes on to `sink` times `factor`, worked in double.
class ScaledSink final : public Sink {
 public:
  ScaledSink(Sink& sink, double factor) : sink_(sink), factor_(factor) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    Image<double> values(rows.width, rows.height);
    ScaledSource(MemorySource(rows), factor_).read(0, 0, values.view());
    sink_.write(frame, first_row, values.view());
  }

 private:
  Sink& sink_;
  double factor_;
};

/// float32 may hold an image and not its variance. `typical` is that of the sky.
inline bool float_holds_variance(double typical) {
  return typical > 1e-30 && typical < 1e26;
}

}  // namespace etendue
