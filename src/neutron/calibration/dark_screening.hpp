// Which darks belong together.
#pragma once

#include "neutron/calibration/screening.hpp"

namespace etendue::neutron {

/// The darks that belong. Warns of the others. `flat_level` is that of the brightest flat, and
/// `flat_time` the flats' exposure.
std::vector<Index> screen_darks(const Job& job, const Probe& darks, const Scan& scan,
                                double flat_level, std::optional<double> flat_time);

/// Those `frames`, which are in order, by rising exposure. A time of 0 may also be an unknown one,
/// so such frames count only if they are clearly the faintest, as a bias is.
std::vector<std::vector<Index>> darks_by_exposure(std::vector<Index> frames, const Probe& darks,
                                                  const Scan& scan);

}  // namespace etendue::neutron
