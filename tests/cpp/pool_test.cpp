#include "core/pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/job.hpp"

namespace etendue {
namespace {

Index sum_below(Index count, int workers) {
  std::atomic<Index> sum = 0;
  run_in_pool(count, workers, [&](Index task, int /*worker*/) { sum += task; });
  return sum;
}

TEST(Pool, RunsEachTaskOnceWithAWorkerOfItsOwn) {
  std::vector<std::atomic<int>> runs(1000);
  std::vector<std::atomic<int>> holders(5);
  run_in_pool(1000, 5, [&](Index task, int worker) {
    EXPECT_EQ(++holders.at(worker), 1);
    ++runs[task];
    --holders.at(worker);
  });
  for (const auto& count : runs) EXPECT_EQ(count, 1);
}

TEST(Pool, CarriesAnExceptionToTheCaller) {
  const auto fail_once = [](Index task, int /*worker*/) {
    if (task == 17) throw std::range_error("17");
  };
  EXPECT_THROW(run_in_pool(100, 4, fail_once), std::range_error);
  EXPECT_EQ(sum_below(100, 4), 4950);
}

TEST(Pool, NestsAndServesSeveralCallers) {
  std::atomic<Index> total = 0;
  const auto nest = [&] {
    run_in_pool(20, 3, [&](Index /*task*/, int /*worker*/) { total += sum_below(10, 3); });
  };
  std::thread other(nest);
  nest();
  other.join();
  EXPECT_EQ(total, 2 * 20 * 45);
}

// The pauses find the pool's threads still looking for work, about to sleep, and asleep.
TEST(Pool, BringsEveryWorkerHoweverLongItWasIdle) {
  using namespace std::chrono;
  for (int pause = 0; pause < 1500; pause += 25) {
    std::this_thread::sleep_for(microseconds(pause));
    std::atomic<int> arrived = 0;
    const auto limit = steady_clock::now() + seconds(20);
    run_in_pool(4, 4, [&](Index /*task*/, int /*worker*/) {
      ++arrived;
      while (arrived < 4 && steady_clock::now() < limit) std::this_thread::yield();
      EXPECT_EQ(arrived, 4);
    });
    ASSERT_FALSE(HasFailure());
  }
}

TEST(Pool, RunsTasksThatLieApartOnceEach) {
  for (const int threads : {1, 3}) {
    Execution execution;
    execution.threads = threads;
    const Job job(execution);
    for (const Index count : {0, 1, 2, 7, 64}) {
      for (const Index gap : {0, 1, 5, 100}) {
        std::vector<std::atomic<int>> runs(count);
        job.parallel_apart(count, 4, gap, [&](Index task, int /*worker*/) { ++runs.at(task); });
        for (const auto& each : runs) EXPECT_EQ(each, 1);
      }
    }
  }
}

TEST(Pool, WorksAfterFork) {
  ASSERT_EQ(sum_below(100, 4), 4950);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(sum_below(100, 4) == 4950 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace etendue
