// A point source on steady light, such as its galaxy, that an imperfect kernel leaves some of.
#pragma once

#include <optional>

#include "filters/exposure/cutout.hpp"

namespace etendue::detection {

/// In the difference's units, and for one pixel.
struct HostErrors {
  double fwhm = 0;
  double noise = 0;  ///< On the sky, as it adds up over many pixels.
  double variance_per_light = 0;
  double kernel_error = 0;  ///< The part of the light's fine structure that may be left.
  double halo_error = 0;    ///< The same for the light when it is spread widely.
  double level = 0;         ///< What was taken off the difference. On a host, it may be the host's.
  double level_error = 0;
};

struct HostFit {
  double flux = 0;
  double error = 0;          ///< What the host's residual may still add to it.
  filters::Cutout weights;   ///< The flux is the sum of the difference under these.
  filters::Cutout residual;  ///< Without the source and the host's residual.
};

/// Fits the source together with what the kernel's errors would make of `light`, each as far as it
/// is likely. `residual` lacks the source with its `flux` so far. Empty if those errors are nothing
/// beside the noise, as on blank sky.
std::optional<HostFit> fit_with_host(const filters::Cutout& residual,
                                     const filters::Cutout& profile, double flux,
                                     const filters::Cutout& light, const HostErrors& errors);

}  // namespace etendue::detection
