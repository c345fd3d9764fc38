// The difference of two aligned frames in patches, which has their noise and few of their stars.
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

struct DifferencePatch {
  filters::Cutout pixels;
  /// 1 on blank sky, or on a crowd's darker half, and 0 on stars, hits and missing pixels. It falls
  /// smoothly, as an edge would make ripples of its own.
  filters::Cutout blankness;
};

/// In units of the noise that the frames' own implies. `match_seeing` fits and takes off what is
/// left of the stars, and needs frames whose noise was smoothed alike.
std::vector<DifferencePatch> difference_of(const Job& job, const AlignedFrame& one,
                                           const AlignedFrame& other, bool match_seeing);

}  // namespace etendue::coaddition
