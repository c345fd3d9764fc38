#include "core/pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/cancellation.hpp"

namespace etendue {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

struct Batch {
  const Task& task;
  Index count;
  int workers;
  std::atomic<Index> next = 0;
  std::atomic<int> helping = 0;  // A helper must not touch the batch after it has left this count.
  // The rest change under the pool's mutex.
  int joined = 1;
  std::exception_ptr error = nullptr;
};

// Spares the core's other thread.
void relax([[maybe_unused]] int pauses) {
#ifdef __x86_64__
  for (int i = 0; i < pauses; ++i) __builtin_ia32_pause();
#endif
}

// Waking a thread, above all in a virtual machine, takes as long as many a step of a small job. So
// one that has nothing to do keeps looking for a moment before it sleeps.
template <class Ready>
bool wait_briefly(const Ready& ready) {
  constexpr std::chrono::microseconds kPatience{500};
  constexpr std::chrono::microseconds kBeforeYielding{30};
  const auto start = std::chrono::steady_clock::now();
  while (!ready()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kPatience) return false;
    relax(10);
    if (waited > kBeforeYielding) std::this_thread::yield();
  }
  return true;
}

// For the same reason: all the threads come for the mutex at once, and each holds it for an
// instant.
void lock_soon(std::unique_lock<std::mutex>& lock) {
  constexpr int kTries = 100;
  for (int i = 0; i < kTries; ++i) {
    if (lock.try_lock()) return;
    relax(4);
  }
  lock.lock();
}

class Pool {
 public:
  void run(Batch& batch) {
    std::unique_lock lock(mutex_, std::defer_lock);
    lock_soon(lock);
    grow(batch.workers - 1);
    open_.push_back(&batch);
    vacancies_ += batch.workers - 1;
    const int to_wake = std::min(batch.workers - 1, vacancies_ - looking_);
    const bool wakes_all = to_wake >= sleeping_;
    lock.unlock();
    if (wakes_all) work_arrived_.notify_all();
    for (int i = 0; !wakes_all && i < to_wake; ++i) work_arrived_.notify_one();
    work(batch, 0);

    lock_soon(lock);
    std::erase(open_, &batch);
    vacancies_ -= batch.workers - batch.joined;
    lock.unlock();
    if (!wait_briefly([&] { return batch.helping == 0; })) sleep_until_left(batch);
    if (batch.error) std::rethrow_exception(batch.error);
  }

 private:
  void sleep_until_left(Batch& batch) {
    std::unique_lock lock(mutex_);
    ++sleeping_callers_;
    while (!helper_left_.wait_for(lock, kPollInterval, [&] { return batch.helping == 0; })) {
      // Only this thread may ask the caller, and the helpers may be in long tasks.
      lock.unlock();
      or_fail(batch, check_cancelled);
      lock.lock();
    }
    --sleeping_callers_;
  }

  void grow(int helpers) {
    try {
      for (; threads_ < helpers; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the system's limit on threads, those that exist do the work.
    }
  }

  void work(Batch& batch, int worker) {
    or_fail(batch, [&] {
      for (Index i = batch.next++; i < batch.count; i = batch.next++) batch.task(i, worker);
    });
  }

  template <class Step>
  void or_fail(Batch& batch, const Step& step) {
    try {
      step();
    } catch (...) {
      batch.next = batch.count;
      const std::lock_guard lock(mutex_);
      if (!batch.error) batch.error = std::current_exception();
    }
  }

  // Others may fill the vacancies first.
  bool lock_if_open(std::unique_lock<std::mutex>& lock) const {
    if (vacancies_ == 0 || !lock.try_lock()) return false;
    if (open_.empty()) lock.unlock();
    return lock.owns_lock();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++sleeping_;
      work_arrived_.wait(lock, [&] { return !open_.empty(); });
      --sleeping_;
      Batch& batch = *open_.front();
      const int worker = batch.joined++;
      if (batch.joined == batch.workers) open_.pop_front();
      --vacancies_;
      ++batch.helping;
      lock.unlock();
      work(batch, worker);
      ++looking_;
      if (--batch.helping == 0 && sleeping_callers_ > 0) {
        const std::lock_guard waking(mutex_);
        helper_left_.notify_all();
      }
      if (!wait_briefly([&] { return lock_if_open(lock); })) lock_soon(lock);
      --looking_;
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable helper_left_;
  std::deque<Batch*> open_;
  std::atomic<int> vacancies_ = 0;  // In the open batches.
  std::atomic<int> looking_ = 0;    // Threads that will see a vacancy without being woken.
  std::atomic<int> sleeping_callers_ = 0;
  int sleeping_ = 0;
  int threads_ = 0;
};

// Never destroyed: its threads outlive main. A forked child has none of them, so it abandons
// the parent's pool for a new one.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

void run_in_pool(Index count, int workers, const Task& task) {
  if (count <= 1 || workers <= 1) {
    for (Index i = 0; i < count; ++i) task(i, 0);
    return;
  }
  Batch batch{task, count, static_cast<int>(std::min<Index>(workers, count))};
  pool().run(batch);
}

}  // namespace etendue
