// The dark of each exposure time: an offset, plus a current that grows with the time.
#pragma once

#include "engine/scratch.hpp"
#include "neutron/calibration/blended_maps.hpp"
#include "neutron/calibration/screening.hpp"

namespace etendue::neutron {

/// Exposure times that differ by less than this share are one.
inline constexpr double kSameExposure = 0.01;

/// Those of some frames; empty if the scan has none.
std::vector<double> exposures_of(const Scan& scan, std::span<const Index> frames);

/// How darks of the rising `times` give that of `wanted`: its own, or a line through two of them.
/// Empty if there are no two far enough apart, for then offset and current cannot be told apart.
std::optional<BlendedMaps::Weights> dark_weights(std::span<const double> times, double wanted);

/// A line that reaches beyond two darks multiplies their noise. If that would exceed a single
/// frame's for one of the `wanted` times, the dark of fewer frames keeps only so much of its own
/// pattern as is not noise. `maps` has a dark for each of `times`, from those `groups` of `frames`.
void steady_darks(const Job& job, engine::Scratch& maps, std::span<const double> times,
                  std::span<const std::vector<Index>> groups, const Probe& frames,
                  std::span<const double> wanted);

/// One frame for all of `exposures`, or one for each. Those that are not known count as `usual`.
/// Without weights, the nearest dark serves. The calibration must outlive the result.
std::shared_ptr<const Source> darks_for(const Calibration& calibration,
                                        std::vector<double> exposures, std::optional<double> usual);

}  // namespace etendue::neutron
