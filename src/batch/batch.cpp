#include <fmt/format.h>

#include "batch/worker.hpp"

namespace etendue::batch {
namespace {

constexpr Index kLargestJobList = Index{256} << 20;

std::string read_job_list(const std::string& path) {
  const File file(path);
  if (file.size() > kLargestJobList) {
    throw file_error("read", path, "a job list may have 256 MiB at most");
  }
  std::string text(file.size(), '\0');
  file.read(0, text.data(), std::ssize(text));
  return text;
}

class BatchCommand final : public jobs::Command {
 public:
  void declare(jobs::Arguments& arguments) override {
    arguments.input("JOBS", list_, "A text file with one command's arguments on each line");
    arguments.parameters(
        {{slots_,
          {"at_once", 0, {}, "Jobs that a process runs at once (default: up to 16)", 1, 256}}});
    arguments.may_force("Redo every job, and replace files that exist");
    arguments.uses_cores();
    arguments.uses_device();
  }

  jobs::Outcome run(jobs::Session& session) override {
    const std::unique_ptr<Mpi> mpi = Mpi::join();
    if (!mpi) return run_rank(session, nullptr);
    try {
      jobs::Outcome outcome = run_rank(session, mpi.get());
      mpi->leave();
      return outcome;
    } catch (const std::exception& error) {
      mpi->abort(jobs::report_failure(error));  // The others would wait for this one for ever.
    }
  }

 private:
  jobs::Outcome run_rank(jobs::Session& session, Mpi* mpi) {
    std::string text = !mpi || mpi->rank() == 0 ? read_job_list(list_) : "";
    const RankPlace where = mpi ? meet_ranks(*mpi, list_, text) : RankPlace{};
    BatchRecord record(list_, list_jobs(text, where.rank == 0 ? &session : nullptr));
    ListedInputs inputs(list_, jobs_);
    BatchWorker worker(session, where, slots_.value_or(0), jobs_, record, inputs);
    if (mpi && where.rank > 0) {
      RemoteBoard board(*mpi);
      worker.run(board, [] {});
      board.sign_off(worker.stale_jobs());
      return {nullptr};
    }
    JobBoard board(jobs_, record);
    std::map<Index, std::string> stale;
    worker.run(board, [&] {
      if (mpi) stale = serve_ranks(*mpi, board);
    });
    stale.merge(worker.stale_jobs());
    for (const auto& [job, cause] : stale) board.retract(job, cause);
    return summarise(session, board, where.ranks);
  }

  // Fills `jobs_`, and returns their keys. `session`, unless null, is told of repeats.
  std::set<JobKey> list_jobs(const std::string& text, jobs::Session* session) {
    try {
      jobs_ = parse_job_list(text);
    } catch (const FileError& error) {
      throw file_error("read", list_, error.what());
    }
    if (jobs_.empty()) throw file_error("read", list_, "it has no jobs");
    std::set<JobKey> keys;
    std::erase_if(jobs_, [&](const JobLine& job) {
      if (!job.problem.empty() || keys.insert(key_of(job.words)).second) return false;
      if (session) session->warn(fmt::format("line {} is a repeat, and is left out", job.number));
      return true;
    });
    return keys;
  }

  jobs::Outcome summarise(jobs::Session& session, const JobBoard& board, int ranks) const {
    jobs::Outcome outcome;
    std::map<std::string, Index> counts;
    jobs::Json reports = jobs::Json::array();
    for (Index job = 0; job < std::ssize(jobs_); ++job) {
      jobs::Json report = {{"line", jobs_[job].number}, {"arguments", jobs_[job].words}};
      report.update(board.report(job));
      ++counts[report.value("status", "")];
      outcome.text += report.value("text", "");
      report.erase("text");
      reports.push_back(std::move(report));
    }
    outcome.failed = counts["failed"] > 0;
    session.note(fmt::format("{} done, {} skipped as done before, {} failed ({:.2f} s)",
                             counts["done"], counts["skipped"], counts["failed"],
                             session.seconds()));
    outcome.summary =
        !session.flags().json
            ? jobs::Json()
            : jobs::Json{{"done", counts["done"]},       {"skipped", counts["skipped"]},
                         {"failed", counts["failed"]},   {"ranks", ranks},
                         {"seconds", session.seconds()}, {"jobs", std::move(reports)}};
    return outcome;
  }

  std::string list_;
  std::optional<int> slots_;
  std::vector<JobLine> jobs_;
};

const jobs::Registration<BatchCommand> kBatch(
    "batch", "Run a list of jobs, or what is left of it, here or under MPI",
    "etendue batch jobs.txt --device all");

}  // namespace
}  // namespace etendue::batch
