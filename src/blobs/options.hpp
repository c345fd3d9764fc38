// The parameter table of `blobs`.
#pragma once

#include <array>

#include "core/parameters.hpp"
#include "etendue/blobs.hpp"

namespace etendue {

Parameters parameters_of(BlobOptions& options);

/// Throws `ArgumentError`.
void validate(const BlobOptions& options);

inline bool has_automatic_threshold(const BlobOptions& options) {
  return !options.threshold && !options.threshold_rel;
}

namespace spots {

/// Scales below this are taken to be a search for single pixels.
inline constexpr double kScaleOfPixel = 0.75;

inline bool drops_hot_pixels(const BlobOptions& options) {
  return has_automatic_threshold(options) && options.min_sigma >= kScaleOfPixel;
}

/// A sigma along each of x, y and z. In an image the last is 0.
using Widths = std::array<double, 3>;

/// Of each scale. Throws `ArgumentError`.
std::vector<Widths> scale_widths(const BlobOptions& options);

}  // namespace spots
}  // namespace etendue
