// Whether a picture's colours are a microscope's channels.
#pragma once

#include "jobs/session.hpp"

namespace etendue::jobs {

/// The part of an input to work on: the usual one, unless its colours show unrelated things, and so
/// are channels. Throws `DataError` if they may be either.
std::string part_with_channels(Session& session, const std::string& name);

}  // namespace etendue::jobs
