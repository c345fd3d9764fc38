// Cosmic rays and hot pixels: what falls off far faster than a star, in one exposure alone.
#pragma once

#include "filters/exposure/exposure.hpp"

namespace etendue::filters {

/// Whether the highest pixel by the middle is such. Light under it can only make it smoother.
bool is_hit_at_middle(const Cutout& image, const ExposureModel& model);

struct Hit {
  Pixel at;      ///< From the middle.
  float excess;  ///< Over its neighbours.

  bool is_by_middle() const { return std::max(std::abs(at.x), std::abs(at.y)) <= 1; }
};

/// A square of an exposure, and what takes its units to some common ones.
struct ScaledCutout {
  const Cutout& image;
  const ExposureModel& model;
  double scale = 1;
};

/// Those of `own`, which is about the same place as `other`.
std::vector<Hit> find_hits(const ScaledCutout& own, const ScaledCutout& other);

void remove_hits(std::span<const Hit> hits, Cutout& image);

}  // namespace etendue::filters
