// A level to take off a frame before filtering it, so that float32 has digits left for its relief.
#pragma once

#include <vector>

#include "core/job.hpp"
#include "etendue/stream.hpp"

namespace etendue::filters {

inline constexpr double kLeastLevelInReliefs = 4;

/// Each frame's typical value where that dwarfs its relief, and else 0: for
/// `engine::Input::levels`. It comes from the rows at 1/6, 1/2 and 5/6 of the height.
std::vector<double> levels_of(const Job& job, const Source& image,
                              double least_ratio = kLeastLevelInReliefs);

}  // namespace etendue::filters
