#include "neutron/calibration/screening.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "core/adapters/frame_subset.hpp"
#include "filters/robust.hpp"
#include "neutron/calibration/held_maps.hpp"
#include "neutron/calibration/saturation.hpp"
#include "neutron/rows_simd.hpp"

namespace etendue::neutron {
namespace {

constexpr double kHitQuantile = 0.99;    // A level counts no pixel for more than this one.
constexpr double kDriftShare = 0.05;     // A stray flat differs by this of the others' level,
constexpr double kShadowShare = 0.1;     // or by this of their level in one cell.
constexpr double kUnlitShare = 0.05;     // Of the brightest flat: below it there was no beam.
constexpr double kBeamOffShare = 0.2;    // Of the usual one among the rest: nor was there much.
constexpr double kDimShare = 0.5;        // Of the usual one in its group.
constexpr double kWideDriftShare = 0.2;  // For `kDriftShare`, in a group of three or four.
constexpr double kUnshadedCells = 0.75;  // As a quantile of a flat's.
constexpr Index kLeastForScatter = 5;    // Frames that show how much their kind varies.
constexpr Index kCells = 8;              // Each way, in which flats' patterns are compared.

double level_of(std::vector<float> values) {
  const auto most = static_cast<float>(filters::quantile(values, kHitQuantile));
  for (float& value : values) value = value > most ? most : value;
  const auto [sum, count] = sum_row(values.data(), std::ssize(values));
  return sum / count;
}

// The beam in each cell of each flat. Empty if the frames are too small to have cells.
std::vector<std::vector<double>> cells_of(const Probe& flats, double dark_level) {
  const Index width = flats.columns / kCells;
  std::vector<std::vector<double>> all;
  if (std::ssize(flats.frames[0]) < Probe::kRows * flats.columns || width < 4) return all;
  constexpr Index kHeight = Probe::kRows / kCells;
  for (const std::vector<float>& frame : flats.frames) {
    std::vector<double>& cells = all.emplace_back();
    for (Index cell = 0; cell < kCells * kCells; ++cell) {
      std::vector<float> values;
      for (Index y = cell / kCells * kHeight; y < (cell / kCells + 1) * kHeight; ++y) {
        const float* first = &frame[y * flats.columns + cell % kCells * width];
        values.insert(values.end(), first, first + width);
      }
      cells.push_back(filters::median(std::move(values)) - dark_level);
    }
  }
  return all;
}

// The steps between neighbouring pixels bound a cell's noise. It is a share of the beam.
double noise_of_cell(const Probe& flats, Index frame, double dark_level) {
  std::vector<float> steps;
  const std::vector<float>& pixels = flats.frames[frame];
  for (std::size_t i = 1; i < pixels.size(); ++i) steps.push_back(pixels[i] - pixels[i - 1]);
  return filters::clipped_deviation(std::move(steps)) / (flats.levels[frame] - dark_level) /
         std::sqrt(static_cast<double>(pixels.size()) / (kCells * kCells));
}

// The sum of the squared steps between neighbouring cells.
double roughness_of(const std::vector<double>& cells) {
  double sum = 0;
  for (Index i = 0; i < kCells * kCells; ++i) {
    if (i % kCells > 0) sum += std::fmax(std::pow(cells[i] - cells[i - 1], 2), 0);
    if (i >= kCells) sum += std::fmax(std::pow(cells[i] - cells[i - kCells], 2), 0);
  }
  return sum;
}

// By frame: whether it is the plainest of the `lit` flats with something put in its beam, however
// many have that. A shadow only darkens, and adds a pattern of its own, where a beam that moves
// also brightens and stays as rough as it was.
std::vector<bool> find_added_shadows(const Probe& flats, std::vector<std::vector<double>> cells,
                                     const Frames& lit, const std::vector<float>& scales,
                                     double dark_level) {
  constexpr double kPedestal = 0.5;  // Of the beam, so that its restless flanks count for little.
  constexpr double kOuterCells = 1.5 / (kCells * kCells);  // As a quantile: all but one.
  constexpr double kLeastAdded = 0.5;                      // Of the difference's roughness.
  std::vector<bool> shaded(flats.frames.size());
  if (cells.empty()) return shaded;
  std::vector<double> roughness(cells.size());
  for (const Index frame : lit) {
    const double pedestal = kPedestal * filters::quantile(cells[frame], 1 - kOuterCells);
    for (double& cell : cells[frame])
      cell = std::log((std::max(cell, 0.0) + pedestal) * scales[frame]);
    roughness[frame] = roughness_of(cells[frame]);
  }
  const Index plainest = std::ranges::min(lit, {}, [&](Index frame) { return roughness[frame]; });
  for (const Index frame : lit) {
    std::vector<double> changes = cells[frame];
    std::ranges::transform(changes, cells[plainest], changes.begin(), std::minus());
    const double low = filters::quantile(changes, kOuterCells);
    const double high = filters::quantile(changes, 1 - kOuterCells);
    if (!(high - low > kShadowShare && -low > 2 * high)) continue;
    const double noise = noise_of_cell(flats, frame, dark_level);
    shaded[frame] = noise > 0 && high - low > kStraySigmas * noise &&
                    roughness[frame] - roughness[plainest] > kLeastAdded * roughness_of(changes);
  }
  return shaded;
}

// By frame: whether it is darker than most of its group in some cells.
std::vector<bool> find_shadows(const Probe& flats, const std::vector<std::vector<double>>& beams,
                               const Frames& group, double dark_level) {
  std::vector<bool> shaded(flats.frames.size());
  if (group.size() < 3 || beams.empty()) return shaded;
  std::vector<std::vector<double>> changes;  // By frame and cell.
  for (const Index frame : group) {
    std::vector<double>& cells = changes.emplace_back(beams[frame]);
    const double beam = filters::quantile(cells, kUnshadedCells);
    for (double& cell : cells) cell /= beam;
  }
  std::vector<double> all;
  for (Index cell = 0; cell < kCells * kCells; ++cell) {
    std::vector<double> values;
    values.reserve(changes.size());
    for (const auto& cells : changes) values.push_back(cells[cell]);
    const double usual = filters::median(values);
    for (auto& cells : changes) cells[cell] -= usual;
    // The median's own frame says nothing of the noise, and nor do counts that are mostly equal.
    for (const auto& cells : changes) {
      if (cells[cell] != 0) all.push_back(cells[cell]);
    }
  }
  const double noise = std::fmin(filters::robust_sigma(std::move(all), 0),
                                 noise_of_cell(flats, group[0], dark_level));
  const double limit = std::max(kShadowShare, kStraySigmas * noise);
  for (std::size_t i = 0; i < group.size(); ++i) {
    shaded[group[i]] =
        noise > 0 &&
        (std::ranges::count_if(changes[i], [&](double change) { return -change > limit; }) >= 2);
  }
  return shaded;
}

// Flats that are neither lit alike nor plainly unlit have no one level to agree on.
void refuse_a_spectrum(const std::vector<double>& lit) {
  const double most = filters::quantile(lit, 1);
  const double usual = filters::quantile(lit, 0.5);
  const Index dim = std::ranges::count_if(lit, [&](double v) { return v < kDimShare * most; });
  const Index agreeing = std::ranges::count_if(
      lit, [&](double v) { return std::abs(v - usual) < 2 * kDriftShare * usual; });
  if (dim < 2 || 2 * agreeing >= std::ssize(lit)) return;
  throw DataError(
      "the flats differ too much in brightness to be combined: if there is one for each frame, as "
      "in time of flight, give --pair-flats, and otherwise name only the good ones");
}

double deviation_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / count);
}

}  // namespace

