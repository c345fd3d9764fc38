// The streams on which the caller's own arrays are being made.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "gpu/runtime.hpp"

namespace etendue::gpu {

/// While a stream is lent, the lending thread's queues work on it. Every other queue waits, on the
/// device, for what the stream holds.
class CallerStreams {
 public:
  explicit CallerStreams(Runtime& runtime) : runtime_(runtime) {}

  /// Lends `stream` for as long as the result lives. The numbers are DLPack's: 1 is CUDA's
  /// default stream, and 2 the calling thread's.
  std::shared_ptr<void> lend(Handle stream);

  /// The stream that this thread lent last, or null if there is none that a queue can use.
  Handle own();

  /// Orders `stream` after the loans that are newer than `seen`, which it updates.
  void order_after_loans(Handle stream, Index& seen);

 private:
  struct Loan {
    Index number;
    Handle stream;
    std::thread::id thread;
    Handle event = nullptr;  // Most calls use no other stream, and need none.
  };

  void mark(Loan& loan);

  Runtime& runtime_;
  std::mutex mutex_;
  std::atomic<Index> loans_made_ = 0;
  std::list<Loan> loans_;  // The newest first.
  std::vector<Handle> idle_events_;
};

}  // namespace etendue::gpu
