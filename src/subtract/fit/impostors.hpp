// Peaks of the reference that are no stars, and so must not be stamps.
#pragma once

#include "subtract/fit/stamps.hpp"

namespace etendue::subtraction {

/// Drops the stamps that lie on a ridge or an edge, such as a trail or the rim of a field stop, and
/// those on a cosmic ray, if they are many. `reversed` says that the reference is the target. A
/// star that the science image lacks stays, as it tells of a fault.
void drop_impostors(const Job& job, const Pairing& pairing, bool reversed,
                    std::vector<Stamp>& stamps);

}  // namespace etendue::subtraction
