// --watch: frames are taken as they arrive, and the outputs of a few at a time are published.
// Where frames are cleaned along time, a new one also renews the results of those before it.
#include <fmt/format.h>

#include "core/text.hpp"
#include "io/stacks/watch.hpp"
#include "jobs/neutron/frames.hpp"
#include "jobs/neutron/scans.hpp"
#include "neutron/order.hpp"
#include "neutron/spots/plan.hpp"

namespace etendue::jobs {
namespace {

// Of a backlog, Ctrl-C loses the work on at most so many files.
constexpr std::size_t kFilesPublishedTogether = 64;

// How long a file that could not be used is left for its writer to come back to it.
constexpr std::chrono::seconds kGraceForWriters{5};

}  // namespace

class FrameCommand::Watch {
 public:
  Watch(FrameCommand& command, Session& session, StackInputs& inputs, FramePlan& plan)
      : command_(command),
        session_(session),
        inputs_(inputs),
        plan_(plan),
        folder_(command.inputs_.front()) {
    std::error_code ignored;
    for (const io::StackTarget* target : plan.targets()) {
      if (!target->is_folder() || fs::equivalent(target->path, folder_.folder(), ignored)) {
        throw ArgumentError("--watch writes to a folder, other than the one that it watches");
      }
    }
  }

  Outcome run() {
    const std::vector<EarlierResult> unlike = look_at_earlier_results();
    plan_.begin();
    if (unlike.empty()) session_.files().publish();
    session_.note(fmt::format("watching {}; Ctrl-C stops", command_.inputs_.front()));
    try {
      if (!unlike.empty()) redo(unlike);
      take_until_idle();
    } catch (const Interrupted&) {
      session_.files().discard_all();  // This is how a watch usually ends.
    }
    report_problems({});
    session_.note(fmt::format("wrote {} to {}; {} files were there already",
                              count_of(written_, "frame"), plan_.frames.path, skipped_));
    Json summary = {{"output", plan_.frames.path}, {"frames", written_}, {"skipped", skipped_}};
    command_.add_to_summary(summary);
    return inputs_.outcome(summary, device_);
  }

 private:
  using Clock = io::FolderWatch::Clock;

  struct InNaturalOrder {
    bool operator()(const std::string& a, const std::string& b) const {
      return io::natural_less(a, b);
    }
  };
  using Series = std::set<std::string, InNaturalOrder>;

  struct Problem {
    std::string message;
    Clock::time_point since = Clock::now();
  };

  // Returns those that another recipe made, which needs --force.
  std::vector<EarlierResult> look_at_earlier_results() {
    std::vector<EarlierResult> unlike;
    std::vector<EarlierResult> gone;
    for (const io::StackTarget* target : plan_.targets()) {
      for (EarlierResult& result :
           earlier_results(*session_.files().history(), *target, {real_path(folder_.folder())})) {
        if (result.entry.recipe != plan_.recipe) {
          unlike.push_back(std::move(result));
        } else if (!io::status_of(result.source)) {
          gone.push_back(std::move(result));
        }
      }
    }
    if (!unlike.empty() && !session_.flags().force) {
      throw FileError(fmt::format(
          "{} was made with other parameters, flats or darks, or by another version: write to "
          "another folder, or use --force to do all the frames again",
          unlike.front().path));
    }
    deal_with_orphans(session_, gone, session_.flags().force);
    return unlike;
  }

  // All at once, so that the folder is never of two kinds.
  void redo(std::vector<EarlierResult> unlike) {
    Series paths;
    for (const EarlierResult& result : unlike) {
      const std::string name = result.source.filename().string();
      const std::string path = (folder_.folder() / name).string();
      if (folder_.matches(name) && io::status_of(path) && !inputs_.is_calibration(path)) {
        paths.insert(path);
      }
    }
    const std::vector<std::string> notes = take({paths.begin(), paths.end()});
    std::erase_if(unlike, [&](const auto& old) { return session_.files().is_staged(old.path); });
    deal_with_orphans(session_, unlike, true);
    publish(notes);
  }

  void take_until_idle() {
    auto last_arrival = Clock::now();
    const auto idle = [&] {
      const std::chrono::duration<double> waited = Clock::now() - last_arrival;
      return command_.idle_ && waited.count() > *command_.idle_ && !folder_.waiting();
    };
    do {
      throw_if_interrupted();
      std::vector<std::string> paths = folder_.poll();
      std::erase_if(
          paths, [&](const auto& path) { return inputs_.is_calibration(path) || is_done(path); });
      for (std::size_t i = 0; i < paths.size(); i += kFilesPublishedTogether) {
        const auto some =
            std::span(paths).subspan(i, std::min(kFilesPublishedTogether, paths.size() - i));
        publish(take({some.begin(), some.end()}));
        last_arrival = Clock::now();
      }
      report_problems(kGraceForWriters);
    } while (!idle());
  }

  // Throws if an output is in the way, before any of the files that came with this one is taken.
  bool is_done(const std::string& path) {
    throw_if_interrupted();
    RunFiles& files = session_.files();
    plan_.derive(files, path, {});
    bool current = true;
    for (const io::StackTarget* target : plan_.targets()) {
      const std::string output = target->path_for(path);
      if (files.is_current(output)) continue;
      current = false;
      target->check_path(output);
    }
    if (!current || taken_.contains(path)) return current;
    if (session_.flags().force) return false;
    ++skipped_;
    series_.insert(path);
    if (!plan_.choice.size) keep_size_of(*inputs_.open_quietly({path}, plan_.choice));
    return true;
  }

