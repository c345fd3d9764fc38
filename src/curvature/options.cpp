#include "curvature/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue {
namespace {

constexpr double kLargestSigma = 1000;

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
       {"sigma", 0, "SIGMA", "Gaussian smoothing in pixels; 0 for none", 0, kLargestSigma}},
      {options.spacing,
       {"spacing", 0, "SPACING", "Distance between pixels: one, or x,y", 1e-30, 1e30}},
      {options.height_scale,
       {"height_scale", 0, "HSCALE", "Height of a pixel value of 1", -1e30, 1e30}},
      {options.edge,
       {.name = "edge",
        .keyword = "EDGE",
        .help = "What smoothing sees outside the image",
        .choices = {"slope", "reflect", "zero"}}},
  };
}

Parameters parameters_of(BlobOptions& options) {
  return {
      {options.min_sigma,
       {"min_sigma", 0, "MINSIGMA", "Smallest scale in pixels", 0.25, kLargestSigma}},
      {options.max_sigma,
       {"max_sigma", 0, "MAXSIGMA", "Largest scale in pixels", 0.25, kLargestSigma}},
      {options.num_sigma,
       {"num_sigma", 0, "NUMSIGMA", "Scales; default 10, or 3 an octave if automatic", 1, 1000}},
      {options.log_scale, {"log_scale", 0, "LOGSCALE", "Space the scales by equal ratios"}},
      {options.threshold,
       {"threshold", 0, "THRESH", "Least response; from the noise if not given", 0}},
      {options.threshold_rel,
       {"threshold_rel", 0, "THRESREL", "Least response, as a part of the strongest", 0, 1}},
      {options.snr, {"snr", 0, "SNR", "Automatic threshold, in units of the noise", 1, 1e6}},
      {options.overlap,
       {"overlap", 0, "OVERLAP", "Part of the smaller blob that two may share", 0, 1}},
      {options.keep,
       {.name = "keep",
        .keyword = "KEEP",
        .help = "Which of two overlapping blobs stays",
        .choices = {"larger", "stronger"}}},
      {options.exclude_border,
       {"exclude_border", 0, "BORDER", "Drop blobs this near the edge, in pixels", 0, 1e9}},
      {options.method,
       {.name = "method",
        .keyword = "METHOD",
        .help = "Every peak of the LoG, or only caps",
        .choices = {"log", "curvature"}}},
      {options.polarity,
       {.name = "polarity",
        .keyword = "POLARITY",
        .help = "Which blobs to find",
        .choices = {"bright", "dark", "both"}}},
      {options.full_scale,
       {"full_scale", 0, "FULLSCAL", "Pixel value that counts as 1", 1e-30, 1e30}},
  };
}

void validate(const CurvatureOptions& options) {
  check_ranges(options);
  if (options.spacing.empty() || options.spacing.size() > 2) {
    throw ArgumentError(fmt::format("spacing must be one number, or two for x and y, not {}",
                                    options.spacing.size()));
  }
  for (const double spacing : options.spacing) {
    const double slope = std::abs(options.height_scale) / spacing;
    if (slope < 1e-35 || slope > 1e35) {
      throw ArgumentError(fmt::format(
          "height_scale over spacing must be from 1e-35 to 1e35 in size, not {}", slope));
    }
  }
}

void validate(const BlobOptions& options) {
  check_ranges(options);
  if (options.min_sigma > options.max_sigma) {
    throw ArgumentError(fmt::format("min_sigma ({}) must not exceed max_sigma ({})",
                                    options.min_sigma, options.max_sigma));
  }
}

std::vector<CurvatureKind> parse_curvature_kinds(const std::vector<std::string>& lists) {
  std::vector<CurvatureKind> kinds;
  for (const std::string& list : lists) {
    std::istringstream names(list);
    for (std::string name; std::getline(names, name, ',');) {
      for (const CurvatureKind kind : kinds_named(name)) {
        if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) kinds.push_back(kind);
      }
    }
  }
  if (kinds.empty()) throw ArgumentError("kind must name at least one map, such as mean");
  return kinds;
}

std::vector<double> blob_scales(const BlobOptions& options) {
  validate(options);
  const double first = options.min_sigma;
  const double last = options.max_sigma;
  if (options.num_sigma == 1 || first == last) return {first};
  // A faint spot halfway between two scales far apart would be lost in the noise.
  const bool by_octaves = !options.num_sigma && has_automatic_threshold(options);
  const int steps = by_octaves ? static_cast<int>(std::ceil(3 * std::log2(last / first)))
                               : options.num_sigma.value_or(10) - 1;
  const bool geometric = by_octaves || options.log_scale;
  std::vector<double> sigmas(steps + 1, last);
  for (int i = 0; i < steps; ++i) {
    sigmas[i] = geometric ? first * std::pow(last / first, static_cast<double>(i) / steps)
                          : first + i * ((last - first) / steps);
  }
  return sigmas;
}

}  // namespace etendue
