// What the headers of two exposures say of their detectors, as far as the pixels bear it out.
#pragma once

#include "core/job.hpp"
#include "etendue/io.hpp"
#include "etendue/subtract.hpp"

namespace etendue::jobs {

struct ExposureWithHeader {
  const Exposure& exposure;
  const Header& header;
};

/// Fills in the gains, read noises and saturation levels that are unset. A header's saturation
/// level that stars rise far above is from before the image was rescaled: it is left out, with a
/// warning. Unlike filters get one too.
void read_detector_cards(const Job& job, const ExposureWithHeader& science,
                         const ExposureWithHeader& reference, SubtractOptions& options);

}  // namespace etendue::jobs
