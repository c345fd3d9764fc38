// Checking the exposures' noise models against what a kernel leaves, where stars no longer get in
// the way.
#pragma once

#include "subtract/fit/residuals.hpp"

namespace etendue::subtraction {

/// Which gains came from the caller or a header.
struct GivenGains {
  bool source = false;
  bool target = false;
  bool source_is_science = false;
};

/// `sky_factor` is from `sky_variance_factor`.
bool gains_overstate_noise(const Job& job, const Pairing& pairing, const GivenGains& given,
                           std::span<const StampResiduals> stars, double sky_factor);

/// Scales the pairing's models to the residuals, and returns by what.
NoiseFactors calibrate_noise(const Job& job, const Pairing& pairing, const GivenGains& given,
                             std::span<const StampResiduals> stars, double sky_factor,
                             bool shared_noise);

}  // namespace etendue::subtraction
