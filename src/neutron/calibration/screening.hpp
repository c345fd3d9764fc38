// Which flats and darks belong together.
#pragma once

#include "core/job.hpp"
#include "etendue/neutron.hpp"

namespace etendue::neutron {

/// For a message: the frame's name if the scan has names, or else as in "flat 3".
std::string frame_name(const Scan& scan, Index frame, std::string_view role);

/// The same grid of pixels in each frame of a stack.
struct Probe {
  static constexpr Index kRows = 16;
  static constexpr Index kColumns = 256;

  Probe(const Job& job, const Source& stack);

  Index columns;
  std::vector<std::vector<float>> frames;
  std::vector<double> levels;  ///< Their means, with hits cut down. NaN for a frame of no values.
};

/// The darks that belong. Warns of the others. `flat_level` is that of the brightest flat, and
/// `flat_time` the flats' exposure.
std::vector<Index> screen_darks(const Job& job, const Probe& darks, const Scan& scan,
                                double flat_level, std::optional<double> flat_time);

/// Those `frames`, which are in order, by rising exposure. A time of 0 may also be an unknown one,
/// so such frames count only if they are clearly the faintest, as a bias is.
std::vector<std::vector<Index>> darks_by_exposure(std::vector<Index> frames, const Probe& darks,
                                                  const Scan& scan);

/// The flats that belong, in the groups in which they were taken. Warns of the others. `scales`
/// bring them to one exposure, and `measured` says that a dose rectangle will make up for drift.
std::vector<std::vector<Index>> screen_flats(const Job& job, const Probe& flats, const Scan& scan,
                                             const std::vector<float>& scales, double dark_level,
                                             bool measured);

/// Throws `DataError` if each sample seems to have a flat of its own, as in time of flight.
void refuse_flats_in_step(const Job& job, const Source& samples, const Source& flats);

}  // namespace etendue::neutron
