#include "subtract/fit/impostors.hpp"

#include <array>
#include <numbers>

#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

struct PeakShape {
  double height = 0;    // Of the middle 3 x 3 pixels, above a ring around them.
  double shoulder = 0;  // The share of the top that is left a pixel away, where it falls fastest.
  double ridge = 0;     // The share of its height that it keeps on two opposite sides of the ring.
};

double mean_about(const Cutout& cutout, Index x, Index y) {
  double sum = 0;
  for_square(1, [&](Index dx, Index dy) { sum += cutout.about(x + dx, y + dy); });
  return sum / 9;
}

// Places on half a ring.
std::vector<Pixel> ring_at(double distance) {
  constexpr int kDirections = 12;
  std::vector<Pixel> places;
  for (int i = 0; i < kDirections; ++i) {
    const double angle = std::numbers::pi * i / kDirections;
    places.push_back(
        {std::lround(distance * std::cos(angle)), std::lround(distance * std::sin(angle))});
  }
  return places;
}

PeakShape shape_of_peak(const Cutout& cutout, std::span<const Pixel> around) {
  std::vector<double> ring;
  ring.reserve(2 * around.size());
  double ridge = -INFINITY;
  for (const auto [x, y] : around) {
    const std::array sides = {mean_about(cutout, x, y), mean_about(cutout, -x, -y)};
    ring.insert(ring.end(), sides.begin(), sides.end());
    if (std::isfinite(sides[0] + sides[1])) ridge = std::max(ridge, std::ranges::min(sides));
  }
  const double level = median(std::move(ring));
  PeakShape shape{mean_about(cutout, 0, 0) - level, INFINITY};
  shape.ridge = (ridge - level) / shape.height;
  for (const Pixel step : {Pixel{1, 0}, Pixel{0, 1}}) {
    const double beside = (cutout.about(step.x, step.y) + cutout.about(-step.x, -step.y)) / 2;
    shape.shoulder = std::min(shape.shoulder, (beside - level) / (cutout.about(0, 0) - level));
  }
  return shape;
}

// On a galaxy, noise makes peaks. The slope under them passes for a bright star's signal, but says
// nothing of the kernel's shape, and their noise blurs it.
bool is_bare_slope(const Cutout& cutout, const ExposureModel& model, std::span<const Pixel> close) {
  constexpr double kRaised = 3;
  constexpr double kSignificant = 1.5;  // In deviations of one pixel, for the mean of nine.
  double level = 0;
  for (const auto [x, y] : close) level += cutout.about(x, y) + cutout.about(-x, -y);
  level /= 2 * static_cast<double>(close.size());
  const double noise = model.noise * std::sqrt(RelativeVariance(model)(static_cast<float>(level)));
  return level > model.sky + kRaised * model.noise &&
         mean_about(cutout, 0, 0) - level < kSignificant * noise;
}

void drop_slopes(const Pairing& pairing, bool reversed, std::vector<Stamp>& stamps) {
  constexpr Index kOutvoting = 100;  // Among so many stars, they do no harm.
  const ExposureModel& model = reversed ? pairing.target.model : pairing.source.model;
  const auto close =
      ring_at(std::min(std::max(model.fwhm, 3.0), static_cast<double>(pairing.half)));
  const auto is_slope = [&](const Stamp& stamp) {
    return is_bare_slope(reversed ? stamp.target : stamp.source, model, close);
  };
  const Index stars = std::ssize(stamps) - std::ranges::count_if(stamps, is_slope);
  if (stars > 0 && stars < kOutvoting) std::erase_if(stamps, is_slope);
}

}  // namespace

void drop_impostors(const Job& job, const Pairing& pairing, bool reversed,
                    std::vector<Stamp>& stamps) {
  constexpr double kAbsent = 1.0 / 3;  // Of the height that the science image should show.
  constexpr double kSharper = 0.85;    // Of a star's shoulder.
  constexpr double kRidge = 0.5;
  constexpr double kLevelRidge =
      0.85;  // A galaxy seen edge on falls off more, and is a good stamp.
  drop_slopes(pairing, reversed, stamps);
  const auto around = ring_at(static_cast<double>(std::min(2 * pairing.core, pairing.half - 1)));
  std::vector<PeakShape> shapes(stamps.size());
  std::vector<double> ratios(stamps.size());
  job.parallel_for(std::ssize(stamps), [&](Index i, int) {
    const Stamp& stamp = stamps[i];
    shapes[i] = shape_of_peak(reversed ? stamp.target : stamp.source, around);
    ratios[i] =
        shape_of_peak(reversed ? stamp.source : stamp.target, around).height / shapes[i].height;
  });

  // Rays may outnumber the stars, whose ratios are the higher.
  const double expected = quantile(ratios, 0.75);
  std::vector<double> shoulders;
  for (std::size_t i = 0; i < stamps.size(); ++i) {
    if (ratios[i] > kAbsent * expected) shoulders.push_back(shapes[i].shoulder);
  }
  const double sharp = kSharper * median(std::move(shoulders));
  const auto is_impostor = [&](const Stamp& stamp) {
    const Index i = &stamp - stamps.data();
    const PeakShape& shape = shapes[i];
    return shape.ridge > kLevelRidge ||
           (ratios[i] < kAbsent * expected && (shape.shoulder < sharp || shape.ridge > kRidge));
  };
  // A few are clipped like any outlier. If all the stars are trailed, they are all that there is.
  constexpr double kFew = 0.1;
  const auto brighter = std::span(stamps).first((stamps.size() + 1) / 2);
  const auto count = static_cast<double>(std::ranges::count_if(brighter, is_impostor));
  if (count < kFew * static_cast<double>(brighter.size()) ||
      std::ranges::all_of(stamps, is_impostor))
    return;
  std::vector<Stamp> kept;
  for (Stamp& stamp : stamps) {
    if (!is_impostor(stamp)) kept.push_back(std::move(stamp));
  }
  stamps = std::move(kept);
}

}  // namespace etendue::subtraction
