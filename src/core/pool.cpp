#include "core/pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace etendue {
namespace {

struct Batch {
  const Task& task;
  Index count;
  int workers;
  std::atomic<Index> next = 0;
  // The pool's mutex guards the rest.
  int joined = 1;
  int helping = 0;
  std::exception_ptr error = nullptr;
};

class Pool {
 public:
  void run(Batch& batch) {
    {
      const std::lock_guard lock(mutex_);
      grow(batch.workers - 1);
      open_.push_back(&batch);
    }
    for (int i = 1; i < batch.workers; ++i) work_arrived_.notify_one();
    work(batch, 0);

    std::unique_lock lock(mutex_);
    std::erase(open_, &batch);
    helper_left_.wait(lock, [&] { return batch.helping == 0; });
    if (batch.error) std::rethrow_exception(batch.error);
  }

 private:
  void grow(int helpers) {
    try {
      for (; threads_ < helpers; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the system's limit on threads, those that exist do the work.
    }
  }

  void work(Batch& batch, int worker) {
    try {
      for (Index i = batch.next++; i < batch.count; i = batch.next++) batch.task(i, worker);
    } catch (...) {
      batch.next = batch.count;
      const std::lock_guard lock(mutex_);
      if (!batch.error) batch.error = std::current_exception();
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      work_arrived_.wait(lock, [&] { return !open_.empty(); });
      Batch& batch = *open_.front();
      const int worker = batch.joined++;
      if (batch.joined == batch.workers) open_.pop_front();
      ++batch.helping;
      lock.unlock();
      work(batch, worker);
      lock.lock();
      if (--batch.helping == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable helper_left_;
  std::deque<Batch*> open_;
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
