// Sampled Gaussians and their derivatives, with the values that SciPy's ndimage uses.
#pragma once

#include <vector>

namespace etendue::filters {

inline constexpr double kFwhmPerSigma = 2.3548200450309493;

/// The most that an operation accepts, in pixels.
inline constexpr double kLargestSigma = 1000;

/// Where the Gaussian is cut off: at `truncate` times sigma, to the nearest pixel.
int gaussian_radius(double sigma, double truncate = 4);

/// Weights for pixels -radius to radius. Correlating an image with them smooths it and takes its
/// derivative of that `order`, which is 0, 1 or 2. `sigma` is positive.
std::vector<double> gaussian_weights(double sigma, int order, int radius);

}  // namespace etendue::filters
