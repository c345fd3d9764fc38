#include "filters/summary.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/math.hpp"
#include "core/rows.hpp"

namespace etendue::filters {
namespace {

PixelSummary summarise_row(std::span<const double> row) {
  PixelSummary summary;
  for (const double value : row) {
    if (!std::isfinite(value)) {
      summary.nan_count += std::isnan(value) ? 1 : 0;
      continue;
    }
    summary.min = std::min(summary.min, value);
    summary.max = std::max(summary.max, value);
    summary.sum += value;
  }
  return summary;
}

void merge(PixelSummary& total, const PixelSummary& part) {
  total = {std::min(total.min, part.min), std::max(total.max, part.max), total.sum + part.sum,
           total.nan_count + part.nan_count};
}

}  // namespace

PixelSummary summarise(const Job& job, const Source& source) {
  const Shape shape = source.shape();
  const Index step = std::max<Index>((1 << 16) / std::max<Index>(shape.width, 1), 1);
  const Index per_frame = ceil_div(shape.height, step);
  const Index pieces = shape.frames * per_frame;
  job.expect(static_cast<double>(pieces));
  // Pieces are added in order, so that the sum does not depend on the threads.
  std::vector<PixelSummary> batch;
  PixelSummary total;
  for (Index first = 0; first < pieces; first += std::ssize(batch)) {
    batch.assign(std::min<Index>(pieces - first, 4096), {});
    job.parallel_for(std::ssize(batch), [&](Index i, int /*worker*/) {
      const Index top = (first + i) % per_frame * step;
      const Rows rows{top, std::min(step, shape.height - top)};
      RowReader reader(source, PixelType::float64);
      const auto pixels = reader.read((first + i) / per_frame, rows).as<const double>();
      for (Index y = 0; y < rows.count; ++y) {
        merge(batch[i], summarise_row({pixels.row(y), pixels.row(y) + shape.width}));
      }
      job.advance(1);
    });
    for (const PixelSummary& piece : batch) merge(total, piece);
  }
  return total;
}

}  // namespace etendue::filters
