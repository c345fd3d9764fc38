#include "filters/exposure/noise_excess.hpp"

#include <cmath>

#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

// The median of `figure` over each 3 x 3 cells.
template <class Figure>
CellMap median_of_cells(const Job& job, std::span<const CellFigures> cells, const Shape& shape,
                        const Figure& figure) {
  CellMap map(shape, 0);
  for_cell_rows(job, map, [&](Rows rows) {
    const Index first = rows.first * map.columns;
    std::ranges::transform(cells.subspan(first, rows.count * map.columns), &map.values[first],
                           figure);
  });
  return median_filtered(job, map);
}

float correlation_of(const CellFigures& cell) {
  return cell.covariance / std::sqrt(cell.variance[0] * cell.variance[1]);
}

// Where the exposures are rough alike, that is stars, which a difference has not.
bool has_stars(const CellFigures& cell, float wide_correlation) {
  constexpr float kCorrelated = 0.3;
  constexpr float kWidelyCorrelated = 0.12;
  return !(correlation_of(cell) < kCorrelated && wide_correlation < kWidelyCorrelated);
}

}  // namespace

CellMap wide_correlations(const Job& job, std::span<const CellFigures> cells, const Shape& shape) {
  return median_of_cells(job, cells, shape, correlation_of);
}

CellMap noise_excess(const Job& job, std::span<const CellFigures> cells,
                     const CellMap& correlations, const Shape& shape, const ExposureModel& model,
                     bool resampled, int which) {
  constexpr double kLeastExcess = 0.18;
  constexpr double kLeastIfResampled = 0.25;  // Resampling's own pattern is no matter for fluxes.
  constexpr float kRaised = 0.3;              // Deviations by which a source lifts its cell.
  constexpr Index kFewestCells = 12;
  constexpr double kClearExcess = 1.5;
  constexpr Index kWideShare = 8;  // One part in so many of the frame.
  constexpr float kMostExcess = 12;
  constexpr Index kSampledCells = 4096;
  const auto slope = static_cast<float>(1 / (model.gain * model.noise));
  const float least = RelativeVariance(model).least;
  const Index count = std::ssize(cells);
  const CellMap levels = median_of_cells(
      job, cells, shape, [which](const CellFigures& cell) { return cell.level[which]; });
  // A star that the other exposure hardly shows makes its cell rough, and must not hide in that.
  // The second median takes out the chance clusters of such stars.
  const CellMap variances = median_filtered(
      job, median_of_cells(job, cells, shape,
                           [which](const CellFigures& cell) { return cell.variance[which]; }));
  CellMap excess(shape, NAN);
  for_cell_rows(job, excess, [&](Rows rows) {
    std::vector<float> lowest(excess.columns);  // Among bright stars, even a median is raised.
    const auto lowest_at = [&](Index x) {
      return lowest[std::clamp<Index>(x, 0, excess.columns - 1)];
    };
    for (Index y = rows.first; y < rows.end(); ++y) {
      for (Index x = 0; x < excess.columns; ++x)
        lowest[x] = std::min({levels.cell(x, y - 2), levels.cell(x, y), levels.cell(x, y + 2)});
      for (Index x = 0, i = y * excess.columns; x < excess.columns; ++x, ++i) {
        if (has_stars(cells[i], correlations.values[i])) continue;
        const float ratio =
            cells[i].variance[which] / std::max(1 + cells[i].level[which] * slope, least);
        const float sky = std::min({lowest_at(x - 2), lowest[x], lowest_at(x + 2)});
        const float raised = std::abs(cells[i].level[which] - sky);
        if (raised < kRaised * std::sqrt(variances.values[i]) && ratio > 0)
          excess.values[i] = std::clamp(std::log(ratio), -kMostExcess, kMostExcess);
      }
    }
  });
  std::vector<float> sample;
  for (Index i = 0; i < count; i += count / kSampledCells | 1) sample.push_back(excess.values[i]);
  const auto usual = static_cast<float>(median(std::move(sample)));
  for (float& value : excess.values) value -= usual;
  const double least_excess = resampled ? kLeastIfResampled : kLeastExcess;
  excess = significant_part(job, excess, kCellVarianceScatter, least_excess);
  // A patch that is both small and slight may be chance.
  const auto cells_beyond = [&](double limit) {
    int found = 0;
    for (const float value : excess.values)
      found += std::abs(value) > static_cast<float>(limit) ? 1 : 0;
    return Index{found};
  };
  if (cells_beyond(kClearExcess * least_excess) < kFewestCells &&
      kWideShare * cells_beyond(0) < count)
    std::ranges::fill(excess.values, 0.0F);
  return excess;
}

}  // namespace etendue::filters
