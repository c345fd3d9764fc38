// What three planes are, where their file does not say: colours, exposures or a microscope's
// channels.
#pragma once

#include "jobs/session.hpp"

namespace etendue::jobs {

/// Whether the stars stand still from plane to plane, and differ in colour. Throws `DataError` if
/// they stand still but do not tell which. `name` is for its message. A `bare` array is a stack of
/// frames by convention, so there it is enough that no colour shows.
bool stars_show_colours(const std::string& name, const Source& planes, bool bare,
                        Execution execution);

/// The part of an input to work on: the usual one, unless its colours show unrelated things, and so
/// are channels. Throws `DataError` if they may be either.
std::string part_with_channels(Session& session, const std::string& name);

}  // namespace etendue::jobs
