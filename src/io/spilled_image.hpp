// One frame of floats in a nameless file in $TMPDIR.
#pragma once

#include "core/pixels.hpp"
#include "etendue/stream.hpp"
#include "io/file.hpp"

namespace etendue::io {

class SpilledImage final : public Source, public Sink {
 public:
  /// `name` is for messages.
  SpilledImage(const Shape& shape, std::string_view name)
      : shape_(shape), file_(make_scratch(name)) {}

  Shape shape() const override { return shape_; }
  PixelType type() const override { return PixelType::float32; }

  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    Image<float> row(shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      file_->read((first_row + y) * row_bytes(), row.data(), row_bytes());
      convert(row.view(), rows.rows(y, 1));
    }
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    Image<float> row(shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      convert(rows.rows(y, 1), row.view());
      file_->write((first_row + y) * row_bytes(), row.data(), row_bytes());
    }
  }

 private:
  Index row_bytes() const { return 4 * shape_.width; }

  Shape shape_;
  std::unique_ptr<File> file_;
};

}  // namespace etendue::io
