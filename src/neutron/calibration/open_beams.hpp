// The open beam that each sample is divided by.
#pragma once

#include "etendue/neutron.hpp"

namespace etendue::neutron {

/// One frame for all of `frames`, or one for each: its own flat, or a blend of those that were
/// taken before and after it. The calibration must outlive the result.
std::shared_ptr<const Source> open_beams(const Calibration& calibration, const Scan& scan,
                                         const std::vector<Index>& frames);

}  // namespace etendue::neutron
