#include "detect/psf.hpp"

#include <numbers>
#include <numeric>

#include "detect/core_misfit.hpp"
#include "detect/wings.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

constexpr Index kMostPsfStars = 150;
constexpr double kBowlError = 0.5;  // Of the light that `fill_bowl` adds.
constexpr Index kShiftRoom = 6;     // For a star's offset and the interpolation's reach.

struct PsfStar {
  Terms place{};
  Cutout cutout;  // In the end centred, less its sky, and over its flux under the window.
  double level = 0;
  Centroid centroid;
  double noise = 0;  // Of its pixels, with the light of faint neighbours.

  double significance() const { return centroid.flux / (noise * 2 * centroid.sigma); }
};

// What faint neighbours add to the variance of the pixels about a star.
double crowding_of(const PsfStar& star, const ExposureModel& model) {
  constexpr double kChanceExcess = 1.2;  // Of a variance that is measured about one star.
  return std::max(star.noise * star.noise - kChanceExcess * model.noise * model.noise, 0.0);
}

// A pixel's variance as it adds up over many. What neighbours add is alike over a star's area.
double summed_variance(const PsfStar& star, const ExposureModel& model) {
  constexpr double kStarArea = 2.3;  // In FWHM squared.
  return star.noise * star.noise + crowding_of(star, model) * kStarArea * model.fwhm * model.fwhm;
}

// The brightest first.
std::vector<PsfStar> measure_stars(const Job& job, const Roles& roles, const KernelFit& fit,
                                   Index half) {
  const Shape shape = roles.source.image.shape();
  const ExposureModel& model = roles.source_model;
  const std::vector<Pixel> centres = first_stamps(fit, 2 * kMostPsfStars);
  std::vector<Cutout> cutouts = cut(job, roles.source, centres, half, model);
  std::vector<PsfStar> stars(centres.size());
  job.parallel_for(std::ssize(stars), [&](Index i, int) {
    Cutout& cutout = cutouts[i];
    std::vector<float> outskirts;
    for_square(half, [&](Index dx, Index dy) {
      float& pixel = cutout.about(dx, dy);
      if (pixel >= model.saturation) pixel = NAN;
      if ((dx + 2 * dy) % 3 == 0 && 2 * (dx * dx + dy * dy) > half * half)
        outskirts.push_back(pixel);
    });
    const double level = median(outskirts);
    stars[i] = {terms_at(UnitAxis(shape.width)(centres[i].x), UnitAxis(shape.height)(centres[i].y)),
                {},
                level,
                centre_on(cutout, level).value_or(Centroid{}),
                std::max(robust_sigma(outskirts, level), model.noise)};
    stars[i].cutout = std::move(cutout);
  });
  std::erase_if(stars, [](const PsfStar& star) { return !(star.centroid.flux > 0); });
  std::stable_sort(stars.begin(), stars.end(),
                   [](auto& a, auto& b) { return a.significance() > b.significance(); });
  return stars;
}

std::vector<Terms> frame_samples() {
  std::vector<Terms> frame;
  for_square(1, [&](Index i, Index j) {
    frame.push_back(terms_at(0.9 * static_cast<double>(i), 0.9 * static_cast<double>(j)));
  });
  return frame;
}

// The stars that are bright enough to show how the PSF varies.
std::vector<Terms> telling_places(std::span<const PsfStar> stars) {
  constexpr double kTelling = 50;
  std::vector<Terms> places;
  for (const PsfStar& star : stars) {
    if (star.significance() > kTelling) places.push_back(star.place);
  }
  return places;
}

