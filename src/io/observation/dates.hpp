// What a header says of when an exposure was taken.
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

}  // namespace etendue::io
