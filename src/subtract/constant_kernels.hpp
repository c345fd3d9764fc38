// The kernels that are worked out and not fitted: a blur for PSFs that cross, and the filter that
// makes a difference's noise white.
#pragma once

#include "subtract/fit/seeing.hpp"

namespace etendue::subtraction {

struct Blur {
  VaryingKernel kernel;
  double extra_variance = 0;  ///< What it adds to a star's squared width.
};

/// The Gaussian after which the target's stars are wider than the source's in every direction.
/// Empty if they nearly are already. `extra` is their spread less that of the source's, whose sigma
/// is `source_width`.
std::optional<Blur> blur_for_crossing(const Spread& extra, double source_width);

/// For the kernel at the frame's centre (Reiss & Lupton 2016, DMTN-021).
VaryingKernel decorrelation_of(const KernelFit& fit);

}  // namespace etendue::subtraction
