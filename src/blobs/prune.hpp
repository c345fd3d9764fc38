// The order of blobs, and the removal of those that overlap.
#pragma once

#include <vector>

#include "etendue/blobs.hpp"

namespace etendue::spots {

/// A blob so many times wider than another is its surroundings, and not its rival.
inline constexpr double kNestingRatio = 3;

/// Strongest first; equals go by z, y, x and sigma.
void sort_blobs(std::vector<Blob>& blobs);

struct Pruning {
  double overlap = 0.5;
  BlobKeep keep = BlobKeep::larger;
  bool nests = false;    ///< Blobs further apart in size than `kNestingRatio` never conflict.
  double drawn_out = 1;  ///< Balls are so many times longer along z than their scale says.
};

/// Blobs are discs of radius sqrt(2) sigma or balls of sqrt(3) sigma, and two conflict if they
/// share more than `overlap` of the smaller. In turn, each stays unless it conflicts with one that
/// has stayed. The turns go from first to last for `stronger`; for `larger`, by falling sigma and
/// then from last to first. `blobs` is sorted and keeps its order. With `larger`, bright and dark
/// ones never conflict.
void prune_blobs(std::vector<Blob>& blobs, const Pruning& rule);

// These two drop a blob if others explain half of its response, or so much that the rest is under
// its threshold. `blobs` is sorted.
using Threshold = std::function<double(const Blob&)>;

/// A spot is ringed by a response of the other sign, so the gap between bright spots looks like a
/// dark one.
void drop_gaps(std::vector<Blob>& blobs, const Shape& shape, const Threshold& threshold);

/// A group of spots looks like a large blob, and noise on top of a large one like a spot.
void drop_groups(std::vector<Blob>& blobs, const Shape& shape, const Threshold& threshold);

}  // namespace etendue::spots
