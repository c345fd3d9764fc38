// Where a frame's fixed-point sums wait, as the bits of floats, until its peak is known.
#pragma once

#include "io/spilled_image.hpp"
#include "rht/lines_simd.hpp"

namespace etendue::filaments {

/// In the backprojection itself if that lies in memory, or else on the disk.
class HeldSums {
 public:
  HeldSums(Sink& backprojection, const Shape& shape) : result_(backprojection), shape_(shape) {
    const auto pixels = result_.in_memory(0);
    if (!pixels || pixels->type != PixelType::float32)
      spilled_.emplace(shape, "the backprojection");
  }

  Sink& sink() { return spilled_ ? *spilled_ : result_; }

  /// Writes the sums times `factor` to the backprojection.
  void finish(const Job& job, Index frame, double factor) {
    for_each_chunk(job, {0, shape_.height}, shape_.width * 4, [&](Rows part, int /*worker*/) {
      RowWriter writer(result_, PixelType::float32, shape_.width);
      const AnyView rows = writer.begin(frame, part);
      if (spilled_) spilled_->read(0, part.first, rows);
      scale_sums(rows.as<Word>(), factor);
      writer.finish();
    });
  }

 private:
  Sink& result_;
  Shape shape_;
  std::optional<io::SpilledImage> spilled_;
};

}  // namespace etendue::filaments
