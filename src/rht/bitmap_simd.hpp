// The bitmap and its masks on the CPU.
#pragma once

#include <array>
#include <vector>

#include "rht/layout.hpp"

namespace etendue::filaments {

inline constexpr int kBitmapColumns = 64;
inline constexpr int kBitmapBands = 8;

/// A block of the bitmap: `kBitmapColumns` from column `x`, and `bands` bands from row `y`.
struct BitmapBlock {
  ConstAnyView pixels;  ///< Rows of the image, of type `Plan::pixel`; any others are missing.
  Index first_row;      ///< The image row that `pixels` starts with.
  Index image_height;
  Index x;
  Index y;
  Index bands;
  View<Word> on;  ///< From the block's corner.
  View<Word> smoothed;
};

/// Room for a block and its halo three times over: as it is, levelled, and summed.
using BitmapScratch = std::array<Image<double>, 3>;

void make_bitmap_block(const Plan& plan, const BitmapBlock& block, BitmapScratch& scratch);

/// `kTileWidth` words of the usable plane. Both pointers are to the same place in their planes.
void erode_tile(const std::vector<int>& disc, const Word* smoothed, Index pitch, Word* usable);

}  // namespace etendue::filaments
