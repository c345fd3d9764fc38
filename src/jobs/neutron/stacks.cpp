#include "jobs/neutron/stacks.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/job.hpp"
#include "io/names.hpp"
#include "io/pictures/sheet.hpp"
#include "jobs/neutron/stack_checks.hpp"

namespace etendue::jobs {
namespace {

std::optional<std::pair<std::uint64_t, std::uint64_t>> file_identity(const std::string& path) {
  const auto status = io::status_of(path);
  if (!status) return std::nullopt;
  return std::pair{status->st_dev, status->st_ino};
}

// Linear, with room above the brightest structure so that spots stand out from it.
io::Picture radiograph_picture(const Panel& panel) {
  const float black = io::quantile(panel.stretch, 0.002);
  const float range = 1.15F * (io::quantile(panel.stretch, 0.998) - black);
  io::Picture picture(panel.pixels.width, panel.pixels.height);
  for (Index y = 0; y < picture.height(); ++y) {
    const float* row = panel.pixels.row(y);
    std::transform(row, row + picture.width(), picture.row(y), [&](float value) {
      return std::isfinite(value) ? io::mix({0, 0, 0}, {1, 1, 1}, (value - black) / range)
                                  : io::kMissingColour;
    });
  }
  return picture;
}

}  // namespace

StackInputs::StackInputs(Session& session, std::vector<std::string> samples)
    : session_(session), samples_(std::move(samples)) {
  add_names(samples_, false);
}

void StackInputs::add_names(const std::vector<std::string>& names, bool shared) {
  for (const std::string& name : names) {
    const std::string path = session_.path_of(name);
    if (!path.empty()) session_.files().add_name(path, shared);
  }
}

std::vector<std::string> StackInputs::list(const std::vector<std::string>& names) const {
  return session_.is_held(names.at(0)) ? names : io::list_images(names);
}

const Source& StackInputs::pixels_of(const io::FileStack& stack) {
  const io::FileStack::Member& first = stack.members().front();
  if (!session_.path_of(first.path).empty() || first.shape != stack.shape()) return stack;
  return session_.open_part(first.path, first.part);
}

std::vector<std::string> StackInputs::sample_paths() const {
  std::vector<std::string> paths = list(samples_);
  if (std::error_code ignored;
      !session_.is_held(samples_.front()) && fs::is_directory(samples_.front(), ignored)) {
    const auto is_sample = [&](const std::string& path) { return !is_calibration(path); };
    const auto samples_end = std::stable_partition(paths.begin(), paths.end(), is_sample);
    if (samples_end != paths.begin()) paths.erase(samples_end, paths.end());
  }
  return paths;
}

std::unique_ptr<io::FileStack> StackInputs::open_quietly(const std::vector<std::string>& paths,
                                                         io::StackChoice choice) {
  for (const std::string& name : paths) {
    if (const std::string path = session_.path_of(name); !path.empty())
      session_.files().add_read(path);
  }
  // A caller may have chosen a part of each file.
  std::optional<std::string> of_first;
  if (choice.part.empty() && !paths.empty())
    of_first = choice.part = session_.usual_part(paths.front());
  choice.open = [&session = session_, of_first](const fs::path& name, const std::string& part,
                                                const OpenOptions& options) {
    return session.open_anew(name.string(), part == of_first ? session.usual_part(name) : part,
                             options);
  };
  choice.reading = session_.open_options();
  choice.reading.as_stack = true;
  auto stack = std::make_unique<io::FileStack>(paths, choice, Job(session_.execution()).threads());
  for (const io::FileStack::Member& member : stack->members()) {
    for (const std::string& path : member.linked) session_.files().add_read(path);
  }
  return stack;
}

std::unique_ptr<io::FileStack> StackInputs::require_calibration(
    const std::vector<std::string>& names, const io::StackChoice& choice, std::string_view what) {
  add_names(names, true);
  std::vector<std::string> paths = list(names);
  auto stack = require(paths, choice, what);
  for (std::string& path : paths) path = session_.path_of(path);
  for (const io::FileStack::Member& member : stack->members()) {
    std::ranges::copy(member.linked, std::back_inserter(paths));
  }
  std::erase(paths, "");
  for (const std::string& path : paths) {
    calibration_files_.push_back(path);
    if (const auto identity = file_identity(path)) calibration_.insert(*identity);
  }
  return stack;
}

std::unique_ptr<io::FileStack> StackInputs::require(const std::vector<std::string>& paths,
                                                    const io::StackChoice& choice,
                                                    std::string_view what) {
  auto stack = open_quietly(paths, choice);
  const auto& rejections = stack->rejections();
  if (stack->shape().frames == 0) {
    if (rejections.empty()) throw DataError(fmt::format("{} has no {}", paths.at(0), what));
    if (session_.path_of(paths.front()).empty()) throw DataError(rejections.front().message);
    if (rejections.size() == 1) throw FileError(rejections.front().message);
    throw FileError(
        fmt::format("none of the {} can be used: {}", what, rejections.front().message));
  }
  for (const auto& rejection : rejections) report(rejection.message + "; it is left out");
  session_.check_frames(stack->members().front().path, *stack->open(0));
  warn_of_strays(session_, *stack);
  return stack;
}

void StackInputs::report(const std::string& problem) {
  problems_.push_back(problem);
  session_.tell(Message::problem, problem);
}

void StackInputs::leave_out(const io::FrameError& error, io::FileStack& stack) {
  if (stack.shape().frames == 1) throw FileError(error.what());
  report(fmt::format("{}; it is left out", error.what()));
  stack.drop(error.frame);
}

bool StackInputs::is_calibration(const std::string& path) const {
  const auto identity = file_identity(path);
  return identity && calibration_.contains(*identity);
}

std::unique_ptr<OutputFile> StackInputs::create(const std::string& path) const {
  return path.empty() ? nullptr : session_.create(path);
}

std::unique_ptr<OutputFile> StackInputs::create_within(io::StackTarget& target,
                                                       const std::string& input) const {
  if (target.path.empty()) return nullptr;
  target.make_folder();
  auto file = create(target.path_for(input));
  target.within = file.get();
  return file;
}

Outcome StackInputs::outcome(Json summary, const Device& device) const {
  summary["failed"] = problems_;
  summary["device"] = device.to_string();
  summary["seconds"] = session_.seconds();
  return {summary, {}, failed()};
}

std::string default_stack_name(const std::vector<std::string>& inputs, std::string_view command) {
  fs::path path = fs::absolute(inputs.at(0)).lexically_normal();
  std::error_code ignored;
  const bool folder = fs::is_directory(path, ignored);
  const bool one_file = inputs.size() == 1 && fs::is_regular_file(path, ignored);

  if (!one_file && (!folder || !path.has_filename())) path = path.parent_path();
  return fmt::format("{}_{}", one_file ? io::bare_stem(path) : path.filename().string(), command);
}

void require_distinct_outputs(const std::vector<std::string>& paths) {
  if (std::ssize(paths) - std::ranges::count(paths, "") < 2) return;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    if (path.empty() || seen.insert(fs::weakly_canonical(fs::absolute(path)) / "").second) {
      continue;
    }
    throw ArgumentError(fmt::format("{} is named for two outputs", path));
  }
}

io::Picture draw_panels(const std::vector<Panel>& panels, Index side, bool rows_run_upward) {
  const View<const float> first = panels.at(0).pixels;
  const Index zoom = io::zoom_for(first.width, first.height, side);
  std::vector<io::TitledPicture> pictures;
  pictures.reserve(panels.size());
  for (const Panel& panel : panels)
    pictures.push_back(
        {panel.title, io::displayed(radiograph_picture(panel), zoom, rows_run_upward)});
  return io::sheet_of(pictures, 2 * first.width > 3 * first.height ? 1 : 2);
}

}  // namespace etendue::jobs
