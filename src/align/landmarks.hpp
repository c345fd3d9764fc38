// The positions of an image's brightest stars.
#pragma once

#include "align/geometry.hpp"
#include "core/job.hpp"

namespace etendue::alignment {

/// Brightest first. Hot pixels, bad columns and stars beside missing pixels are left out.
std::vector<Landmark> find_landmarks(const Job& job, const Source& image);

}  // namespace etendue::alignment
