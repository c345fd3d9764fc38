#include "subtract/fit/basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/math.hpp"
#include "filters/algebra/algebra_simd.hpp"
#include "filters/separable/gaussian.hpp"

namespace etendue::subtraction {

using namespace filters;

Basis Basis::gaussian(int radius, double width, bool elongated) {
  Basis basis(radius);
  basis.add_gaussian(width, 4);
  basis.add_gaussian(std::min(width / 2, 0.7), 6);   // Near enough a delta, for equal seeing.
  basis.add_gaussian(width * 2, elongated ? 6 : 2);  // Long, thin wings need the higher degree.
  basis.find_shares();
  return basis;
}

Basis Basis::delta(int radius) {
  Basis basis(radius);
  const auto side = static_cast<int>(basis.side());
  basis.filters_.resize(side * side);
  for (int i = 0; i < side; ++i) basis.filters_[i * side + i] = 1;
  for (int i = 0; i < side * side; ++i) basis.functions_.push_back({i % side, i / side});
  std::swap(basis.functions_.front(), basis.functions_[side * side / 2]);
  basis.find_shares();
  return basis;
}

// Powers of the offset would be nearly parallel; orthogonal polynomials span the same functions.
void Basis::add_gaussian(double sigma, int degree) {
  const auto first = static_cast<int>(filter_count());
  const int highest = std::min(degree, 2 * radius_);
  std::vector<double> next = filters::gaussian_weights(sigma, 0, radius_);
  const auto dot = [&](std::span<const double> other) {
    return std::inner_product(next.begin(), next.end(), other.begin(), 0.0);
  };
  const double length = std::sqrt(dot(next));
  for (int power = 0; power <= highest; ++power) {
    for (int lower = 0; lower < power; ++lower) {
      const std::span<const double> other = filter(first + lower);
      const double overlap = dot(other) / (length * length);
      for (Index i = 0; i < side(); ++i) next[i] -= overlap * other[i];
    }
    const double scale = length / std::sqrt(dot(next));
    for (Index i = 0; i < side(); ++i) {
      filters_.push_back(next[i] * scale);
      next[i] = filters_.back() * static_cast<double>(i - radius_);
    }
  }
  for (int term = 0; term < terms_of(degree); ++term) {
    const Powers power = powers_of(term);
    if (std::max(power.x, power.y) <= highest)
      functions_.push_back({first + power.x, first + power.y});
  }
}

void Basis::find_shares() {
  const auto sum = [&](int i) { return std::accumulate(filter(i).begin(), filter(i).end(), 0.0); };
  for (const Powers function : functions_) shares_.push_back(sum(function.x) * sum(function.y));
  shares_.front() = 0;
}

std::vector<double> Basis::kernel(std::span<const double> unknowns) const {
  const double given_up = std::inner_product(shares_.begin(), shares_.end(), unknowns.begin(), 0.0);
  std::vector<double> pixels(side() * side());
  for (Index i = 0; i < size(); ++i) {
    const std::span<const double> across = filter(functions_[i].x);
    for (Index v = 0; v < side(); ++v) {
      const double amount = (unknowns[i] - (i == 0 ? given_up : 0)) * filter(functions_[i].y)[v];
      if (amount == 0) continue;
      for (Index u = 0; u < side(); ++u) pixels[v * side() + u] += amount * across[u];
    }
  }
  return pixels;
}

Image<double> Basis::roughness() const {
  const Index wide = side() + 2;  // The kernel is zero beyond its edge, and a step there is rough.
  Image<double> laplacians(round_up(wide * wide, kDoubleLanes), size());
  std::fill_n(laplacians.data(), laplacians.size(), 0.0);
  for (Index i = 0; i < size(); ++i) {
    std::vector<double> unknowns(size());
    unknowns[i] = 1;
    const std::vector<double> pixels = kernel(unknowns);
    for (Index k = 0; k < std::ssize(pixels); ++k) {
      double* at = laplacians.row(i) + (k / side() + 1) * wide + k % side() + 1;
      *at -= 4 * pixels[k];
      for (const Index step : {Index{-1}, Index{1}, -wide, wide}) at[step] += pixels[k];
    }
  }
  Image<double> form(size(), size());
  dot_products(laplacians.view(), laplacians.view(), form.view());
  return form;
}

}  // namespace etendue::subtraction
