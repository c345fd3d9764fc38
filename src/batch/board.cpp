#include "batch/board.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include "batch/listed_inputs.hpp"
#include "core/text.hpp"

#include "io/names.hpp"

namespace etendue::batch {
namespace {

// "maps/a.fits.gz" and "maps/a/" give "a".
std::string stem_of_file_or_folder(const fs::path& path) {
  return io::bare_stem(path.has_filename() ? path : path.parent_path());
}

}  // namespace

JobReport failure_report(const std::string& cause) {
  return {{"status", "failed"}, {"error", cause}};
}

// The files and folders that the lines so far will write, as far as their words tell. What this
// misses is caught at the end of the batch, when every job's inputs are looked at again.
class JobBoard::Products {
 public:
  void add(const std::string& name, Follower maker) {
    if (!name.empty()) makers_[place_of(name).string()].push_back(maker);
  }

  // Those that write `name`, the folder that it is in, or a file that it takes in.
  std::vector<Follower> makers_of(const std::string& name) const {
    std::vector<Follower> found;
    const auto take = [&](const std::vector<Follower>& makers) {
      found.insert(found.end(), makers.begin(), makers.end());
    };
    const fs::path place = place_of(name);
    for (const fs::path& other :
         {place.parent_path(), place.parent_path() / stem_of_file_or_folder(place)}) {
      const auto entry = makers_.find(other.string());
      if (entry != makers_.end()) take(entry->second);
    }
    const std::string start = place.string().substr(0, place.string().find_first_of("*?["));
    const auto is_named = [&](const fs::path& path) {
      return path == place || fnmatch(place.c_str(), path.c_str(), FNM_PATHNAME) == 0;
    };
    for (auto entry = makers_.lower_bound(start);
         entry != makers_.end() && entry->first.starts_with(start); ++entry) {
      const fs::path made = entry->first;
      if (is_named(made) || is_named(made.parent_path())) take(entry->second);
    }
    return found;
  }

 private:
  fs::path place_of(const std::string& name) const {
    const fs::path place = (here_ / name).lexically_normal();
    return place.has_filename() ? place : place.parent_path();
  }

  fs::path here_ = fs::current_path();
  std::map<std::string, std::vector<Follower>> makers_;
};

JobBoard::JobBoard(const std::vector<JobLine>& jobs, const BatchRecord& record)
    : jobs_(jobs), entries_(jobs.size()), open_(std::ssize(jobs)) {
  Products products;
  for (Index job = 0; job < std::ssize(jobs); ++job) {
    jobs::throw_if_interrupted();
    try {
      link(job, products, record);
    } catch (const ArgumentError&) {
      // The line fails when its turn comes. Those that read its output must not take an old one.
      for (const std::string& path : apparent_outputs(jobs[job].words))
        products.add(path, {job, true});
    }
    if (entries_[job].waits_for == 0) ready_.insert(job);
  }
}

void JobBoard::link(Index job, Products& products, const BatchRecord& record) {
  const auto invocation = Invocation::parse(jobs_[job].words);
  const NamedFiles files = invocation->files();
  const auto follow = [&](const std::string& name) {
    const std::vector<Follower> makers = products.makers_of(name);
    for (const Follower& maker : makers)
      entries_[maker.job].followers.push_back({job, maker.certain});
    entries_[job].waits_for += std::ssize(makers);
    return !makers.empty();
  };
  for (const std::string& name : files.inputs) follow(name);

  // Only the command knows whether it reads or writes the file of an option such as --table.
  std::vector<std::string> perhaps_written;
  for (const std::string& value : files.values) {
    if (!fs::path(value).has_extension() || parse_number<double>(value)) continue;
    std::error_code ignored;
    const bool ours = !fs::exists(value, ignored) || record.has_result(value);
    if (!follow(value) && ours) perhaps_written.push_back(value);
  }
  for (const std::string& value : perhaps_written) products.add(value, {job, false});
  for (const std::string& path : files.outputs) products.add(path, {job, true});
  const jobs::SharedFlags& flags = invocation->flags();
  products.add(flags.output, {job, true});
  products.add(flags.preview, {job, true});
  if (flags.output.empty() && !files.inputs.empty()) {
    products.add(stem_of_file_or_folder(files.inputs.front()) + '_' + jobs_[job].words.front(),
                 {job, true});
  }
}

std::optional<Index> JobBoard::pop_ready() {
  if (stopped_ || ready_.empty()) return std::nullopt;
  return ready_.extract(ready_.begin()).value();
}

std::optional<Index> JobBoard::take(int /*slot*/) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopped_ || open_ == 0 || !ready_.empty(); });
  return pop_ready();
}

std::optional<Index> JobBoard::take_if_ready() {
  const std::lock_guard lock(mutex_);
  return pop_ready();
}

bool JobBoard::ended() const {
  const std::lock_guard lock(mutex_);
  return stopped_ || open_ == 0;
}

void JobBoard::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

void JobBoard::hand_in(Index job, JobReport report) {
  const std::lock_guard lock(mutex_);
  settle(job, std::move(report));
  changed_.notify_all();
}

void JobBoard::settle(Index job, JobReport report) {
  entries_[job].report = std::move(report);
  std::vector<Index> settled = {job};
  for (std::size_t i = 0; i < settled.size(); ++i) {
    const Entry& entry = entries_[settled[i]];
    const Index line = jobs_[settled[i]].number;
    const bool failed = entry.report.contains("error");
    if (failed)
      jobs::print_message(fmt::format("line {}: {}", line, entry.report.value("error", "")));
    --open_;
    for (const Follower& follower : entry.followers) {
      Entry& next = entries_[follower.job];
      if (!next.report.is_null()) continue;
      if (failed && follower.certain) {
        next.report = failure_report(fmt::format("it needs line {}, which failed", line));
        settled.push_back(follower.job);
      } else if (--next.waits_for == 0) {
        ready_.insert(follower.job);
      }
    }
  }
}

void JobBoard::retract(Index job, const std::string& cause) {
  entries_[job].report = failure_report(cause);
  jobs::print_message(fmt::format("line {}: {}", jobs_[job].number, cause));
}

}  // namespace etendue::batch
