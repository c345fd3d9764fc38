// Weights for interpolating between pixels.
#pragma once

#include <vector>

namespace etendue::filters {

inline constexpr int kLanczosTaps = 8;
inline constexpr int kLanczosPhases = 1024;

/// [kLanczosPhases + 1][kLanczosTaps]: the weights of pixels -3 to 4 for a place that is
/// `phase / kLanczosPhases` past pixel 0.
const std::vector<float>& lanczos_weights();

/// Where in that table the weights start for a place from 0 to 1.
inline int lanczos_row(float place) {
  return kLanczosTaps * ((static_cast<int>(place * (2 * kLanczosPhases)) + 1) / 2);
}

}  // namespace etendue::filters
