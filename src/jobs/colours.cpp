#include "jobs/colours.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

#include "core/adapters/derived_source.hpp"
#include "engine/frame_source.hpp"
#include "etendue/missing.hpp"
#include "etendue/star_field.hpp"
#include "filters/photometry/apertures.hpp"
#include "filters/robust.hpp"

namespace etendue::jobs {
namespace {

// Of the brightest stars of one plane, in another.
struct StarRatios {
  bool in_place = false;
  std::vector<double> logarithms;  // Of those that are well measured.
  std::vector<double> errors;
};

struct Plane {
  engine::FrameSource image;
  StarField field;
};

// Takes out the plane that fits best. Cloud and tilted optics change fluxes smoothly over the
// field.
void remove_slopes(std::span<const Point> places, std::vector<double>& values) {
  constexpr int kRounds = 4;  // Each axis in turn, by the median of the slopes between pairs.
  for (int round = 0; round < kRounds; ++round) {
    const auto along = [&](std::size_t i) { return round % 2 == 0 ? places[i].x : places[i].y; };
    std::vector<double> slopes;
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (std::size_t k = 0; k < i; ++k)
        slopes.push_back((values[i] - values[k]) / (along(i) - along(k)));
    }
    const double slope = filters::median(std::move(slopes));
    for (std::size_t i = 0; i < values.size() && std::isfinite(slope); ++i)
      values[i] -= slope * along(i);
  }
}

// One aperture serves both, or in a crowd each would take in other neighbours.
StarRatios ratios_of(const Job& job, const Plane& one, const Plane& other) {
  constexpr std::size_t kCompared = 40;
  constexpr double kMostError = 0.04;
  constexpr std::size_t kFewestForSlopes = 12;  // Fewer would lose their scatter to the fit.
  const std::vector<Star>& theirs = other.field.stars;
  const auto brightest = std::span(one.field.stars)
                             .first(std::min({one.field.stars.size(), theirs.size(), kCompared}));
  const double fwhm = std::max(one.field.model.fwhm, other.field.model.fwhm);
  const double reach = std::max(fwhm / 2, 1.0);  // Air and lenses shift colours a little.
  std::array<std::vector<Point>, 2> places;
  for (const Star& star : brightest) {
    const auto twin = std::ranges::find_if(theirs, [&](const Star& each) {
      return std::hypot(each.at.x - star.at.x, each.at.y - star.at.y) < reach;
    });
    if (twin == theirs.end()) continue;
    places[0].push_back(star.at);
    places[1].push_back(twin->at);
  }
  const auto fluxes_in = [&](const Plane& plane, std::span<const Point> at) {
    ExposureModel model = plane.field.model;
    model.fwhm = fwhm;
    return filters::core_fluxes(job, {plane.image}, model, at);
  };
  const auto first = fluxes_in(one, places[0]);
  const auto second = fluxes_in(other, places[1]);
  StarRatios ratios{2 * first.size() > brightest.size(), {}, {}};
  std::vector<Point> kept;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const double error =
        std::hypot(first[i].error / first[i].flux, second[i].error / second[i].flux);
    if (!(first[i].clean && second[i].clean && error < kMostError)) continue;
    ratios.logarithms.push_back(std::log(second[i].flux / first[i].flux));
    ratios.errors.push_back(error);
    kept.push_back(places[0][i]);
  }
  if (kept.size() >= kFewestForSlopes) remove_slopes(kept, ratios.logarithms);
  return ratios;
}

}  // namespace

bool stars_show_colours(const std::string& name, const Source& planes, bool bare,
                        Execution execution) {
  constexpr std::size_t kFewestStars = 6;
  constexpr double kLeastScatter = 0.04;  // Between exposures it is 1 or 2%, and colours give 10.
  constexpr double kScatterInErrors = 2.5;
  constexpr double kMostWidening = 1.4;  // With more, a crowd's ratios scatter without colours.
  execution.progress = nullptr;
  execution.warn = [](const std::string& /*message*/) {};
  std::vector<Plane> measured;
  try {
    for (Index c = 0; c < 3; ++c) {
      const engine::FrameSource plane(planes, c);
      measured.push_back({plane, measure_stars({plane}, {.missing = kNoMissingValue}, execution)});
    }
  } catch (const DataError&) {
    return false;  // It may be a mask.
  }
  bool told = true;
  bool coloured = false;
  for (const auto& [one, other] : kPairsOfPlanes) {
    const auto [in_place, logarithms, errors] =
        ratios_of(Job(execution), measured.at(one), measured.at(other));
    if (!in_place) return false;
    const bool enough = logarithms.size() >= kFewestStars;
    const bool scatter =
        enough && filters::robust_sigma(logarithms, filters::median(logarithms)) >
                      std::hypot(kLeastScatter, kScatterInErrors * filters::median(errors));
    const auto [narrow, wide] =
        std::minmax(measured.at(one).field.model.fwhm, measured.at(other).field.model.fwhm);
    told &= (enough || bare) && !scatter;
    coloured |= scatter && wide < kMostWidening * narrow;
  }
  if (coloured || told) return coloured;
  throw DataError(fmt::format(
      "the 3 planes of {} may be colours or exposures, and their stars do not tell which: give "
      "it the card CTYPE3 = 'RGB' or 'TIME', or give exposures as a list",
      name));
}

}  // namespace etendue::jobs
