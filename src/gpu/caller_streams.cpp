#include "gpu/caller_streams.hpp"

#include <algorithm>

namespace etendue::gpu {
namespace {

// Its number means another stream on each thread, and a queue may pass between threads.
bool is_threads_own(Handle stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == 2;
}

}  // namespace

void CallerStreams::mark(Loan& loan) {
  if (idle_events_.empty()) idle_events_.push_back(runtime_.create_event());
  runtime_.record(idle_events_.back(), loan.stream);
  loan.event = idle_events_.back();
  idle_events_.pop_back();
}

std::shared_ptr<void> CallerStreams::lend(Handle stream) {
  std::unique_lock lock(mutex_);
  Loan made{++loans_made_, stream, std::this_thread::get_id()};
  if (is_threads_own(stream)) mark(made);
  const auto loan = loans_.insert(loans_.begin(), made);
  lock.unlock();
  return {stream, [this, loan](Handle /*stream*/) {
            const std::lock_guard ending(mutex_);
            if (loan->event) idle_events_.push_back(loan->event);
            loans_.erase(loan);
          }};
}

Handle CallerStreams::own() {
  const std::lock_guard lock(mutex_);
  const auto loan = std::ranges::find(loans_, std::this_thread::get_id(), &Loan::thread);
  return loan == loans_.end() || is_threads_own(loan->stream) ? nullptr : loan->stream;
}

void CallerStreams::order_after_loans(Handle stream, Index& seen) {
  if (seen == loans_made_) return;
  const std::lock_guard lock(mutex_);
  for (Loan& loan : loans_) {
    if (loan.number <= seen || loan.stream == stream) continue;
    if (!loan.event) mark(loan);
    runtime_.wait_for(loan.event, stream);
  }
  seen = loans_made_;
}

}  // namespace etendue::gpu