std::vector<double> picked_from(const std::vector<double>& values, const Frames& frames) {
  std::vector<double> some;
  for (const Index frame : frames) some.push_back(values[frame]);
  return some;
}

void leave_out_if(const Job& job, Frames& frames, const Scan& scan, std::string_view role,
                  std::string_view cause, const std::function<bool(Index)>& odd) {
  constexpr std::size_t kMostNames = 12;
  std::vector<std::string> names;
  Frames kept;
  for (const Index frame : frames) {
    odd(frame) ? names.push_back(frame_name(scan, frame, role)) : kept.push_back(frame);
  }
  if (names.empty() || kept.empty()) return;
  const std::size_t count = names.size();
  if (count > kMostNames) {
    names.resize(kMostNames);
    names.emplace_back("...");
  }
  job.warn(fmt::format("{} of the {}s {} left out, for {}: {}", count, role,
                       count == 1 ? "is" : "are", cause, fmt::join(names, ", ")));
  frames = std::move(kept);
}

std::string frame_name(const Scan& scan, Index frame, std::string_view role) {
  return scan.names.empty() ? fmt::format("{} {}", role, frame) : scan.names.at(frame);
}

Probe::Probe(const Job& job, const Source& stack)
    : columns(std::min(stack.shape().width, kColumns)),
      frames(stack.shape().frames),
      levels(frames.size()) {
  const Shape shape = stack.shape();
  const Index rows = std::min(shape.height, kRows);
  job.parallel_for(shape.frames, [&](Index frame, int /*worker*/) {
    for (Index i = 0; i < rows; ++i) {
      const auto row = rows_as<float>(stack, frame, {(2 * i + 1) * shape.height / (2 * rows), 1});
      for (Index j = 0; j < columns; ++j) {
        frames[frame].push_back(row.data()[(2 * j + 1) * shape.width / (2 * columns)]);
      }
    }
  });
  // A detector's gaps hold the largest value of its type, whatever the beam.
  const auto marker = static_cast<float>(declared_ceiling(stack.type(), {}));
  for (Index i = 0; i < rows * columns; ++i) {
    const auto marked = [&](const std::vector<float>& frame) { return frame[i] == marker; };
    if (2 * std::ranges::count_if(frames, marked) <= shape.frames) continue;
    for (std::vector<float>& frame : frames) frame[i] = NAN;
  }
  job.parallel_for(shape.frames,
                   [&](Index frame, int /*worker*/) { levels[frame] = level_of(frames[frame]); });
}

