// What the files of a stack say of its frames, in the family's terms.
#pragma once

#include "etendue/neutron.hpp"
#include "io/stacks/stack.hpp"

namespace etendue::jobs {

/// A file with so many frames is a series of its own, whose neighbours are not in other files.
inline constexpr Index kFramesInOwnSeries = 5;

/// With `places`, which are the frames' numbers in their file.
Scan scan_of(const io::FileStack& stack);

/// Frames without an exposure time get that of the others. If those differ, it names such a frame.
std::optional<std::string> complete_exposures(Scan& scan);

/// Whether the flats were taken among the samples, in one file.
bool are_interleaved(const io::FileStack& samples, const io::FileStack& flats);

/// Gives the projections the angles of --angles: one each, or the first and the last.
void assign_angles(io::FileStack& stack, const std::vector<double>& given);

}  // namespace etendue::jobs
