#include "filters/separable/gaussian.hpp"

#include <cmath>
#include <numeric>

namespace etendue::filters {

int gaussian_radius(double sigma, double truncate) {
  return static_cast<int>(std::floor(truncate * sigma + 0.5));
}

std::vector<double> gaussian_weights(double sigma, int order, int radius) {
  const double variance = sigma * sigma;
  std::vector<double> weights;
  for (int x = -radius; x <= radius; ++x) weights.push_back(std::exp(-0.5 * x * x / variance));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (int x = -radius; x <= radius; ++x) {
    const double slope = x / variance;
    const double factor = order == 0 ? 1 : order == 1 ? slope : slope * slope - 1 / variance;
    weights[x + radius] *= factor / total;
  }
  return weights;
}

}  // namespace etendue::filters
