// A value for each small square of a frame: how its noise or its level varies.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/math.hpp"
#include "core/rows.hpp"
#include "etendue/image.hpp"

namespace etendue::filters {

struct CellMap {
  static constexpr Index kSide = 16;

  CellMap(const Shape& frame, float value)
      : columns(ceil_div(frame.width, kSide)),
        rows(ceil_div(frame.height, kSide)),
        values(columns * rows, value) {}

  /// Beyond the map, the nearest.
  float cell(Index column, Index row) const {
    return values[std::clamp<Index>(row, 0, rows - 1) * columns +
                  std::clamp<Index>(column, 0, columns - 1)];
  }

  /// That of the cell that holds a pixel.
  float at(Index x, Index y) const { return cell(x / kSide, y / kSide); }

  /// Bilinear between the cells' centres.
  float between(Index x, Index y) const;

  /// Adds `factor` times that to the pixels of row `y` from `x` on.
  void add_between(Index x, Index y, float factor, std::span<float> pixels) const;

  Index columns;
  Index rows;
  std::vector<float> values;
};

/// Calls `work` for bands of the map's rows, on the job's threads.
void for_cell_rows(const Job& job, const CellMap& map, const std::function<void(Rows)>& work);

/// The median of each 3 x 3 cells. One that is NaN first takes a neighbour's value, or else 0.
CellMap median_filtered(const Job& job, const CellMap& map);

/// What a map that is mostly 0 shows beyond its `scatter`, with its edges kept and its outliers
/// dropped. What stays under `least`, or is not significant, is 0.
CellMap significant_part(const Job& job, const CellMap& map, double scatter, double least);

bool is_all_zero(const CellMap& map);

}  // namespace etendue::filters
