// An image as a height map, and where it is curved. docs/curvature.md gives the definitions.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "etendue/blobs.hpp"
#include "etendue/execution.hpp"
#include "etendue/image.hpp"
#include "etendue/missing.hpp"
#include "etendue/stream.hpp"

namespace etendue {

/// Curvatures are in inverse units of the spacing, and are negative on a bright peak.
enum class CurvatureKind {
  mean,
  gaussian,
  k_max,
  k_min,
  direction,            ///< Of `k_max`: radians from +x towards +y, in [-pi/2, pi/2].
  shape_index,          ///< Of the Hessian, as in scikit-image: 1 on a cap, -1 in a cup.
  surface_shape_index,  ///< Of `k_max` and `k_min` (Koenderink & van Doorn 1992).
  dx,
  dy,
  dxx,
  dxy,
  dyy,
};

/// What smoothing takes to lie outside the image.
enum class CurvatureEdge {
  slope,    ///< The image turned about its outermost pixel, so that a plane stays a plane.
  reflect,  ///< b a | a b
  zero,
};

enum class CurvatureDerivatives {
  differences,  ///< Central ones of the smoothed image, as NumPy's `gradient` takes them.
  gaussian,     ///< Those of the Gaussian itself, which blur no further. They need a `sigma`.
};

struct CurvatureOptions {
  /// Of the Gaussian that smooths the image, in pixels along the axis of the finer spacing. It is
  /// round in length.
  double sigma = 0;
  std::vector<double> spacing = {1};  ///< Between pixels: one length, or x and y.
  double height_scale = 1;            ///< The height of a pixel value of 1, in the same unit.
  CurvatureEdge edge = CurvatureEdge::slope;
  std::optional<double> missing = {};  ///< See missing.hpp.
  int fill = kDefaultFill;
  CurvatureDerivatives derivatives = CurvatureDerivatives::differences;
};

/// The maps to make, and where each goes. Each sink has the image's shape.
using CurvatureOutputs = std::map<CurvatureKind, Sink*>;

struct CurvatureSummary {
  Device device;  ///< Where the work ran.
};

/// Makes all the maps of each frame in one pass.
CurvatureSummary curvature(const Source& image, const CurvatureOutputs& outputs,
                           const CurvatureOptions& options = {}, const Execution& execution = {});

/// One map of an image in memory.
Image<float> curvature(ConstAnyView image, CurvatureKind kind = CurvatureKind::mean,
                       const CurvatureOptions& options = {}, const Execution& execution = {});

}  // namespace etendue
