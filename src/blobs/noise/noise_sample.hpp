// What some small filters see of the noise, at some pixels of a frame.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "engine/input.hpp"
#include "gpu/kernel_source.hpp"

namespace etendue::spots {

inline constexpr std::array<double, 2> kProbeSigmas = {1, 2};

/// Of one place. kernels/noise.cl writes the same words.
struct Probe {
  std::array<float, 2> responses = {NAN, NAN};  ///< The second is NaN where there is nothing.
  float size = 0;                               ///< Of the pixel.
  float spike = 0;                              ///< The pixel less the mean of the 8 about it.
  /// How far that mean is from the mean of 8 that lie 3 away; or an eighth of their range if that
  /// is more, as on an edge or a line.
  float rise = 0;
  std::int32_t noisy = 0;  ///< Its row turns up and down, as fills and clean shapes do not.
  std::int32_t x = 0;
  std::int32_t y = 0;
};

/// About `count` places, which depend only on the frame's size. It takes the source and the levels
/// of `image`. One that lies on a GPU is sampled there.
std::vector<Probe> sample_frame(const Job& job, const engine::Input& image, Index frame,
                                Index count);

/// kernels/noise.cl, for pixels of this type.
gpu::Program noise_program(PixelType type);
inline constexpr Index kNoiseGroup = 128;

}  // namespace etendue::spots