std::vector<std::vector<Index>> screen_flats(const Job& job, const Probe& flats, const Scan& scan,
                                             const std::vector<float>& scales, double dark_level,
                                             bool measured) {
  std::vector<double> beams;
  Frames lit;
  for (std::size_t i = 0; i < flats.levels.size(); ++i) {
    beams.push_back((flats.levels[i] - dark_level) * scales[i]);
    lit.push_back(static_cast<Index>(i));
  }
  const double brightest = filters::quantile(beams, 1);
  if (!(brightest > 0)) return {lit};
  std::vector<double> lit_beams = beams;
  std::erase_if(lit_beams, [&](double beam) { return !(beam > kUnlitShare * brightest); });
  if (!measured && (scan.series.empty() || scan.places.empty())) refuse_a_spectrum(lit_beams);
  const double least = kBeamOffShare * filters::quantile(lit_beams, 0.5);
  leave_out_if(job, lit, scan, "flat", "having little or no beam",
               [&](Index frame) { return !(beams[frame] > least); });
  const auto cells = cells_of(flats, dark_level);
  const std::vector<bool> added = find_added_shadows(flats, cells, lit, scales, dark_level);
  leave_out_if(job, lit, scan, "flat", "having something in the beam",
               [&](Index frame) { return added[frame]; });
  std::vector<Frames> groups;
  for (const Index frame : lit) {
    const bool apart = !groups.empty() && !scan.places.empty() && !scan.series.empty() &&
                       scan.series[frame] != scan.series[groups.back().back()];
    if (groups.empty() || apart) groups.emplace_back();
    groups.back().push_back(frame);
  }
  for (Frames& group : groups) {
    const std::vector<bool> shaded = find_shadows(flats, cells, group, dark_level);
    leave_out_if(job, group, scan, "flat", "having something in the beam",
                 [&](Index frame) { return shaded[frame]; });
    const std::vector<double> own = picked_from(beams, group);
    const double usual = filters::quantile(own, 0.5);
    const double share = std::ssize(group) < kLeastForScatter ? kWideDriftShare : kDriftShare;
    const double limit =
        measured || group.size() < 3
            ? HUGE_VAL
            : std::max(share * usual, kStraySigmas * filters::robust_sigma(own, usual));
    leave_out_if(job, group, scan, "flat", "being unlike the others in brightness", [&](Index i) {
      return std::abs(beams[i] - usual) > limit || beams[i] < kDimShare * usual;
    });
  }
  return groups;
}

void refuse_flats_in_step(const Job& job, const Source& samples, const Source& flats) {
  constexpr Index kLeastFrames = 4;
  constexpr Index kMostFrames = 32;
  constexpr double kLeastVariation = 0.03;  // Of the flats' level.
  constexpr double kLeastCorrelation = 0.9;
  constexpr double kLeastT = 7;  // Student's, so that drift seldom does it by chance.
  const Index count = flats.shape().frames;
  if (samples.shape().frames != count || count < kLeastFrames) return;
  Frames some(std::min(count, kMostFrames));
  for (Index i = 0; i < std::ssize(some); ++i) some[i] = i * count / std::ssize(some);
  const std::vector<double> beams = Probe(job, FrameSubset(flats, some)).levels;
  const double of_beams = deviation_of(beams);
  if (!(of_beams > kLeastVariation * filters::median(beams))) return;
  std::vector<double> levels = Probe(job, FrameSubset(samples, some)).levels;
  const double of_levels = deviation_of(levels);
  for (std::size_t i = 0; i < levels.size(); ++i)
    levels[i] = levels[i] / of_levels - beams[i] / of_beams;
  const double r = 1 - std::pow(deviation_of(levels), 2) / 2;
  const bool certain =
      r * r * static_cast<double>(some.size() - 2) > kLeastT * kLeastT * (1 - r * r);
  if (!(r > kLeastCorrelation && certain)) return;
  throw DataError(
      "the flats brighten and dim in step with the frames, as in time of flight: give --pair-flats "
      "to divide each frame by its own, or --dose-roi to combine them");
}

}  // namespace etendue::neutron
