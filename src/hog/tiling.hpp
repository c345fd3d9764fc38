// Sums are kept for each cell of a coarse grid over the map, and computed tile by tile.
#pragma once

#include <span>
#include <vector>

#include "core/rows.hpp"

namespace etendue::gradients {

/// The edges of the cells along each axis, ascending. Cells are numbered along x first.
struct Cells {
  std::vector<Index> x;
  std::vector<Index> y;

  Index count() const { return (std::ssize(x) - 1) * (std::ssize(y) - 1); }
};

/// A rectangle within one cell. The kernels read it as five ints.
struct Tile {
  std::int32_t x = 0;
  std::int32_t y = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int32_t cell = 0;
};

/// Consecutive rows, and the tiles that cover them.
struct Band {
  Rows rows;
  std::vector<Tile> tiles;
};

/// Bands that are one tile high, from tiles of at most `width` by `height` pixels.
inline std::vector<Band> cut_into_bands(const Cells& cells, Index width, Index height) {
  const auto narrow = [](Index value) { return static_cast<std::int32_t>(value); };
  const Index across = std::ssize(cells.x) - 1;
  std::vector<Band> bands;
  for (Index j = 0; j + 1 < std::ssize(cells.y); ++j) {
    for (Index y = cells.y[j]; y < cells.y[j + 1]; y += height) {
      Band band{{y, std::min(height, cells.y[j + 1] - y)}, {}};
      for (Index i = 0; i < across; ++i) {
        for (Index x = cells.x[i]; x < cells.x[i + 1]; x += width) {
          band.tiles.push_back({narrow(x), narrow(y), narrow(std::min(width, cells.x[i + 1] - x)),
                                narrow(band.rows.count), narrow(j * across + i)});
        }
      }
      bands.push_back(std::move(band));
    }
  }
  return bands;
}

/// Cuts a band's tiles into ones of at most `height` rows, from the top down.
inline void slice_tiles(Band& band, Index height) {
  std::vector<Tile> slices;
  for (Index y = band.rows.first; y < band.rows.end(); y += height) {
    for (Tile tile : band.tiles) {
      tile.y = static_cast<std::int32_t>(y);
      tile.height = static_cast<std::int32_t>(std::min(height, band.rows.end() - y));
      slices.push_back(tile);
    }
  }
  band.tiles = std::move(slices);
}

/// The most rows in any band.
inline Index highest(std::span<const Band> bands) {
  Index rows = 0;
  for (const Band& band : bands) rows = std::max(rows, band.rows.count);
  return rows;
}

/// The width of the widest tile.
inline Index widest(std::span<const Band> bands) {
  Index width = 0;
  for (const Band& band : bands) {
    for (const Tile& tile : band.tiles) width = std::max<Index>(width, tile.width);
  }
  return width;
}

}  // namespace etendue::gradients
