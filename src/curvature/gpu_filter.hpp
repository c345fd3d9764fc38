// Separable filters over a strip, on a GPU.
#pragma once

#include "curvature/sources.hpp"
#include "curvature/taps.hpp"
#include "gpu/queue.hpp"

namespace etendue::surface {

/// Holds a strip of a `PaddedSource`, and filters it into planes that cover the strip and `border`
/// more pixels on each side. The source's margin is at least that and the radius.
class GpuFilter {
 public:
  /// Planes are whole squares of this side. A row of a square is a run.
  static constexpr Index kRun = 16;

  /// A filter's taps, laid out for each pass.
  struct Weights {
    int radius = 0;
    gpu::Buffer down;
    gpu::Buffer across;
  };

  /// Of this object and of `planes` planes.
  static StripCost cost(const PaddedSource& source, bool laplacian, int planes);

  GpuFilter(gpu::Queue& queue, const PaddedSource& source, Index width, Index rows, Index border,
            bool laplacian);

  Index pitch() const { return pitch_; }

  gpu::Buffer allocate_plane() const { return queue_.allocate<float>(most_rows_ * pitch_); }

  /// For the largest size in each run of a plane, square after square.
  gpu::Buffer allocate_sizes() const { return queue_.allocate<float>(most_rows_ * pitch_ / kRun); }

  Weights upload(const Taps& taps);

  /// Takes the image's rows `strip`, from `copy` if the host already has them with their margins.
  void load(Index frame, Rows strip, const Image<float>* copy = nullptr);

  /// A Laplacian needs `sizes`, and its plane is not in rows: see kernels/filter.cl.
  void apply(const Weights& weights, const gpu::Buffer& plane, const gpu::Buffer& sizes = {});

 private:
  gpu::Queue& queue_;
  const PaddedSource& source_;
  Index border_;
  bool laplacian_;
  Index pitch_;
  Index most_rows_;
  Index rows_ = 0;
  gpu::Buffer pixels_;
  gpu::Buffer lines_;  ///< Between the passes of a filter that is too wide to fuse them.
};

}  // namespace etendue::surface
