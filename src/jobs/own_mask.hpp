// The mask that an exposure's own file holds.
#pragma once

#include "jobs/session.hpp"

namespace etendue::jobs {

/// The part of the file `name` that marks the bad pixels of its `image`: --mask-hdu, or else one
/// that is safe to use unasked. Empty if there is none. Where the user gives a mask's file,
/// --mask-hdu names a part of that instead. From any thread.
std::string own_mask_part(const Session& session, const std::string& name, const ImageFile& image,
                          bool is_mask_given, const std::function<void(const std::string&)>& warn);

/// 1 where one of the two is not 0.
std::shared_ptr<const Source> either_flags(const std::shared_ptr<const Source>& own,
                                           const std::shared_ptr<const Source>& given);

}  // namespace etendue::jobs
