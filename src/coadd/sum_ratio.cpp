#include "coadd/sum_ratio.hpp"

#include <numbers>

#include "filters/algebra/polynomial.hpp"
#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::coaddition {
namespace {

using filters::Cutout;
using filters::for_square;

constexpr Index kRipplePatchHalf = 14;

// Less its sky, in units of `noise`.
std::vector<Cutout> patches_of(const Job& job, const AlignedFrame& frame, double noise) {
  const Shape shape = frame.image.shape();
  const std::vector<filters::Pixel> places = filters::sky_grid(shape);
  std::vector<Cutout> patches = filters::cut(job, {frame.image}, places, kRipplePatchHalf);
  const filters::UnitAxis across(shape.width);
  const filters::UnitAxis down(shape.height);
  for (std::size_t i = 0; i < places.size(); ++i) {
    for_square(kRipplePatchHalf, [&](Index x, Index y) {
      const double sky = filters::evaluate(
          frame.sky, filters::terms_at(across(places[i].x + x), down(places[i].y + y)));
      float& pixel = patches[i].about(x, y);
      pixel = static_cast<float>((pixel - sky) / (frame.scale * noise));
    });
  }
  return patches;
}

// The pixels with no star or hit beside them. The sum that shows those has a noise of its own.
std::vector<filters::Pixel> blank_pixels(const Cutout& one, const Cutout& other) {
  constexpr double kSkyShare = 0.25;
  constexpr double kMostDeviations = 5;
  Cutout sum = one;
  for (std::size_t k = 0; k < sum.pixels.size(); ++k) sum.pixels[k] += other.pixels[k];
  const double limit = filters::quantile(sum.pixels, kSkyShare) + kMostDeviations;
  std::vector<filters::Pixel> blank;
  for_square(sum.half() - 1, [&](Index x, Index y) {
    bool dark = true;
    for_square(1, [&](Index dx, Index dy) { dark &= sum.about(x + dx, y + dy) < limit; });
    if (dark) blank.push_back({x, y});
  });
  return blank;
}

// Of so many half waves across and down, scaled so that white noise keeps its deviation.
double ripple_in(const Cutout& one, const Cutout& other, std::span<const filters::Pixel> pixels,
                 int across, int down) {
  const auto wave = [&](int halves) {
    std::vector<double> values(one.side);
    for (Index i = 0; i < one.side; ++i)
      values[i] =
          std::sin(std::numbers::pi * static_cast<double>(halves * i) / (2.0 * kRipplePatchHalf));
    return values;
  };
  const std::vector<double> columns = wave(across);
  const std::vector<double> rows = wave(down);
  const auto weight = [&](filters::Pixel at) {
    return columns[at.x + one.half()] * rows[at.y + one.half()];
  };
  double mean = 0;
  for (const filters::Pixel at : pixels) mean += weight(at) / static_cast<double>(pixels.size());
  double sum = 0;
  double norm = 0;
  for (const filters::Pixel at : pixels) {
    sum += (weight(at) - mean) * (one.about(at.x, at.y) - other.about(at.x, at.y));
    norm += std::pow(weight(at) - mean, 2);
  }
  return sum / std::sqrt(norm);
}

}  // namespace

double sum_ratio_of(const Job& job, const AlignedFrame& one, const AlignedFrame& other) {
  constexpr int kMostHalves = 3;
  constexpr std::size_t kFewestRipples = 48;
  const double noise = std::hypot(one.noise, other.noise);
  const std::vector<Cutout> ours = patches_of(job, one, noise);
  const std::vector<Cutout> theirs = patches_of(job, other, noise);
  std::vector<float> ripples;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const std::vector<filters::Pixel> blank = blank_pixels(ours[i], theirs[i]);
    if (2 * blank.size() < ours[i].pixels.size()) continue;
    for (int k = 1; k < kMostHalves * kMostHalves; ++k) {
      ripples.push_back(static_cast<float>(
          ripple_in(ours[i], theirs[i], blank, k % kMostHalves + 1, k / kMostHalves + 1)));
    }
  }
  if (ripples.size() < kFewestRipples) return NAN;
  return std::pow(filters::clipped_deviation(std::move(ripples)), 2);
}

}  // namespace etendue::coaddition
