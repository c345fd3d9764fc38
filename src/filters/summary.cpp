#include "filters/summary.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/rows.hpp"

namespace etendue::filters {
namespace {

PixelSummary summarise_row(std::span<const double> row) {
  PixelSummary summary;
  for (const double value : row) {
    if (std::isnan(value)) {
      ++summary.nan_count;
      continue;
    }
    summary.min = std::min(summary.min, value);
    summary.max = std::max(summary.max, value);
    summary.sum += value;
  }
  return summary;
}

}  // namespace

PixelSummary summarise(const Job& job, const Source& source) {
  const Shape shape = source.shape();
  job.expect(static_cast<double>(shape.frames * shape.height));
  // Rows are added in order, so that the sum does not depend on the threads.
  std::vector<PixelSummary> by_row(shape.height);
  PixelSummary total;
  for (Index frame = 0; frame < shape.frames; ++frame) {
    for_each_chunk(job, {0, shape.height}, shape.width * 8, [&](Rows rows, int /*worker*/) {
      RowReader reader(source, PixelType::float64);
      const auto pixels = reader.read(frame, rows).as<const double>();
      for (Index y = 0; y < rows.count; ++y) {
        by_row[rows.first + y] = summarise_row({pixels.row(y), pixels.row(y) + shape.width});
      }
      job.advance(static_cast<double>(rows.count));
    });
    for (const PixelSummary& row : by_row) {
      total = {std::min(total.min, row.min), std::max(total.max, row.max), total.sum + row.sum,
               total.nan_count + row.nan_count};
    }
  }
  return total;
}

}  // namespace etendue::filters
