#include "subtract/fit/survey.hpp"

#include <fmt/format.h>

#include "etendue/error.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "filters/stars/stars.hpp"
#include "subtract/fit/overlap.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

constexpr Index kStarSpacing = 8;

std::vector<Pixel> listed_stars(std::span<const Point> stamps, const Shape& shape) {
  std::vector<Pixel> stars;
  for (const auto [x, y] : stamps) {
    if (!(x > -0.5 && y > -0.5 && x < static_cast<double>(shape.width) - 0.5 &&
          y < static_cast<double>(shape.height) - 0.5)) {
      throw ArgumentError(fmt::format("the stamp at ({}, {}) is outside the image of {} pixels", x,
                                      y, describe(shape)));
    }
    stars.push_back({std::lround(x), std::lround(y)});
  }
  return stars;
}

void set_gain(ExposureModel& model, const SubtractOptions& options, int which) {
  const auto gain = which == 0 ? options.science_gain : options.reference_gain;
  const auto read_noise = which == 0 ? options.science_read_noise : options.reference_read_noise;
  // A guess at the gain: that the noise is the sky's own, of at least a hundred electrons.
  model.gain = gain.value_or(std::max(model.sky / model.noise, kLeastSkySigmas) / model.noise);
  model.least_noise = std::clamp(read_noise.value_or(0) / model.gain, model.noise / 2, model.noise);
}

// The middles of the cells with the most light. A star that bleeds may have no peak.
std::vector<Pixel> brightest_cells(std::span<const CellFigures> cells, const Shape& shape,
                                   int which) {
  constexpr std::size_t kCount = 8;
  std::vector<std::pair<float, Index>> best;
  for (Index i = 0; i < std::ssize(cells); ++i) {
    const std::pair own{cells[i].level[which], i};
    if (!(own.first > (best.size() < kCount ? 0 : best.back().first))) continue;
    best.insert(std::ranges::upper_bound(best, own, std::greater{}), own);
    best.resize(std::min(best.size(), kCount));
  }
  const Index columns = ceil_div(shape.width, CellMap::kSide);
  std::vector<Pixel> places;
  places.reserve(best.size());
  for (const auto& [level, i] : best) {
    places.push_back({i % columns * CellMap::kSide + CellMap::kSide / 2,
                      i / columns * CellMap::kSide + CellMap::kSide / 2});
  }
  return places;
}

// Drops the peaks that are only noise where the reference is shallow, and those in the dark. False
// if there are none.
bool drop_insignificant(std::vector<Peak>& peaks, const ExposureModel& science,
                        const ExposureModel& reference) {
  constexpr double kLeastHeight = 2;  // As in `find_peaks`.
  return 0 < std::erase_if(peaks, [&](const Peak& peak) {
           const auto factor = [&](const ExposureModel& model) {
             return model.local ? model.local->at(peak.at.x, peak.at.y) : 1;
           };
           return factor(science) == 0 || factor(reference) == 0 ||
                  peak.height <
                      kLeastHeight * reference.noise * std::sqrt(weighty_part(factor(reference)));
         });
}

}  // namespace

PairSurvey::PairSurvey(const Job& job, const Exposure& of_science, const Exposure& of_reference,
                       const SubtractOptions& options, std::span<const Point> listed)
    : stars(listed_stars(listed, of_science.image.shape())),
      job_(job),
      of_science_(of_science),
      of_reference_(of_reference) {
  const Source& image = of_science.image;
  overlap(job, image, [&](int which) {
    const Measured own = both().at(which);
    own.model = measure_sky(job, own.exposure, which == 0 ? "science" : "reference",
                            sky_check_for(options.missing));
    settle_zeros(options.missing, own.model);
  });
  // Stars come from the reference, where there are no transients.
  std::vector<Peak> peaks;
  const auto search = [&] {
    if (listed.empty()) peaks = find_peaks(job, of_reference, reference);
  };
  overlap(job, image, search,
          [&] { cells_ = measure_cells(job, image, science, of_reference.image, reference); });

  const auto choose = [&] {
    if (!listed.empty()) return;
    stars =
        choose_stars(peaks, image.shape(), reference.saturation, options.max_stamps, kStarSpacing);
  };
  const auto measure_stars = [&] {
    find_saturations(options, peaks);
    choose();
    seeing = measure_seeing(job, of_science, science, of_reference, reference, stars);
  };
  const std::array skies = {science, reference};
  NoiseExcesses excesses;
  overlap(job, image, measure_stars, [&] { excesses = excesses_under(options, skies); });
  complete_models(options, std::move(excesses));
  warn_of_dark_areas(job, science, "the science image");
  warn_of_dark_areas(job, reference, "the reference");
  if (!science.local && !reference.local) return;
  if (drop_insignificant(peaks, science, reference)) choose();
}

void PairSurvey::take_gains(const SubtractOptions& options) {
  complete_models(options, excesses_under(options, {science, reference}));
}

void PairSurvey::find_saturations(const SubtractOptions& options, std::span<const Peak> peaks) {
  constexpr Index kBrightestPeaks = 100;
  const auto saturation = [&](const Exposure& exposure, int which) {
    const auto given = which == 0 ? options.science_saturation : options.reference_saturation;
    if (exposure.measured && (given || std::isfinite(exposure.measured->saturation)))
      return exposure.measured->saturation;
    if (given) return *given;
    std::vector<Pixel> brightest = brightest_cells(cells_, exposure.image.shape(), which);
    brightest.insert(brightest.end(), stars.begin(), stars.end());
    for (Index i = 0; i < std::min(std::ssize(peaks), kBrightestPeaks); ++i)
      brightest.push_back(peaks[i].at);
    return find_saturation(job_, exposure, brightest);
  };
  overlap(job_, of_science_.image, [&](int which) {
    const Measured own = both().at(which);
    own.model.saturation = saturation(own.exposure, which);
  });
}

NoiseExcesses PairSurvey::excesses_under(const SubtractOptions& options,
                                         std::array<ExposureModel, 2> models) const {
  for (const int which : {0, 1}) set_gain(models.at(which), options, which);
  return find_noise_excesses(job_, cells_,
                             {{{of_science_, models[0]}, {of_reference_, models[1]}}});
}

void PairSurvey::complete_models(const SubtractOptions& options, NoiseExcesses excesses) {
  for (const int which : {0, 1}) {
    ExposureModel& model = both().at(which).model;
    const double peak = which == 0 ? seeing.science_peak : seeing.reference_peak;
    model.fwhm = kFwhmPerSigma * (which == 0 ? seeing.science_width : seeing.reference_width);
    model.noise = std::max({model.noise, 1e-7 * std::abs(model.sky), 1e-6 * peak});  // Rounding's.
    set_gain(model, options, which);
  }
  map_local_noise(job_, cells_, std::move(excesses), both(), seeing.flux_scale);
}

}  // namespace etendue::subtraction
