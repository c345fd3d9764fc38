// One process's part of a batch. Several jobs run at once, each in a slot, so that one's reading
// and writing overlap another's arithmetic; they share the threads, the devices and the kernels.
#pragma once

#include "batch/listed_inputs.hpp"
#include "batch/ranks.hpp"

namespace etendue::batch {

class BatchWorker {
 public:
  /// `session` has the batch's own flags. With 0 `slots`, the cores and memory decide.
  BatchWorker(const jobs::Session& session, const RankPlace& where, int slots,
              const std::vector<JobLine>& jobs, BatchRecord& record, ListedInputs& inputs);

  /// Runs jobs until `supply` has no more, and `meanwhile` on this thread.
  void run(JobSupply& supply, const std::function<void()>& meanwhile);

  /// Those that ended well here, but whose inputs or outputs have changed since; and how.
  std::map<Index, std::string> stale_jobs() const;

 private:
  struct Finished {
    Index job = 0;
    NamedFiles files;
    FinishedJob entry;
  };

  JobReport attempt(Index job, int slot);
  JobReport run_job(Index job, int slot);
  void inherit_flags(jobs::SharedFlags& flags, Index job, int slot) const;

  jobs::SharedFlags flags_;
  int rank_;
  const std::vector<JobLine>& jobs_;
  BatchRecord& record_;
  ListedInputs& inputs_;
  std::vector<std::string> devices_;
  int slots_ = 1;
  int threads_ = 1;   // Of each job.
  Index memory_ = 0;  // Likewise.
  std::mutex mutex_;
  std::vector<Finished> finished_;
};

}  // namespace etendue::batch
