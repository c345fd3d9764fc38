// Choosing among an exposure's stars, and the level at which they saturate.
#pragma once

#include "filters/separable/gaussian.hpp"
#include "filters/stars/peaks.hpp"

namespace etendue::filters {

/// Up to `count` peaks below `saturation`, bright ones from every part of the frame, with none
/// within `spacing` of another. The highest comes first.
std::vector<Pixel> choose_stars(std::span<const Peak> peaks, const Shape& shape, double saturation,
                                Index count, Index spacing);

/// The level at which the brightest stars are cut flat, or nearly so; infinity if they are not.
/// The brightest of `stars` come first.
double find_saturation(const Job& job, const Exposure& exposure, std::span<const Pixel> stars);

}  // namespace etendue::filters
