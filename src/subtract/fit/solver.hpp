// Weighted least squares over stamps, with the kernel taken as constant across each one.
#pragma once

#include "filters/algebra/cholesky_simd.hpp"
#include "subtract/fit/stamps.hpp"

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
  std::vector<double> chi2 = {};         ///< Per pixel, for each stamp when it is left out.
  Solution solution = {};                ///< From every stamp.
  std::vector<double> fitted_chi2 = {};  ///< Under that.
};

class Solver {
 public:
  /// Stamps are dealt into this many folds, and each fold is left out in turn.
  static constexpr Index kFolds = 5;

  /// What a solver holds, with one system being solved.
  static Index memory_needed(Index functions, Index stamps, int order);

  /// `normals` is from `stamp_normals`. The basis's `roughness` and the stamps must outlive it.
  Solver(const Job& job, View<const double> roughness, std::span<const Stamp> stamps,
         Image<double> normals, double flux_ratio);

  Index functions() const { return functions_; }
  std::span<const Stamp> stamps() const { return stamps_; }
  Index folds() const { return std::min(kFolds, std::ssize(stamps_)); }
  Index fold_of(Index stamp) const { return stamp % folds(); }

  /// The chi-squared per pixel that a stamp's stars would give if they were not subtracted.
  double signal(Index stamp) const;

  /// Gives each stamp a weight, for kernels of up to that order.
  void weigh(std::span<const double> weights, int order);

  /// [count][regularisation]: a trial with that many of the unknowns, as yet without its
  /// chi-squared. Those of one regularisation share a factorisation.
  std::vector<Trial> solve(std::span<const Unknown> unknowns, std::span<const Index> counts,
                           std::span<const double> regularizations) const;

  /// Gives each trial its chi-squared, unless it has it.
  void cross_validate(std::span<Trial> trials) const;

  /// How well the terms of the next order explain what `solution` leaves, over what chance would
  /// give. This is Rao's score test, which needs no fit of that order.
  double need_of_next_order(const Solution& solution, std::span<const double> weights,
                            double regularization) const;

  /// How many cross-validations of that size there are threads and memory for.
  Index trials_at_once(Index unknowns) const;

 private:
  filters::SymmetricSystem factor(std::span<const Unknown> unknowns, double regularization,
                                  Index fold) const;
  Solution solution_of(const filters::SymmetricSystem& factor,
                       std::span<const Unknown> unknowns) const;
  std::vector<double> gradient(const Solution& solution, Index stamp) const;

  const Job& job_;
  std::span<const Stamp> stamps_;
  Index functions_;
  double flux_ratio_;
  View<const double> roughness_;
  Image<double> normals_;

  // Weighted sums of those, times each term: [fold left out, or none][term].
  Image<double> moments_;
  Index moment_terms_ = 0;
};

}  // namespace etendue::subtraction
