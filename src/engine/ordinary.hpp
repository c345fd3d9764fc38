// The host's side of kernels/ordinary.cl.
#pragma once

#include "engine/checked_source.hpp"
#include "gpu/queue.hpp"

namespace etendue::engine {

/// For a program that includes that file, or needs its limits.
inline gpu::Program seeing_ordinary(gpu::Program program) {
  static const std::string least = std::to_string(kLeastOrdinary) + 'f';
  static const std::string most = std::to_string(kMostOrdinary) + 'f';
  program.define("LEAST_ORDINARY", least).define("MOST_ORDINARY", most);
  return program;
}

/// What kernels `report` to. One that is not `wanted` is null to them, and vouches for nothing.
class Voucher {
 public:
  Voucher(gpu::Queue& queue, bool wanted)
      : queue_(queue), unusual_(queue.allocate<std::uint32_t>(wanted ? 1 : 0)) {
    queue.fill(unusual_, 0);
  }

  const gpu::Buffer& unusual() const { return unusual_; }

  /// Waits for the kernels.
  bool vouches() const {
    return unusual_.size() > 0 && queue_.download<std::uint32_t>(unusual_, 1).front() == 0;
  }

 private:
  gpu::Queue& queue_;
  gpu::Buffer unusual_;
};

}  // namespace etendue::engine
