// What an HDU's cards say of its image, and not of how that is stored.
#pragma once

#include "etendue/header.hpp"

namespace etendue::io {

/// Instruments put what is common to their extensions, such as the gain, in a `primary` HDU without
/// pixels. Those of its cards that the extension lacks come first.
Header metadata_of(const Header& own, const Header& primary);

}  // namespace etendue::io
