#include "gpu/resident.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "core/masked_source.hpp"
#include "core/math.hpp"
#include "gpu/gather.hpp"
#include "gpu/on_card.hpp"

namespace etendue::gpu {
namespace {

struct Place {
  const Buffer& buffer;
  PixelType type;
  Index offset;
};

bool copy_pixels(Queue& queue, const Place& from, const Place& to, Index count) {
  constexpr Index kThreads = 256;
  constexpr Index kPerThread = 4;
  if (from.type != to.type && !is_float(to.type)) return false;
  for (const Place& place : {from, to}) {
    if (place.offset + count * size_of(place.type) > place.buffer.size()) {
      throw std::logic_error("a copy runs past the end of its buffer");
    }
  }
  queue.launch(Program{"gpu/kernels/copy.cl"}
                   .define("FROM", type_in_kernels(from.type))
                   .define("TO", type_in_kernels(to.type))
                   .define("GROUP", kThreads)
                   .define("PER_THREAD", kPerThread),
               "copy_pixels", {{ceil_div(count, kThreads * kPerThread)}, {kThreads}},
               {{"from", from.buffer},
                {"from_start", from.offset / size_of(from.type)},
                {"to", to.buffer},
                {"to_start", to.offset / size_of(to.type)},
                {"count", count}});
  queue.finish();
  return true;
}

bool write_cropped(Queue& queue, const CroppedSink& sink, Index frame, Rows rows,
                   const Buffer& from, Index pitch) {
  const auto* resident = dynamic_cast<const ResidentSink*>(&sink.inner());
  if (!resident) return false;
  const ResidentPixels& to = resident->pixels();
  if (&to.context != &queue.context() || to.type != PixelType::float32) return false;
  const ResidentPixels padded{to.context, from, PixelType::float32, {pitch, rows.count}};
  Gather(queue, padded, blends_of(0, to.shape.width, Blend::of),
         blends_of(0, rows.count, Blend::of))
      .run(0, to.buffer, to.offset_of(frame, rows, to.shape.width));
  return true;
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
  return (frame * shape.height + rows.first) * width * size_of(type);
}

void ResidentSource::read(Index frame, Index first_row, AnyView rows) const {
  const Index offset = pixels_.offset_of(frame, {first_row, rows.height}, rows.width);
  const AnyImage copy(type(), rows.width, rows.height);
  const Job job({});
  Queue(pixels_.context, job)
      .download(copy.view().data, pixels_.buffer, rows.height * copy.view().pitch, offset);
  convert(copy.view(), rows);
}

void ResidentSink::write(Index frame, Index first_row, ConstAnyView rows) {
  const Index offset = pixels_.offset_of(frame, {first_row, rows.height}, rows.width);
  const AnyImage copy(pixels_.type, rows.width, rows.height);
  convert(rows, copy.view());
  const Job job({});
  Queue(pixels_.context, job)
      .upload(pixels_.buffer, copy.view().data, rows.height * copy.view().pitch, offset);
}

const ResidentPixels* resident_pixels(const Source& source, const Context& context) {
  const auto* masked = dynamic_cast<const MaskedSource*>(&source);
  const auto* resident =
      dynamic_cast<const ResidentSource*>(masked ? masked->if_unchanged() : &source);
  return resident && &resident->pixels().context == &context ? &resident->pixels() : nullptr;
}

bool copy_from_resident(Queue& queue, const Buffer& to, const Source& source, Index frame,
                        Rows rows, PixelType type, Index offset) {
  if (const auto* wrapper = dynamic_cast<const CardReadable*>(&source)) {
    return type == PixelType::float32 && wrapper->read_on_card(queue, to, offset, frame, rows);
  }
  const ResidentPixels* pixels = resident_pixels(source, queue.context());
  if (!pixels) return false;
  const Index width = pixels->shape.width;
  return copy_pixels(queue, {pixels->buffer, pixels->type, pixels->offset_of(frame, rows, width)},
                     {to, type, offset}, rows.count * width);
}

bool copy_to_resident(Queue& queue, Sink& sink, Index frame, Rows rows, const Buffer& from,
                      PixelType type, Index width, Index offset) {
  if (const auto* cropped = dynamic_cast<const CroppedSink*>(&sink)) {
    return type == PixelType::float32 && offset == 0 &&
           write_cropped(queue, *cropped, frame, rows, from, width);
  }
  const auto* resident = dynamic_cast<const ResidentSink*>(&sink);
  if (!resident || &resident->pixels().context != &queue.context()) return false;
  const ResidentPixels& pixels = resident->pixels();
  return copy_pixels(queue, {from, type, offset},
                     {pixels.buffer, pixels.type, pixels.offset_of(frame, rows, width)},
                     rows.count * width);
}

}  // namespace etendue::gpu
