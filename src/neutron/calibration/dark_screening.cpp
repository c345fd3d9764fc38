#include "neutron/calibration/dark_screening.hpp"

#include <cmath>
#include <numeric>

#include "filters/robust.hpp"
#include "neutron/calibration/darks.hpp"

namespace etendue::neutron {
namespace {

// A dark that is left out differs by more than this share of the open beam.
constexpr double kLitDarkShare = 0.01;
constexpr double kFaintDarks = 0.24;  // As a quantile: of up to four, the faintest.

// The rows of zeros in a frame that has an offset in others, as when its readout broke off.
Index unread_rows(const Probe& probe, Index frame) {
  const std::vector<float>& pixels = probe.frames[frame];
  Index empty = 0;
  bool offset = false;
  for (auto row = pixels.begin(); row != pixels.end(); row += probe.columns) {
    const Index counted = std::count_if(row, row + probe.columns, [](float v) { return v > 0; });
    empty += counted == 0 ? 1 : 0;
    offset |= 2 * counted > probe.columns;
  }
  return offset ? empty : 0;
}

// Those of `frames` that were exposed for `time`.
Frames exposed_for(double time, Frames frames, const Scan& scan) {
  std::erase_if(frames, [&](Index frame) {
    return std::abs(scan.exposures[frame] - time) > kSameExposure * time;
  });
  return frames;
}

// Whether its noise cannot explain such a gap in a dark's level.
bool is_beyond_noise(double gap, const Probe& darks, Index frame) {
  std::vector<float> values = darks.frames[frame];
  for (float& value : values) value -= static_cast<float>(darks.levels[frame]);
  const auto count = static_cast<double>(values.size());
  return gap > kStraySigmas * filters::clipped_deviation(std::move(values)) / std::sqrt(count);
}

// Darks rise evenly from the shortest to the longest. The longest have no such bound, but if they
// are few among those that were exposed, a current that rivals the beam is more likely the beam.
bool outshines_other_times(const Probe& darks, const Scan& scan, const Frames& all, Index frame,
                           double flat_level, std::optional<double> flat_time) {
  constexpr double kMostBend = 0.2;     // Of the rise.
  constexpr double kMostCurrent = 0.4;  // Of the flats' rise in the same time.
  const auto [shortest, longest] = std::ranges::minmax(exposures_of(scan, all));
  if (longest - shortest <= kSameExposure * longest) return false;
  const auto level_at = [&](double time) {
    return filters::quantile(picked_from(darks.levels, exposed_for(time, all, scan)), kFaintDarks);
  };
  const double time = scan.exposures[frame];
  const double low = level_at(shortest);
  const double high = level_at(longest);
  const auto exceeds = [&](double level, double margin) {
    const double gap = darks.levels[frame] - level;
    return gap > std::max(margin, kLitDarkShare * (flat_level - level)) &&
           is_beyond_noise(gap, darks, frame);
  };
  const Frames last = exposed_for(longest, all, scan);
  if (std::ranges::binary_search(last, frame)) {
    const double share = (longest - shortest) / flat_time.value_or(longest);
    const Index biases = std::ssize(exposed_for(0, all, scan));
    return 2 * std::ssize(last) < std::ssize(all) - biases &&
           exceeds(low, kMostCurrent * (flat_level - low) * share);
  }
  if (high < low) return exceeds(high, 0);
  return exceeds(std::lerp(low, high, (time - shortest) / (longest - shortest)),
                 kMostBend * (high - low));
}

}  // namespace

std::vector<Index> screen_darks(const Job& job, const Probe& darks, const Scan& scan,
                                double flat_level, std::optional<double> flat_time) {
  Frames kept(darks.frames.size());
  std::iota(kept.begin(), kept.end(), 0);
  const bool offset = filters::median(darks.levels) > 0;
  leave_out_if(job, kept, scan, "dark", "being blank", [&](Index frame) {
    return std::isnan(darks.levels[frame]) || (offset && darks.levels[frame] == 0);
  });
  const auto unread = std::bind_front(unread_rows, std::cref(darks));
  const Index usually = unread(std::ranges::min(kept, {}, unread));
  leave_out_if(job, kept, scan, "dark", "being partly blank",
               [&](Index frame) { return unread(frame) > usually; });
  const Frames known = kept;
  leave_out_if(job, kept, scan, "dark", "being lit or unlike the others", [&](Index frame) {
    // Light only adds, so the fainter darks are the standard.
    const Frames peers =
        scan.exposures.empty() ? known : exposed_for(scan.exposures[frame], known, scan);
    const double usual = filters::quantile(picked_from(darks.levels, peers), kFaintDarks);
    const double gap = std::abs(darks.levels[frame] - usual);
    return gap > kLitDarkShare * (flat_level - usual) && is_beyond_noise(gap, darks, frame);
  });
  if (scan.exposures.empty()) return kept;
  const Frames alike = kept;
  leave_out_if(job, kept, scan, "dark", "being lit, beside those of other times", [&](Index frame) {
    return outshines_other_times(darks, scan, alike, frame, flat_level, flat_time);
  });
  return kept;
}

std::vector<std::vector<Index>> darks_by_exposure(std::vector<Index> frames, const Probe& darks,
                                                  const Scan& scan) {
  std::vector<Frames> groups;
  while (!frames.empty()) {
    const double shortest = std::ranges::min(exposures_of(scan, frames));
    const Frames& group = groups.emplace_back(exposed_for(shortest, frames, scan));
    std::erase_if(frames, [&](Index frame) { return std::ranges::binary_search(group, frame); });
  }
  if (groups.size() < 2 || scan.exposures[groups[0][0]] > 0) return groups;
  const auto level = [&](const Frames& group) {
    return filters::median(picked_from(darks.levels, group));
  };
  if (!is_beyond_noise(level(groups[1]) - level(groups[0]), darks, groups[0][0]))
    groups.erase(groups.begin());
  return groups;
}

}  // namespace etendue::neutron
