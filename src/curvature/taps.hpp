// The weights of the two separable filters, in the order in which every back end adds them up.
#pragma once

#include <numeric>
#include <vector>

#include "filters/gaussian.hpp"

namespace etendue::surface {

/// Tap t weighs the sum of the two pixels `radius - t` away, so the centre's weight is halved.
/// Adding the pair first gives mirror images the same bits, and keeps exact ties exact.
struct Taps {
  struct Weights {
    float smooth = 0;  ///< G
    float second = 0;  ///< -sigma^2 G''
  };

  int radius = 0;
  bool laplacian = false;  ///< The filter is second x smooth + smooth x second.
  std::vector<Weights> weights;
};

/// -sigma^2 G''. Cut off and sampled as SciPy does it, it responds a little to a constant, unless
/// `zero_sum`.
inline std::vector<double> second_weights(double sigma, bool zero_sum) {
  const int radius = filters::gaussian_radius(sigma);
  const std::vector<double> smooth = filters::gaussian_weights(sigma, 0, radius);
  std::vector<double> second = filters::gaussian_weights(sigma, 2, radius);
  const double excess = zero_sum ? std::accumulate(second.begin(), second.end(), 0.0) : 0;
  for (int i = 0; i <= 2 * radius; ++i)
    second[i] = sigma * sigma * (excess * smooth[i] - second[i]);
  return second;
}

inline Taps gaussian_taps(double sigma) {
  Taps taps{filters::gaussian_radius(sigma), false, {}};
  const std::vector<double> smooth = filters::gaussian_weights(sigma, 0, taps.radius);
  for (int t = 0; t <= taps.radius; ++t) taps.weights.push_back({static_cast<float>(smooth[t])});
  taps.weights.back().smooth /= 2;
  return taps;
}

/// The scale-normalised Laplacian of Gaussian, positive on a bright spot.
inline Taps laplacian_taps(double sigma, bool zero_sum) {
  Taps taps = gaussian_taps(sigma);
  taps.laplacian = true;
  const std::vector<double> second = second_weights(sigma, zero_sum);
  for (int t = 0; t <= taps.radius; ++t) taps.weights[t].second = static_cast<float>(second[t]);
  taps.weights.back().second /= 2;
  return taps;
}

}  // namespace etendue::surface
