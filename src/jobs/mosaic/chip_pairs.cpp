// Which chip of the reference goes with each chip of a science mosaic.
#include <fmt/format.h>

#include "core/text.hpp"
#include "filters/resampling/warp.hpp"
#include "jobs/mosaic/mosaic.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {
namespace {

// A chip of the same name is taken unless another covers this much more of the frame.
constexpr double kClearlyMoreOverlap = 0.05;

// A further chip that adds less has too few stars for a fit.
constexpr double kLeastFurtherOverlap = 0.02;

struct ChipOnSky {
  std::string name;
  Header header;
  Shape shape;
};

std::vector<ChipOnSky> chips_of(Session& session, const std::string& file,
                                const std::string& chosen) {
  std::vector<std::string> names;
  if (chosen.empty()) names = session.open_part(file, {}).chips();
  const bool several = !names.empty();
  if (!several) names = {chosen};
  std::vector<ChipOnSky> chips;
  for (const std::string& name : names) {
    const ImageFile& image = session.open_part(file, name);
    chips.push_back({name, image.header(), image.shape()});
    if (several) session.close(file, name);
  }
  return chips;
}

// `label` is the chip's name, even if it was opened as its file's main image.
ChipPair partner_of(const ChipOnSky& chip, const std::string& label,
                    const std::vector<ChipOnSky>& references) {
  const ChipOnSky* namesake = nullptr;
  const ChipOnSky* best = nullptr;
  double most = 0;
  bool on_sky = true;
  std::vector<filters::Coverage> coverages;
  for (const ChipOnSky& other : references) {
    const bool alike = upper_case(other.name) == upper_case(label);
    if (alike) namesake = &other;
    const PixelMap map = sky::map_between(chip.header, other.header, [](const std::string&) {});
    on_sky &= static_cast<bool>(map);
    coverages.push_back(map ? filters::coverage_of(map, chip.shape, other.shape)
                            : filters::Coverage{});
    const double overlap = filters::fraction_of(coverages.back());
    const double merit = overlap > 0 && alike ? overlap + kClearlyMoreOverlap : overlap;
    if (merit > most) best = &other;
    most = std::max(most, merit);
  }
  if (on_sky && !best) return {chip.name, {}, "the reference does not cover it on the sky"};
  if (on_sky) {
    ChipPair pair{chip.name, best->name};
    filters::Coverage bare = ~coverages[best - references.data()];
    while (true) {
      const auto adds = [&](const filters::Coverage& each) {
        return filters::fraction_of(each & bare);
      };
      const auto next = std::ranges::max_element(coverages, {}, adds);
      if (adds(*next) < kLeastFurtherOverlap) return pair;
      pair.further.push_back(references[next - coverages.begin()].name);
      bare &= ~*next;
    }
  }
  if (references.size() == 1) return {chip.name, references.front().name};
  if (namesake) return {chip.name, namesake->name};
  return {chip.name,
          {},
          "the reference has no chip of that name, and no WCS shows which to take: choose with "
          "--hdu and --reference-hdu"};
}

}  // namespace

std::vector<ChipPair> pair_chips(Session& session, const std::string& science,
                                 const std::string& reference, const std::string& reference_hdu) {
  const std::string ours = session.usual_part(science);
  const std::string theirs = reference_hdu.empty() ? session.usual_part(reference) : reference_hdu;
  const auto is_mosaic = [&](const std::string& file, const std::string& chosen) {
    return chosen.empty() && !session.open_part(file, {}).chips().empty();
  };
  session.open_part(science, ours);  // The first input names the output.
  if (!is_mosaic(science, ours) && !is_mosaic(reference, theirs)) return {{ours, theirs}};
  const std::vector<ChipOnSky> references = chips_of(session, reference, theirs);
  std::vector<ChipPair> pairs;
  for (const ChipOnSky& chip : chips_of(session, science, ours)) {
    const std::string label = chip.name.empty() ? session.open_part(science, {}).part() : chip.name;
    pairs.push_back(partner_of(chip, label, references));
  }
  if (pairs.size() > 1) return pairs;
  if (!pairs.front().problem.empty()) {
    throw DataError(
        fmt::format("{} has {} chips, and none goes with {}: choose one with "
                    "--reference-hdu",
                    reference, references.size(), science));
  }
  session.note(fmt::format("of {}, chip {} is taken", reference, pairs.front().reference));
  return pairs;
}

}  // namespace etendue::jobs
