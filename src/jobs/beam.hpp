// What smoothing does to the beam that a header states.
#pragma once

#include "etendue/description.hpp"

namespace etendue::jobs {

/// Gives the header the beam that a round Gaussian of `fwhm` pixels makes of its own, or of none.
/// Returns the factor by which values must grow to stay in their unit: 1 unless that is per beam.
double widen_beam(Header& header, const Shape& shape, double fwhm);

}  // namespace etendue::jobs
