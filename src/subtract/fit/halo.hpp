// The light in stars' wings that a kernel of finite radius does not carry.
#pragma once

#include "subtract/fit/stamps.hpp"

namespace etendue::subtraction {

/// As `KernelFit::halo`.
struct Halo {
  double share = 0;
  double error = 0;
};

/// From what `kernel` leaves in wide apertures about `stars`, the brightest of which come first.
/// `fwhm` is the target's.
Halo measure_halo(const Job& job, Pairing pairing, const VaryingKernel& kernel,
                  std::span<const filters::Pixel> stars, double fwhm);

}  // namespace etendue::subtraction
