// The device for a stack.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>

#include "gpu/context.hpp"

namespace etendue::neutron {

/// As `gpu::choose`, but `auto` asks no driver on a machine that shows no card. Merely listing
/// OpenCL's devices can take 60 MB, which a long stack would pay and a short one would not.
inline gpu::Context* choose_gpu(const Job& job, const gpu::Cost& cost) {
  constexpr std::array kNodes = {"/dev/nvidiactl", "/dev/dri", "/dev/kfd", "/dev/dxg"};
  const bool card = std::any_of(kNodes.begin(), kNodes.end(),
                                [](const char* node) { return access(node, F_OK) == 0; });
  return card || job.device().backend != Backend::automatic ? gpu::choose(job, cost) : nullptr;
}

}  // namespace etendue::neutron
