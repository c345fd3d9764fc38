#include "engine/scratch.hpp"

#include "core/file.hpp"

namespace etendue::engine {

Room Room::part_of(const Job& job, gpu::Context* context, Index parts) {
  return {job.memory() / parts, context, context ? gpu::Queue(*context, job).memory() / parts : 0};
}

Scratch::Scratch(const Shape& shape, PixelType type, const Room& room, std::string_view name)
    : shape_(shape), type_(type) {
  const Index bytes = offset_of(shape.frames, 0);
  if (room.context && bytes <= room.on_gpu) {
    try {
      on_gpu_ = std::make_unique<gpu::ResidentPixels>(
          gpu::ResidentPixels{*room.context, gpu::Buffer(*room.context, bytes), type, shape});
      return;
    } catch (const gpu::OutOfMemory&) {
      // The host will do.
    }
  }
  if (bytes <= room.memory) {
    pixels_ = {type, shape.width, shape.height * shape.frames};
  } else {
    file_ = make_scratch(name);
  }
}

std::optional<AnyView> Scratch::memory_of(Index frame) const {
  if (on_gpu_ || file_) return std::nullopt;
  return pixels_.view().rows(frame * shape_.height, shape_.height);
}

void Scratch::read(Index frame, Index first_row, AnyView rows) const {
  if (on_gpu_) return gpu::ResidentSource(*on_gpu_).read(frame, first_row, rows);
  if (const auto pixels = memory_of(frame))
    return convert(pixels->rows(first_row, rows.height), rows);
  if (is_as_stored(rows)) {
    return file_->read(offset_of(frame, first_row), rows.data, rows.height * row_bytes());
  }
  const AnyImage row(type_, shape_.width, 1);
  for (Index y = 0; y < rows.height; ++y) {
    read(frame, first_row + y, row.view());
    convert(row.view(), rows.rows(y, 1));
  }
}

void Scratch::write(Index frame, Index first_row, ConstAnyView rows) {
  if (on_gpu_) return gpu::ResidentSink(*on_gpu_).write(frame, first_row, rows);
  if (const auto pixels = memory_of(frame))
    return convert(rows, pixels->rows(first_row, rows.height));
  if (is_as_stored(rows)) {
    return file_->write(offset_of(frame, first_row), rows.data, rows.height * row_bytes());
  }
  const AnyImage row(type_, shape_.width, 1);
  for (Index y = 0; y < rows.height; ++y) {
    convert(rows.rows(y, 1), row.view());
    write(frame, first_row + y, row.view());
  }
}

}  // namespace etendue::engine
