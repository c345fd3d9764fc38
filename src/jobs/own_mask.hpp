// The mask that an exposure's own file holds.
#pragma once

#include "jobs/session.hpp"

namespace etendue::jobs {

/// The part of the file `name` that marks the bad pixels of its `image`: --mask-hdu, or else one
/// that is safe to use unasked. Empty if there is none. From any thread.
std::string own_mask_part(const Session& session, const std::string& name, const ImageFile& image,
                          const std::function<void(const std::string&)>& warn);

}  // namespace etendue::jobs
