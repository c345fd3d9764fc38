#include "jobs/neutron/frames.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "core/text.hpp"
#include "io/provenance.hpp"
#include "jobs/neutron/scans.hpp"
#include "jobs/neutron/stack_checks.hpp"

namespace etendue::jobs {

void FrameCommand::declare_inputs(Arguments& arguments) {
  arguments.inputs("IN", inputs_, "Frames: files, folders, or patterns such as 'scan_*.tif'");
}

void FrameCommand::declare_parameters(Arguments& arguments, Parameters table) {
  parameters_ = std::move(table);
  arguments.parameters(parameters_);
}

void FrameCommand::declare_outputs(Arguments& arguments) {
  arguments.parameters(
      {{angles_, {"angles", 0, {}, "Degrees of the first and last projection, or of each"}}});
  arguments.writes_output("A folder, which keeps the inputs' names, or one file such as all.h5");
  arguments.option("--format", "fits|tif|h5|npy", format_, "Of files in a folder (default: IN's)");
  arguments.option("--spot-mask", "PATH", spot_mask_, "A folder or file: 1 where a pixel changed");
  arguments.option("--table", "FILE", table_, "Each frame's count of changed pixels, and dose");
  arguments.flag("--watch", watch_, "Go on taking frames as they appear in IN, until Ctrl-C");
  arguments.parameters({{idle_, {"idle", 0, {}, "Stop watching after this many idle seconds", 0}}});
  arguments.draws_preview("The middle frame, before and after");
  arguments.reads_images();
  arguments.uses_device();
}

Outcome FrameCommand::run(Session& session) {
  if (idle_ && !watch_) throw ArgumentError("--idle needs --watch");
  if (watch_ && inputs_.size() > 1)
    throw ArgumentError("--watch takes one folder, or one pattern in quotes");
  if (watch_ && (!table_.empty() || session.previews_now())) {
    throw ArgumentError("--table and --preview need a whole stack, so they do not go with --watch");
  }
  if (watch_ && !angles_.empty()) throw ArgumentError("--angles does not go with --watch");
  if (watch_ && session.held() && session.flags().output.empty()) {
    throw ArgumentError("--watch needs --output");
  }
  StackInputs inputs(session, inputs_);
  FramePlan plan;
  set_targets(session, plan);
  for (const io::StackTarget* target : plan.targets()) {
    if (!target->is_folder() || takes_one_file()) continue;
    io::remove_abandoned_drafts(target->path);
    if (session.files().history()) continue;
    session.files().keep_history(record_folder_for(target->path), watch_);
  }
  prepare(session, inputs, plan.choice, plan.frames);
  plan.spots.cutout = plan.frames.cutout;
  plan.spots.describe = [&plan](Header& header) {
    plan.frames.describe(header);
    io::forget_unit(header);
  };
  std::vector<std::string> names = {plan.frames.path, spot_mask_, table_, session.flags().preview};
  names.insert(names.end(), other_outputs_.begin(), other_outputs_.end());
  require_distinct_outputs(names);

  plan.recipe = recipe_of(session, inputs, plan);
  bool examined = false;
  plan.examine = [&](const io::FileStack& stack) {
    if (!std::exchange(examined, true)) examine(session, stack);
  };
  bool begun = false;
  plan.begin = [&] {
    if (!std::exchange(begun, true)) begin(session, inputs);
  };
  Execution execution = session.execution();
  if (watch_) execution.progress = [](double /*fraction*/) { throw_if_interrupted(); };
  plan.process = [&](const Source& frames, const FrameOutputs& outputs, const Scan& scan) {
    return process(frames, outputs, execution, scan);
  };
  return watch_ ? run_watching(session, inputs, plan) : run_once(session, inputs, plan);
}

bool FrameCommand::takes_one_file() const {
  std::error_code ignored;
  return inputs_.size() == 1 && fs::is_regular_file(inputs_.front(), ignored);
}

std::size_t FrameCommand::recipe_of(Session& session, const StackInputs& inputs,
                                    const FramePlan& plan) const {
  const History* history = session.files().history();
  if (!history) return 0;
  Header cards;
  plan.frames.describe(cards);
  const auto calibration = session.files().stamps_of(inputs.calibration_files());
  std::string text =
      fmt::format("{}\n{}\n{}\n{}", fmt::join(cards.cards(), ""), session.flags().hdu,
                  plan.frames.extension, history->record.reading_of(calibration).digest);
  for (const Parameter& parameter : parameters_) text += '\n' + parameter.to_string();
  return std::hash<std::string>{}(text);
}

void FrameCommand::set_targets(Session& session, FramePlan& plan) const {
  io::StackTarget& target = plan.frames;
  const std::string format = lower_case(format_.substr(format_.starts_with('.') ? 1 : 0));
  if (!std::set<std::string>{"", "fits", "tif", "tiff", "h5", "npy"}.contains(format)) {
    throw ArgumentError(fmt::format("--format must be fits, tif, h5 or npy, not '{}'", format_));
  }
  if (!format.empty()) target.extension = "." + format;
  target.if_exists = session.if_exists();
  target.path = session.held() ? session.output_path() : session.flags().output;
  if (target.path.empty()) {
    target.path = "./";
    const fs::path like_input = target.path_for(inputs_.front());
    const bool one_file = takes_one_file();
    const std::string extension = like_input.extension().string();
    target.path = default_stack_name(inputs_, name_) + (!one_file            ? ""
                                                        : extension == ".gz" ? ".fits"
                                                                             : extension);
  } else if (!format.empty() && !target.is_folder()) {
    throw ArgumentError("--format is for a folder: one file's format comes from its name");
  }
  plan.spots = {spot_mask_, target.extension, target.if_exists, PixelType::uint8};
  for (io::StackTarget* each : {&plan.frames, &plan.spots}) {
    if (!session.stays_in_memory(each->path)) continue;
    each->hold = std::bind_front(&HeldFiles::create, session.held(), each->path);
  }
  plan.choice.keep_places = !std::ranges::all_of(plan.targets(), &io::StackTarget::is_folder);
}

// A run that redoes a folder leaves nothing there of inputs that are gone.
void FrameCommand::check_folders(Session& session, const FramePlan& plan,
                                 const std::vector<std::string>& paths) const {
  const History* history = session.files().history();
  if (!history || takes_one_file()) return;
  std::set<fs::path> spelled;
  for (const std::string& path : paths) spelled.insert(fs::path(path).parent_path());
  std::set<fs::path> sources;
  for (const fs::path& folder : spelled) sources.insert(real_path(folder));
  std::vector<EarlierResult> orphans;
  for (const io::StackTarget* target : plan.targets()) {
    for (EarlierResult& result : earlier_results(*history, *target, sources)) {
      const bool own = history->job != 0 && result.entry.job == history->job;
      if (session.files().is_staged(result.path) || (!own && io::status_of(result.source)))
        continue;
      orphans.push_back(std::move(result));
    }
  }
  deal_with_orphans(session, orphans, session.flags().force || history->renews);
}

Outcome FrameCommand::run_once(Session& session, StackInputs& inputs, FramePlan& plan) {
  const std::vector<std::string> paths = inputs.sample_paths();
  const auto stack = inputs.require(paths, plan.choice, "frames");
  if (!angles_.empty()) assign_angles(*stack, angles_);
  if (!plan.frames.is_folder()) warn_of_order(session, *stack);
  const auto table = inputs.create(table_);
  session.start_preview();
  Json files = Json::array();
  for (const auto& member : stack->members()) files.push_back(member.path);
  WrittenFrames written = write_frames(session, inputs, plan, *stack);
  if (begins_when_checking_) plan.begin();
  if (!plan.frames.is_folder()) note_lack_of_angles(session, *stack, plan.frames.path);
  for (const auto& problem : written.problems) inputs.report(problem.message);
  const FrameSummary& result = written.summary;

  if (table) {
    io::FrameColumns columns = {
        {{"changed", PixelType::int64, 1, {}}, {result.changed.begin(), result.changed.end()}}};
    if (!result.dose.empty()) columns.push_back({{"dose", PixelType::float64, 1, {}}, result.dose});
    io::write_frame_table(*table, table_, written.places, columns);
    table->commit();
  }
  if (written.preview) {
    session.draw([shown = std::make_shared<BeforeAndAfter>(std::move(*written.preview)),
                  alike = !plan.frames.type](Session& drawer) {
      const View<const float> before = shown->before.view();
      const View<const float> after = shown->after.view();
      return draw_panels({{"before", before, alike ? after : before}, {"after", after, after}},
                         drawer.preview_side(2), shown->rows_run_upward);
    });
  } else if (session.previews_now()) {
    session.warn("there is no preview, as the middle frame is unreadable");
  }
  Json summary = {
      {"output", plan.frames.path}, {"frames", written.count}, {"changed", result.changed}};
  if (!result.dose.empty()) summary["dose"] = result.dose;
  const Index along_time = std::ranges::count(result.along_time, true);
  if (compares_frames_) summary["along_time"] = along_time;
  summary["files"] = std::move(files);
  add_to_summary(summary);
  if (!inputs.failed()) check_folders(session, plan, paths);
  session.note_at_end(fmt::format(
      "wrote {}: {}, {} despeckled{} ({}, {:.2f} s)", plan.frames.path,
      count_of(written.count, "frame"),
      count_of(std::reduce(result.changed.begin(), result.changed.end()), "pixel"),
      along_time > 0 ? fmt::format(", along time in {}", count_of(along_time, "frame")) : "",
      result.device.to_string(), session.seconds()));
  return inputs.outcome(summary, result.device);
}

}  // namespace etendue::jobs
