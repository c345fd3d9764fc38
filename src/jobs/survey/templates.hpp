// From a list of frames to a coadd: which gives the grid, which go in, and its header.
#pragma once

#include "etendue/coadd.hpp"
#include "jobs/survey/frames.hpp"

namespace etendue::jobs {

/// What each step adds to the progress, for one frame.
inline constexpr double kCostOfMeasuring = 1;
inline constexpr double kCostOfStacking = 2;

/// Gives a problem to each frame that repeats an earlier one, even if compressed or rescaled.
void leave_out_copies(FrameList& list);

/// Those that have been measured already are passed over.
void measure_frames(const FrameList& list, std::vector<Frame*> frames);

/// The first of the measured `candidates` whose stars match those of others: a frame of noise, of
/// another field or of larger pixels than most must not be the grid. Throws `DataError` if there is
/// no candidate.
Frame& first_that_matches(const FrameList& list, const std::vector<Frame*>& candidates,
                          const std::vector<Frame*>& others);

/// Those that were measured, the sharpest first.
std::vector<Frame*> by_seeing(std::vector<Frame*> frames);

/// Those of the measured `frames` that make the sharpest deep template.
std::vector<Frame*> best_for_template(const FrameList& list, const Frame& grid,
                                      const std::vector<Frame*>& frames);

/// Frames that cannot be added get their problem. Throws `DataError` if none can.
std::unique_ptr<Coadder> stack_frames(const FrameList& list, Frame& grid,
                                      const std::vector<Frame*>& frames,
                                      const CoaddOptions& options);

/// The grid's, with the coadd's own gain, saturation, filter and frames.
Header coadd_header(const FrameList& list, const Frame& grid, const CoaddSummary& summary);

}  // namespace etendue::jobs
