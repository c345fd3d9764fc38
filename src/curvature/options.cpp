#include "curvature/options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "etendue/error.hpp"
#include "filters/missing/rule.hpp"
#include "filters/separable/gaussian.hpp"

namespace etendue {
namespace {

std::vector<CurvatureKind> kinds_named(std::string_view given) {
  using enum CurvatureKind;
  std::string name = lower_case(trim(given));
  std::replace(name.begin(), name.end(), '-', '_');
  if (name == "gradient") return {dx, dy};
  if (name == "hessian") return {dxx, dxy, dyy};
  const auto* found = std::find(kCurvatureKindNames.begin(), kCurvatureKindNames.end(), name);
  if (found == kCurvatureKindNames.end()) {
    std::string names = fmt::format("{}", fmt::join(kCurvatureKindNames, ", "));
    std::replace(names.begin(), names.end(), '_', '-');
    throw ArgumentError(
        fmt::format("kind must be one of {}, gradient, hessian, not '{}'", names, given));
  }
  return {static_cast<CurvatureKind>(found - kCurvatureKindNames.begin())};
}

}  // namespace

Parameters parameters_of(CurvatureOptions& options) {
  return {
      {options.sigma,
       {"sigma", 0, "SIGMA", "Gaussian smoothing in pixels of the finer axis; 0 for none", 0,
        filters::kLargestSigma}},
      {options.spacing,
       {"spacing", 0, "SPACING", "Distance between pixels: one, or x,y", 1e-30, 1e30}},
      {options.height_scale,
       {"height_scale", 0, "HSCALE", "Height of a pixel value of 1", -1e30, 1e30}},
      {options.edge,
       {.name = "edge",
        .keyword = "EDGE",
        .help = "What smoothing sees outside the image",
        .choices = {"slope", "reflect", "zero"}}},
      {options.derivatives,
       {.name = "derivatives",
        .keyword = "DERIVS",
        .help = "Differences of the smoothed image, or the Gaussian's own",
        .choices = {"differences", "gaussian"}}},
      filters::missing_parameter(options.missing),
      filters::fill_parameter(options.fill),
  };
}

void validate(const CurvatureOptions& options) {
  check_ranges(options);
  if (options.spacing.empty() || options.spacing.size() > 2) {
    throw ArgumentError(fmt::format("spacing must be one number, or two for x and y, not {}",
                                    options.spacing.size()));
  }
  if (options.derivatives == CurvatureDerivatives::gaussian && options.sigma == 0) {
    throw ArgumentError("the derivatives of a Gaussian need its width: give a sigma");
  }
  for (const double spacing : options.spacing) {
    const double slope = std::abs(options.height_scale) / spacing;
    if (slope < 1e-35 || slope > 1e35) {
      throw ArgumentError(fmt::format(
          "height_scale over spacing must be from 1e-35 to 1e35 in size, not {}", slope));
    }
  }
}

std::vector<CurvatureKind> parse_curvature_kinds(const std::vector<std::string>& lists) {
  std::vector<CurvatureKind> kinds;
  for (const std::string& list : lists) {
    for (const std::string_view name : split(list, ',')) {
      if (name.empty()) continue;
      for (const CurvatureKind kind : kinds_named(name)) {
        if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) kinds.push_back(kind);
      }
    }
  }
  if (kinds.empty()) throw ArgumentError("kind must name at least one map, such as mean");
  return kinds;
}

}  // namespace etendue
