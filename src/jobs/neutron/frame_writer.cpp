#include "jobs/neutron/frame_writer.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "io/fits/parts.hpp"
#include "io/formats.hpp"
#include "io/pictures/thumbnail.hpp"
#include "jobs/neutron/scans.hpp"

namespace etendue::jobs {
namespace {

using StackMember = io::FileStack::Member;

// One attempt at all the outputs.
class FrameWriter {
 public:
  FrameWriter(Session& session, StackInputs& inputs, const FramePlan& plan)
      : session_(session), inputs_(inputs), plan_(plan) {}

  WrittenFrames written;

  /// Files of integers in which a frame proved unreadable, and could not be marked as missing.
  std::set<std::string> need_floats;

  void write_stack(const io::FileStack& stack, const io::StackTarget& frames_target,
                   const io::StackTarget& spots_target, const std::string& chip = {}) {
    if (!session_.only_checks()) plan_.begin();
    io::StackOutput frames(stack, frames_target);
    std::optional<io::StackOutput> spots;
    if (!spots_target.path.empty()) spots.emplace(stack, spots_target);
    const Source& pixels = inputs_.pixels_of(stack);
    // No frame of an array can prove unreadable, so its results are written where they will lie.
    const bool direct = &pixels != &stack || session_.only_checks();
    std::vector<io::StackOutput*> filled_directly;
    const auto sink_for = [&](io::StackOutput& output, const io::StackTarget& target) -> Sink* {
      if (!direct || !target.hold) return &output;
      return &filled_directly.emplace_back(&output)->held_sink();
    };
    FrameOutputs outputs{
        sink_for(frames, frames_target), spots ? sink_for(*spots, spots_target) : nullptr, {}};
    std::optional<io::Thumbnail> thumbnail;
    if (session_.previews_now() && written.places.empty()) {
      outputs.frames = &thumbnail.emplace(frames.shape(), session_.preview_side(2), outputs.frames);
    }
    std::set<Index> lost;
    outputs.unreadable = [&](Index frame, const FileError& error) {
      using enum io::StackOutput::Gap;
      const std::string& path = stack.members()[stack.member_of(frame)].path;
      const io::StackOutput::Gap gap = frames.abandon(frame);
      if (spots) spots->abandon(frame);
      if (gap == zeros) need_floats.insert(path);
      lost.insert(frame);
      written.problems.push_back(
          {path, fmt::format("{}; it is left {}", error.what(), gap == no_file ? "out" : "blank")});
    };
    if (!session_.only_checks()) {
      add(chip.empty() ? process_among_neighbours(stack, outputs)
                       : plan_.process(pixels, outputs, scan_of(stack)),
          io::places_of(stack, chip));
    }
    for (io::StackOutput* output : filled_directly) output->commit();
    written.count += stack.shape().frames - std::ssize(lost);
    if (const Index middle = stack.shape().frames / 2; thumbnail && !lost.contains(middle)) {
      written.preview = {
          io::Thumbnail::of(Job(session_.execution()), stack, session_.preview_side(2)),
          thumbnail->pixels(), stack.open(stack.member_of(middle))->description().rows_run_upward};
    }
  }

  /// Files that share an output: each chip is a stack, and one file's other HDUs are copied.
  void write_whole(std::span<const StackMember> members) {
    const StackMember& first = members.front();
    if (!first.beside.empty()) return write_exchange(first);
    std::vector<std::string> paths;
    for (const StackMember& member : members) paths.push_back(member.path);
    std::vector<Chip> chips;
    for (const std::string& part : first.chips) {
      io::StackChoice choice = plan_.choice;
      choice.part = part;
      choice.size.reset();
      const Chip& chip = chips.emplace_back(part, inputs_.open_quietly(paths, choice));
      if (chip.stack->shape().frames > 0) continue;
      const std::string& problem = chip.stack->rejections().at(0).message;
      if (!plan_.frames.is_folder()) throw FileError(problem);
      return written.problems.push_back({first.path, problem + "; it is left out"});
    }
    for (const io::StackTarget* target : plan_.targets()) {
      const std::string path = target->path_for(first.path);
      if (chips.size() > 1 && fs::path(path).extension() == ".npy") {
        throw ArgumentError(fmt::format("{} cannot hold the {} chips of {}: choose one with --hdu",
                                        path, chips.size(), first.path));
      }
    }
    write_chips(first, chips, members.size() == 1);
  }

