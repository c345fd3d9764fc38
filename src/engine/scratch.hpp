// Pixels that one step writes and later steps read.
#pragma once

#include <limits>
#include <memory>

#include "gpu/resident.hpp"

namespace etendue {
class File;
}

namespace etendue::engine {

/// Where scratch pixels may lie.
struct Room {
  Index memory = 0;                 ///< Bytes on the host.
  gpu::Context* context = nullptr;  ///< Null for none.
  Index on_gpu = 0;                 ///< Bytes there.

  /// In memory whatever the size, or else on the disk.
  static Room in_memory_if(bool fits) { return {fits ? std::numeric_limits<Index>::max() : 0}; }

  /// One of `parts` equal parts of what the job may use, on the host and on a GPU if there is one.
  static Room part_of(const Job& job, gpu::Context* context, Index parts);
};

/// They lie on the GPU if they fit there, or else in memory, or else in a nameless file in $TMPDIR.
/// A row must be written before it is read.
class Scratch final : public Source, public Sink, public gpu::MaybeResident {
 public:
  /// `name` is for messages.
  Scratch(const Shape& shape, PixelType type, const Room& room, std::string_view name);

  Shape shape() const override { return shape_; }
  PixelType type() const override { return type_; }
  void read(Index frame, Index first_row, AnyView rows) const override;
  void write(Index frame, Index first_row, ConstAnyView rows) override;
  std::optional<ConstAnyView> in_memory(Index frame) const override { return memory_of(frame); }
  std::optional<AnyView> in_memory(Index frame) override { return memory_of(frame); }
  const gpu::ResidentPixels* resident() const override { return on_gpu_.get(); }

 private:
  std::optional<AnyView> memory_of(Index frame) const;
  Index row_bytes() const { return shape_.width * size_of(type_); }
  Index offset_of(Index frame, Index y) const { return (frame * shape_.height + y) * row_bytes(); }
  bool is_as_stored(ConstAnyView rows) const {
    return rows.type == type_ && rows.pitch == row_bytes();
  }

  Shape shape_;
  PixelType type_;
  std::unique_ptr<gpu::ResidentPixels> on_gpu_;
  AnyImage pixels_;
  std::shared_ptr<File> file_;
};

}  // namespace etendue::engine
