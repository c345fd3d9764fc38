// A despeckling method as numbers and tables, the same for the CPU and the GPU.
#pragma once

#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "engine/input.hpp"
#include "filters/sorting_network.hpp"
#include "neutron/options.hpp"

namespace etendue::neutron {

/// No method looks further than this from a pixel.
inline constexpr int kHalo = 8;

/// The filters see NaN and infinity as this. It orders reliably, which NaN does not.
inline constexpr float kMissing = std::numeric_limits<float>::infinity();

/// The constants of methods auto and frame; docs/neutron.md explains the rules.
namespace rule {
inline constexpr int kPathLength = 7;     ///< Steps that a bright line must run from a peak.
inline constexpr int kRing = 24;          ///< Pixels on the square three from the centre.
inline constexpr int kSurroundRank = 6;   ///< Of a ring, from the brightest: above a line's share.
inline constexpr float kSkirt = 1.5F;     ///< Noise units by which any changed pixel is too bright.
inline constexpr float kLineMargin = 3;   ///< A peak on a line must top it by this many contrasts.
inline constexpr float kTexture = 0.75F;  ///< Noise units per unit of roughness round a peak.
inline constexpr float kSharpness = 3;    ///< A hot pixel's step over its neighbours' own height.

// Along time.
inline constexpr int kNeighbours = 4;        ///< Frames with which one is compared.
inline constexpr int kLeastFrames = 3;       ///< In a series.
inline constexpr int kDrift = 2;             ///< Pixels that a feature may move in a frame.
inline constexpr float kOverDrift = 0.6F;    ///< Of `sigmas`, by which a hit tops such features,
inline constexpr float kDriftMargin = 0.4F;  ///< and then by this much of their contrast.
}  // namespace rule

using filters::Network;

/// Just the steps of a sort that bring the median to the middle.
Network median_network(int count);

struct Offset {
  int x = 0;
  int y = 0;
};

/// Pixel i of the ring, scaled to be `distance` from the centre. Pixel i + 12 lies opposite.
constexpr Offset ring_offset(int i, int distance) {
  const int along = i % 6 - 3;
  const int scaled = (along * distance + (along < 0 ? -1 : 1)) / 3;
  const int sign = i < rule::kRing / 2 ? 1 : -1;
  return i % 12 < 6 ? Offset{sign * scaled, -sign * distance}
                    : Offset{sign * distance, sign * scaled};
}

/// An odd number of pixels, and the compare-exchanges that bring their median to the middle.
struct Window {
  Window() = default;
  Window(int radius, int largest_square_distance);
  static Window square(int side) { return {side / 2, side * side}; }

  std::vector<Offset> offsets;
  Network network;
};

struct Plan {
  explicit Plan(const DespeckleOptions& options);

  /// Roughly, on one CPU thread.
  double seconds_per_pixel() const;

  bool follows_noise() const {
    return method == DespeckleMethod::automatic || method == DespeckleMethod::frame;
  }

  DespeckleMethod method;
  bool dilate;
  engine::Edge edge;  ///< Of the medians.
  float sigmas = 0;

  /// The response's kernel is curve[|x|] smooth[|y|] + smooth[|x|] curve[|y|].
  std::array<float, 5> smooth{};
  std::array<float, 5> curve{};

  /// A value passes if it is at least its threshold; for strict rules these are a step higher.
  /// The plain rules use the first of each.
  std::array<float, 3> thresholds{};
  std::array<Window, 3> windows;
};

}  // namespace etendue::neutron