// Drops galaxies and blends. Returns the scatter of the brightest stars' widths about their trend,
// beyond what noise and neighbours explain and as a fraction: a flux is wrong by as much as the
// width that it is fitted with.
double keep_point_sources(std::vector<PsfStar>& stars, const ExposureModel& model) {
  constexpr double kWidestPoint = 1.35;  // Of the compact ones.
  constexpr double kTooWide = 2.5;       // Deviations.
  const auto by_width = [](auto& a, auto& b) { return a.centroid.width < b.centroid.width; };
  const double compact =
      std::max(model.fwhm / kFwhmPerSigma,
               std::min_element(stars.begin(), stars.end(), by_width)->centroid.width);
  std::erase_if(stars,
                [&](const PsfStar& star) { return star.centroid.width > kWidestPoint * compact; });
  stars.resize(std::min(std::ssize(stars), kMostPsfStars));

  double narrow_side = 0;
  double noise = 0;
  for (int round = 0; round < 2 && stars.size() > 3; ++round) {
    const std::vector<Terms> places = telling_places(stars);
    if (places.size() < 4) break;
    std::vector<double> widths(stars.size());
    std::transform(stars.begin(), stars.end(), widths.begin(),
                   [](const PsfStar& star) { return star.centroid.width; });
    const std::vector<double> trend =
        fit_polynomial(places, widths, supported_order(places, frame_samples(), 2));
    const auto excess = [&](const PsfStar& star) {
      return star.centroid.width / evaluate(trend, star.place) - 1;
    };
    std::vector<double> excesses(std::max<std::size_t>(places.size() / 2, 4));
    std::transform(&stars[0], &stars[0] + excesses.size(), excesses.begin(), excess);
    const double usual = median(excesses);
    const double scatter = robust_sigma(excesses, usual);
    // A neighbour only ever widens a star, so the narrow side is the PSF's own.
    constexpr double kOneSigma = 0.1587;
    narrow_side = std::min(scatter, usual - quantile(excesses, kOneSigma));
    const PsfStar& middle = stars[excesses.size() / 2];
    noise = std::sqrt(summed_variance(middle, model)) / middle.noise / middle.significance();
    // Among a few stars, chance alone may make it far larger.
    constexpr double kChance = 4;
    noise *= 1 + kChance / std::sqrt(excesses.size());
    std::erase_if(stars, [&](const PsfStar& star) {
      return excess(star) - usual > kTooWide * std::hypot(scatter, 1 / star.significance());
    });
  }
  return std::sqrt(std::max(narrow_side * narrow_side - noise * noise, 0.0));
}

// One pixel of the PSF as a polynomial in position. Tukey's biweight keeps neighbours out.
std::vector<double> fit_pixel(std::span<const PsfStar> stars, Index k, int order) {
  constexpr double kBiweight = 4;
  std::vector<float> brightest;
  for (const PsfStar& star : stars.first(std::min(stars.size(), stars.size() / 4 + 3)))
    brightest.push_back(star.cutout.pixels[k]);
  std::vector<double> model = {median(std::move(brightest))};
  if (std::isnan(model[0])) return {0};
  std::vector<Terms> places;
  std::vector<double> values;
  // At first the model's own error is allowed to be large.
  for (const double tolerance : {0.2, 0.02}) {
    places.clear();
    values.clear();
    double sum = 0;
    double weights = 0;
    for (const PsfStar& star : stars) {
      const double expected = evaluate(model, star.place);
      const double variance =
          std::pow(star.noise / star.centroid.flux, 2) + std::pow(tolerance * expected, 2);
      const double value = star.cutout.pixels[k];
      const double kept = 1 - std::pow(value - expected, 2) / (kBiweight * kBiweight * variance);
      if (!(kept > 0)) continue;
      sum += value * kept * kept / variance;
      weights += kept * kept / variance;
      if (order == 0) continue;
      const double root = kept / std::sqrt(variance);
      values.push_back(root * value);
      std::transform(&star.place[0], &star.place[terms_of(order)], places.emplace_back().begin(),
                     [root](double term) { return root * term; });
    }
    if (order > 0 && 3 * values.size() > 2 * stars.size()) {
      std::vector<double> fitted = fit_polynomial(places, values, order);
      if (fitted.size() > 1) model = std::move(fitted);
    } else if (weights > 0) {
      model = {sum / weights};
    }
  }
  return model;
}

// A blend or two among a few stars would pass for a trend, so every other star must do.
int highest_safe_order(std::span<const PsfStar> stars) {
  const std::vector<Terms> places = telling_places(stars);
  std::vector<Terms> some;
  for (std::size_t i = 0; i < places.size(); i += 2) some.push_back(places[i]);
  return supported_order(some, frame_samples(), 2);
}

