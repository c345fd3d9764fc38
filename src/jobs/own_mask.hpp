// The mask that an exposure's own file holds.
#pragma once

#include "jobs/session.hpp"

namespace etendue::jobs {

/// The part of the file `name` that marks the bad pixels of its `image`: --mask-hdu, or else one
/// that is safe to use unasked. Empty if there is none. From any thread.
std::string own_mask_part(const Session& session, const std::string& name, const ImageFile& image,
                          const std::function<void(const std::string&)>& warn);

/// The same where the user gives a mask as well. It does not warn, as they have chosen one.
std::string own_part_beside_mask(const Session& session, const std::string& name,
                                 const ImageFile& image);

/// 1 where one of the two is not 0.
std::shared_ptr<const Source> either_flags(const std::shared_ptr<const Source>& own,
                                           const std::shared_ptr<const Source>& given);

}  // namespace etendue::jobs
