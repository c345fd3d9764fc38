// Skies whose noise was cut off or rounded away, so that faint light does not add to them as it
// should.
#pragma once

#include <optional>

#include "filters/exposure/cutout.hpp"

namespace etendue::filters {

/// Throws `DataError` if many of these patches of its sky are such. Sparse counts are not.
/// `skewed_noise` is the sky's noise, if that leans upwards.
void require_linear_sky(const Job& job, const Exposure& exposure, std::span<const Cutout> patches,
                        std::optional<double> skewed_noise, std::string_view name);

}  // namespace etendue::filters
