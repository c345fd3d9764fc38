// Choosing the orders, the regularisation and the stamps to trust, by how well each choice
// predicts stamps that were left out of the fit.
#pragma once

#include "subtract/solver.hpp"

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
                           std::span<const Terms> frame);

/// With the choices that were made before.
Selection solve_again(Solver& solver, Selection earlier);

/// The highest order of polynomial, up to `wanted`, that values at `known` determine at `frame`.
int supported_order(std::span<const Terms> known, std::span<const Terms> frame, int wanted);

/// Least squares for a polynomial, given each term's value and the polynomial's at some places.
std::vector<double> fit_polynomial(std::span<const Terms> places, std::span<const double> values,
                                   int order);

}  // namespace etendue::subtraction
