// The commands despeckle and normalize.
#pragma once

#include "etendue/jobs.hpp"
#include "etendue/neutron.hpp"

namespace etendue::jobs {

/// What a request for `normalize` makes of its flats and darks, for a caller that takes the frames
/// in parts. With `only_check`, it reads none of those.
Calibration calibration_of(const JobRequest& request);

}  // namespace etendue::jobs
