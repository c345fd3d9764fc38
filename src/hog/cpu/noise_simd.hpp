// Gaussian noise that depends only on the seed, the copy and the pixel's place in its cube:
// Threefry-2x32 with 20 rounds (Salmon et al. 2011), then the Box-Muller transform.
// kernels/noise.cl draws the same numbers.
#pragma once

#include <cstdint>
#include <span>

namespace etendue::gradients {

struct NoiseRow {
  std::uint32_t seed = 0;
  std::uint32_t stream = 0;
  std::uint32_t frame = 0;
  std::uint32_t first_pixel = 0;  ///< The row's y times the map's width.
  float level = 0;                ///< The deviation, unless `levels` gives each pixel's.
  const float* levels = nullptr;
};

/// Adds noise to a padded row, whose `columns` are those of the plan.
void add_noise(const NoiseRow& noise, std::span<const std::int32_t> columns, float* pixels);

}  // namespace etendue::gradients
