#include "jobs/neutron/scans.hpp"

#include <fmt/format.h>

#include <map>

#include "io/description.hpp"
#include "neutron/calibration/darks.hpp"

namespace etendue::jobs {
namespace {

constexpr int kProjectionKey = static_cast<int>(io::FrameKey::projection);

// Projections are one series however they are interrupted. Flats or darks that have projections
// between them are not, and nor are a microscope's channels. Empty if there is just one.
std::vector<Index> series_in(const io::FileStack& stack) {
  std::map<std::array<Index, 4>, Index> numbers;
  std::vector<Index> series;
  for (const io::FileStack::Member& member : stack.members()) {
    const std::vector<int>& keys = member.description.frame_keys;
    const std::vector<FrameAxis> axes = member.description.frame_axes();
    const auto channels = std::ranges::find(axes, "c", &FrameAxis::name);
    const Index file = member.shape.frames >= kFramesInOwnSeries ? member.first : -1;
    Index projections = 0;
    Index seen = 0;
    for (const Index frame : member.frames) {
      for (; !keys.empty() && seen < frame; ++seen)
        projections += keys[seen] == kProjectionKey ? 1 : 0;
      const int key = keys.empty() ? kProjectionKey : keys[frame];
      const std::array<Index, 4> kind = {file, key, key == kProjectionKey ? 0 : projections,
                                         channels == axes.end() ? 0 : channels->place_of(frame)};
      series.push_back(numbers.try_emplace(kind, std::ssize(numbers)).first->second);
    }
  }
  return numbers.size() > 1 ? series : std::vector<Index>();
}

// A frame too few or too many would shift every later angle.
void require_even_steps(const io::FileStack& stack, const std::vector<std::string>& paths) {
  const auto refuse = [](const std::string& cause) {
    throw DataError(cause + ", so --angles must list each one's angle");
  };
  if (const auto gaps = io::numbering_gaps(paths); !gaps.empty()) {
    refuse(fmt::format("a projection is missing between {} and {}", gaps[0].first, gaps[0].second));
  }
  for (Index i = 0; i < std::ssize(paths); ++i) {
    if (stack.members()[i].shape.frames == 1) continue;
    if (const auto count = stack.open(i)->header().number(io::kDroppedCard)) {
      refuse(fmt::format("the camera dropped {} of the frames of {}", *count, paths[i]));
    }
  }
  if (const std::string odd = io::odd_name(paths); !odd.empty()) {
    throw DataError(fmt::format(
        "{} is not named like the other projections: leave it out with a pattern, or list each "
        "one's angle in --angles",
        odd));
  }
}

// Files go by the first number in their names, which may be the angle, while a later one counts
// them as they were taken. `listed` says that the user gave each angle.
void follow_counter(const std::vector<std::string>& paths, bool listed,
                    std::vector<double>& angles) {
  const std::vector<std::size_t> places = io::places_by_counter(paths);
  if (places.size() != angles.size() || io::names_give(paths, angles)) return;
  const std::vector<double> as_taken = angles;
  for (std::size_t i = 0; i < places.size(); ++i) angles[i] = as_taken[places[i]];
  if (listed || io::names_give(paths, angles)) return;
  throw DataError(
      "the files' names and the counter at their ends give different orders, so --angles must list "
      "each one's angle, in the counter's order");
}

}  // namespace

Scan scan_of(const io::FileStack& stack) {
  Description all;
  stack.describe_frames(0, std::ssize(stack.members()), all);
  Scan scan{series_in(stack), all.frame_angles, all.frame_exposures};
  if (scan.exposures.empty() && all.exposure)
    scan.exposures.assign(stack.shape().frames, *all.exposure);
  for (const io::FileStack::Member& member : stack.members()) {
    for (const Index frame : member.frames) {
      scan.places.push_back(frame);
      scan.names.push_back(member.shape.frames == 1
                               ? member.path
                               : fmt::format("frame {} of {}", frame, member.path));
    }
    if (const auto level = member.description.saturation) {
      scan.saturation = std::min(*level, scan.saturation.value_or(*level));
    }
  }
  return scan;
}

std::optional<std::string> complete_exposures(Scan& scan) {
  std::vector<double>& times = scan.exposures;
  const auto lacking = std::ranges::find(times, 0);
  if (lacking == times.end()) return {};
  const double longest = std::ranges::max(times);
  const auto agrees = [&](double time) {
    return time == 0 || time >= (1 - neutron::kSameExposure) * longest;
  };
  if (!std::ranges::all_of(times, agrees)) return scan.names.at(lacking - times.begin());
  std::ranges::replace(times, 0.0, longest);
  return {};
}

bool are_interleaved(const io::FileStack& samples, const io::FileStack& flats) {
  if (samples.members().size() != 1 || flats.members().size() != 1) return false;
  const io::FileStack::Member& sample = samples.members().front();
  const io::FileStack::Member& flat = flats.members().front();
  std::error_code ignored;
  return sample.keyed && sample.description.frame_keys == flat.description.frame_keys &&
         (sample.path == flat.path || fs::equivalent(sample.path, flat.path, ignored));
}

void assign_angles(io::FileStack& stack, const std::vector<double>& given) {
  Description all;
  stack.describe_frames(0, std::ssize(stack.members()), all);
  all.frame_keys.resize(stack.shape().frames, kProjectionKey);
  const Index count = std::ranges::count(all.frame_keys, kProjectionKey);
  if (std::ssize(given) != count && (given.size() != 2 || count < 2)) {
    throw ArgumentError(fmt::format(
        "--angles must be the first and the last, or one for each of the {} projections", count));
  }
  std::vector<std::string> paths;
  for (const auto& member : stack.members()) paths.push_back(member.path);
  if (std::ssize(given) != count) require_even_steps(stack, paths);
  std::vector<double> angles;
  Index next = 0;
  for (const int key : all.frame_keys) {
    const double share = static_cast<double>(next) / static_cast<double>(count - 1);
    angles.push_back(key != kProjectionKey        ? 0
                     : std::ssize(given) == count ? given[next]
                                                  : given[0] + share * (given[1] - given[0]));
    next += key == kProjectionKey ? 1 : 0;
  }
  follow_counter(paths, std::ssize(given) == count, angles);
  stack.set_angles(angles);
}

}  // namespace etendue::jobs