 private:
  struct Chip {
    Chip(std::string name, std::unique_ptr<io::FileStack> frames)
        : part(std::move(name)), stack(std::move(frames)) {}

    std::string part;
    std::unique_ptr<io::FileStack> stack;
  };

  FrameSummary process_among_neighbours(const io::FileStack& stack, const FrameOutputs& outputs) {
    if (!plan_.before.empty() || !plan_.after.empty()) {
      std::vector<std::string> paths = plan_.before;
      for (const StackMember& member : stack.members()) paths.push_back(member.path);
      paths.insert(paths.end(), plan_.after.begin(), plan_.after.end());
      const auto wide = inputs_.open_quietly(paths, plan_.choice);
      if (wide->shape().frames > 0 && wide->type() == stack.type()) {
        Scan scan = scan_of(*wide);
        for (const StackMember& member : wide->members()) {
          scan.leading += std::ranges::count(plan_.before, member.path) * std::ssize(member.frames);
          scan.trailing += std::ranges::count(plan_.after, member.path) * std::ssize(member.frames);
        }
        if (wide->shape().frames == scan.leading + stack.shape().frames + scan.trailing) {
          return plan_.process(*wide, outputs, scan);
        }
      }
    }
    return plan_.process(inputs_.pixels_of(stack), outputs, scan_of(stack));
  }

  // The projections, and then the flats and darks, which have no spot mask.
  void write_exchange(const StackMember& scan) {
    io::StackTarget frames = plan_.frames;
    const auto file = inputs_.create_within(frames, scan.path);
    const auto open = [&](const std::string& part) {
      io::StackChoice choice = plan_.choice;
      choice.part = part;
      choice.size.reset();
      auto stack = inputs_.open_quietly({scan.path}, choice);
      if (stack->shape().frames == 0) throw FileError(stack->rejections().at(0).message);
      return stack;
    };
    const auto projections = open({});
    if (!scan.description.frame_angles.empty())
      projections->set_angles(scan.description.frame_angles);
    write_stack(*projections, frames, plan_.spots);
    for (const auto& [key, part] : scan.beside) {
      frames.name = key == io::FrameKey::flat ? "data_white" : "data_dark";
      write_stack(*open(part), frames, {}, frames.name);
    }
    file->commit();
  }

  void write_chips(const StackMember& first, std::vector<Chip>& chips, bool alone) {
    io::StackTarget frames = plan_.frames;
    io::StackTarget spots = plan_.spots;
    const auto file = inputs_.create_within(frames, first.path);
    const auto mask = inputs_.create_within(spots, first.path);
    const auto model = chips.front().stack->open(0);
    const io::FitsParts parts = io::fits_parts(*model);
    const bool fits = io::has_fits_extension(frames.path_for(first.path));
    std::vector<io::FramePlace> places;
    auto chip = chips.begin();
    for (const io::FitsHdu& hdu : parts.hdus) {
      if (chip == chips.end() || !hdu.is_called(chip->part)) {
        if (fits && (alone || (hdu.index == 0 && hdu.data_bytes == 0))) {
          io::copy_hdu(parts, hdu.index, *file);
        }
        continue;
      }
      const auto version = hdu.cards.text("EXTVER");
      const std::string name = hdu.cards.text("EXTNAME").value_or("");
      frames.name = fits ? name + (version ? ',' + *version : "") : chip->part;
      if (chips.size() > 1) spots.name = chip->part;
      for (const auto& [path, message] : chip->stack->rejections()) {
        written.problems.push_back({path, message + "; it is left out"});
      }
      write_stack(*chip->stack, frames, spots, chip->part);
      std::ranges::move(io::places_of(*chip->stack, chip->part), std::back_inserter(places));
      (chip++)->stack.reset();
    }
    if (!alone && io::holds_tables(frames.path))
      io::write_frame_table(*file, frames.path, places, {});
    file->commit();
    if (mask) mask->commit();
  }

