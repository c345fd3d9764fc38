// Polynomials in position, with terms in the order 1, X, Y, X^2, XY, Y^2, ...
#pragma once

#include <array>
#include <span>
#include <vector>

#include "etendue/image.hpp"

namespace etendue::filters {

inline constexpr int kMaxOrder = 3;

constexpr int terms_of(int order) {
  return (order + 1) * (order + 2) / 2;
}

/// The place of X^px Y^py.
constexpr int term_at(int px, int py) {
  return terms_of(px + py - 1) + py;
}

/// The lowest order that has at least this many terms.
constexpr int order_of(Index terms) {
  int order = 0;
  while (terms_of(order) < terms) ++order;
  return order;
}

struct Powers {
  int x = 0;
  int y = 0;
};

constexpr Powers powers_of(int term) {
  const int order = order_of(term + 1);
  const int y = term - terms_of(order - 1);
  return {order - y, y};
}

/// The place of the product of two terms.
constexpr int term_of_product(int a, int b) {
  return term_at(powers_of(a).x + powers_of(b).x, powers_of(a).y + powers_of(b).y);
}

/// Maps an axis of the frame to [-1, 1].
struct UnitAxis {
  explicit UnitAxis(Index size)
      : centre(static_cast<double>(size - 1) / 2), scale(size > 1 ? 1 / centre : 0) {}

  double operator()(Index pixel) const { return (static_cast<double>(pixel) - centre) * scale; }

  /// For a part of the axis that starts at `first`.
  UnitAxis from(Index first) const {
    UnitAxis part = *this;
    part.centre -= static_cast<double>(first);
    return part;
  }

  double centre;
  double scale;
};

/// Each term's value at one place, as far as the product of two polynomials needs.
using Terms = std::array<double, terms_of(2 * kMaxOrder)>;

inline Terms terms_at(double x, double y) {
  Terms terms{1};
  for (int order = 1; order <= 2 * kMaxOrder; ++order) {
    for (int py = 0; py < order; ++py) {
      terms[term_at(order - py, py)] = terms[term_at(order - py - 1, py)] * x;
    }
    terms[term_at(0, order)] = terms[term_at(0, order - 1)] * y;
  }
  return terms;
}

inline double evaluate(std::span<const double> coefficients, const Terms& terms) {
  double sum = 0;
  for (std::size_t t = 0; t < coefficients.size(); ++t) sum += coefficients[t] * terms[t];
  return sum;
}

/// The highest order of polynomial, up to `wanted`, that values at `known` determine at `frame`.
int supported_order(std::span<const Terms> known, std::span<const Terms> frame, int wanted);

/// Least squares for a polynomial, given each term's value and the polynomial's at some places.
std::vector<double> fit_polynomial(std::span<const Terms> places, std::span<const double> values,
                                   int order);

/// A polynomial of up to twice `kMaxOrder`, laid out to be taken a row at a time.
struct RowPolynomial {
  static constexpr int kPowers = 2 * kMaxOrder + 1;

  explicit RowPolynomial(std::span<const double> coefficients) : table(kPowers * kPowers) {
    for (int term = 0; term < std::ssize(coefficients); ++term)
      table[powers_of(term).y * kPowers + powers_of(term).x] = coefficients[term];
  }

  /// The coefficient of each power of X.
  std::array<double, kPowers> along(double y) const {
    std::array<double, kPowers> row{};
    for (int i = kPowers * kPowers - 1; i >= 0; --i)
      row[i % kPowers] = row[i % kPowers] * y + table[i];
    return row;
  }

  std::vector<double> table;  ///< [power of Y][power of X].
};

}  // namespace etendue::filters