// The highest order that fits the stars' cores better than noise alone would let it. A needless one
// makes the PSF rough in the corners, and fluxes there low.
int order_shown(std::span<const PsfStar> stars, int highest, double fwhm) {
  constexpr double kWorthwhile = 2;  // Times the gain by chance, as in Akaike's criterion.
  constexpr double kTolerance = 0.02;
  constexpr double kMostSquare = 9;
  constexpr Index kStepsEachWay = 2;
  const Cutout& first = stars.front().cutout;
  const Index step = std::max<Index>(std::lround(fwhm / 4), 1);
  int best = 0;
  double least = INFINITY;
  for (int order = 0; order <= highest && highest > 0; ++order) {
    double sum = 0;
    for_square(kStepsEachWay, [&](Index i, Index j) {
      const Index k = (first.half() + j * step) * first.side + first.half() + i * step;
      const std::vector<double> model = fit_pixel(stars, k, order);
      for (const PsfStar& star : stars) {
        const double value = star.cutout.pixels[k];
        const double variance =
            std::pow(star.noise / star.centroid.flux, 2) + std::pow(kTolerance * value, 2);
        sum += std::fmin(std::pow(value - evaluate(model, star.place), 2) / variance, kMostSquare);
      }
    });
    const double cost =
        std::log(sum) + kWorthwhile * terms_of(order) / static_cast<double>(stars.size());
    if (cost < least) {
      least = cost;
      best = order;
    }
  }
  return best;
}

// That of the stars' weighted mean.
StarNoise noise_of_mean(std::span<const PsfStar> stars, const ExposureModel& model) {
  double of_pixel = 0;
  double of_ring = 0;
  for (const PsfStar& star : stars) {
    const double signal = star.centroid.flux * star.centroid.flux;
    of_pixel += signal / (star.noise * star.noise);
    of_ring += signal / summed_variance(star, model);
  }
  return {1 / std::sqrt(of_pixel), 1 / std::sqrt(of_ring), 1};
}

// In a crowd, the stars that pass for single have fewer neighbours close by than the level farther
// out implies. So their mean lies in a bowl, which would take its wings. Fills that, and returns
// the light that is added.
double fill_bowl(Cutout& mean, std::span<const PsfStar> stars, const ExposureModel& model) {
  constexpr double kDepth = 0.3;  // Of the deviation that neighbours add.
  constexpr double kWidthFwhm = 1.3;
  // Where all is blended, no star is more alone than another, and the bowl deepens no further.
  constexpr double kConfused = 4;  // That deviation over the noise.
  double sum = 0;
  double weights = 0;
  for (const PsfStar& star : stars) {
    const double weight = std::pow(star.centroid.flux / star.noise, 2);
    const double crowding = std::sqrt(crowding_of(star, model));
    sum += weight * crowding / std::hypot(1, crowding / (kConfused * model.noise)) /
           star.centroid.flux;
    weights += weight;
  }
  const double sigma = kWidthFwhm * model.fwhm;
  const double area = 2 * std::numbers::pi * sigma * sigma;
  const double added = kDepth * sum / weights * area;
  for_square(mean.half(), [&](Index dx, Index dy) {
    const auto squared = static_cast<double>(dx * dx + dy * dy);
    mean.about(dx, dy) +=
        static_cast<float>(added / area * std::exp(-squared / (2 * sigma * sigma)));
  });
  return added;
}

// Where no star can be centred, as when all are trailed, a Gaussian has to serve.
Cutout gaussian_star(double fwhm, Index half) {
  Cutout star = Cutout::reaching(half);
  for_square(half, [&](Index dx, Index dy) {
    star.about(dx, dy) =
        static_cast<float>(std::exp2(-4 * static_cast<double>(dx * dx + dy * dy) / (fwhm * fwhm)));
  });
  return star;
}

}  // namespace

