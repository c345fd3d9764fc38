// Sums are kept for each cell of a coarse grid over the map, and computed tile by tile.
#pragma once

#include <vector>

#include "core/math.hpp"
#include "core/rows.hpp"

namespace etendue::gradients {

/// A rectangle within one cell. The kernels read it as five ints.
struct Tile {
  std::int32_t x = 0;
  std::int32_t y = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int32_t cell = 0;
};

struct TileSize {
  Index width = 0;
  Index height = 0;
};

/// The tiles along one axis.
struct Cuts {
  /// For a cell's part of the axis, which ends at `end` and may be empty. `next` gives the edge
  /// that follows another.
  template <class Next>
  void add_cell(Index end, const Next& next) {
    while (edges.back() < end)
      edges.push_back(static_cast<std::int32_t>(std::min(next(edges.back()), end)));
    firsts.push_back(static_cast<std::int32_t>(count()));
  }

  Index count() const { return std::ssize(edges) - 1; }

  std::vector<std::int32_t> edges;
  std::vector<std::int32_t> firsts = {0};  ///< Each cell's first tile, and then their number.
};

/// The edges of the cells along each axis, ascending. Cells are numbered along x first.
struct Cells {
  std::vector<Index> x;
  std::vector<Index> y;
  bool rimmed = false;  ///< The outermost cells are a rim, which the significance leaves out.

  Index across() const { return std::ssize(x) - 1; }
  Index count() const { return across() * (std::ssize(y) - 1); }

  bool is_inner(Index cell) const {
    return cell % across() > 0 && cell % across() < across() - 1 && cell >= across() &&
           cell < count() - across();
  }

  Rows columns_of(Index cell) const {
    return {x[cell % across()], x[cell % across() + 1] - x[cell % across()]};
  }
  Rows rows_of(Index cell) const {
    return {y[cell / across()], y[cell / across() + 1] - y[cell / across()]};
  }
  double area_of(Index cell) const {
    return static_cast<double>(columns_of(cell).count * rows_of(cell).count);
  }

  /// A run of cells that holds all those with any of these rows.
  Rows reached_by(Rows rows) const {
    const Index first = std::upper_bound(y.begin() + 1, y.end(), rows.first) - y.begin() - 1;
    const Index end = std::lower_bound(y.begin(), y.end() - 1, rows.end()) - y.begin();
    return {first * across(), std::max<Index>(end - first, 0) * across()};
  }

  /// `largest`, or less where the cells are small. Its height is a power of two, and stays one.
  TileSize fit(TileSize largest) const {
    const auto longest = [](const std::vector<Index>& edges) {
      Index side = 1;
      for (std::size_t i = 1; i < edges.size(); ++i) side = std::max(side, edges[i] - edges[i - 1]);
      return side;
    };
    constexpr Index kLowest = 16;
    while (largest.height > kLowest && largest.height / 2 >= longest(y)) largest.height /= 2;
    return {std::min(largest.width, longest(x)), largest.height};
  }

  /// The most tiles in so many rows.
  Index most_tiles(Index rows, TileSize size) const {
    Index columns = 0;
    for (Index i = 0; i < across(); ++i) columns += ceil_div(x[i + 1] - x[i], size.width);
    return columns * std::min(rows, ceil_div(rows, size.height) + std::ssize(y) - 2);
  }

  Cuts cut_columns(TileSize size) const {
    Cuts cuts{{static_cast<std::int32_t>(x.front())}};
    for (Index i = 0; i < across(); ++i)
      cuts.add_cell(x[i + 1], [&](Index left) { return left + size.width; });
    return cuts;
  }

  /// For the cells that these rows reach. Tiles are cut at the map's multiples of their height, so
  /// strips of such rows do not change them, or the sums that are taken over them in float.
  Cuts cut_rows(Rows rows, TileSize size) const {
    const Rows cells = reached_by(rows);
    Cuts cuts{{static_cast<std::int32_t>(std::max(y.front(), rows.first))}};
    for (Index j = cells.first / across(); j < cells.end() / across(); ++j) {
      cuts.add_cell(std::min(y[j + 1], rows.end()),
                    [&](Index top) { return round_up(top + 1, size.height); });
    }
    return cuts;
  }

  /// Cell by cell.
  std::vector<Tile> tiles(Rows rows, TileSize size) const {
    const auto [lefts, first_columns] = cut_columns(size);
    const auto [tops, first_rows] = cut_rows(rows, size);
    std::vector<Tile> found;
    found.reserve(lefts.size() * tops.size());
    const Rows cells = reached_by(rows);
    for (Index cell = cells.first; cell < cells.end(); ++cell) {
      const Index i = cell % across();
      const Index j = (cell - cells.first) / across();
      for (Index v = first_rows[j]; v < first_rows[j + 1]; ++v) {
        for (Index u = first_columns[i]; u < first_columns[i + 1]; ++u) {
          found.push_back({lefts[u], tops[v], lefts[u + 1] - lefts[u], tops[v + 1] - tops[v],
                           static_cast<std::int32_t>(cell)});
        }
      }
    }
    return found;
  }
};

}  // namespace etendue::gradients
