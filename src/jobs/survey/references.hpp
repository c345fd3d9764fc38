// The references of a light curve: the one that is given, or one made for each filter.
#pragma once

#include "jobs/survey/night.hpp"
#include "jobs/survey/star_lists.hpp"

namespace etendue::jobs {

/// With its part VARIANCE, if it has one.
Reference open_reference(Session& session, FrameList& list, Frame& file);

/// From the best frames of each filter, all on one grid. A frame that is alone in its filter gets a
/// problem. Throws `DataError` if all are.
std::vector<Reference> build_references(FrameList& list, Frame& grid);

/// The sharpest frame, unless lists call for another: one with a WCS, or for pixels the first.
Frame& grid_for_lists(Session& session, FrameList& list, std::span<const StarList* const> lists);

/// Sets each one's zero point. `column` may be empty.
void calibrate(Session& session, std::span<Reference> references, const StarList& stars,
               const std::string& column, const Execution& execution);

/// Shifts the WCS of the grid and its references if the listed stars show that it is off, and
/// returns whether it did.
bool correct_wcs(Session& session, std::span<Reference> references, Frame& grid,
                 const StarList& stars);

}  // namespace etendue::jobs
