// What `align` and `subtract --align` share: places in, and an alignment's figures out.
#pragma once

#include "etendue/align.hpp"
#include "jobs/command.hpp"

namespace etendue::jobs {

/// Pixels of the science image, from a list in a file or from rows of (x, y) in memory. None if
/// `name` is empty.
std::vector<Point> open_positions(Session& session, const std::string& name, const Header& science);

/// Leaves a note, and returns the summary's part.
Json report_alignment(Session& session, const Alignment& alignment);
void record_alignment(const Alignment& alignment, Header& header);

}  // namespace etendue::jobs
