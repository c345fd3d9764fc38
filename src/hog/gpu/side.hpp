// An input's pixels on the GPU.
#pragma once

#include "hog/passes.hpp"

namespace etendue::gradients {

/// The kernels work on whole squares of this many pixels each way.
inline constexpr Index kPatch = 8;

/// One strip of some channels of one side, as kernels/gradient.cl takes it.
struct GpuStrip {
  /// All but the pixels are padded copies, whose row 0 is the padded map's row `top`.
  std::array<engine::GpuView, kRoles> layers;
  Index top = 0;

  /// These start at the padded map's corner. They lack `inset` pixels on each side of it.
  engine::GpuView pixels;
  Index inset = 0;
};

class GpuSide {
 public:
  /// Adds the layers of both sides to a method's inputs, and their noisy copies to its scratch.
  static void declare(const Work& work, engine::Method& method);

  GpuSide(const Work& work, int side, const engine::Site& site);

  /// Pixels stay on the device for as long as passes ask for the same ones, so Monte Carlo on data
  /// that fit moves them once.
  GpuStrip load(engine::Tile& strip);

  /// Whether kernels see the very pixels that were given.
  bool is_in_place() const;

 private:
  void add_noise(const GpuStrip& loaded, Rows rows);

  const Work& work_;
  const Plan& plan_;
  int number_;
  gpu::Queue& queue_;
  gpu::Buffer noisy_;
  gpu::Buffer columns_;
  gpu::Buffer rows_;
  std::array<Index, 3> noise_of_{-1, -1, -1};  // The copy, first channel and first row.
};

/// A kernel file that includes kernels/gradient.cl.
gpu::Program filter_program(const char* file, const Plan& plan, Index threads, Index tile_width,
                            const gpu::Queue& queue);

}  // namespace etendue::gradients
