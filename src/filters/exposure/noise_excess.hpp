// Where an exposure is noisier or quieter than its model says. A second one shows what is stars.
#pragma once

#include "filters/exposure/cell_figures.hpp"

namespace etendue::filters {

/// Of the two exposures' roughness, about each cell.
CellMap wide_correlations(const Job& job, std::span<const CellFigures> cells, const Shape& shape);

/// The logarithm of the variance over the model's, where that is significant. `which` is the
/// exposure's place in `cells`.
CellMap noise_excess(const Job& job, std::span<const CellFigures> cells,
                     const CellMap& correlations, const Shape& shape, const ExposureModel& model,
                     bool resampled, int which);

}  // namespace etendue::filters
