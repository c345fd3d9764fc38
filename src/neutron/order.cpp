#include "neutron/order.hpp"

#include <fmt/format.h>

#include <numeric>

#include "filters/robust.hpp"
#include "neutron/spots/plan.hpp"

namespace etendue::neutron {
namespace {

// Frames stay as they were taken unless sorting makes their steps this much smaller.
constexpr double kWorthSorting = 1.5;

double usual_step(std::span<const Index> frames, const std::vector<double>& angles) {
  std::vector<double> steps;
  for (std::size_t i = 1; i < frames.size(); ++i) {
    steps.push_back(std::abs(angles[frames[i]] - angles[frames[i - 1]]));
  }
  return filters::median(std::move(steps));
}

// A scan that goes over the same angles again, in small steps, is best left in the order of time.
void sort_by_angle(std::span<Index> frames, const std::vector<double>& angles) {
  if (!std::ranges::all_of(frames, [&](Index frame) { return std::isfinite(angles[frame]); }))
    return;
  std::vector<Index> sorted(frames.begin(), frames.end());
  std::ranges::stable_sort(sorted, {}, [&](Index frame) { return angles[frame]; });
  const double span = angles[sorted.back()] - angles[sorted.front()];
  constexpr double kSmallStep = 2;  // Degrees.
  const double even = span / static_cast<double>(std::max<std::size_t>(frames.size() - 1, 1));
  if (usual_step(frames, angles) > std::max(kWorthSorting * even, kSmallStep)) {
    std::ranges::copy(sorted, frames.begin());
  }
}

}  // namespace

Rows window_round(Index place, Rows series) {
  const Index count = std::min<Index>(rule::kNeighbours + 1, series.count);
  return {std::clamp(place - rule::kNeighbours / 2, series.first, series.end() - count), count};
}

FrameOrder::FrameOrder(Index count, const Scan& scan, bool compared)
    : frames(count), own{scan.leading, count - scan.leading - scan.trailing} {
  for (const Index size :
       {std::ssize(scan.series), std::ssize(scan.angles), std::ssize(scan.exposures),
        std::ssize(scan.places), std::ssize(scan.names)}) {
    if (size == 0 || size == count) continue;
    throw ArgumentError(fmt::format("a scan lists {} frames, but its stack has {}", size, count));
  }
  if (scan.leading < 0 || scan.trailing < 0 || own.count < 1) {
    throw ArgumentError("a scan needs a frame between its leading and trailing ones");
  }
  std::iota(frames.begin(), frames.end(), 0);
  if (!compared) return;
  const bool free = own.count == count;
  const auto series_of = [&](Index frame) { return scan.series.empty() ? 0 : scan.series[frame]; };
  if (free) std::ranges::stable_sort(frames, {}, series_of);
  bool enough = false;
  for (Index first = 0, end = 0; first < count; first = end) {
    while (end < count && series_of(frames[end]) == series_of(frames[first])) ++end;
    if (free && !scan.angles.empty()) {
      sort_by_angle(std::span(frames).subspan(first, end - first), scan.angles);
    }
    for (Index i = first; i < end; ++i) windows.push_back(window_round(i, {first, end - first}));
    enough |= end - first >= rule::kLeastFrames;
  }
  if (!enough) windows.clear();
}

}  // namespace etendue::neutron
