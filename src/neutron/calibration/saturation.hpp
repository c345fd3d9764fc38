// Where a camera saturates: by what its file says, and by its pixels.
#pragma once

#include "core/job.hpp"
#include "etendue/neutron.hpp"

namespace etendue::neutron {

/// The value from which pixels are saturated, by their type and their file. It may be infinite.
double declared_ceiling(PixelType type, const Scan& scan);

/// As 4095 is, or 65520 from a camera that shifts 12 bits up.
bool is_full_scale(double value);

/// A stack's largest finite value.
struct Summit {
  double value;
  bool clipped;  ///< Pixels pile up there, as they do where a camera saturates.
};

Summit find_summit(const Job& job, const Source& stack);

}  // namespace etendue::neutron
