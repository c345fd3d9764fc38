// Where an exposure is noisier or quieter than the rest of its frame, and where it gets no light.
#pragma once

#include "filters/exposure/cell_figures.hpp"
#include "filters/exposure/cell_map.hpp"
#include "subtract/fit/stamps.hpp"

namespace etendue::subtraction {

/// The logarithms of the factors on each exposure's variance.
using NoiseExcesses = std::vector<filters::CellMap>;

/// `cells` are of the science image and the reference, as their models then were.
NoiseExcesses find_noise_excesses(const Job& job, std::span<const filters::CellFigures> cells,
                                  const std::array<Measured, 2>& exposures);

/// Sets each model's `local`. `flux_scale` is the first exposure's over the second's.
void map_local_noise(const Job& job, std::span<const filters::CellFigures> cells,
                     NoiseExcesses excesses, const std::array<Measured, 2>& exposures,
                     double flux_scale);

void warn_of_dark_areas(const Job& job, const ExposureModel& model, std::string_view name);

}  // namespace etendue::subtraction
