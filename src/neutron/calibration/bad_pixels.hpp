// Pixels that differ from their neighbours in the open beam or in the darks.
#pragma once

#include "neutron/calibration/held_maps.hpp"

namespace etendue::neutron {

/// What `find_bad_pixels` may hold.
struct BadPixelRoom {
  bool maps_in_memory = true;  ///< Two maps of floats; otherwise they go to the disk.
  Index reserved_bytes = 0;    ///< Of the job's memory, for those and the caller's.
};

/// Writes `Calibration::bad` to `bad`. `least_dark` is the darks' minimum, or null.
/// With `needs_beam`, all pixels are bad where the beam does not reach.
void find_bad_pixels(const Job& job, const Source& open, const Source* least_dark, Sink& bad,
                     bool needs_beam, const BadPixelRoom& room);

}  // namespace etendue::neutron
