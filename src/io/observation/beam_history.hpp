// Radio maps that state their beam only in their history.
#pragma once

#include "etendue/description.hpp"

namespace etendue::io {

/// The last restoring beam that AIPS recorded.
std::optional<Beam> beam_in_history(const Header& header);

}  // namespace etendue::io
