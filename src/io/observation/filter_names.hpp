// What a header says of the filter through which an exposure was taken.
#pragma once

#include "etendue/header.hpp"

namespace etendue::io {

/// What is in the light's way, as "F814W" or, with several wheels, "F444W+F470N". Empty if none is
/// named.
std::string filter_of(const Header& header);

/// Sets FILTER, and erases the cards that say otherwise.
void set_filter(Header& header, const std::string& name);

/// The letter of a broad band, as in "ZTF_r", "r.00000", "rp" or "HSC-R2"; or else the whole name.
std::string band_of(std::string filter);

}  // namespace etendue::io
