#include "subtract/copies.hpp"

#include "core/math.hpp"
#include "core/pixels.hpp"
#include "engine/scratch.hpp"
#include "filters/exposure/tiles.hpp"

namespace etendue::subtraction {

ExposureCopies::ExposureCopies(const Job& job, const Source& science) : job_(job) {
  const Shape shape = science.shape();
  constexpr Index kShareOfMemory = 3;  // The rest is for what is made from them.
  constexpr Index kShareOfHost = 8;
  room_ = job.memory() / kShareOfHost;
  const auto pixels = static_cast<double>(shape.width * shape.height);
  const gpu::Cost cost{7e-8 * pixels, 21 * pixels};  // With a kernel of the usual size.
  if (gpu::worth_sharing(job.device(), cost).size() > 1) return;
  context_ = filters::preferred_by(job, science);
  if (!context_) context_ = gpu::choose(job, cost);
  if (context_) room_ = gpu::Queue(*context_, job).memory() / kShareOfMemory;
}

Exposure ExposureCopies::of(const Exposure& exposure) {
  return {*copy_of(&exposure.image), copy_of(exposure.mask), copy_of(exposure.variance),
          exposure.measured};
}

const Source* ExposureCopies::copy_of(const Source* source) {
  if (!source || gpu::resident_pixels(*source)) return source;
  const Shape shape = source->shape();
  const Index bytes = shape.width * shape.height * size_of(source->type());
  if (shape.frames != 1 || bytes == 0 || bytes > room_) return source;
  std::unique_ptr<Source> copy = context_ ? on_gpu(*source, bytes) : on_host(*source);
  if (!copy) return source;
  room_ -= bytes;
  return copies_.emplace_back(std::move(copy)).get();
}

std::unique_ptr<Source> ExposureCopies::on_gpu(const Source& source, Index bytes) const {
  gpu::Queue queue(*context_, job_);
  gpu::Buffer buffer;
  try {
    buffer = queue.allocate<std::byte>(bytes);
  } catch (const gpu::OutOfMemory&) {
    return nullptr;
  }
  queue.upload_rows(buffer, source, 0, {0, source.shape().height}, source.type());
  queue.finish();
  return std::make_unique<gpu::ResidentSource>(
      gpu::ResidentPixels{*context_, buffer, source.type(), source.shape()});
}

std::unique_ptr<Source> ExposureCopies::on_host(const Source& source) const {
  if (source.in_memory(0)) return nullptr;
  auto copy = std::make_unique<engine::Scratch>(source.shape(), source.type(),
                                                engine::Room::in_memory_if(true), "an exposure");
  const AnyView pixels = *copy->in_memory(0);
  // Threads that first touch the same huge page would wait for each other.
  const Index step = ceil_div(kHugePage, std::max<Index>(pixels.pitch, 1));
  job_.parallel_for(ceil_div(pixels.height, step), [&](Index part, int) {
    const Rows rows = Rows{part * step, step}.grown(0, pixels.height);
    source.read(0, rows.first, pixels.rows(rows.first, rows.count));
  });
  return copy;
}

void copy_image(const Job& job, const Source& image, Sink& sink) {
  const Shape shape = image.shape();
  if (const gpu::ResidentPixels* pixels = gpu::resident_pixels(image); pixels && pixels->packed()) {
    gpu::Queue queue(pixels->context, job);
    queue.download_rows(sink, 0, {0, shape.height}, pixels->buffer, pixels->type, shape.width);
    return queue.finish();
  }
  for_each_chunk(job, {0, shape.height}, 4 * shape.width, [&](Rows rows, int) {
    sink.write(0, rows.first, RowReader(image, PixelType::float32).read(0, rows));
  });
}

}  // namespace etendue::subtraction
