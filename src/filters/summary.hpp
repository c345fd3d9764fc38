// The extremes and the sum of every pixel of a source.
#pragma once

#include <limits>

#include "core/job.hpp"
#include "etendue/stream.hpp"

namespace etendue::filters {

/// NaN is counted and otherwise left out. With no other pixel, `min` exceeds `max`.
struct PixelSummary {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;
  Index nan_count = 0;
};

PixelSummary summarise(const Job& job, const Source& source);

}  // namespace etendue::filters
