// A frame's noise as a function of brightness, from a fixed sample of its pixels.
// kernels/noise.cl does the same arithmetic in the same order.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "neutron/frame_rows.hpp"

namespace etendue::neutron {

/// From the 5/8 quantile of a difference of two values, to the deviation of one.
inline constexpr float kPairToOne = 0.797F;

inline constexpr int kNoiseSamples = 4096;
inline constexpr int kNoiseGroups = 16;
inline constexpr int kNoiseCells = 1024;

// A counting camera's events stand out as spots do, but there are too many of them.
inline constexpr float kEventSigmas = 5;  ///< An event's least height.
inline constexpr int kEventRarity = 32;   ///< At least one sample in so many is an event.
inline constexpr int kEventsInGroup = 4;  ///< With so many half events, a group's noise is one.

struct NoiseSample {
  float level;     ///< The background at distance three.
  float distance;  ///< The pixel less the background at distance two.
};

/// The noise at `level` is cells[(level - lowest) * scale], with the index clamped. Above
/// `highest`, in an area too small for a group of its own, it grows as counting noise does.
struct NoiseTable {
  float at(float level) const;

  float lowest = 0;
  float scale = 0;
  float highest = 0;
  float event = 0;  ///< The usual height of a counting camera's events; 0 if there are none.
  std::array<float, kNoiseCells> cells{};
};

/// The column and row of sample `i` of `count`. Golden-ratio steps cover the frame evenly, and do
/// not beat with gratings.
constexpr std::pair<Index, Index> sample_place(std::uint32_t i, Index count, const Shape& frame) {
  return {Index{i * 2654435769U} * frame.width >> 32, i * frame.height / count};
}

/// Sets those of the `kNoiseSamples` samples that lie in rows `own`, which need a halo.
void sample_noise(const FrameRows& frame, Rows own, std::vector<NoiseSample>& samples);

/// The noise is nowhere below `least`. `event` is as in the table, and is sought unless given.
NoiseTable fit_noise(std::vector<NoiseSample> samples, float least,
                     std::optional<float> event = {});

/// The least noise that pixels of this type can have.
constexpr float least_noise(PixelType type) {
  return is_float(type) ? 0 : 1;
}

}  // namespace etendue::neutron
