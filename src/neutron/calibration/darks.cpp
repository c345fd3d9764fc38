#include "neutron/calibration/darks.hpp"

#include <cmath>
#include <map>
#include <set>

#include "core/adapters/frame_subset.hpp"
#include "filters/robust.hpp"

namespace etendue::neutron {
namespace {

Index nearest_to(double wanted, std::span<const double> times) {
  const auto gap = [wanted](double time) { return std::abs(time - wanted); };
  return std::ranges::min_element(times, {}, gap) - times.begin();
}

struct Difference {
  Difference(std::vector<float> one, const std::vector<float>& other) {
    std::ranges::transform(one, other, one.begin(), std::minus());
    level = filters::median(one);
    for (float& value : one) value -= static_cast<float>(level);
    const double deviation = filters::clipped_deviation(one);
    double sum = 0;
    double count = 0;
    for (const float value : one) {
      if (!(std::abs(value) <= kHotSigmas * deviation)) continue;
      sum += value;
      ++count;
    }
    if (count > 0) level += sum / count;
    variance = deviation * deviation;
  }

  static constexpr double kHotSigmas = 4;

  double level = 0;
  double variance = 0;
};

// Wiener's filter on the difference of two maps. Hot pixels stand out of the noise, and stay.
void draw_towards(const Job& job, engine::Scratch& maps, Index noisy, Index steady,
                  double noise_variance) {
  const Probe probe(job, FrameSubset(maps, {noisy, steady}));
  const Difference difference(probe.frames[0], probe.frames[1]);
  if (!(difference.variance > 0)) return;
  const double kept = std::max(1 - noise_variance / difference.variance, 0.0);
  const double hot = Difference::kHotSigmas * std::sqrt(difference.variance);
  for_each_piece(job, {maps.shape().width, maps.shape().height}, [&](Rows rows) {
    Image<float> values = rows_as<float>(maps, noisy, rows);
    const Image<float> others = rows_as<float>(maps, steady, rows);
    for (Index i = 0; i < values.size(); ++i) {
      const double own = values.data()[i] - others.data()[i] - difference.level;
      if (std::abs(own) < hot) values.data()[i] -= static_cast<float>((1 - kept) * own);
    }
    maps.write(noisy, rows.first, values.view());
  });
}

}  // namespace

std::vector<double> exposures_of(const Scan& scan, std::span<const Index> frames) {
  std::vector<double> times;
  if (scan.exposures.empty()) return times;
  for (const Index frame : frames) times.push_back(scan.exposures[frame]);
  return times;
}

std::optional<BlendedMaps::Weights> dark_weights(std::span<const double> times, double wanted) {
  constexpr double kMostSpansBeyond = 5;  // The darks' noise grows as much.
  const Index nearest = nearest_to(wanted, times);
  const double gap = wanted - times[nearest];
  if (std::abs(gap) <= kSameExposure * wanted) return {{{nearest, 1}}};
  const bool between = wanted > times.front() && wanted < times.back();
  const Index step = (gap > 0) == between ? 1 : -1;
  for (Index other = nearest + step; other >= 0 && other < std::ssize(times); other += step) {
    const auto share = static_cast<float>(gap / (times[other] - times[nearest]));
    if (share >= -kMostSpansBeyond) return {{{nearest, 1 - share}, {other, share}}};
  }
  return std::nullopt;
}

void steady_darks(const Job& job, engine::Scratch& maps, std::span<const double> times,
                  std::span<const std::vector<Index>> groups, const Probe& frames,
                  std::span<const double> wanted) {
  const auto count = [&](Index map) { return static_cast<double>(groups[map].size()); };
  std::map<Index, Index> partners;
  std::set<Index> used_alone;
  for (const double time : wanted) {
    const auto weights = time > 0 ? dark_weights(times, time) : std::nullopt;
    if (!weights) continue;
    if (weights->size() == 1) used_alone.insert(weights->front().first);
    double variance = 0;
    for (const auto& [map, weight] : *weights) variance += weight * weight / count(map);
    const Index nearer = weights->front().first;
    const Index further = weights->back().first;
    const bool by_nearer = count(nearer) >= count(further);
    if (variance > 1) partners.emplace(by_nearer ? further : nearer, by_nearer ? nearer : further);
  }
  for (const auto& [noisy, steady] : partners) {
    if (used_alone.contains(noisy) || count(steady) < 2) continue;
    const Difference two(frames.frames[groups[steady][0]], frames.frames[groups[steady][1]]);
    draw_towards(job, maps, noisy, steady,
                 two.variance / 2 * (1 / count(noisy) + 1 / count(steady)));
  }
}

std::shared_ptr<const Source> darks_for(const Calibration& calibration,
                                        std::vector<double> exposures,
                                        std::optional<double> usual) {
  const std::vector<double>& times = calibration.dark_exposures;
  if (times.size() < 2) return calibration.dark;
  if (std::ssize(times) != calibration.dark->shape().frames)
    throw ArgumentError("a calibration needs a dark for each of its dark_exposures");
  if (exposures.empty()) exposures = {0};
  std::vector<BlendedMaps::Weights> blends;
  for (const double exposure : exposures) {
    const double time = exposure > 0 ? exposure : usual.value_or(times.back());
    blends.push_back(
        dark_weights(times, time).value_or(BlendedMaps::Weights{{nearest_to(time, times), 1}}));
  }
  if (std::ranges::count(blends, blends[0]) == std::ssize(blends)) blends.resize(1);
  if (blends.size() == 1 && blends[0].size() == 1)
    return std::make_shared<FrameSubset>(*calibration.dark, std::vector{blends[0][0].first});
  return std::make_shared<BlendedMaps>(*calibration.dark, std::move(blends));
}

}  // namespace etendue::neutron
