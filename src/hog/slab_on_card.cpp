// A slab of an input that lies on the GPU.
#include "gpu/gather.hpp"
#include "hog/slab.hpp"

namespace etendue::gradients {

bool Slab::read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset, Index /*frame*/,
                        Rows rows) const {
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(*layer_.source, queue.context());
  if (!pixels || rows.count != shape().height) return false;
  const auto lines = [](const std::vector<std::int32_t>& shown, Rows part, Index size, bool flip) {
    return gpu::blends_of(part.first, part.count, [&](Index i) {
      return gpu::Blend::of(flip && shown[i] >= 0 ? size - 1 - shown[i] : shown[i]);
    });
  };
  auto columns =
      lines(plan_.columns, {0, plan_.width + Index{2} * plan_.radius}, plan_.width, flip_.x);
  columns.resize(plan_.pitch());
  const gpu::Gather gather(queue, *pixels, columns,
                           lines(plan_.rows, rows_, plan_.height, flip_.y));
  for (Index i = 0; i < channels_.count; ++i) {
    const Index channel = channels_.first + i;
    gather.run(layer_.per_channel() ? side_.frame(channel) : 0, to,
               offset + 4 * i * rows_.count * plan_.pitch(),
               {role_ == kPixels ? side_.offsets[channel] : 0, layer_.factor, beyond(channel)});
  }
  return true;
}

}  // namespace etendue::gradients
