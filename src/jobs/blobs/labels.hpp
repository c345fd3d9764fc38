// An image of numbered cells, and the blobs that lie in each.
#pragma once

#include <map>

#include "etendue/blobs.hpp"
#include "etendue/io.hpp"
#include "jobs/volumes.hpp"

namespace etendue::jobs {

struct CellCount {
  Index label = 0;
  Index count = 0;
  Index pixels = 0;
};

class CellLabels {
 public:
  /// Throws `DataError` unless `labels` has one frame, some of the named axes of `image`, or the
  /// frames of all of it, of one of its channels or of one of its volumes.
  CellLabels(const ImageFile& labels, const ImageFile& image, const Volumes& volumes);

  struct Found {
    std::vector<Index> labels;     ///< Under each blob's pixel.
    std::vector<CellCount> cells;  ///< By rising label; also those with no blob, but not 0.
  };

  /// `frames` are those of the image that the blobs' z counts.
  Found look_up(std::span<const Blob> blobs, const std::vector<Index>& frames) const;

 private:
  const ImageFile& labels_;
  std::function<Index(Index)> frame_for_;
};

}  // namespace etendue::jobs
