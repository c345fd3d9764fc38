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

/// A sigma along each of x, y and z. In an image the last is 0.
using Widths = std::array<double, 3>;

/// Of each scale. Throws `ArgumentError`.
std::vector<Widths> scale_widths(const BlobOptions& options);

}  // namespace spots
}  // namespace etendue
