#include "subtract/fit/attempt.hpp"

#include <fmt/format.h>

#include "etendue/error.hpp"

namespace etendue::subtraction {
namespace {

constexpr double kFailedResidualShare = 0.2;
constexpr double kPoorShareOfStars = 0.15;  // Of the bright ones, that do not subtract.
constexpr double kFailedShareOfStars = 0.4;
constexpr double kWidestScale = 3;  // Either way.
constexpr double kPoorQuality = 4;

// The typical star subtracts, so the kernel is not at fault.
std::string failed_stars(const Attempt& attempt) {
  return fmt::format(
      "{:.0f}% of the bright stars do not subtract, though the rest do: they may be saturated, "
      "on unmasked defects, or in a part of the frame that is misaligned",
      100 * attempt.verdict.failed);
}

}  // namespace

void require_success(const Attempt& attempt, std::string_view remedy) {
  if (!(attempt.verdict.residual_share < kFailedResidualShare)) {
    throw DataError(
        fmt::format("the fit failed: {:.0f}% of a typical star is left after subtraction; {}",
                    100 * attempt.verdict.residual_share, remedy));
  }
  if (!(attempt.verdict.failed < kFailedShareOfStars)) {
    throw DataError(fmt::format("the fit failed: {}", failed_stars(attempt)));
  }
  if (!(attempt.scale_range.first > 1 / kWidestScale &&
        attempt.scale_range.second < kWidestScale)) {
    throw DataError(fmt::format(
        "the fit failed: the kernel's sum is {:.2f} to {:.2f} times the stars' flux ratio; {}",
        attempt.scale_range.first, attempt.scale_range.second, remedy));
  }
}

void warn_of_few_stars(const Job& job, const Attempt& attempt, const SubtractOptions& options) {
  const Selection& selection = attempt.selection;
  const Index used = std::ssize(selection.weights) -
                     std::count(selection.weights.begin(), selection.weights.end(), 0.0);
  const int wanted = options.kernel_order.value_or(std::max(2, options.scale_order.value_or(0)));
  if (selection.supported_order < wanted) {
    job.warn(fmt::format(
        "too few stars ({}), or too poorly spread, for a kernel of order {}: the order is {}", used,
        wanted, selection.order));
  }
  if (attempt.centres.size() == 1)
    job.warn("with one star the fit cannot be checked, and its quality means little");
}

void warn_if_poor(const Job& job, const Attempt& attempt, double quality, std::string_view remedy) {
  if (attempt.verdict.residual_share > kPoorResidualShare) {
    job.warn(fmt::format("a poor fit: {:.0f}% of a typical star is left after subtraction; {}",
                         100 * attempt.verdict.residual_share, remedy));
  } else if (attempt.verdict.failed > kPoorShareOfStars) {
    job.warn(fmt::format("a poor fit: {}", failed_stars(attempt)));
  } else if (quality > kPoorQuality) {
    job.warn(fmt::format(
        "bright stars leave residuals of {:.1f} times the noise, which may pass for transients",
        std::sqrt(quality)));
  }
}

}  // namespace etendue::subtraction
