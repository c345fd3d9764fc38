// Separable filters over a strip, on a GPU.
#pragma once

#include "core/math.hpp"
#include "curvature/sources.hpp"
#include "curvature/taps.hpp"
#include "gpu/queue.hpp"

namespace etendue::surface {

/// Holds a strip of a `PaddedSource`, and filters it into planes that cover the strip and `border`
/// more pixels on each side. The source's margin is at least that and the radius.
class GpuFilter {
 public:
  /// Planes are whole tiles of this side.
  static constexpr Index kTile = 64;

  static Index plane_pitch(Index width, Index border) {
    return round_up(width + 2 * border, kTile);
  }

  /// Of this object and of `planes` planes.
  static StripCost cost(const PaddedSource& source, bool laplacian, int planes) {
    const Index row = 4 * (source.pitch() + 2 * kTile);
    const Index per_row = row * (planes + (laplacian ? 3 : 2));
    return {per_row, row * 2 * source.margin() + per_row * (kTile + 64)};
  }

  GpuFilter(gpu::Queue& queue, const PaddedSource& source, Index width, Index rows, Index border,
            bool laplacian)
      : queue_(queue),
        source_(source),
        border_(border),
        pitch_(plane_pitch(width, border)),
        most_rows_(round_up(rows + 2 * border, kTile)),
        pixels_(queue.allocate<float>((most_rows_ + 2 * source.margin() + 8) * source.pitch())),
        between_(queue.allocate<float>((pitch_ + 2 * source.margin() + 64) * most_rows_ *
                                       (laplacian ? 2 : 1))) {}

  Index pitch() const { return pitch_; }

  /// With `spare_rows` after it that may be read.
  gpu::Buffer allocate_plane(Index spare_rows = 0) const {
    return queue_.allocate<float>((most_rows_ + spare_rows) * pitch_);
  }

  /// Takes the image's rows `strip`, from `copy` if the host already has them with their margins.
  void load(Index frame, Rows strip, const Image<float>* copy = nullptr) {
    rows_ = round_up(strip.count + 2 * border_, kTile);
    const Rows padded = source_.around(strip);
    if (copy) return queue_.upload(pixels_, copy->data(), padded.count * source_.pitch() * 4);
    queue_.upload_rows(pixels_, source_, frame, padded, PixelType::float32);
  }

  /// `weights` holds those of `taps`.
  void apply(const Taps& taps, const gpu::Buffer& weights, const gpu::Buffer& plane) {
    const Index corner = source_.margin() - border_;
    const Index left = (corner - taps.radius) / 32 * 32;  // Aligned, for whole cache lines.
    const Index columns = round_up(corner - left + pitch_ + taps.radius, 32);
    const auto pass = [&](const char* kernel, const gpu::Buffer& in, Index origin, Index pitch,
                          Index across, Index down, const gpu::Buffer& out) {
      const gpu::Program program = gpu::Program{"curvature/kernels/filter.cl"}
                                       .define("LAPLACIAN", taps.laplacian ? 1 : 0)
                                       .define("RUN", kRun)
                                       .define("RUNS", kRuns);
      queue_.launch(program, kernel, {{across / 32 * (down / kTile)}, {32, kRuns}},
                    {{"in", in},
                     {"origin", origin},
                     {"pitch", pitch},
                     {"weights", weights},
                     {"radius", taps.radius},
                     {"groups_across", across / 32},
                     {"out", out},
                     {"out_pitch", down}});
    };
    pass("filter_down", pixels_, corner * source_.pitch() + left, source_.pitch(), columns, rows_,
         between_);
    pass("filter_across", between_, (corner - left) * rows_, rows_, rows_, pitch_, plane);
  }

 private:
  static constexpr Index kRun = 16;  // Rows to a thread.
  static constexpr Index kRuns = kTile / kRun;

  gpu::Queue& queue_;
  const PaddedSource& source_;
  Index border_;
  Index pitch_;
  Index most_rows_;
  Index rows_ = 0;
  gpu::Buffer pixels_;
  gpu::Buffer between_;  ///< After the first pass, transposed.
};

}  // namespace etendue::surface
