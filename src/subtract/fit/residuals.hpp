// What a kernel leaves on stamps when it is applied exactly: the background, a correction to the
// fit, the true noise, and a verdict.
#pragma once

#include "subtract/fit/selection.hpp"

namespace etendue::subtraction {

/// The polynomial, of up to that order, that `kernel` leaves on patches of sky.
std::vector<double> fit_background(const Job& job, const Pairing& pairing,
                                   std::span<const Stamp> sky, VaryingKernel kernel, int order);

/// The solver takes the kernel and the background as constant across a stamp. This moves their
/// variation into each stamp's goal, so that solving again converges on the exact model. Returns
/// the change as a fraction of the residuals' chi-squared: 0, with nothing done, if it is slight.
double correct_goals(const Job& job, const Pairing& pairing, const VaryingKernel& kernel,
                     std::span<const double> weights, std::span<Stamp> stamps);

/// A usable pixel of a stamp, in units of the target's sky noise.
struct Residual {
  float value = 0;
  float signal = 0;  ///< The target above its sky.

  // Its variance: the skies' (or the maps'), and that of the light above each.
  float sky_variance = 0;
  float source_variance = 0;
  float target_variance = 0;
  bool in_core = false;
};

using StampResiduals = std::vector<Residual>;

/// Stamp i is taken under kernels[i % kernels.size()]. A star's has its mean taken off.
std::vector<StampResiduals> measure_residuals(const Job& job, const Pairing& pairing,
                                              std::span<const Stamp> stamps,
                                              std::span<const VaryingKernel> kernels,
                                              Subject subject);

/// The factors by which the parts of the variance are found to be too small.
struct NoiseFactors {
  double sky = 1;
  double source = 1;
  double target = 1;

  double variance(const Residual& pixel) const {
    return std::max(
        sky * pixel.sky_variance + source * pixel.source_variance + target * pixel.target_variance,
        sky * pixel.sky_variance / 4);
  }
};

/// The variance of the residuals on the sky over that expected.
double sky_variance_factor(const Job& job, std::span<const StampResiduals> sky);

struct LightFactor {
  double value = NAN;  ///< NaN if the stars are too faint to tell.
  double error = NAN;  ///< As a part of it.
};

/// The factor on the chosen exposures' light that makes the variance right on stars.
LightFactor light_variance_factor(const Job& job, std::span<const StampResiduals> stars,
                                  double sky_factor, bool of_source, bool of_target);

/// `KernelFit::kernel_error`: as the brightest stars show it, and at least what their noise leaves.
double kernel_error_of(const Job& job, std::span<const StampResiduals> stars,
                       const Selection& selection, const NoiseFactors& factors);

/// From the cores of the brighter stars.
struct Verdict {
  double quality = 0;         ///< Median reduced chi-squared.
  double residual_share = 0;  ///< Median rms of the residuals beyond noise, over that of the star.
  double failed = 0;          ///< Fraction of stars that are more than a third left over.
};

Verdict judge(const Job& job, std::span<const StampResiduals> bright, const NoiseFactors& factors);

}  // namespace etendue::subtraction
