// The extremes and the sum of every pixel of a source.
#pragma once

#include <limits>

#include "core/job.hpp"
#include "etendue/stream.hpp"

namespace etendue::filters {

/// Of the finite pixels; NaN is counted. With no finite pixel, `min` exceeds `max`.
struct PixelSummary {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;
  Index nan_count = 0;
};

PixelSummary summarise(const Job& job, const Source& source);

}  // namespace etendue::filters
