// Which vector instructions the CPU code uses. Per-target code lives in *_simd.cpp files, behind
// ordinary functions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace etendue {

/// No target has more 32-bit lanes than this, so rows padded to it can be read in whole vectors.
inline constexpr int kMaxLanes = 16;

/// The instruction sets that this build has and this CPU runs, best first.
std::vector<std::string> simd_targets();

/// For tests: use only the target of that name, or the best again if the name is empty.
void force_simd_target(std::string_view name);

}  // namespace etendue
