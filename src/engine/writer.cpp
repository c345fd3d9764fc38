#include "engine/writer.hpp"

#include <utility>

#include "gpu/on_gpu.hpp"

namespace etendue::engine {
namespace {

// Columns past the frame's width may be another array's, so a kernel that fills them gets a buffer.
const gpu::ResidentPixels* in_place_on_gpu(const Output& output, const gpu::Context& context) {
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(*output.sink, context);
  if (!pixels || pixels->type != output.type) return nullptr;
  const bool as_asked = output.pitch == pixels->pitch && output.pitch == pixels->shape.width;
  return output.pitch == 0 || as_asked ? pixels : nullptr;
}

}  // namespace

StripCost Writer::cost(const Output& output, Index width, const gpu::Context* context) {
  if (!output.sink) return {};
  if (context) {
    if (in_place_on_gpu(output, *context)) return {};
    return {std::max(output.pitch, width) * size_of(output.type)};
  }
  const auto pixels = output.sink->in_memory(0);
  return {pixels && pixels->type == output.type ? 0 : width * size_of(output.type)};
}

Writer::Writer(const Output& output, const Site& site) : output_(output), site_(site) {
  if (!output.sink) return;
  if (!site.queue) {
    host_.emplace(*output.sink, output.type, site.width);
    return;
  }
  const Index row_bytes = cost(output, site.width, &site.queue->context()).per_row;
  buffer_ = site.queue->allocate<std::byte>(site.frames * site.rows * row_bytes);
}

AnyView Writer::on_host(Index frame, Rows rows) {
  if (!host_) return {};
  frames_ = {frame, 1};
  return host_->begin(frame, rows);
}

GpuView Writer::on_gpu(Rows frames, Rows rows) {
  if (!output_.sink) return {};
  if (const auto* pixels = in_place_on_gpu(output_, site_.queue->context())) {
    const Shape shape = pixels->shape;
    if (shape.width != site_.width || rows.end() > shape.height || frames.end() > shape.frames) {
      throw ArgumentError("a sink of " + describe(shape) + " pixels does not fit the result");
    }
    return {pixels->buffer, pixels->index_of(frames.first, rows.first), pixels->pitch,
            pixels->frame_stride};
  }
  frames_ = frames;
  rows_ = rows;
  const Index pitch = std::max(output_.pitch, site_.width);
  return {buffer_, 0, pitch, rows.count * pitch};
}

void Writer::finish() {
  const Rows frames = std::exchange(frames_, {});
  if (frames.count == 0) return;
  if (host_) return site_.threads > 1 ? host_->finish(site_.job) : host_->finish();
  const Index pitch = std::max(output_.pitch, site_.width);
  gpu::CroppedSink cropped(*output_.sink, site_.width);
  Sink& sink = pitch == site_.width ? *output_.sink : cropped;
  site_.job.parallel_for(frames.count, [&](Index i, int /*worker*/) {
    site_.queue->download_rows(sink, frames.first + i, rows_, buffer_, output_.type, pitch,
                               i * rows_.count * pitch * size_of(output_.type));
  });
}

}  // namespace etendue::engine
