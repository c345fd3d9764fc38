// The derivatives of a Gaussian, as filters.
#pragma once

#include "filters/separable/separable.hpp"

namespace etendue::filters {

/// As `gaussian_weights`, but each gives exactly the derivative of a quadratic, and so the second
/// gives nothing for a level or a slope. Sampled and cut off as they are, the plain weights would
/// pass a thousandth of the level. As sigma shrinks they become differences of three pixels.
std::vector<double> exact_weights(double sigma, int order);

struct Hessian {
  /// Along y the Gaussian is `aspect` times as wide, and a step counts as 1 / `aspect`.
  explicit Hessian(double scale, double aspect = 1);

  double sigma;
  Separable xx;
  Separable xy;
  Separable yy;
};

/// `exact_weights` for an axis on which the Gaussian is `aspect` times as wide as `sigma`, because
/// its steps are that many times shorter.
std::vector<double> weights_in_length(double sigma, double aspect, int order);

}  // namespace etendue::filters