  void keep_size_of(const io::FileStack& stack) {
    if (stack.shape().frames > 0) plan_.choice.size = {stack.shape().width, stack.shape().height};
  }

  bool has_current_results(const std::string& path) {
    plan_.derive(session_.files(), path, {});
    return std::ranges::all_of(plan_.targets(), [&](const io::StackTarget* target) {
      return session_.files().is_current(target->path_for(path));
    });
  }

  void discard_results(const std::string& path) {
    for (const io::StackTarget* target : plan_.targets()) {
      session_.files().discard(target->path_for(path));
    }
  }

  // Stages their results, and returns what to tell once those are published.
  std::vector<std::string> take(const std::vector<std::string>& paths) {
    const auto stack = inputs_.open_quietly(paths, plan_.choice);
    for (const std::string& path : paths) {
      problems_.erase(path);
      series_.erase(path);
    }
    for (const auto& [path, message] : stack->rejections()) {
      problems_[path] = {message + "; it is left out"};
    }
    if (stack->shape().frames == 0) return {};
    keep_size_of(*stack);
    taken_.insert(paths.begin(), paths.end());
    Series fresh;
    for (const auto& member : stack->members()) fresh.insert(member.path);
    const bool own_series = std::ranges::all_of(stack->members(), [](const auto& member) {
      return member.shape.frames >= kFramesInOwnSeries;
    });
    std::vector<std::string> notes;
    if (command_.compares_frames_ && !own_series) {
      stage_with_neighbours(fresh, notes);
    } else {
      stage(*stack, plan_, fresh, notes);
    }
    return notes;
  }

  void stage_with_neighbours(const Series& fresh, std::vector<std::string>& notes) {
    series_.insert(fresh.begin(), fresh.end());
    const std::vector<std::string> all(series_.begin(), series_.end());
    const Index count = std::ssize(all);
    std::vector<bool> is_fresh(count);
    for (Index i = 0; i < count; ++i) is_fresh[i] = fresh.contains(all[i]);
    const auto is_due = [&](Index i) {
      const Rows window = neutron::window_round(i, {0, count});
      return is_fresh[i] || (std::count(is_fresh.begin() + window.first,
                                        is_fresh.begin() + window.end(), true) > 0 &&
                             io::status_of(all[i]) && has_current_results(all[i]));
    };
    for (Index first = 0, end = 0; first < count; first = end + 1) {
      for (end = first; end < count && is_due(end);) ++end;
      if (end == first) continue;
      const Rows wide = Rows{first, end - first}.grown(neutron::rule::kNeighbours, count);
      FramePlan plan = plan_;
      plan.before = {all.begin() + wide.first, all.begin() + first};
      plan.after = {all.begin() + end, all.begin() + wide.end()};
      const auto stack =
          inputs_.open_quietly({all.begin() + first, all.begin() + end}, plan.choice);
      if (stack->shape().frames > 0) stage(*stack, plan, fresh, notes);
    }
  }

  // Files that are not `fresh` have results already, which stay unless neighbours now improve them.
  void stage(io::FileStack& stack, const FramePlan& plan, const Series& fresh,
             std::vector<std::string>& notes) {
    const WrittenFrames result = write_frames(session_, inputs_, plan, stack);
    device_ = result.summary.device;
    struct Done {
      Index frames = 0;
      Index changed = 0;
      bool along_time = false;
    };
    std::map<std::string, Done, InNaturalOrder> files;
    for (std::size_t i = 0; i < result.places.size(); ++i) {
      Done& done = files[result.places[i].path];
      done = {done.frames + 1, done.changed + result.summary.changed[i],
              done.along_time || result.summary.along_time[i]};
    }
    staged_frames_ += result.count;
    for (const auto& [path, message] : result.problems) {
      files[path].along_time = false;
      if (!fresh.contains(path)) {
        --files[path].frames;
        continue;
      }
      problems_[path] = {message};
      if (!io::status_of(plan_.frames.path_for(path))) continue;
      problems_[path].message += ", and the earlier result is not replaced";
      discard_results(path);
    }
    for (const auto& [path, done] : files) {
      if (!fresh.contains(path)) {
        staged_frames_ -= done.frames;
        if (!done.along_time) discard_results(path);
      } else if (!problems_.contains(path)) {
        notes.push_back(fmt::format("wrote {}: {} pixels despeckled", plan_.frames.path_for(path),
                                    done.changed));
      }
    }
  }

  void publish(const std::vector<std::string>& notes) {
    session_.files().publish();
    written_ += std::exchange(staged_frames_, 0);
    for (const std::string& note : notes) session_.note(note);
  }

  void report_problems(Clock::duration age) {
    std::erase_if(problems_, [&](const auto& entry) {
      const bool due = Clock::now() - entry.second.since >= age;
      if (due) inputs_.report(entry.second.message);
      return due;
    });
  }

  FrameCommand& command_;
  Session& session_;
  StackInputs& inputs_;
  FramePlan& plan_;
  io::FolderWatch folder_;
  Index staged_frames_ = 0;
  Index written_ = 0;
  Index skipped_ = 0;
  Device device_{Backend::cpu};
  std::set<std::string> taken_;
  Series series_;  // The files that have results, and may be neighbours.
  std::map<std::string, Problem> problems_;
};

Outcome FrameCommand::run_watching(Session& session, StackInputs& inputs, FramePlan& plan) {
  return Watch(*this, session, inputs, plan).run();
}

}  // namespace etendue::jobs
