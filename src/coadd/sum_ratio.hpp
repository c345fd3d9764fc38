// Noise that was smoothed, as by debayering: a sum over pixels varies more than they imply.
#pragma once

#include "filters/exposure/cutout.hpp"

namespace etendue::coaddition {

/// A frame on the grid. `scale` is its units for one of the grid's, and `noise` is in the grid's.
struct AlignedFrame {
  const Source& image;
  std::span<const double> sky;
  double scale;
  double noise;
};

/// A sum's variance over that which `noise` implies, from the ripples in the difference of
/// two frames, which has no faint stars. NaN if they overlap too little.
double sum_ratio_of(const Job& job, const AlignedFrame& one, const AlignedFrame& other);

}  // namespace etendue::coaddition
