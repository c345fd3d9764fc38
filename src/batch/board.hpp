// Which of a batch's jobs may start, and what became of those that did.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>

#include "batch/job_list.hpp"
#include "batch/record.hpp"

namespace etendue::batch {

/// A job's part of the summary: "status" is "done", "skipped" or "failed".
using JobReport = jobs::Json;
JobReport failure_report(const std::string& cause);

/// Where a thread that runs jobs gets them: the board, or the rank that has it.
class JobSupply {
 public:
  virtual ~JobSupply() = default;

  /// Waits for a job. Empty once every job of the batch has ended.
  virtual std::optional<Index> take(int slot) = 0;
  virtual void hand_in(Index job, JobReport report) = 0;

  /// Makes `take` return nothing from now on.
  virtual void stop() = 0;
};

/// Jobs start in the list's order, but one that reads what an earlier line writes waits for it.
class JobBoard final : public JobSupply {
 public:
  JobBoard(const std::vector<JobLine>& jobs, const BatchRecord& record);

  std::optional<Index> take(int slot) override;
  void hand_in(Index job, JobReport report) override;
  void stop() override;

  std::optional<Index> take_if_ready();
  bool ended() const;

  /// Turns a job that had ended well into a failure.
  void retract(Index job, const std::string& cause);

  const JobReport& report(Index job) const { return entries_[job].report; }

 private:
  struct Follower {
    Index job = 0;
    bool certain = false;  ///< If the link is a guess, a failure is not passed on.
  };

  struct Entry {
    Index waits_for = 0;
    std::vector<Follower> followers;
    JobReport report;  ///< Null until it ends.
  };

  class Products;

  void link(Index job, Products& products, const BatchRecord& record);
  void settle(Index job, JobReport report);
  std::optional<Index> pop_ready();

  const std::vector<JobLine>& jobs_;
  std::vector<Entry> entries_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::set<Index> ready_;
  Index open_;
  bool stopped_ = false;
};

}  // namespace etendue::batch
