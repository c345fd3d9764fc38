#include "filters/algebra/polynomial.hpp"

#include <optional>

#include "filters/algebra/cholesky_simd.hpp"

namespace etendue::filters {
namespace {

// The factor of the normal matrix of a polynomial, with a row below it for each of `right`.
// Empty if the places do not determine the polynomial.
std::optional<SymmetricSystem> polynomial_factor(std::span<const Terms> places, int order,
                                                 std::span<const Terms> right) {
  const int terms = terms_of(order);
  std::array<std::array<double, terms_of(kMaxOrder)>, terms_of(kMaxOrder)> sums{};
  for (const Terms& place : places) {
    for (int i = 0; i < terms; ++i) {
      for (int j = 0; j <= i; ++j) sums[i][j] += place[i] * place[j];
    }
  }
  SymmetricSystem system(terms, std::ssize(right));
  for (int i = 0; i < terms; ++i) {
    for (int j = 0; j <= i; ++j) system.at(i, j) = sums[i][j];
    for (Index k = 0; k < std::ssize(right); ++k) system.at(terms + k, i) = right[k][i];
  }
  return system.factorise() ? std::optional(std::move(system)) : std::nullopt;
}

}  // namespace

int supported_order(std::span<const Terms> known, std::span<const Terms> frame, int wanted) {
  constexpr double kPlacesPerTerm = 2.5;
  constexpr double kMostLeverage = 10;  // The polynomial's variance over that of one value.
  for (int order = wanted; order > 0; --order) {
    const int terms = terms_of(order);
    if (static_cast<double>(known.size()) < kPlacesPerTerm * terms) continue;
    const auto factor = polynomial_factor(known, order, frame);
    bool determined = factor.has_value();
    for (Index k = terms; determined && k < factor->rows(); ++k) {
      double leverage = 0;
      for (int j = 0; j < terms; ++j) leverage += factor->at(k, j) * factor->at(k, j);
      determined = leverage < kMostLeverage;
    }
    if (determined) return order;
  }
  return 0;
}

std::vector<double> fit_polynomial(std::span<const Terms> places, std::span<const double> values,
                                   int order) {
  Terms right{};
  for (std::size_t k = 0; k < places.size(); ++k) {
    for (int i = 0; i < terms_of(order); ++i) right[i] += places[k][i] * values[k];
  }
  const auto factor = polynomial_factor(places, order, {&right, 1});
  return factor ? factor->solve(terms_of(order)) : std::vector<double>{0};
}

}  // namespace etendue::filters
