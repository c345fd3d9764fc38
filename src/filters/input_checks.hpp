// What a few rows of a source show of common mistakes, at next to no cost.
#pragma once

#include "etendue/stream.hpp"

namespace etendue::filters {

/// Whether most of the angles are more than a turn, if taken as radians.
bool looks_like_degrees(const Source& angles);

}  // namespace etendue::filters
