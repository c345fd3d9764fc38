#include "jobs/neutron/stack_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "io/names.hpp"
#include "io/raster.hpp"
#include "jobs/neutron/scans.hpp"
#include "neutron/calibration/darks.hpp"

namespace etendue::jobs {
namespace {

// A file that gives the same frames to both stacks.
std::optional<std::string> file_in_both(const io::FileStack& one, const io::FileStack& other) {
  const auto spelling = [here = fs::current_path()](const std::string& path) {
    return (here / path).lexically_normal().string();
  };
  std::set<std::string> paths;
  for (const auto& member : one.members()) {
    if (!member.keyed) paths.insert(spelling(member.path));
  }
  for (const auto& member : other.members()) {
    if (!member.keyed && paths.contains(spelling(member.path))) return member.path;
  }
  return std::nullopt;
}

}  // namespace

void warn_of_strays(Session& session, const io::FileStack& stack) {
  const auto& first = stack.members().front();
  for (const auto& member : stack.members()) {
    if (member.made_by != first.made_by) {
      const auto& result = member.made_by.empty() ? first : member;
      return session.warn(fmt::format("{} is a result of {}, unlike {}, but both count as frames",
                                      result.path, result.made_by,
                                      (&result == &first ? member : first).path));
    }
    if (member.type != first.type) {
      return session.warn(fmt::format("{} is {} and {} is {}: their values are taken as they are",
                                      first.path, name_of(first.type), member.path,
                                      name_of(member.type)));
    }
  }
}

void warn_of_other_chips(Session& session, const io::FileStack& stack) {
  const io::FileStack::Member& first = stack.members().front();
  if (first.part.empty()) session.warn_of_other_chips(first.path, *stack.open(0));
}

void warn_of_odd_name(Session& session, const io::FileStack& stack) {
  std::vector<std::string> paths;
  for (const auto& member : stack.members()) {
    if (member.made_by == stack.members().front().made_by) paths.push_back(member.path);
  }
  if (const std::string odd = io::odd_name(paths); !odd.empty()) {
    session.warn(
        odd + " is not named like the others, but counts as a frame: a pattern can leave it out");
  }
}

void warn_of_order(Session& session, const io::FileStack& stack) {
  warn_of_odd_name(session, stack);
  std::vector<std::string> paths;
  for (const auto& member : stack.members()) paths.push_back(member.path);
  for (const auto& named_already : stack.rejections()) paths.push_back(named_already.path);
  if (const auto gaps = io::numbering_gaps(paths); !gaps.empty()) {
    session.warn(fmt::format(
        "the numbering has a gap between {} and {}{}, so later frames move up in the stack",
        gaps.front().first, gaps.front().second,
        gaps.size() > 1 ? fmt::format(", and {} more", gaps.size() - 1) : ""));
  }
  const auto pair = std::ranges::adjacent_find(stack.members(), io::is_smaller_as_a_real,
                                               &io::FileStack::Member::path);
  if (pair == stack.members().end()) return;
  session.warn(fmt::format(
      "{} comes before {}, as each run of digits counts as a whole number: number the files to "
      "change the order",
      pair[0].path, pair[1].path));
}

void refuse_several_scans(const io::FileStack& samples, const io::FileStack& own,
                          std::string_view flag) {
  std::vector<std::string> scans;
  for (const auto& member : own.members()) {
    if (std::ranges::count(samples.members(), member.path, &io::FileStack::Member::path) > 0) {
      scans.push_back(member.path);
    }
    if (scans.size() < 2) continue;
    throw ArgumentError(fmt::format(
        "{} and {} each have their own {}s: take one scan at a time, or give --{} to pool them",
        scans[0], scans[1], flag, flag));
  }
}

void check_axes_to_combine(Session& session, const io::FileStack& stack) {
  const auto first = stack.open(0);
  const Axes axes = first->axes();
  if (std::ranges::count_if(axes, [](Index length) { return length > 1; }) <= 3) return;
  if (std::ranges::count(first->description().frame_axes(), "c", &FrameAxis::name) > 0) {
    throw DataError(
        fmt::format("{} has several channels, which must not be combined: split the file first",
                    stack.members().front().path));
  }
  session.warn(fmt::format(
      "{} is {}, and all its planes are combined: if one axis is channels, split the file first",
      stack.members().front().path, io::describe_axes(axes)));
}

void check_calibration_files(Session& session, const io::FileStack& flats,
                             const io::FileStack* darks) {
  check_axes_to_combine(session, flats);
  if (!darks) return;
  check_axes_to_combine(session, *darks);
  if (const auto path = file_in_both(flats, *darks)) {
    throw ArgumentError(fmt::format("{} is among both the flats and the darks", *path));
  }
}

void compare_with_calibration(Session& session, const io::FileStack& samples,
                              const io::FileStack& flats, const io::FileStack* darks) {
  for (const io::FileStack* stack : {&flats, darks}) {
    if (const auto path = stack ? file_in_both(*stack, samples) : std::nullopt) {
      session.warn(fmt::format("the same frames of {} are both samples and {}", *path,
                               stack == darks ? "darks" : "flats"));
    }
  }
}

void require_common_time(const std::vector<double>& samples, const std::vector<double>& flats) {
  if (samples.empty() == flats.empty()) return;
  const auto [least, most] = std::ranges::minmax(samples.empty() ? flats : samples);
  if (least >= (1 - neutron::kSameExposure) * most) return;
  throw DataError(fmt::format(
      "the {} have no exposure time, and those of the {} run from {:g} to {:g}: "
      "give --dose-roi",
      samples.empty() ? "samples" : "flats", samples.empty() ? "flats" : "samples", least, most));
}

void warn_of_bias_alone(Session& session, const io::FileStack& darks) {
  if (!scan_of(darks).exposures.empty() || darks.open(0)->header().number("EXPTIME") != 0) return;
  session.warn(
      "the darks have an exposure time of 0, so no dark current is taken off: add darks that were "
      "exposed");
}

void note_lack_of_angles(Session& session, const io::FileStack& stack, const std::string& path) {
  if (!io::has_nexus_extension(path)) return;
  if (stack.shape().frames < 2 || !scan_of(stack).angles.empty()) return;
  session.note(
      fmt::format("{} is not NXtomo, as the frames have no angles: --angles gives them", path));
}

}  // namespace etendue::jobs
