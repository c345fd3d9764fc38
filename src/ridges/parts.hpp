// The parameter table of `ridges`, and its two passes over an image that is mended already, as a
// Dask chunk is.
#pragma once

#include "core/parameters.hpp"
#include "core/rows.hpp"
#include "etendue/ridges.hpp"

namespace etendue {

Parameters parameters_of(RidgeOptions& options);

namespace ridge {

/// How far a map's pixel looks. Throws `ArgumentError` for bad options.
Index reach_of(const RidgeOptions& options);

/// Frangi's default gamma for these rows and columns of each frame. A volume's are all the same.
std::vector<double> default_gammas(const Job& job, const Source& image, const RidgeOptions& options,
                                   Rows rows, Rows columns);

/// `gammas` has one for each frame, or none if the options leave nothing to survey.
Device map_frames(const Job& job, const Source& image, const RidgeOutputs& outputs,
                  const RidgeOptions& options, const std::vector<double>& gammas);

}  // namespace ridge
}  // namespace etendue
