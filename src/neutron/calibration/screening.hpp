// Which flats belong together, and what the screening of darks shares with that.
#pragma once

#include "core/job.hpp"
#include "etendue/neutron.hpp"

namespace etendue::neutron {

/// A frame that is left out differs by so many deviations at least.
inline constexpr double kStraySigmas = 8;

using Frames = std::vector<Index>;

std::vector<double> picked_from(const std::vector<double>& values, const Frames& frames);

/// Takes out the frames that are `odd`, and names them. It leaves `frames` alone if all are.
void leave_out_if(const Job& job, Frames& frames, const Scan& scan, std::string_view role,
                  std::string_view cause, const std::function<bool(Index)>& odd);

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

/// The flats that belong, in the groups in which they were taken. Warns of the others. `scales`
/// bring them to one exposure, and `measured` says that a dose rectangle will make up for drift.
std::vector<std::vector<Index>> screen_flats(const Job& job, const Probe& flats, const Scan& scan,
                                             const std::vector<float>& scales, double dark_level,
                                             bool measured);

/// Throws `DataError` if each sample seems to have a flat of its own, as in time of flight.
void refuse_flats_in_step(const Job& job, const Source& samples, const Source& flats);

}  // namespace etendue::neutron
