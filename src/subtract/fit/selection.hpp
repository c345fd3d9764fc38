// Choosing the orders, the regularisation and the stamps to trust, by how well each choice
// predicts stamps that were left out of the fit.
#pragma once

#include "subtract/fit/solver.hpp"

namespace etendue::subtraction {

struct Selection {
  int order = 0;
  int scale_order = 0;
  int supported_order = 0;  ///< The highest that the number and places of the stamps allow.
  double regularization = 0;
  std::vector<double> weights;  ///< For each stamp; 0 if it is clipped.
  Trial trial;
};

/// The highest order that the options ask to have tried.
int highest_order(const SubtractOptions& options);

/// `frame` samples the places where the kernel will be used.
Selection select_and_solve(Solver& solver, const SubtractOptions& options,
                           std::span<const filters::Terms> frame);

/// With the choices that were made before.
Selection solve_again(Solver& solver, Selection earlier);

}  // namespace etendue::subtraction
