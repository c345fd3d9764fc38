// What three planes are, where their file does not say: colours or exposures.
#pragma once

#include <array>

#include "jobs/session.hpp"

namespace etendue::jobs {

inline constexpr std::array<std::pair<int, int>, 3> kPairsOfPlanes = {{{0, 1}, {1, 2}, {0, 2}}};

/// Whether the stars stand still from plane to plane, and differ in colour. Throws `DataError` if
/// they stand still but do not tell which. `name` is for its message. A `bare` array is a stack of
/// frames by convention, so there it is enough that no colour shows.
bool stars_show_colours(const std::string& name, const Source& planes, bool bare,
                        Execution execution);

}  // namespace etendue::jobs
