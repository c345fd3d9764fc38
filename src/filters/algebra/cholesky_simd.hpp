// Solving symmetric, positive definite systems of up to a few thousand unknowns.
#pragma once

#include <algorithm>
#include <vector>

#include "core/math.hpp"
#include "filters/algebra/algebra_simd.hpp"

namespace etendue::filters {

/// The lower triangle of a matrix, with a row below it for each right-hand side. It starts as
/// zeros.
class SymmetricSystem {
 public:
  /// A row's elements lie this far apart: so many rows are interleaved, to be taken as a vector.
  static constexpr Index kStep = kDoubleLanes;

  static Index bytes(Index size) { return 4 * (size + 3 * kStep) * (size + 3 * kStep); }

  SymmetricSystem(Index size, Index sides);

  Index size() const { return size_; }
  Index rows() const { return rows_; }
  double& at(Index i, Index j) { return values_.data()[place_of(i, j)]; }
  const double& at(Index i, Index j) const { return values_.data()[place_of(i, j)]; }

  /// Overwrites the triangle with its Cholesky factor L, and each side b with the solution of
  /// L y = b. False if the matrix is not positive definite.
  bool factorise();

  /// After that, the solution for the first side of the system that has only `count` unknowns.
  std::vector<double> solve(Index count) const;

 private:
  Index place_of(Index i, Index j) const {
    const Index block = i / kStep;
    const Index growing = std::min(block, ceil_div(size_, kStep));  // Each is kStep longer.
    const Index before = growing * (growing + 1) / 2 + (block - growing) * growing;
    return (before * kStep + j) * kStep + i % kStep;
  }

  Index size_;
  Index rows_;
  Image<double> values_;
};

}  // namespace etendue::filters
