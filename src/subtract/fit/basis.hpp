// The functions that a kernel is made of. Each is a filter along x times a filter along y.
#pragma once

#include <span>
#include <vector>

#include "filters/algebra/polynomial.hpp"

namespace etendue::subtraction {

/// The fit's unknowns belong to function 0, whose sum is 1, and to each other function less as
/// much of function 0 as makes its sum 0. So the first alone carries the flux scale.
class Basis {
 public:
  /// Gaussians of about `width` pixels, of twice that and of at most half, times polynomials.
  static Basis gaussian(int radius, double width, bool elongated);
  static Basis delta(int radius);

  int radius() const { return radius_; }
  Index side() const { return 2 * radius_ + 1; }
  Index size() const { return std::ssize(functions_); }

  /// [filter][offset + radius].
  const std::vector<double>& filters() const { return filters_; }
  std::span<const double> filter(Index i) const {
    return std::span(filters_).subspan(i * side(), side());
  }
  Index filter_count() const { return std::ssize(filters_) / side(); }

  /// The two filters of each function.
  const std::vector<filters::Powers>& functions() const { return functions_; }

  /// How much of function 0 each function gives up.
  const std::vector<double>& shares() const { return shares_; }

  /// The kernel [v][u] that has these unknowns.
  std::vector<double> kernel(std::span<const double> unknowns) const;

  /// The quadratic form, over the unknowns, of the kernel's summed squared Laplacian.
  Image<double> roughness() const;

 private:
  explicit Basis(int radius) : radius_(radius) {}
  void add_gaussian(double sigma, int degree);
  void find_shares();

  int radius_;
  std::vector<double> filters_;
  std::vector<filters::Powers> functions_;
  std::vector<double> shares_;
};

}  // namespace etendue::subtraction
