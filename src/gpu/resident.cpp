#include "gpu/resident.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "core/math.hpp"
#include "gpu/on_gpu.hpp"

namespace etendue::gpu {
namespace {

// Rows with no gaps, from `offset` bytes into a buffer.
ResidentPixels rows_in(Context& context, const Buffer& buffer, PixelType type, Index width,
                       Index height, Index offset = 0) {
  return {context, buffer, type, {width, height}, width, width * height, offset / size_of(type)};
}

ResidentPixels rows_of(const ResidentPixels& pixels, Index frame, Rows rows, Index width) {
  pixels.offset_of(frame, rows, width);
  return pixels.part({frame, 1}, rows);
}

bool has_gaps(const ResidentPixels& rows) {
  return rows.pitch != rows.shape.width && rows.shape.height > 1;
}

// Somewhere on the device for the same rows, with no gaps.
ResidentPixels room_for(Queue& queue, const ResidentPixels& rows) {
  const auto [width, height, frames] = rows.shape;
  const Buffer room = queue.allocate<std::byte>(width * height * size_of(rows.type));
  return rows_in(rows.context, room, rows.type, width, height);
}

}  // namespace

std::string type_in_kernels(PixelType type) {
  static constexpr std::array kNames = {"u8",  "signed char", "u16", "short", "u32",
                                        "int", "u64",         "i64", "float", "double"};
  return kNames.at(static_cast<std::size_t>(type));
}

Index ResidentPixels::offset_of(Index frame, Rows rows, Index width) const {
  if (frame < 0 || frame >= shape.frames || rows.first < 0 || rows.end() > shape.height ||
      width != shape.width) {
    throw ArgumentError(fmt::format("an array of {} has no such rows", describe(shape)));
  }
  return index_of(frame, rows.first) * size_of(type);
}

bool ResidentPixels::packed() const {
  return start == 0 && !has_gaps(*this) &&
         (shape.frames == 1 || frame_stride == shape.width * shape.height);
}

bool ResidentPixels::rows_aligned(Index bytes) const {
  const auto aligned = [&](Index pixels) { return pixels * size_of(type) % bytes == 0; };
  return aligned(start) && aligned(pitch) && (shape.frames == 1 || aligned(frame_stride));
}

ResidentPixels ResidentPixels::part(Rows frames, Rows rows) const {
  ResidentPixels seen = *this;
  seen.shape = {shape.width, rows.count, frames.count};
  seen.start = index_of(frames.first, rows.first);
  return seen;
}

bool copy_pixels(Queue& queue, const ResidentPixels& from, const ResidentPixels& to) {
  constexpr Index kThreads = 256;
  constexpr Index kPerThread = 4;
  if (from.type != to.type && !is_float(to.type)) return false;
  const auto [width, height, frames] = from.shape;
  if (width * height * frames == 0) return true;
  for (const ResidentPixels* each : {&from, &to}) {
    const Index end = each->index_of(frames - 1, height - 1) + width;
    if (each->shape != from.shape || end * size_of(each->type) > each->buffer.size()) {
      throw std::logic_error("a copy runs past the end of its buffer");
    }
  }
  const bool by_rows = has_gaps(from) || has_gaps(to);
  const Index runs = by_rows ? height : 1;
  const Index length = width * height / runs;
  const Index across = ceil_div(length, kThreads * kPerThread);
  queue.launch(Program{"gpu/kernels/copy.cl"}
                   .define("FROM", type_in_kernels(from.type))
                   .define("TO", type_in_kernels(to.type))
                   .define("GROUP", kThreads)
                   .define("PER_THREAD", kPerThread),
               "copy_pixels", {{across * runs * frames}, {kThreads}},
               {{"from", from.buffer},
                {"from_start", from.start},
                {"from_pitch", from.pitch},
                {"from_frame_stride", from.frame_stride},
                {"to", to.buffer},
                {"to_start", to.start},
                {"to_pitch", to.pitch},
                {"to_frame_stride", to.frame_stride},
                {"length", length},
                {"runs", runs},
                {"groups_across", across}});
  queue.filling(to.buffer);
  return true;
}

void ResidentSource::read(Index frame, Index first_row, AnyView rows) const {
  const ResidentPixels own = rows_of(pixels_, frame, {first_row, rows.height}, rows.width);
  const Job job({});
  Queue queue(own.context, job);
  const ResidentPixels from = has_gaps(own) ? room_for(queue, own) : own;
  if (has_gaps(own)) copy_pixels(queue, own, from);
  MemorySink sink(rows);
  queue.download_rows(sink, 0, {0, rows.height}, from.buffer, from.type, rows.width,
                      from.start * size_of(from.type));
}

void ResidentSink::write(Index frame, Index first_row, ConstAnyView rows) {
  const ResidentPixels own = rows_of(pixels_, frame, {first_row, rows.height}, rows.width);
  const Job job({});
  Queue queue(own.context, job);
  const ResidentPixels to = has_gaps(own) ? room_for(queue, own) : own;
  queue.upload_rows(to.buffer, MemorySource(rows), 0, {0, rows.height}, to.type,
                    to.start * size_of(to.type));
  if (has_gaps(own)) copy_pixels(queue, to, own);
  queue.finish();
}

const ResidentPixels* resident_pixels(const Source& source) {
  const auto* image = dynamic_cast<const MaybeResident*>(&source);
  return image ? image->resident() : nullptr;
}

const ResidentPixels* resident_pixels(const Sink& sink) {
  const auto* image = dynamic_cast<const MaybeResident*>(&sink);
  return image ? image->resident() : nullptr;
}

bool copy_from_resident(Queue& queue, const Buffer& to, const Source& source, Index frame,
                        Rows rows, PixelType type, Index offset) {
  const ResidentPixels* pixels = resident_pixels(source, queue.context());
  if (!pixels) return false;
  const Index width = pixels->shape.width;
  return copy_pixels(queue, rows_of(*pixels, frame, rows, width),
                     rows_in(queue.context(), to, type, width, rows.count, offset));
}

bool copy_to_resident(Queue& queue, Sink& sink, Index frame, Rows rows, const Buffer& from,
                      PixelType type, Index width, Index offset) {
  const auto* cropped = dynamic_cast<const CroppedSink*>(&sink);
  const ResidentPixels* pixels =
      resident_pixels(cropped ? cropped->inner() : sink, queue.context());
  if (!pixels) return false;
  ResidentPixels result = rows_in(queue.context(), from, type, width, rows.count, offset);
  if (cropped) result.shape.width = pixels->shape.width;
  return copy_pixels(queue, result, rows_of(*pixels, frame, rows, result.shape.width));
}

}  // namespace etendue::gpu
