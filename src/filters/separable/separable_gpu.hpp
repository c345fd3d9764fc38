// Separable filters on a GPU.
#pragma once

#include "engine/site.hpp"
#include "filters/separable/separable.hpp"

namespace etendue::filters {

/// Filters a tile of a `filter_input` into planes of its own.
class GpuFilter {
 public:
  /// Planes are whole squares of this side. A row of a square is a run.
  static constexpr Index kRun = 16;

  /// A filter's taps, laid out for each pass.
  struct Weights {
    int radius = 0;
    bool fused = false;  ///< Both passes are one launch.
    gpu::Program program;
    gpu::Buffer down;
    gpu::Buffer across;
  };

  /// Of this object and of `planes` planes that are `width` wide and up to 4 rows higher than a
  /// tile.
  static StripCost cost(const Separable& largest, Index width, int planes);

  /// For planes of at most `width` by `rows`, and filters of no more radius or terms than
  /// `largest`.
  GpuFilter(gpu::Queue& queue, const Separable& largest, Index width, Index rows);

  Index pitch() const { return pitch_; }

  engine::GpuView allocate_plane() const {
    return {queue_.allocate<float>(most_rows_ * pitch_), 0, pitch_};
  }

  /// For the largest size in each run of a plane, square after square.
  gpu::Buffer allocate_sizes() const { return queue_.allocate<float>(most_rows_ * pitch_ / kRun); }

  /// With `in_bands`, the filter notes sizes, and its plane is not in rows: see
  /// kernels/separable.cl. A search for peaks is then much faster.
  Weights upload(const Separable& filter, bool in_bands = false);

  /// Fills `rows` of `plane` from the pixels at `corner` and on. Results that are not finite become
  /// NaN.
  void apply(const Weights& weights, const engine::GpuView& corner, Index rows,
             const engine::GpuView& plane, const gpu::Buffer& sizes = {});

 private:
  gpu::Queue& queue_;
  Index pitch_;
  Index most_rows_;
  gpu::Buffer lines_;  ///< Between the passes of a filter that is too wide to fuse them.
};

/// The host's side of kernels/separable_block.cl, which reads an input that is not padded.
struct BlockFilter {
  static constexpr Index kThreads = 128;
  static constexpr Index kRows = 32;

  static bool suits(const Separable& filter) { return filter.terms == 1 && filter.radius <= 16; }

  /// `type` is that of the input.
  BlockFilter(gpu::Queue& queue, const Separable& filter, PixelType type);

  Index columns = 0;  ///< Of results in a block.
  gpu::Buffer weights;
  std::map<std::string, std::string> macros;
};

/// The first pass for a volume, as on the CPU: `count` pixels from the start of `middle`, with the
/// frames about it, go to the start of `to`. `weights` are those of `taps`. If `middle` is the
/// first of several `planes` of a volume of `depth`, all are filtered, and its ends are mirrors.
void filter_frames(gpu::Queue& queue, const Taps& taps, const gpu::Buffer& weights,
                   const engine::GpuView& middle, Index count, const engine::GpuView& to,
                   Rows planes = {0, 1}, Index depth = 0);

}  // namespace etendue::filters
