// The walk through a tile's scale space.
#pragma once

#include <deque>

#include "blobs/sieve.hpp"
#include "engine/operation.hpp"

namespace etendue::spots {

/// What the workers share. The operation has one input: the image, mirrored by `reach`. For a
/// volume it has one frame, and a tile is its rows in every plane.
struct Search {
  Index reach() const {
    return std::max<Index>(scales.back().filter.radius, Form::kRoughRadius) + kPlaneBorder;
  }
  Index reach_z() const { return scales.back().radius_z(); }
  Sieve& sieve(Index frame) { return sieves.at(frame - first_frame); }

  /// The job's progress for so many pixels at one scale.
  double progress(Index pixels) const {
    return static_cast<double>(pixels) / static_cast<double>(scales.size());
  }

  const BlobOptions& options;
  Shape shape;  ///< Of one frame, or of the volume.
  std::vector<Scale> scales = {};
  engine::Input input = {};

  Index first_frame = 0;
  std::deque<Sieve> sieves = {};  ///< For that frame and on. Each gets every peak of its frame.
  std::atomic<bool> met_missing = false;
};

/// About what a scale costs one thread for each pixel.
inline double seconds_of(const Scale& scale) {
  constexpr double kSecondsAcrossPlanes = 2e-10;
  if (!scale.blur) return filter_seconds(scale.filter);
  return filter_seconds(scale.filter) + filter_seconds(*scale.blur) +
         kSecondsAcrossPlanes * static_cast<double>(scale.radius_z() + 1);
}

/// Fills plane `scale % 3` for each scale, and searches a scale once the next is there too.
template <class Fill, class Find>
void walk_scales(Index scales, const Fill& fill, const Find& find) {
  fill(0);
  for (Index scale = 0; scale < scales; ++scale) {
    if (scale + 1 < scales) fill(scale + 1);
    find(scale);
  }
}

engine::Method cpu_search(Search& search, const Job& job);
engine::Method gpu_search(Search& search, const Job& job);

}  // namespace etendue::spots
