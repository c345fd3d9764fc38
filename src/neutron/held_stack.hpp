// Frames that one step of calibrating writes and later steps read.
#pragma once

#include <memory>

#include "core/rows.hpp"
#include "io/spilled_image.hpp"

namespace etendue::neutron {

/// In memory or in a nameless file in $TMPDIR. A row must be written before it is read.
class HeldStack final : public Source, public Sink {
 public:
  HeldStack(const Shape& shape, PixelType type, bool in_memory) : shape_(shape), type_(type) {
    const Index rows = shape.height * shape.frames;
    if (in_memory) {
      pixels_ = {type, shape.width, rows};
    } else {
      file_ = std::make_unique<io::SpilledImage>(Shape{shape.width, rows}, "the flats", type);
    }
  }

  Shape shape() const override { return shape_; }
  PixelType type() const override { return type_; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const Index first = frame * shape_.height + first_row;
    if (file_) return file_->read(0, first, rows);
    convert(pixels_.view().rows(first, rows.height), rows);
  }

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    const Index first = frame * shape_.height + first_row;
    if (file_) return file_->write(0, first, rows);
    convert(rows, pixels_.view().rows(first, rows.height));
  }

  std::optional<ConstAnyView> in_memory(Index frame) const override { return memory_of(frame); }
  std::optional<AnyView> in_memory(Index frame) override { return memory_of(frame); }

 private:
  std::optional<AnyView> memory_of(Index frame) const {
    if (file_) return std::nullopt;
    return pixels_.view().rows(frame * shape_.height, shape_.height);
  }

  Shape shape_;
  PixelType type_;
  AnyImage pixels_;
  std::unique_ptr<io::SpilledImage> file_;
};

/// A copy of some rows of a frame, with no gaps between them.
template <class T>
Image<T> rows_of(const Source& source, Rows rows, Index frame = 0) {
  Image<T> copy(source.shape().width, rows.count);
  source.read(frame, rows.first, copy.view());
  return copy;
}

/// Calls `task` in parallel for pieces of a frame, of which several copies fit in a core's cache.
inline void for_each_piece(const Job& job, const Shape& shape,
                           const std::function<void(Rows)>& task) {
  for_each_chunk(job, {0, shape.height}, 32 * shape.width,
                 [&](Rows rows, int /*worker*/) { task(rows); });
}

}  // namespace etendue::neutron
