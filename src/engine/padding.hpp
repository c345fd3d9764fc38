// An input's pixels with their edges and levels, made alike on the host and on a GPU.
#pragma once

#include "engine/input.hpp"
#include "gpu/resident.hpp"

namespace etendue::engine {

/// The pixel of a line of `size` that `index` shows, or -1 for none. Not for `Edge::slope`.
Index shown_at(Edge edge, Index index, Index size);

/// Some rows of some frames of an input, one below the other, with the halo's columns. The rows may
/// lie outside the frame if the input pads. Read it as the input's type.
class PaddedRows final : public Source {
 public:
  PaddedRows(const Input& input, Rows frames, Rows rows)
      : input_(input), frames_(frames), rows_(rows) {}

  Shape shape() const override { return {input_.copy_pitch(), frames_.count * rows_.count}; }
  PixelType type() const override { return input_.type; }
  void read(Index frame, Index first_row, AnyView rows) const override;

 private:
  Input input_;
  Rows frames_;
  Rows rows_;
};

/// The same from pixels that lie on a GPU, in one launch, to pixel `start` of `to` and on.
/// `levels` are the input's, or empty if all are zero.
void pad_on_gpu(gpu::Queue& queue, const Input& input, const gpu::ResidentPixels& from,
                const gpu::Buffer& levels, Rows frames, Rows rows, const gpu::Buffer& to,
                Index start);

}  // namespace etendue::engine
