// Launches return at once and cannot be cancelled, so long work must not all be queued ahead.
#pragma once

#include "core/cancellation.hpp"
#include "gpu/queue.hpp"

namespace etendue::engine {

/// Work is given in seconds of one thread of the CPU, as in `gpu::Cost`.
class Pacer {
 public:
  explicit Pacer(gpu::Queue& queue) : queue_(queue) {}

  /// The most that one launch should do.
  static double longest_launch(const gpu::Context& context) {
    constexpr double kSeconds = 0.25;
    constexpr double kGpuSpeedInCpuThreads = 100;  // On the low side.
    return kSeconds * (context.properties().is_cpu ? 1 : kGpuSpeedInCpuThreads);
  }

  /// After a launch. Waits for the queue once it holds that much, and lets the caller cancel.
  void add(double cpu_seconds) {
    queued_ += cpu_seconds;
    if (2 * queued_ < longest_launch(queue_.context())) return;
    queued_ = 0;
    queue_.finish();
    check_cancelled();
  }

 private:
  gpu::Queue& queue_;
  double queued_ = 0;
};

}  // namespace etendue::engine
