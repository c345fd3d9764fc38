// The fits of all the blobs of a frame or a volume.
#pragma once

#include "core/rows.hpp"
#include "etendue/blobs.hpp"

namespace etendue::spots {

/// Sets the blobs' refined values too. Their responses are in pixel values. `planes` are the frames
/// of `image` that they lie in, and pixels from `saturation` on are left out. `blurred` is
/// `Noise::blurred`.
std::vector<BlobFit> fit_blobs(const Job& job, const Source& image, Rows planes, double saturation,
                               std::array<bool, 3> blurred, std::vector<Blob>& blobs);

}  // namespace etendue::spots
