// Where a worker runs, and how it sees pixels on a GPU.
#pragma once

#include "gpu/resident.hpp"

namespace etendue::engine {

/// What one worker is given for its life.
struct Site {
  const Job& job;
  gpu::Queue* queue = nullptr;  ///< Its own; null on the CPU.
  Index width = 0;
  Index rows = 0;    ///< The most in a tile, without the halo.
  Index frames = 1;  ///< The most in a tile; 1 on the CPU.
  int threads = 1;   ///< Its share of the job's, for work within a tile.
};

/// Pixel (x, y) of a tile's frame f is buffer[start + f * frame_stride + y * pitch + x]. The halo
/// lies at negative x and y, and past the last.
struct GpuView {
  gpu::Buffer buffer;  ///< Empty, and so null to a kernel, for what is absent.
  Index start = 0;
  Index pitch = 0;
  Index frame_stride = 0;

  /// The same pixels, counted from this one.
  GpuView from(Index x, Index y) const {
    return {buffer, start + y * pitch + x, pitch, frame_stride};
  }

  /// Whether each row of 4-byte pixels can be read in quads.
  bool has_aligned_quads() const {
    return start % 4 == 0 && pitch % 4 == 0 && frame_stride % 4 == 0;
  }
};

}  // namespace etendue::engine
