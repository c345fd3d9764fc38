#include "jobs/neutron/scans.hpp"

#include <fmt/format.h>

#include <map>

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
  // A missing file would shift every later angle.
  std::vector<std::string> paths;
  for (const auto& member : stack.members()) paths.push_back(member.path);
  if (const auto gaps = io::numbering_gaps(paths); !gaps.empty() && std::ssize(given) != count) {
    throw DataError(fmt::format(
        "a projection is missing between {} and {}, so --angles must list each one's angle",
        gaps.front().first, gaps.front().second));
  }
  std::vector<double> angles;
  Index next = 0;
  for (const int key : all.frame_keys) {
    const double share = static_cast<double>(next) / static_cast<double>(count - 1);
    angles.push_back(key != kProjectionKey        ? 0
                     : std::ssize(given) == count ? given[next]
                                                  : given[0] + share * (given[1] - given[0]));
    next += key == kProjectionKey ? 1 : 0;
  }
  stack.set_angles(angles);
}

}  // namespace etendue::jobs
