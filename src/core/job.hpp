// One run of one operation: its threads, its memory, and its line back to the caller.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include "core/pool.hpp"
#include "etendue/execution.hpp"

namespace etendue {

int default_threads();
Index machine_memory();

/// Bytes from text such as "2G", "512M" or "1.5GiB". Multiples are of 1024.
Index parse_memory(std::string_view text);

/// The devices of a list, one by one.
std::vector<Device> listed_in(const Device& list);

/// Throws `ArgumentError` if a list has a device twice, or `auto` or `all` among others.
void check_list(const Device& list);

/// The gap for `Job::parallel_apart` when each task fills so many bytes.
Index gap_between_tasks(Index bytes);

class Job {
 public:
  explicit Job(Execution execution);

  /// For each of `parts` devices that share `whole`: its memory is divided, its progress is not.
  Job(const Job& whole, Index parts);

  const Device& device() const { return execution_.device; }
  int threads() const { return execution_.threads; }

  /// Bytes that the operation's own buffers may take. It leaves a part of the caller's limit
  /// for code, drivers and file buffers.
  Index memory() const { return execution_.memory / 5 * 3; }

  /// `run_in_pool` on this job's threads, or on `workers` if that is fewer. The caller's
  /// progress function is served between tasks, so a task should take well under a second.
  void parallel_for(Index count, const Task& task) const;
  void parallel_for(Index count, int workers, const Task& task) const;

  /// For tasks that fill consecutive parts of an output. Those that run together lie up to `gap`
  /// tasks apart, or else the threads would all wait for the same fresh huge page.
  void parallel_apart(Index count, int workers, Index gap, const Task& task) const;

  /// A thread for each task however few the job has, for tasks that each drive a device.
  void side_by_side(Index count, const Task& task) const;

  /// Progress is the sum given to `advance` over the amount given to `expect`, in any unit.
  /// `advance` may be called from any thread; on the job's own it may throw to cancel.
  void expect(double work) const;
  void advance(double work) const;

  void warn(const std::string& message) const;

 private:
  void run(Index count, int workers, const Task& task) const;
  void report() const;

  Execution execution_;
  const Job* whole_ = nullptr;
  std::thread::id owner_ = std::this_thread::get_id();
  mutable std::atomic<double> expected_ = 0;
  mutable std::atomic<double> done_ = 0;
  mutable std::chrono::steady_clock::time_point last_report_;
};

}  // namespace etendue
