// Weighted least squares over stamps, with the kernel taken as constant across each one.
#pragma once

#include "subtract/stamps.hpp"

namespace etendue::subtraction {

/// The amount of one basis function that goes with one polynomial term.
struct Unknown {
  int term = 0;
  int function = 0;
};

/// [term][function]; zero for what is not an unknown.
using Solution = std::vector<double>;

/// How one set of unknowns does on the stamps.
struct Trial {
  std::vector<Solution> solutions;       ///< Without each fold in turn.
  std::vector<double> chi2;              ///< Per pixel, for each stamp when it is left out.
  Solution solution = {};                ///< From every stamp.
  std::vector<double> fitted_chi2 = {};  ///< Under that.
};

class Solver {
 public:
  /// Stamps are dealt into this many folds, and each fold is left out in turn.
  static constexpr Index kFolds = 5;

  /// What a solver holds, with one system being solved.
  static Index memory_needed(Index functions, Index stamps, int order);

  /// `products` is from `stamp_products`. The stamps must outlive the solver.
  Solver(const Job& job, const Basis& basis, std::span<const Stamp> stamps, Image<double> products,
         double flux_ratio);

  Index functions() const { return functions_; }
  std::span<const Stamp> stamps() const { return stamps_; }
  Index folds() const { return std::min(kFolds, std::ssize(stamps_)); }
  Index fold_of(Index stamp) const { return stamp % folds(); }

  /// The chi-squared per pixel that a stamp's stars would give if they were not subtracted.
  double signal(Index stamp) const;

  /// Gives each stamp a weight, for kernels of up to that order.
  void weigh(std::span<const double> weights, int order);

  /// A trial for each of `counts`, with that many of the unknowns: they share one factorisation.
  std::vector<Trial> cross_validate(std::span<const Unknown> unknowns,
                                    std::span<const Index> counts, double regularization) const;

  /// How many cross-validations of that size there are threads and memory for.
  Index trials_at_once(Index unknowns) const;
  const Job& job() const { return job_; }

 private:
  Image<double> factor(std::span<const Unknown> unknowns, double regularization, Index fold) const;
  Solution solution_of(const Image<double>& factor, std::span<const Unknown> unknowns) const;
  double chi2(Index stamp, const Solution& solution) const;

  const Job& job_;
  std::span<const Stamp> stamps_;
  Index functions_;
  double flux_ratio_;
  Image<double> roughness_;

  // A row for each stamp: the packed lower triangle of its normal matrix, with the goal last.
  Image<double> normals_;

  // Weighted sums of those, times each term: [fold left out, or none][term].
  Image<double> moments_;
  Index moment_terms_ = 0;
};

}  // namespace etendue::subtraction
