// Noise that was smoothed, as by debayering. A sum over pixels varies more than they imply, and one
// frame cannot tell it from a crowd of faint stars.
#pragma once

#include "coadd/pair_difference.hpp"

namespace etendue::coaddition {

struct SmoothedNoise {
  double most = INFINITY;  ///< What a frame's noise was measured to be beyond this is stars.
  double sum_ratio =
      1;  ///< A sum's variance over that of its pixels; NaN if they overlap too little.
};

SmoothedNoise smoothed_noise_of(const Job& job, AlignedFrame one, AlignedFrame other);

}  // namespace etendue::coaddition
