#include "subtract/local_noise.hpp"

#include <fmt/format.h>

#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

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

// The logarithm of the variance over the model's, where that is significant.
CellMap noise_excess(const Job& job, std::span<const CellFigures> cells,
                     const CellMap& correlations, const Measured& own, int which) {
  constexpr double kLeastExcess = 0.18;
  constexpr double kLeastIfResampled = 0.25;  // Resampling's own pattern is no matter for fluxes.
  constexpr float kRaised = 0.3;              // Deviations by which a source lifts its cell.
  constexpr Index kFewestCells = 12;
  constexpr double kClearExcess = 1.5;
  constexpr Index kWideShare = 8;  // One part in so many of the frame.
  constexpr float kMostExcess = 12;
  constexpr Index kSampledCells = 4096;
  const ExposureModel& model = own.model;
  const auto slope = static_cast<float>(1 / (model.gain * model.noise));
  const float least = RelativeVariance(model).least;
  const Shape shape = own.exposure.image.shape();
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
    for (Index y = rows.first; y < rows.end(); ++y) {
      for (Index x = 0, i = y * excess.columns; x < excess.columns; ++x, ++i) {
        if (has_stars(cells[i], correlations.values[i])) continue;
        const float ratio =
            cells[i].variance[which] / std::max(1 + cells[i].level[which] * slope, least);
        float sky = INFINITY;  // Among bright stars, even a median is raised.
        for_square(1, [&](Index dx, Index dy) {
          sky = std::min(sky, levels.cell(x + 2 * dx, y + 2 * dy));
        });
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
  const double least_excess = own.exposure.measured ? kLeastIfResampled : kLeastExcess;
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

// The cells behind a field stop, a filter holder or the like: far darker and quieter than the sky,
// in an area that the other exposure does not show alike, as it would a dark cloud. `scale` takes
// the other's levels to this one's.
std::vector<Pixel> dark_cells(std::span<const CellFigures> cells, const CellMap& grid,
                              const ExposureModel& model, int which, double scale) {
  constexpr double kDarkDeviations = 4;
  constexpr double kDarkShare = 0.3;  // Of the sky.
  constexpr float kQuiet = 0.5;
  constexpr Index kFewestCells = 3;
  const double dark = -std::max(kDarkDeviations, kDarkShare * model.sky / model.noise);
  std::vector<std::uint8_t> taken(cells.size());
  std::vector<Pixel> found;
  for (Index i = 0; i < std::ssize(cells); ++i) {
    const CellFigures& cell = cells[i];
    if (cell.level[which] < dark && cell.variance[which] < kQuiet &&
        cell.level[1 - which] * scale > cell.level[which] / 2) {
      taken[i] = 1;
      found.push_back({i % grid.columns, i / grid.columns});
    }
  }
  if (std::ssize(found) < kFewestCells) return {};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const Pixel from = found[next];
    for_square(1, [&](Index dx, Index dy) {
      const Pixel to{std::clamp<Index>(from.x + dx, 0, grid.columns - 1),
                     std::clamp<Index>(from.y + dy, 0, grid.rows - 1)};
      const Index i = to.y * grid.columns + to.x;
      if (taken[i] != 0 || !(cells[i].level[which] < dark)) return;
      taken[i] = 1;
      found.push_back(to);
    });
  }
  return found;
}

// With the rim, which is dimmed or has scattered light.
void blank_around(std::span<const Pixel> cells, CellMap& factors) {
  constexpr Index kRim = 2;
  for (const Pixel cell : cells) {
    for_square(kRim, [&](Index dx, Index dy) {
      if (dx * dx + dy * dy > kRim * kRim) return;
      factors.values[std::clamp<Index>(cell.y + dy, 0, factors.rows - 1) * factors.columns +
                     std::clamp<Index>(cell.x + dx, 0, factors.columns - 1)] = 0;
    });
  }
}

}  // namespace

void map_local_noise(const Job& job, std::span<const CellFigures> cells,
                     const std::array<Measured, 2>& exposures, double flux_scale) {
  const Shape shape = exposures[0].exposure.image.shape();
  const CellMap correlations = median_of_cells(job, cells, shape, correlation_of);
  const double level_scale = flux_scale * exposures[1].model.noise / exposures[0].model.noise;
  job.parallel_for(2, [&](Index task, int) {
    const auto which = static_cast<int>(task);
    const Measured& own = exposures.at(which);
    CellMap factors = own.exposure.variance ? CellMap(shape, 0)
                                            : noise_excess(job, cells, correlations, own, which);
    const std::vector<Pixel> dark =
        dark_cells(cells, factors, own.model, which, which == 0 ? level_scale : 1 / level_scale);
    own.model.local = nullptr;
    if (dark.empty() && is_all_zero(factors)) return;
    for (float& value : factors.values) value = value == 0 ? 1 : std::exp(value);
    blank_around(dark, factors);
    own.model.local = std::make_shared<const CellMap>(std::move(factors));
  });
}

void warn_of_dark_areas(const Job& job, const ExposureModel& model, std::string_view name) {
  const Index dark = model.local ? std::ranges::count(model.local->values, 0.0F) : 0;
  if (dark == 0) return;
  job.warn(fmt::format("{}% of {} gets little or no light, as behind a field stop, and is masked",
                       ceil_div(100 * dark, std::ssize(model.local->values)), name));
}

}  // namespace etendue::subtraction
