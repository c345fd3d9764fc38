// What a header says of when an exposure was taken, and through which filter or beam.
#pragma once

#include <cmath>

#include "etendue/description.hpp"

namespace etendue::io {

struct Date {
  double mjd = NAN;  ///< As the header has it: usually the exposure's start.
  std::string warning =
      {};  ///< For the user, if it has a date that is unreadable or lacks the time.
};

/// For a stack of several exposures, the mean of theirs if it is given.
Date date_of(const Header& header);

/// For one frame of a stack, from its list of times or its axis of time.
Date date_of(const Header& header, const Description& stack, Index frame);

/// Erases every card that `date_of` would heed.
void forget_date(Header& header);

/// What is in the light's way, as "F814W" or, with several wheels, "F444W+F470N". Empty if none is
/// named.
std::string filter_of(const Header& header);

/// Sets FILTER, and erases the cards that say otherwise.
void set_filter(Header& header, const std::string& name);

/// The letter of a broad band, as in "ZTF_r", "r.00000", "rp" or "HSC-R2"; or else the whole name.
std::string band_of(std::string filter);

/// The last restoring beam that AIPS recorded.
std::optional<Beam> beam_in_history(const Header& header);

/// Whether the unit is a temperature or is per solid angle, as "K km/s", "MJy/sr" and "Jy beam-1"
/// are.
bool is_surface_brightness(const std::string& unit);

}  // namespace etendue::io
