// Which blobs lie near each other.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "etendue/blobs.hpp"

namespace etendue::spots {

enum class Fate : std::uint8_t { undecided, stays, goes };

/// A blob as a disc, or in a volume as a ball.
struct Disc {
  std::int32_t x = 0;
  std::int32_t y = 0;
  std::int32_t z = 0;
  bool dark = false;
  Fate fate = Fate::undecided;
  double radius = 0;  ///< Along x.
  Index blob = 0;
};

/// Discs sorted into square cells of about two each, so that a row of cells is one run of memory.
/// There is at least one.
class DiscGrid {
 public:
  explicit DiscGrid(const std::vector<Blob>& blobs) : discs_(blobs.size()), places_(blobs.size()) {
    Index width = 1;
    Index height = 1;
    for (const Blob& blob : blobs) {
      width = std::max(width, blob.x + 1);
      height = std::max(height, blob.y + 1);
    }
    side_ = 1 + static_cast<Index>(
                    std::sqrt(2 * static_cast<double>(width * height) / std::ssize(blobs)));
    columns_ = width / side_ + 1;
    rows_ = height / side_ + 1;
    const auto cell = [&](const Blob& blob) { return blob.y / side_ * columns_ + blob.x / side_; };
    starts_.resize(columns_ * rows_ + 1);
    for (const Blob& blob : blobs) ++starts_[cell(blob)];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (std::size_t i = 0; i < blobs.size(); ++i) {
      const Blob& blob = blobs[i];
      places_[i] = --starts_[cell(blob)];
      discs_[places_[i]] = {.x = static_cast<std::int32_t>(blob.x),
                            .y = static_cast<std::int32_t>(blob.y),
                            .z = static_cast<std::int32_t>(blob.z),
                            .dark = blob.response < 0,
                            .radius = std::sqrt(blob.sigma_z > 0 ? 3 : 2) * blob.sigma,
                            .blob = static_cast<Index>(i)};
      tallest_ = std::max(tallest_, blob.sigma_y / blob.sigma);
    }
  }

  Disc& disc_of(Index blob) { return discs_[places_[blob]]; }

  /// Until it returns true, calls `visit` for each disc within so many `radii`, and some others.
  template <class Visit>
  bool any_near(const Disc& centre, double radii, const Visit& visit) {
    const auto reach = static_cast<Index>(radii * centre.radius * tallest_);
    const Index left = std::max<Index>(centre.x - reach, 0) / side_;
    const Index right = std::min((centre.x + reach) / side_, columns_ - 1);
    const Index bottom = std::min((centre.y + reach) / side_, rows_ - 1);
    for (Index row = std::max<Index>(centre.y - reach, 0) / side_; row <= bottom; ++row) {
      const Index* starts = &starts_[row * columns_];
      if (std::any_of(discs_.begin() + starts[left], discs_.begin() + starts[right + 1], visit)) {
        return true;
      }
    }
    return false;
  }

 private:
  std::vector<Disc> discs_;
  std::vector<Index> places_;
  std::vector<Index> starts_;
  Index side_ = 1;
  Index columns_ = 1;
  Index rows_ = 1;
  double tallest_ = 1;  // Of the ratios of height to width.
};

}  // namespace etendue::spots
