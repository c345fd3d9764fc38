// Pixels that stand far from their neighbours, by the rule in kernels/lone.cl.
#pragma once

#include <cstdint>
#include <vector>

#include "core/rows.hpp"

namespace etendue::spots {

/// kernels/noise.cl writes the same words.
struct LonePixel {
  std::int32_t plane = 0;  ///< Counted from the first that was searched.
  std::int32_t y = 0;
  std::int32_t x = 0;
  float stand_in = 0;  ///< Less the image's level.
};

/// Screens the inner pixels of a noise cell's window, which starts at `corner`. Each row gets a bit
/// for each column of the window, which is clear only if the rule with these bars would pass the
/// pixel by.
void screen_cell(const float* corner, Index pitch, float least, float least_in_relief,
                 std::uint32_t* rows);

/// Searches a noise cell's window, which has these `columns` and `rows` of a plane of `shape`. Its
/// rim is left to other cells, unless that is the plane's. `band` holds those rows.
void find_lone_pixels(View<const float> band, Rows columns, Rows rows, Index plane,
                      const Shape& shape, float noise, std::vector<LonePixel>& found);

}  // namespace etendue::spots
