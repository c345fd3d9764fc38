#include "io/stacks/stack_output.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/output_ledger.hpp"
#include "core/pixels.hpp"
#include "core/text.hpp"
#include "io/formats.hpp"
#include "io/names.hpp"
#include "io/pending_file.hpp"
#include "io/provenance.hpp"
#include "io/stacks/frame_table.hpp"

namespace etendue::io {
namespace {

// A WCS in the header goes on describing the same places. `image` is that of the uncut frames.
void cut(const Cutout& cutout, Description& image, Header& header) {
  const auto bin = static_cast<double>(cutout.bin);
  for (const int number : {1, 2}) {
    Axis& axis = *(image.axes.end() - number);
    axis.length = number == 1 ? cutout.width : cutout.height;
    if (axis.step) *axis.step *= bin;
    const std::string origin = fmt::format("CRPIX{}", number);
    if (const auto pixel = header.number(origin)) {
      const auto start = static_cast<double>(number == 1 ? cutout.left : cutout.top);
      header.set(origin, (*pixel - 0.5 - start) / bin + 0.5);
    }
    // A step scales a row of a PC matrix and a bin its column, which is the same for square bins.
    for (const char* pattern : {"CDELT{}", "CD1_{}", "CD2_{}"}) {
      const std::string keyword = fmt::format(fmt::runtime(pattern), number);
      if (const auto step = header.number(keyword)) header.set(keyword, *step * bin);
    }
  }
}

}  // namespace

bool StackTarget::is_folder() const {
  if (hold) return false;
  std::error_code ignored;
  return fs::is_directory(path, ignored) ||
         !(is_image_name("a" + fs::path(path).filename().string()) || has_extension(path, ".csv"));
}

std::string StackTarget::path_for(const std::string& input) const {
  if (!is_folder()) return path;
  fs::path name = fs::path(input).filename();
  if (has_extension(name, ".fz") || (has_extension(name, ".gz") && !extension.empty())) {
    name = name.stem();
  }
  if (!is_image_name("a" + name.string())) {
    name += extension.empty() ? ".fits" : extension;
  } else if (!extension.empty()) {
    name.replace_extension(extension);
  } else if (has_extension(name, ".png .jpg .jpeg")) {
    name.replace_extension(".tif");
  }
  return (path / name).string();
}

void StackTarget::check_path(const std::string& output) const {
  if (hold) return;
  const OutputLedger* ledger = OutputLedger::current();
  if ((ledger ? ledger->admit(output, if_exists) : if_exists) == IfExists::fail &&
      status_of(output)) {
    throw already_exists(output);
  }
}

std::set<std::string> StackTarget::check_paths(const FileStack& stack) const {
  if (!is_folder()) {
    check_path(path);
    return {path};
  }
  std::set<std::string> outputs;
  for (const FileStack::Member& member : stack.members()) {
    const std::string output = path_for(member.path);
    if (!outputs.insert(output).second) {
      throw ArgumentError(fmt::format(
          "two inputs would both become {}: write to one file, or take them separately", output));
    }
    check_path(output);
  }
  return outputs;
}

void StackTarget::make_folder() const {
  std::error_code error;
  if (is_folder()) fs::create_directories(path, error);
  if (error) throw file_error("write", path, error.message());
}

StackOutput::StackOutput(const FileStack& stack, StackTarget target)
    : stack_(stack),
      target_(std::move(target)),
      shape_(target_.cutout
                 ? Shape{target_.cutout->width, target_.cutout->height, stack.shape().frames}
                 : stack.shape()),
      folder_(!target_.within && target_.is_folder()),
      rows_written_(stack.shape().frames) {
  folder_ ? target_.make_folder() : start(parts_[0], members_with(0));
}

std::pair<Index, Index> StackOutput::members_with(Index frame) const {
  const Index member = stack_.member_of(frame);
  if (folder_) return {member, member + 1};
  return {0, std::ssize(stack_.members())};
}

Index StackOutput::frames_in(std::pair<Index, Index> members) const {
  const FileStack::Member& last = stack_.members()[members.second - 1];
  return last.first + std::ssize(last.frames) - stack_.members()[members.first].first;
}

PixelType StackOutput::type_for(std::pair<Index, Index> members) const {
  if (target_.type) return *target_.type;
  const auto some =
      std::span(stack_.members()).subspan(members.first, members.second - members.first);
  const PixelType own = folder_ ? some.front().type : stack_.type();
  const bool gaps = std::ranges::any_of(some, [&](const FileStack::Member& member) {
    return !member.problem.empty() || target_.damaged.contains(member.path);
  });
  return gaps ? type_holding(own, PixelType::float32) : own;
}

void StackOutput::start(Part& part, std::pair<Index, Index> members) const {
  const FileStack::Member& member = stack_.members()[members.first];
  const auto input = stack_.open(members.first);
  const Index frames = frames_in(members);
  const bool whole_file = members.second == members.first + 1 && frames == member.shape.frames;
  Axes axes =
      whole_file ? result_axes(*input) : Axes{frames, member.shape.height, member.shape.width};
  if (target_.cutout && (axes.size() < 2 || axes.back() != member.shape.width ||
                         axes[axes.size() - 2] != member.shape.height)) {
    axes = {frames, member.shape.height, member.shape.width};
  }
  Header header = result_header(*input);
  Description image = describe(header, axes);
  stack_.describe_frames(members.first, members.second, image);
  if (target_.cutout) {
    cut(*target_.cutout, image, header);
    axes.back() = shape_.width;
    axes[axes.size() - 2] = shape_.height;
  }
  store(image, header);
  if (target_.describe) target_.describe(header);

  part.rows_left = frames * shape_.height;
  part.height = shape_.height == 1 && !target_.hold ? shape_of(axes).height : shape_.height;
  if (target_.within) {
    part.sink = &target_.within->add_image(target_.name, axes, type_for(members), header);
    return;
  }

  const std::string path = target_.path_for(member.path);
  const bool joined = members.second > members.first + 1;
  if (joined && has_tiff_extension(path)) add_frame_comments(header, places_of(stack_));
  auto file = target_.hold ? target_.hold(shape_) : create_output(path, target_.if_exists);
  Sink& sink = file->add_image({}, axes, type_for(members), header);
  if (joined && (target_.hold || holds_tables(path)))
    write_frame_table(*file, path, places_of(stack_), {});
  part.file = std::move(file);
  part.sink = &sink;
}

void StackOutput::write(Index frame, Index first_row, ConstAnyView rows) {
  const auto members = members_with(frame);
  std::unique_lock lock(mutex_);
  Part& part = parts_[members.first];
  rows_written_[frame] += rows.height;
  lock.unlock();

  std::unique_lock part_lock(part.mutex);
  if (!part.sink) start(part, members);
  part_lock.unlock();
  const Index row = (frame - stack_.members()[members.first].first) * shape_.height + first_row;
  part.sink->write(row / part.height, row % part.height, rows);
  part_lock.lock();
  part.rows_left -= rows.height;
  if (part.rows_left > 0) return;
  part_lock.unlock();

  if (part.file) part.file->commit();
  lock.lock();
  parts_.erase(members.first);
}

StackOutput::Gap StackOutput::abandon(Index frame) {
  const auto members = members_with(frame);
  std::unique_lock lock(mutex_);
  if (frames_in(members) == 1 && !target_.within) {
    parts_.erase(members.first);
    return Gap::no_file;
  }
  const Index first_row = rows_written_[frame];
  lock.unlock();
  const std::vector<float> blank(shape_.width, std::nanf(""));
  write(frame, first_row,
        View<const float>{blank.data(), shape_.width, shape_.height - first_row, 0});
  return is_float(type_for(members)) ? Gap::blank : Gap::zeros;
}

}  // namespace etendue::io