  void add(const FrameSummary& summary, std::vector<io::FramePlace> places) {
    std::ranges::move(places, std::back_inserter(written.places));
    std::ranges::copy(summary.changed, std::back_inserter(written.summary.changed));
    std::ranges::copy(summary.dose, std::back_inserter(written.summary.dose));
    std::ranges::copy(summary.along_time, std::back_inserter(written.summary.along_time));
    written.summary.device = summary.device;
  }

  Session& session_;
  StackInputs& inputs_;
  const FramePlan& plan_;
};

// The files that cannot go as plain frames, in groups that share an output.
std::vector<std::vector<StackMember>> take_whole_files(const FramePlan& plan,
                                                       io::FileStack& stack) {
  if (!plan.choice.whole_files) return {};
  const bool folder = plan.frames.is_folder();
  const bool own_outputs = folder || stack.members().size() == 1;
  const bool masks_follow =
      plan.spots.path.empty() || plan.spots.is_folder() == folder || stack.members().size() == 1;
  const auto is_mosaic = [](const StackMember& member) { return member.chips.size() > 1; };
  const auto mosaic = std::ranges::find_if(stack.members(), is_mosaic);
  if (mosaic != stack.members().end() && !masks_follow) {
    throw ArgumentError(fmt::format(
        "{} is a mosaic, so -o and --spot-mask must be two folders or two files", mosaic->path));
  }
  // Data Exchange keeps its layout where it can, and otherwise becomes one stack with keys.
  const bool nexus = io::has_nexus_extension(plan.frames.path);
  const auto is_exchange = [&](const StackMember& member) {
    return !member.beside.empty() && masks_follow &&
           io::has_hdf5_extension(plan.frames.path_for(member.path));
  };
  if (!folder && (nexus || !own_outputs) && std::ranges::any_of(stack.members(), is_exchange) &&
      (plan.spots.path.empty() || !plan.spots.is_folder())) {
    stack.add_frames_beside();
    return {};
  }
  if (own_outputs) {
    std::vector<std::vector<StackMember>> groups;
    for (StackMember& member : stack.take([&](const StackMember& each) {
           return is_mosaic(each) || is_exchange(each) ||
                  (each.other_parts && masks_follow &&
                   io::has_fits_extension(plan.frames.path_for(each.path)));
         })) {
      groups.push_back({std::move(member)});
    }
    return groups;
  }
  if (mosaic == stack.members().end()) return {};
  for (const StackMember& member : stack.members()) {
    if (member.chips == mosaic->chips) continue;
    throw DataError(fmt::format("{} and {} have different chips: write a folder, or give --hdu",
                                mosaic->path, member.path));
  }
  return {stack.take(is_mosaic)};
}

}  // namespace

std::vector<const io::StackTarget*> FramePlan::targets() const {
  if (spots.path.empty()) return {&frames};
  return {&frames, &spots};
}

void FramePlan::derive(RunFiles& files, const std::string& path,
                       std::vector<std::string> linked) const {
  linked.insert(linked.begin(), path);
  for (const io::StackTarget* target : targets()) {
    if (target->is_folder()) files.derive(target->path_for(path), linked, recipe);
  }
}

WrittenFrames write_frames(Session& session, StackInputs& inputs, const FramePlan& plan,
                           io::FileStack& stack) {
  std::set<std::string> outputs;
  for (const StackMember& member : stack.members()) {
    plan.derive(session.files(), member.path, member.linked);
  }
  for (const io::StackTarget* target : plan.targets()) outputs.merge(target->check_paths(stack));
  plan.examine(stack);
  const auto whole_files = take_whole_files(plan, stack);

  for (FramePlan attempt = plan;;) {
    FrameWriter writer(session, inputs, attempt);
    if (stack.shape().frames > 0) writer.write_stack(stack, attempt.frames, attempt.spots);
    for (const auto& group : whole_files) writer.write_whole(group);
    if (writer.need_floats.empty()) return std::move(writer.written);
    attempt.frames.damaged.merge(writer.need_floats);
    for (const std::string& path : outputs) session.files().discard(path);
  }
}

}  // namespace etendue::jobs
