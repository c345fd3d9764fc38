#include "batch/worker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "batch/invocation.hpp"
#include "core/math.hpp"
#include "core/text.hpp"
#include "gpu/context.hpp"

namespace etendue::batch {
namespace {

// Threads that write one file wait for each other in the kernel, so each is best given its own job.
constexpr Index kMostSlots = 16;
constexpr Index kLeastSlotMemory = Index{1} << 30;

// The ranks of a node deal out its devices. To them "cuda" with no number means all of CUDA's.
std::vector<std::string> devices_of_rank(const std::string& asked, const RankPlace& where) {
  const Device list = Device::parse(asked);
  std::vector<std::string> names;
  for (const Device& each : gpu::devices_in(list)) names.push_back(each.to_string());
  const std::string name = lower_case(trim(asked));
  if (where.ranks_on_node > 1 && (name == "cuda" || name == "opencl")) {
    names = gpu::names_of_all(list.backend);
  }
  std::vector<std::string> own;
  for (std::size_t i = where.rank_on_node % names.size(); i < names.size();
       i += where.ranks_on_node) {
    own.push_back(names[i]);
  }
  return own;
}

}  // namespace

BatchWorker::BatchWorker(const jobs::Session& session, const RankPlace& where, int slots,
                         const std::vector<JobLine>& jobs, BatchRecord& record,
                         ListedInputs& inputs)
    : flags_(session.flags()),
      rank_(where.rank),
      jobs_(jobs),
      record_(record),
      inputs_(inputs),
      devices_(devices_of_rank(flags_.device, where)) {
  const Execution& asked = session.execution();
  const bool threads_given = asked.threads != 0 || std::getenv("OMP_NUM_THREADS");
  const int threads =
      std::max(Job(asked).threads() / (threads_given ? 1 : where.ranks_on_cores), 1);
  const Index memory = asked.memory > 0 ? asked.memory : machine_memory() / 2 / where.ranks_on_node;
  const Index own_jobs = ceil_div(std::ssize(jobs), where.ranks);
  if (where.ranks == 1 && own_jobs < std::ssize(devices_)) devices_ = {flags_.device};

  const Index useful = std::min({Index{threads}, kMostSlots, memory / kLeastSlotMemory});
  const Index wanted = slots > 0 ? slots : useful;
  slots_ = static_cast<int>(std::min(std::max(wanted, std::ssize(devices_)), own_jobs));
  // A slot's own thread works too. The pool's others go to whichever job can use them.
  threads_ = std::max(threads - slots_ + 1, 1);
  memory_ = std::max<Index>(memory / slots_, 1);
  gpu::set_workload({own_jobs, 1.0 * threads / slots_, where.rank_on_node});
}

void BatchWorker::run(JobSupply& supply, const std::function<void()>& meanwhile) {
  const auto or_stop = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      supply.stop();
      throw;
    }
  };
  std::vector<std::future<void>> slots;
  or_stop([&] {
    for (int slot = 0; slot < slots_; ++slot) {
      slots.push_back(std::async(std::launch::async, or_stop, [this, &supply, slot] {
        while (const auto job = supply.take(slot)) supply.hand_in(*job, attempt(*job, slot));
      }));
    }
    meanwhile();
  });
  for (std::future<void>& slot : slots) slot.get();
}

JobReport BatchWorker::attempt(Index job, int slot) {
  jobs::throw_if_interrupted();
  JobReport report;
  try {
    report = run_job(job, slot);
  } catch (const jobs::Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    report = failure_report(jobs::cause_of(error));
  }
  report["rank"] = rank_;
  return report;
}

JobReport BatchWorker::run_job(Index job, int slot) {
  const JobLine& line = jobs_[job];
  if (!line.problem.empty()) throw ArgumentError(line.problem);
  const auto invocation = Invocation::parse(line.words);
  const auto watches = [](const std::string& word) {
    return word == "--watch" || word.starts_with("--watch=");
  };
  if (line.words.front() == "batch" || std::ranges::any_of(line.words, watches)) {
    throw ArgumentError("a job cannot be a batch or a --watch");
  }
  inherit_flags(invocation->flags(), job, slot);
  Finished finished{job, invocation->files(), {}};
  const InputStamps inputs = stamp_inputs(finished.files);
  const JobKey key = key_of(line.words);

  const FinishedJob* earlier =
      flags_.force ? nullptr : record_.find(key, inputs, invocation->flags().hdu);
  JobReport report = earlier ? jobs::Json::parse(earlier->report, nullptr, false) : jobs::Json();
  if (earlier && report.is_object()) {
    report["status"] = "skipped";
    finished.entry = *earlier;
  } else {
    jobs::History history = record_.begin(key);
    history.protect = std::bind_front(&ListedInputs::protect, &inputs_, job);
    invocation->flags().history = &history;
    const jobs::Outcome outcome = invocation->run();
    report =
        outcome.failed ? failure_report("part of its work failed") : jobs::Json{{"status", "done"}};
    report["summary"] = outcome.summary;
    if (!outcome.text.empty()) report["text"] = outcome.text;
    if (outcome.failed) return report;
    finished.entry = record_.finish(history, inputs, jobs::text_of(report));
  }
  finished.entry.report.clear();
  const std::lock_guard lock(mutex_);
  finished_.push_back(std::move(finished));
  return report;
}

void BatchWorker::inherit_flags(jobs::SharedFlags& flags, Index job, int slot) const {
  if (flags.device == "auto") flags.device = devices_[slot % devices_.size()];
  if (flags.threads == 0) flags.threads = threads_;
  if (flags.memory.empty()) flags.memory = std::to_string(memory_);
  flags.force |= flags_.force;
  flags.quiet |= flags_.quiet;
  flags.label = fmt::format("line {}: ", jobs_[job].number);
}

std::map<Index, std::string> BatchWorker::stale_jobs() const {
  std::map<Index, std::string> stale;
  for (const auto& [job, files, entry] : finished_) {
    const std::string cause = record_.why_stale(entry, stamp_inputs(files));
    if (!cause.empty()) stale[job] = cause + " while the batch ran";
  }
  return stale;
}

}  // namespace etendue::batch
