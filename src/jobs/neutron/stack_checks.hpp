// Stacks that can be read, but are probably not what their user means.
#pragma once

#include "io/stacks/stack.hpp"
#include "jobs/session.hpp"

namespace etendue::jobs {

/// Files that are unlike the first: of another type, or results among raw frames.
void warn_of_strays(Session& session, const io::FileStack& stack);

/// For frames that go into one result: a file that seems not to be of their series.
void warn_of_odd_name(Session& session, const io::FileStack& stack);

/// For a stack that becomes one file: names whose numbers may have meant another order,
/// and numbers that are skipped.
void warn_of_order(Session& session, const io::FileStack& stack);

/// For a command that takes one chip of a mosaic: says which.
void warn_of_other_chips(Session& session, const io::FileStack& stack);

/// Throws `ArgumentError` if several files have both samples and frames of `own`, which `flag`
/// could name: each scan has its own beam.
void refuse_several_scans(const io::FileStack& samples, const io::FileStack& own,
                          std::string_view flag);

/// For a stack that is to be combined: a file whose frames run over two axes, as a hyperstack's do.
void check_axes_to_combine(Session& session, const io::FileStack& stack);

/// Throws `ArgumentError` if the same frames are both flats and darks. `darks` may be null.
void check_calibration_files(Session& session, const io::FileStack& flats,
                             const io::FileStack* darks);

/// Warns of samples that are their own flats or darks.
void compare_with_calibration(Session& session, const io::FileStack& samples,
                              const io::FileStack& flats, const io::FileStack* darks);

/// For a stack that is written to `path`, if that is NeXus.
void note_lack_of_angles(Session& session, const io::FileStack& stack, const std::string& path);

/// Where only the samples or only the flats have exposure times, those must agree.
void require_common_time(const std::vector<double>& samples, const std::vector<double>& flats);

void warn_of_bias_alone(Session& session, const io::FileStack& darks);

}  // namespace etendue::jobs
