#include "blobs/noise/patched_image.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "blobs/noise/noise_sample.hpp"
#include "core/math.hpp"
#include "etendue/error.hpp"

namespace etendue::spots {
namespace {

std::optional<gpu::ResidentPixels> copy_if_it_fits(gpu::Queue& queue,
                                                   const gpu::ResidentPixels& pixels) {
  constexpr Index kShareOfMemory = 2;  // Of what the job's own buffers may take.
  const Shape shape = pixels.shape;
  const Index bytes = shape.width * shape.height * shape.frames * size_of(pixels.type);
  if (bytes > queue.memory() / kShareOfMemory) return {};
  try {
    gpu::ResidentPixels copy{pixels.context, queue.allocate<std::byte>(bytes), pixels.type, shape};
    gpu::copy_pixels(queue, pixels, copy);
    return copy;
  } catch (const gpu::OutOfMemory&) {
    return {};
  }
}

}  // namespace

PatchedImage::PatchedImage(const Job& job, const Source& original)
    : job_(job),
      original_(original),
      frames_(original.shape().frames),
      on_gpu_(gpu::resident_pixels(original)) {}

void PatchedImage::patch(Rows planes, double level, std::vector<LonePixel> pixels) {
  constexpr Index kBytesPerPatch = 64;  // While its list grows, and with room for other work.
  if ((count_ += std::ssize(pixels)) > job_.memory() / kBytesPerPatch) {
    throw DataError(
        fmt::format("more than {} hot pixels, which is all that fit in memory: allow more memory",
                    job_.memory() / kBytesPerPatch));
  }
  const Shape all = shape();
  // Cells overlap at a plane's far edges, and a GPU lists them in any order.
  std::ranges::sort(pixels, {}, [](const LonePixel& p) { return std::tuple(p.plane, p.y, p.x); });
  std::vector<Patch> in_stack;
  for (const LonePixel& pixel : pixels) {
    const Index frame = planes.first + pixel.plane;
    const Index place = pixel.y * all.width + pixel.x;
    const double value = level + pixel.stand_in;
    frames_[frame].push_back({place, is_float(type()) ? value : std::round(value)});
    in_stack.push_back({frame * all.width * all.height + place, frames_[frame].back().value});
  }
  // A pixel that is patched twice keeps the later value.
  for (Index frame = planes.first; frame < planes.end(); ++frame)
    std::ranges::stable_sort(frames_[frame], {}, &Patch::place);
  patch_on_gpu(in_stack);
}

void PatchedImage::patch_on_gpu(const std::vector<Patch>& in_stack) {
  const std::lock_guard lock(copying_);
  if (!resident()) return;
  gpu::Queue queue(resident()->context, job_);
  if (!copy_) {
    if (auto copy = copy_if_it_fits(queue, *resident())) copy_.emplace(std::move(*copy));
  }
  if (copy_) {
    queue.launch(noise_program(type()), "patch_pixels",
                 {{ceil_div(std::ssize(in_stack), kNoiseGroup)}, {kNoiseGroup}},
                 {{"patches", queue.upload(in_stack)},
                  {"count", std::ssize(in_stack)},
                  {"pixels", copy_->buffer}});
    queue.finish();
  }
  on_gpu_ = copy_ ? &*copy_ : nullptr;
}

std::span<const PatchedImage::Patch> PatchedImage::patches(Index frame, Rows places) const {
  const auto from = [&](Index place) {
    return std::ranges::lower_bound(frames_[frame], place, {}, &Patch::place);
  };
  return {from(places.first), from(places.end())};
}

void PatchedImage::forget(Rows frames) {
  for (Index frame = frames.first; frame < frames.end(); ++frame)
    count_ -= std::ssize(std::exchange(frames_[frame], {}));
}

void PatchedImage::read(Index frame, Index first_row, AnyView rows) const {
  original_.read(frame, first_row, rows);
  for (const Patch& patch : patches(frame, {first_row * rows.width, rows.height * rows.width})) {
    const AnyView row = rows.rows(patch.place / rows.width - first_row, 1);
    convert(View<const double>{&patch.value, 1, 1}, columns_of(row, patch.place % rows.width, 1));
  }
}

std::optional<ConstAnyView> PatchedImage::in_memory(Index frame) const {
  return frames_[frame].empty() ? original_.in_memory(frame) : std::nullopt;
}

std::optional<ConstAnyView> PatchedImage::unchanged(Index frame, Rows rows, PixelType type) const {
  const Index width = shape().width;
  if (!patches(frame, {rows.first * width, rows.count * width}).empty()) return {};
  if (const auto* checked = dynamic_cast<const engine::CheckedSource*>(&original_))
    return checked->unchanged(frame, rows, type);
  const std::optional<ConstAnyView> pixels = original_.in_memory(frame);
  if (!pixels || pixels->type != type) return {};
  return pixels->rows(rows.first, rows.count);
}

}  // namespace etendue::spots
