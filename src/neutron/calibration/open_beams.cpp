#include "neutron/calibration/open_beams.hpp"

#include <fmt/format.h>

#include "core/adapters/frame_subset.hpp"
#include "neutron/calibration/blended_maps.hpp"

namespace etendue::neutron {
namespace {

BlendedMaps::Weights weights_at(Index place, const std::vector<FlatGroup>& groups) {
  const Index next = std::ranges::lower_bound(groups, place, {}, &FlatGroup::last) - groups.begin();
  if (next == std::ssize(groups)) return {{next - 1, 1}};
  if (next == 0 || place >= groups[next].first) return {{next, 1}};
  const Index start = groups[next - 1].last;
  const float share =
      static_cast<float>(place - start) / static_cast<float>(groups[next].first - start);
  return {{next - 1, 1 - share}, {next, share}};
}

}  // namespace

std::shared_ptr<const Source> open_beams(const Calibration& calibration, const Scan& scan,
                                         const std::vector<Index>& frames) {
  const Index beams = calibration.open->shape().frames;
  if (calibration.options.pair_flats) {
    std::vector<Index> own = frames;
    for (Index& frame : own) frame = scan.places.empty() ? frame : scan.places[frame];
    const auto [least, most] = std::ranges::minmax(own);
    if (least < 0 || most >= beams || (scan.places.empty() && std::ssize(own) != beams)) {
      throw DataError(fmt::format("pair_flats needs a flat for each of the {} frames, and has {}",
                                  own.size(), beams));
    }
    return std::make_shared<FrameSubset>(*calibration.open, std::move(own));
  }
  if (beams != std::max<Index>(std::ssize(calibration.groups), 1)) {
    throw ArgumentError("a calibration needs one open beam, or one for each group of flats");
  }
  if (beams == 1) return calibration.open;
  std::vector<BlendedMaps::Weights> blends;
  if (scan.places.empty()) {
    blends.emplace_back();
    for (Index i = 0; i < beams; ++i) blends[0].emplace_back(i, 1 / static_cast<float>(beams));
  } else {
    for (const Index frame : frames) {
      blends.push_back(weights_at(scan.places[frame], calibration.groups));
    }
  }
  return std::make_shared<BlendedMaps>(*calibration.open, std::move(blends));
}

}  // namespace etendue::neutron
