// Convolution with a kernel that varies over the image (Alard 2000, A&AS 144, 363).
// docs/subtract.md gives the definition.
#pragma once

#include <vector>

#include "etendue/execution.hpp"
#include "etendue/image.hpp"
#include "etendue/stream.hpp"

namespace etendue {

/// A kernel and a background that are polynomials in position. The terms are, in order,
/// 1, X, Y, X^2, XY, Y^2, X^3, X^2 Y, X Y^2, Y^3, where X and Y run from -1 at the first pixel of
/// the frame to 1 at the last.
struct VaryingKernel {
  int radius = 1;  ///< From 1 to 50.
  int order = 0;   ///< From 0 to 3, for 1, 3, 6 or 10 terms.

  /// [term][v + radius][u + radius]: the share of a pixel that goes u columns and v rows onward.
  std::vector<double> coefficients;

  /// Added after the convolution: none, or 1, 3, 6 or 10 terms.
  std::vector<double> background = {};

  /// The frame that the kernel was made for; 0 if it serves any.
  Index width = 0;
  Index height = 0;
};

/// Writes each frame of `image` under `kernel`, or, given `subtract_from`, that minus it. A pixel
/// whose kernel reaches NaN, infinity or past the edge is NaN. Returns where the work ran.
Device convolve(const Source& image, const VaryingKernel& kernel, Sink& result,
                const Source* subtract_from = nullptr, const Execution& execution = {});

}  // namespace etendue
