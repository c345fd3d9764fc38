// Noise that was smoothed, as by debayering. A sum over pixels varies more than they imply, and one
// frame cannot tell it from a crowd of faint stars.
#pragma once

#include "coadd/pair_difference.hpp"

namespace etendue::coaddition {

struct NoisyFrame {
  AlignedFrame aligned;  ///< With the noise that it shows alone, which may include stars.
  double fwhm;
  double enlargement;  ///< The side of its pixels, in the grid's.
  bool smoothed;
  double stated_sum_ratio;
};

struct FrameNoise {
  double noise;      ///< Of a pixel.
  double sum_ratio;  ///< A sum's variance over that of its pixels.
};

/// One for each frame, from their differences.
std::vector<FrameNoise> noises_of(std::span<const NoisyFrame> frames);

}  // namespace etendue::coaddition
