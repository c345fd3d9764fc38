// A subtraction reads its exposures many times over. If they fit, they are read once: to the GPU
// that will do the work, or else into memory.
#pragma once

#include <memory>

#include "etendue/subtract.hpp"
#include "gpu/resident.hpp"

namespace etendue::subtraction {

class ExposureCopies {
 public:
  /// The job must outlive this object.
  ExposureCopies(const Job& job, const Source& science);

  /// Null if the work is left to the CPU, or shared among devices.
  gpu::Context* context() const { return context_; }

  /// The same exposure, copied as far as there is room. Valid for as long as this object.
  Exposure of(const Exposure& exposure);

 private:
  const Source* copy_of(const Source* source);
  std::unique_ptr<Source> on_gpu(const Source& source, Index bytes) const;
  std::unique_ptr<Source> on_host(const Source& source) const;

  const Job& job_;
  gpu::Context* context_ = nullptr;
  Index room_ = 0;  // Bytes.
  std::vector<std::unique_ptr<Source>> copies_;
};

/// Writes all of a float32 image, which may lie on a GPU.
void copy_image(const Job& job, const Source& image, Sink& sink);

}  // namespace etendue::subtraction
