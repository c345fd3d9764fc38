// The dense arithmetic of fits, in double. It is here, and not left to a header library,
// so that it runs on the widest vectors that the CPU has.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "etendue/image.hpp"

namespace etendue::filters {

/// Lengths given to these functions are multiples of this.
inline constexpr Index kDoubleLanes = 8;

/// `dot_products` is quickest if `a` has a multiple of this many rows.
inline constexpr int kRowsDottedAtOnce = 6;

/// out[i][j] = row i of `a` . row j of `b`.
void dot_products(View<const double> a, View<const double> b, View<double> out);

/// out[k] = sum over i of weights[i] * in[k + i * step], for k below `length`.
void weighted_sum(const double* in, Index step, std::span<const double> weights, Index length,
                  double* out);

/// out = a b. The width of `a` may be any.
void multiply(View<const double> a, View<const double> b, View<double> out);

/// Where element (i, j) of a symmetric matrix is, if its lower triangle is stored row after row.
constexpr Index packed(Index i, Index j) {
  return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
}

/// x M x for each of the two rows of `x`, which end in zeros after `size` elements. M is packed,
/// and `kDoubleLanes` values after it are read.
std::array<double, 2> quadratic_forms(const double* matrix, Index size, View<const double> x);

}  // namespace etendue::filters
