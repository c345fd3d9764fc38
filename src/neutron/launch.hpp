// What this family's launches share.
#pragma once

#include <deque>
#include <string>

#include "engine/site.hpp"

namespace etendue::neutron {

inline constexpr Index kGroup = 256;  ///< Threads, as in kernels/common.cl.

/// A program of this family, for pixels of `type`.
gpu::Program typed_program(const std::string& name, PixelType type, const gpu::Context& context);

using NamedViews = std::vector<std::pair<std::string, engine::GpuView>>;

/// A view `a` becomes the arguments `a`, `a_start`, `a_pitch` and `a_stride`.
inline void launch(gpu::Queue& queue, const gpu::Program& program, const std::string& kernel,
                   const gpu::Grid& grid, const NamedViews& views,
                   std::vector<gpu::Argument> arguments) {
  std::deque<std::string> names;
  for (const auto& [name, view] : views) {
    arguments.emplace_back(name, view.buffer);
    arguments.emplace_back(names.emplace_back(name + "_start"), view.start);
    arguments.emplace_back(names.emplace_back(name + "_pitch"), view.pitch);
    arguments.emplace_back(names.emplace_back(name + "_stride"), view.frame_stride);
  }
  queue.launch(program, kernel, grid, arguments);
}

}  // namespace etendue::neutron
