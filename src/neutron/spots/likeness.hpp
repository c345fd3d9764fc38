// Whether a frame is like its neighbours in time or angle, and how they are brought to its level.
// Every device draws the same sample of pixels, and the host judges that.
#pragma once

#include <span>

#include "neutron/spots/noise.hpp"
#include "neutron/spots/plan.hpp"

namespace etendue::neutron {

inline constexpr int kTimeSamples = 2048;
inline constexpr int kSampleGap = 3;  ///< Columns between a sample's two pixels.

/// The frames with which one is compared, nearest first, by their distance along the stack.
struct Neighbours {
  Neighbours() = default;

  /// The other frames of `window`; none if they are too few.
  Neighbours(Index frame, Rows window);

  std::int32_t count = 0;
  std::array<std::int32_t, rule::kNeighbours> steps{};  ///< Past `count`, they repeat.
};

/// Pixels within which a feature stays, in a frame that is so many steps away.
constexpr int reach_for(int step) {
  return step == 1 || step == -1 ? rule::kDrift : 2 * rule::kDrift;
}

/// Pixels are `kMissing` if they are not finite.
struct TimeSample {
  /// Two pixels in the frame, and then in each neighbour.
  std::array<std::array<float, 2>, rule::kNeighbours + 1> pairs;
  /// The extremes within reach of the first pixel, in the two nearest neighbours.
  std::array<float, 2> least;
  std::array<float, 2> most;
};

/// kernels/along_time.cl has these two as well.
struct TimeRule {
  std::int32_t alike = 0;  ///< If not, the frame is judged alone.
  std::array<std::int32_t, rule::kNeighbours> steps{};
  /// A neighbour's pixel counts as its value * gain + offset.
  std::array<float, rule::kNeighbours> gains{};
  std::array<float, rule::kNeighbours> offsets{};
  float least_noise = 0;  ///< In the table.
  NoiseTable noise;       ///< Of the frame less its neighbours' median, by that median.
};

/// `alone` is the frame's own noise, and `least` the least that its type can have.
TimeRule compare_frames(std::span<const TimeSample> samples, const Neighbours& neighbours,
                        const NoiseTable& alone, float least, const Shape& frame);

}  // namespace etendue::neutron
