// Whether an exposure's noise is all that of counts, as it must be if its sky crowds towards its
// least value and has lost nothing.
#pragma once

#include <optional>

#include "filters/exposure/cutout.hpp"

namespace etendue::filters {

/// The variance of counts is in proportion to their light, whatever their offset and weights. So
/// the stars' must follow from that of the `sky`, which are patches with such a pile. Where noise
/// was cut off or rounded away, they are far smoother. Empty if the stars do not tell.
std::optional<bool> has_shot_noise(const Job& job, const Exposure& exposure,
                                   std::span<const Cutout> sky);

/// Whether a sky was clipped before resampling, or taking off a slope, spread its pile. It is then
/// smoother where it is darker, as counts are, but the stars are not as much rougher.
bool was_clipped(const Job& job, const Exposure& exposure, std::span<const Cutout> sky,
                 double noise);

}  // namespace etendue::filters
