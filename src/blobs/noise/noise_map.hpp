// The noise of a pixel, from place to place.
//
// The mask [1 -2 1]' [1 -2 1] / 6 (Immerkaer 1996) passes white noise with a gain of 1, and hardly
// sees spots, slopes or smooth edges, however many there are.
#pragma once

#include <vector>

#include "blobs/noise/patched_image.hpp"
#include "engine/input.hpp"

namespace etendue::spots {

/// The side of a cell.
inline constexpr Index kNoiseCell = 16;

/// A cell's sizes of the mask are cut at so many times their mean, twice over, so that a few bright
/// pixels do not set it. One with too few pixels that are neither missing nor flat has no value.
inline constexpr float kNoiseCut = 3;
inline constexpr float kLeastNoisePixels = 32;

/// Each cell of a row of cells: the mean size of the mask, or NaN, and the largest. `rows` are two
/// more than a cell has, and at least as wide. The last cell is moved inward until it is whole.
void measure_noise_cells(View<const float> rows, float* means, std::span<float> largest);

class NoiseMap {
 public:
  static Index bytes(const Shape& shape);

  /// Of these frames, less their `levels`. It patches their lone pixels, which are no noise. An
  /// image that lies on a GPU is measured there.
  NoiseMap(const Job& job, PatchedImage& image, std::span<const double> levels, Rows planes);

  /// Whether it patched more than a pixel in each cell, on average.
  bool has_many_lone_pixels() const { return lone_ > std::ssize(cells_); }

  /// 0 where nothing could be measured.
  float at(Index x, Index y, Index z) const { return *row(y / kNoiseCell, z, x / kNoiseCell); }
  const float* row(Index cell_row, Index z, Index cell = 0) const {
    return &cells_[(z * down_ + cell_row) * across_ + cell];
  }
  Index across() const { return across_; }

  float typical() const { return typical_; }
  float least_in(Rows columns, Rows rows, Index z) const;

  void raise_to(float least);

 private:
  void smooth(const Job& job);

  Index across_;
  Index down_;
  Index depth_;
  std::vector<float> cells_;
  Index lone_ = 0;
  float typical_ = 0;
};

}  // namespace etendue::spots
