// One frame in a nameless file in $TMPDIR.
#pragma once

#include "core/pixels.hpp"
#include "etendue/stream.hpp"
#include "io/file.hpp"

namespace etendue::io {

class SpilledImage final : public Source, public Sink {
 public:
  /// `name` is for messages.
  SpilledImage(const Shape& shape, std::string_view name, PixelType type = PixelType::float32)
      : shape_(shape), type_(type), file_(make_scratch(name)) {}

  Shape shape() const override { return shape_; }
  PixelType type() const override { return type_; }

  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    if (is_as_stored(rows)) {
      return file_->read(first_row * row_bytes(), rows.data, rows.height * row_bytes());
    }
    const AnyImage row(type_, shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      read(0, first_row + y, row.view());
      convert(row.view(), rows.rows(y, 1));
    }
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    if (is_as_stored(rows)) {
      return file_->write(first_row * row_bytes(), rows.data, rows.height * row_bytes());
    }
    const AnyImage row(type_, shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      convert(rows.rows(y, 1), row.view());
      write(0, first_row + y, row.view());
    }
  }

 private:
  Index row_bytes() const { return shape_.width * size_of(type_); }
  bool is_as_stored(ConstAnyView rows) const {
    return rows.type == type_ && rows.pitch == row_bytes();
  }

  Shape shape_;
  PixelType type_;
  std::unique_ptr<File> file_;
};

}  // namespace etendue::io
