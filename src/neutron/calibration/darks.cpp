#include "neutron/calibration/darks.hpp"

#include <cmath>

#include "core/adapters/frame_subset.hpp"

namespace etendue::neutron {
namespace {

Index nearest_to(double wanted, std::span<const double> times) {
  const auto gap = [wanted](double time) { return std::abs(time - wanted); };
  return std::ranges::min_element(times, {}, gap) - times.begin();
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
