// Settles which of the distortions in a celestial header hold, as wcslib applies all that it finds.
#pragma once

#include "sky/wcs_cards.hpp"

namespace etendue::sky {

/// Leaves the cards of one polynomial, in the form that wcslib expects. `latitude` is 1 or 2.
void settle_distortions(WcsCards& cards, int latitude);

}  // namespace etendue::sky
