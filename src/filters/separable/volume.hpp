// The pass across a volume's planes, after which each can be filtered as an image. The operation
// has one frame, and its worker takes a tile's rows through all the planes. Ends are mirrors.
#pragma once

#include "engine/tile.hpp"
#include "filters/separable/separable.hpp"

namespace etendue::filters {

/// As `filter_input`, for a worker that holds so many planes at once.
engine::Input volume_input(const Source& source, Index reach, Index planes);

/// One level for all the planes, where `levels_of` finds one.
std::vector<double> volume_levels(const Job& job, const Source& volume);

/// On the CPU, a plane at a time. Each is read once if the worker goes through them in order.
class PlaneWindow {
 public:
  static StripCost cost(const engine::Input& input, Index passes);

  /// Of a tile. An array is cut so that the window stays in the cache. A file keeps the `usual`, as
  /// it may have to decode whole planes for each tile.
  static Index most_rows(const engine::Input& input, const Job& job, Index usual);

  /// `input` is the tile's first.
  PlaneWindow(const engine::Input& input, const engine::Site& site, Index passes);

  /// Makes the result of each pass for plane `z`, with its halo, on the job's threads.
  void filter(engine::Tile& tile, Index z, std::span<const Taps> passes);

  /// These have the tile's rows, and are laid out as its input is. The first serves any thread, for
  /// the last planes that `filter` has read.
  View<const float> plane(Index z) const { return planes_[slot_of(z)]; }
  View<const float> result(Index pass) const { return results_[pass]; }

 private:
  Index slot_of(Index z) const;

  const engine::Input& input_;
  const Job& job_;
  std::vector<View<const float>> planes_;
  Image<float> room_;
  std::vector<View<float>> results_;
};

/// On a GPU, several planes at a time. With their halos they are one tall image.
class PlaneSlab {
 public:
  /// How many planes keep a GPU busy, and leave room for strips if the worker has so many `copies`.
  static Index planes_for(const Job& job, const Shape& shape, Index reach, Index copies);

  static StripCost cost(const engine::Input& input, Index planes);

  PlaneSlab(const engine::Input& input, const engine::Site& site, Index planes);

  /// Reads these planes of the tile's first input, and those within `reach` of them.
  void load(engine::Tile& tile, Rows planes, Index reach);

  /// At the tile's first pixel in the first of those planes.
  const engine::GpuView& pixels() const { return pixels_; }

  /// From a row of one plane to the same of the next.
  Index rows_apart() const { return pixels_.frame_stride / pixels_.pitch; }

  /// Of the tall image, from the tile's first row in the first plane to its last in the last.
  Index tall_rows() const { return planes_.count * rows_apart() - 2 * input_.halo; }

  /// The result is laid out as `pixels`, and lasts until the next call.
  engine::GpuView filter(const Taps& taps, const gpu::Buffer& weights);

 private:
  const engine::Input& input_;
  gpu::Queue& queue_;
  gpu::Buffer room_;
  engine::GpuView pixels_;
  Rows planes_;
};

}  // namespace etendue::filters
