#include "subtract/fit/local_noise.hpp"

#include <fmt/format.h>

#include "filters/exposure/noise_excess.hpp"
#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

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

NoiseExcesses find_noise_excesses(const Job& job, std::span<const CellFigures> cells,
                                  const std::array<Measured, 2>& exposures) {
  const Shape shape = exposures[0].exposure.image.shape();
  const CellMap correlations = wide_correlations(job, cells, shape);
  NoiseExcesses excesses(2, CellMap(shape, 0));
  job.parallel_for(2, [&](Index which, int) {
    const Measured& own = exposures.at(which);
    if (own.exposure.variance) return;
    excesses[which] = noise_excess(job, cells, correlations, shape, own.model,
                                   own.exposure.measured != nullptr, static_cast<int>(which));
  });
  return excesses;
}

void map_local_noise(const Job& job, std::span<const CellFigures> cells, NoiseExcesses excesses,
                     const std::array<Measured, 2>& exposures, double flux_scale) {
  const double level_scale = flux_scale * exposures[1].model.noise / exposures[0].model.noise;
  job.parallel_for(2, [&](Index task, int) {
    const auto which = static_cast<int>(task);
    const Measured& own = exposures.at(which);
    CellMap& factors = excesses[which];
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
