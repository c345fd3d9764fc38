// Hits that are in one frame and not in its neighbours, on the CPU. kernels/along_time.cl is the
// same rule for a GPU.
#pragma once

#include "neutron/spots/likeness.hpp"

namespace etendue::neutron {

/// A frame, and then its neighbours. Each has the same rows, with a halo.
using FramesInTime = std::array<FrameRows, rule::kNeighbours + 1>;

/// Sets those of the `kTimeSamples` samples that lie in rows `own`.
void sample_in_time(const FramesInTime& frames, const Neighbours& neighbours, Rows own,
                    std::vector<TimeSample>& samples);

/// A pixel that changes, and its new value.
struct Hit {
  Index x;
  Index y;
  float value;
};

/// Those in `rows`, of which some may come more than once. `frames` are as the rule's steps.
std::vector<Hit> find_hits(const FramesInTime& frames, const TimeRule& rule, float sigmas,
                           Rows rows);

/// The dense pass of that: lists the columns that stand out from the neighbours' same pixels.
/// `rows` are one row of each of `FramesInTime`, as uint16 or float32.
void list_standing_out(const std::array<ConstAnyView, rule::kNeighbours + 1>& rows,
                       const TimeRule& rule, float sigmas, std::vector<Index>& columns);

}  // namespace etendue::neutron
