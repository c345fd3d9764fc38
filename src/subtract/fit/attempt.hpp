// The fit at one radius, and what the user is told of it.
#pragma once

#include "subtract/fit/residuals.hpp"

namespace etendue::subtraction {

/// Of a typical star.
inline constexpr double kPoorResidualShare = 0.05;

struct Attempt {
  VaryingKernel kernel;
  Selection selection;
  std::vector<filters::Pixel> centres;
  /// The brighter half, each under a kernel fitted without it.
  std::vector<StampResiduals> on_stars;
  std::vector<StampResiduals> as_fitted;  ///< The first few, under the kernel itself.
  double sky_factor = 1;
  std::pair<double, double> scale_range;  ///< Of the kernel's sum over that expected.
  Verdict verdict;
  Device device;
};

/// Throws `DataError` if it has failed. `remedy` ends the message.
void require_success(const Attempt& attempt, std::string_view remedy);

void warn_of_few_stars(const Job& job, const Attempt& attempt, const SubtractOptions& options);
void warn_if_poor(const Job& job, const Attempt& attempt, double quality, std::string_view remedy);

}  // namespace etendue::subtraction
