#include "filters/exposure/noise_excess.hpp"

#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

constexpr float kFarNoisier = 0.7;  // Twice the variance.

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

// Cells about a bright star have no measure. Beside a part that was `found` to be far noisier than
// the rest, they take the second highest of their neighbours' there, but no more than `most_at`
// each: stars only add. Returns whether any did.
template <class Most>
bool spread_into_holes(CellMap& excess, const CellMap& found, const Most& most_at) {
  constexpr int kWidestHole = 4;
  const auto for_neighbours = [&](Index cell, const auto& visit) {
    const Rows across = Rows{cell % excess.columns, 1}.grown(1, excess.columns);
    const Rows down = Rows{cell / excess.columns, 1}.grown(1, excess.rows);
    for (Index y = down.first; y < down.end(); ++y) {
      for (Index x = across.first; x < across.end(); ++x) visit(y * excess.columns + x);
    }
  };
  std::vector<float> noisy = found.values;
  std::vector<Index> rim;  // The cells that became far noisier in the last step.
  for (Index i = 0; i < std::ssize(noisy); ++i) {
    if (noisy[i] > kFarNoisier) rim.push_back(i);
  }
  bool any = false;
  for (int step = 0; step < kWidestHole; ++step) {
    std::map<Index, float> filled;
    const auto try_to_fill = [&](Index cell) {
      if (!std::isnan(excess.values[cell]) || filled.contains(cell)) return;
      std::array<float, 2> highest = {0, 0};
      for_neighbours(cell, [&](Index other) {
        highest[1] = std::max(highest[1], noisy[other]);
        if (highest[1] > highest[0]) std::swap(highest[0], highest[1]);
      });
      const float taken = std::fmin(highest[1], most_at(cell));
      if (taken > kFarNoisier) filled[cell] = taken;
    };
    for (const Index cell : std::exchange(rim, {})) for_neighbours(cell, try_to_fill);
    for (const auto& [cell, taken] : filled) {
      noisy[cell] = excess.values[cell] = taken;
      rim.push_back(cell);
      any = true;
    }
  }
  return any;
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
  const auto ratio_at = [&](Index i) {
    return cells[i].variance[which] / std::max(1 + cells[i].level[which] * slope, least);
  };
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
        const float ratio = ratio_at(i);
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
  CellMap found = significant_part(job, excess, kCellVarianceScatter, least_excess);
  // A patch that is both small and slight may be chance.
  const auto cells_beyond = [&](double limit) {
    int cells_found = 0;
    for (const float value : found.values)
      cells_found += std::abs(value) > static_cast<float>(limit) ? 1 : 0;
    return Index{cells_found};
  };
  if (cells_beyond(kClearExcess * least_excess) < kFewestCells &&
      kWideShare * cells_beyond(0) < count)
    std::ranges::fill(found.values, 0.0F);
  const auto own_excess = [&](Index i) { return std::log(ratio_at(i)) - usual; };
  if (cells_beyond(kFarNoisier) < kFewestCells || !spread_into_holes(excess, found, own_excess))
    return found;
  return significant_part(job, excess, kCellVarianceScatter, least_excess);
}

}  // namespace etendue::filters
