// The fits of all the blobs of a frame or a volume.
#pragma once

#include "blobs/noise/patched_image.hpp"
#include "etendue/blobs.hpp"

namespace etendue::spots {

struct FitInput {
  const Source& image;
  Rows planes;                  ///< The frames that the blobs lie in.
  double saturation;            ///< Pixels from this value on are left out.
  std::array<bool, 3> blurred;  ///< As `Noise` gives it.
  const PatchedImage* lone;     ///< Its patched pixels may be hot. Null if none are.
};

/// Sets the blobs' refined values too. Their responses are in pixel values.
std::vector<BlobFit> fit_blobs(const Job& job, const FitInput& input, std::vector<Blob>& blobs);

}  // namespace etendue::spots