PsfModel::PsfModel(const Job& job, const Roles& roles, const KernelFit& fit,
                   const Source& difference)
    : kernel_(fit.kernel),
      reversed_(roles.reversed),
      fwhm_(std::max(fit.science.fwhm, fit.reference.fwhm)) {
  const double fwhm = roles.source_model.fwhm;
  const Index half = std::clamp<Index>(std::lround(4.3 * fwhm), 9, 32);
  std::vector<PsfStar> stars = measure_stars(job, roles, fit, half + kShiftRoom);
  if (stars.empty()) {
    job.warn(
        "no star is round and clean enough to show the PSF: the score and fluxes assume a Gaussian "
        "one");
    planes_ = {gaussian_star(fwhm, half)};
    shape_error_ = 0.2;
    return;
  }
  shape_error_ = keep_point_sources(stars, roles.source_model);
  job.parallel_for(std::ssize(stars), [&](Index i, int) {
    PsfStar& star = stars[i];
    for (float& pixel : star.cutout.pixels)
      pixel = static_cast<float>((pixel - star.level) / star.centroid.flux);
    star.cutout = shifted(star.cutout, {-star.centroid.at.x, -star.centroid.at.y}, half);
  });

  // Only the core is bright enough for its variation to be seen.
  constexpr double kCoreRadiusInFwhm = 2.3;
  const int order = order_shown(stars, highest_safe_order(stars), fwhm);
  planes_.assign(terms_of(order), Cutout::reaching(half));
  const Index side = planes_.front().side;
  job.parallel_for(side, [&](Index y, int) {
    for (Index x = 0; x < side; ++x) {
      const bool in_core = std::hypot(x - half, y - half) < kCoreRadiusInFwhm * fwhm;
      const std::vector<double> terms = fit_pixel(stars, y * side + x, in_core ? order : 0);
      for (std::size_t t = 0; t < terms.size(); ++t)
        planes_[t].pixels[y * side + x] = static_cast<float>(terms[t]);
    }
  });

  const double bowl = fill_bowl(planes_.front(), stars, roles.source_model);
  const WholeLight light =
      mend_wings(planes_.front(), noise_of_mean(stars, roles.source_model), fwhm);
  beyond_ = light.beyond;
  light_error_ = std::hypot(light.error, kBowlError * bowl) / light.total;
  if (const auto middle = centre_on(at(terms_at(0, 0)).pixels, 0))
    fwhm_ = kFwhmPerSigma * middle->width;
  if (!reversed_) misfit_ = measure_core_misfit(job, roles, fit, difference, *this);
}

Index PsfModel::half() const {
  return std::clamp<Index>(std::lround(3.5 * std::max(fwhm_, 2.0)), 9, 48);
}

LocalPsf PsfModel::of_source(const Terms& place) const {
  Cutout star = planes_.front();
  for (std::size_t t = 1; t < planes_.size(); ++t) {
    const auto term = static_cast<float>(place[t]);
    for (std::size_t k = 0; k < star.pixels.size(); ++k)
      star.pixels[k] += term * planes_[t].pixels[k];
  }
  const double sum = std::accumulate(star.pixels.begin(), star.pixels.end(), beyond_);
  for (float& pixel : star.pixels) pixel /= static_cast<float>(sum);
  return {std::move(star), {}};
}

LocalPsf PsfModel::at(const Terms& place) const {
  return through_kernel(place, misfit_);
}

LocalPsf PsfModel::of_gone(const Terms& place) const {
  return through_kernel(place, {});
}

LocalPsf PsfModel::through_kernel(const Terms& place, const CoreMisfit& misfit) const {
  VaryingKernel kernel = kernel_at(kernel_, place);
  const double sum = sum_polynomial(kernel).front();
  for (double& tap : kernel.coefficients) tap /= sum;
  LocalPsf psf{convolved(of_source(place).pixels, kernel, half()), {}};
  if (misfit.height != 0) {
    const double side = misfit.widening;
    const VaryingKernel mending{
        1, 0, {0, side, 0, side, 1 + misfit.height - 4 * side, side, 0, side, 0}};
    psf.pixels = convolved(psf.pixels, mending, half());
  }
  // The kernel takes up any shift between the images.
  if (!reversed_) psf.centre = centre_on(psf.pixels, 0).value_or(Centroid{}).at;
  return psf;
}

}  // namespace etendue::detection
