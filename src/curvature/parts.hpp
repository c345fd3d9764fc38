// The maps of one part of a frame that is held elsewhere, as a Dask chunk is.
#pragma once

#include "etendue/curvature.hpp"

namespace etendue::surface {

/// How far a map's pixel looks.
Index reach_of(const CurvatureOptions& options);

/// As `curvature`. `sample` has the rows at 1/6, 1/2 and 5/6 of each whole frame's height, from
/// which its level is taken; if it is null, `image` is the whole.
CurvatureSummary map_part(const Source& image, const Source* sample,
                          const CurvatureOutputs& outputs, const CurvatureOptions& options,
                          const Execution& execution);

}  // namespace etendue::surface
