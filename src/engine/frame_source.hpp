// One frame of a stack as an image of its own, which stays on a GPU if it lies there.
#pragma once

#include "gpu/resident.hpp"

namespace etendue::engine {

class FrameSource : public Source, public gpu::MaybeResident {
 public:
  FrameSource(const Source& stack, Index frame) : stack_(stack), frame_(frame) {
    if (const gpu::ResidentPixels* all = gpu::resident_pixels(stack))
      on_gpu_.emplace(all->part({frame, 1}, {0, all->shape.height}));
  }

  Shape shape() const override { return {stack_.shape().width, stack_.shape().height}; }
  PixelType type() const override { return stack_.type(); }
  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    stack_.read(frame_, first_row, rows);
  }
  std::optional<ConstAnyView> in_memory(Index /*frame*/) const override {
    return stack_.in_memory(frame_);
  }
  const gpu::ResidentPixels* resident() const override { return on_gpu_ ? &*on_gpu_ : nullptr; }

 private:
  const Source& stack_;
  Index frame_;
  std::optional<gpu::ResidentPixels> on_gpu_;
};

}  // namespace etendue::engine
