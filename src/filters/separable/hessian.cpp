#include "filters/separable/hessian.hpp"

#include <cmath>
#include <numeric>

#include "filters/separable/gaussian.hpp"

namespace etendue::filters {

std::vector<double> exact_weights(double sigma, int order) {
  constexpr double kNarrowest = 0.2;  // Its neighbours weigh four millionths.
  sigma = std::max(sigma, kNarrowest);
  const int radius = gaussian_radius(sigma);
  std::vector<double> smooth = gaussian_weights(sigma, 0, radius);
  if (order == 0) return smooth;
  std::vector<double> weights = gaussian_weights(sigma, order, radius);
  const double leak = order == 2 ? std::accumulate(weights.begin(), weights.end(), 0.0) : 0;
  double gain = 0;
  for (int x = -radius; x <= radius; ++x) {
    weights[x + radius] -= leak * smooth[x + radius];
    gain += weights[x + radius] * (order == 2 ? 0.5 * x * x : x);
  }
  for (double& weight : weights) weight /= gain;
  return weights;
}

std::vector<double> weights_in_length(double sigma, double aspect, int order) {
  std::vector<double> weights = exact_weights(sigma * aspect, order);
  for (double& weight : weights) weight *= std::pow(aspect, order);
  return weights;
}

Hessian::Hessian(double scale, double aspect)
    : sigma(scale),
      xx(exact_weights(scale, 2), weights_in_length(scale, aspect, 0)),
      xy(exact_weights(scale, 1), weights_in_length(scale, aspect, 1)),
      yy(exact_weights(scale, 0), weights_in_length(scale, aspect, 2)) {}

}  // namespace etendue::filters
