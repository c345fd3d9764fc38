#include "coadd/pair_difference.hpp"

#include <array>
#include <numeric>

#include "filters/algebra/cholesky_simd.hpp"
#include "filters/algebra/polynomial.hpp"
#include "filters/exposure/exposure.hpp"
#include "filters/robust.hpp"

namespace etendue::coaddition {
namespace {

using filters::Cutout;
using filters::for_square;

constexpr Index kDifferenceHalf = 13;
constexpr Index kMismatchReach = 4;

// A round kernel has a weight for each |dx| <= |dy|. Four more shift it and draw it out.
constexpr Index kRoundShapes = (kMismatchReach + 1) * (kMismatchReach + 2) / 2;
constexpr Index kMismatchShapes = kRoundShapes + 4;
using Shapes = std::array<double, kMismatchShapes>;

// Less its sky, in units of `noise`.
std::vector<Cutout> patches_of(const Job& job, const AlignedFrame& frame, double noise) {
  const Shape shape = frame.image.shape();
  const std::vector<filters::Pixel> places = filters::sky_grid(shape);
  const Index half = kDifferenceHalf + kMismatchReach;
  std::vector<Cutout> patches = filters::cut(job, {frame.image}, places, half);
  const filters::UnitAxis across(shape.width);
  const filters::UnitAxis down(shape.height);
  for (std::size_t i = 0; i < places.size(); ++i) {
    for_square(half, [&](Index x, Index y) {
      const double sky = filters::evaluate(
          frame.sky, filters::terms_at(across(places[i].x + x), down(places[i].y + y)));
      float& pixel = patches[i].about(x, y);
      pixel = static_cast<float>((pixel - sky) / (frame.scale * noise));
    });
  }
  return patches;
}

Cutout blankness_of(const Cutout& one, const Cutout& other) {
  constexpr std::array kBlur = {1 / 16.0F, 4 / 16.0F, 6 / 16.0F, 4 / 16.0F, 1 / 16.0F};
  constexpr Index kReach = 2;
  constexpr double kSkyShare = 0.25;
  constexpr double kLeastStar = 3;  // In deviations. The sum has a noise of its own.
  Cutout light = Cutout::reaching(kDifferenceHalf);
  for_square(light.half(), [&](Index x, Index y) {
    for_square(kReach, [&](Index dx, Index dy) {
      light.about(x, y) += kBlur[dx + kReach] * kBlur[dy + kReach] *
                           (one.about(x + dx, y + dy) + other.about(x + dx, y + dy));
    });
  });
  const double sky = filters::quantile(light.pixels, kSkyShare);
  const double star = std::max(kLeastStar, filters::median(light.pixels) - sky);
  for (float& pixel : light.pixels) {
    const double square = std::pow(std::fdim(pixel, sky) / star, 2);
    pixel = std::isfinite(square) ? static_cast<float>(1 / (1 + square * square)) : 0;
  }
  return light;
}

// The image under each shape of a kernel.
Shapes shapes_at(const Cutout& image, Index x, Index y) {
  const auto at = [&](Index dx, Index dy) -> double { return image.about(x + dx, y + dy); };
  Shapes shapes{};
  for_square(kMismatchReach, [&](Index dx, Index dy) {
    const Index far = std::max(std::abs(dx), std::abs(dy));
    shapes[far * (far + 1) / 2 + std::min(std::abs(dx), std::abs(dy))] += at(dx, dy);
  });
  std::ranges::copy(std::array{at(1, 0) - at(-1, 0), at(0, 1) - at(0, -1),
                               at(1, 0) + at(-1, 0) - at(0, 1) - at(0, -1),
                               at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)},
                    &shapes[kRoundShapes]);
  return shapes;
}

// Adds a patch to the fit of the difference by the `mean` under a kernel, with a level of its own.
void add_to_fit(const DifferencePatch& patch, const Cutout& mean,
                filters::SymmetricSystem& system) {
  std::array<double, kMismatchShapes + 1> row{};  // The difference comes last.
  std::array<std::array<double, row.size()>, row.size()> products{};
  std::array<double, row.size()> sums{};
  double total = 0;
  for_square(kDifferenceHalf, [&](Index x, Index y) {
    const double weight = std::pow(patch.blankness.about(x, y), 2);
    if (weight == 0) return;
    std::ranges::copy(shapes_at(mean, x, y), row.begin());
    row.back() = patch.pixels.about(x, y);
    if (std::isnan(std::reduce(row.begin(), row.end()))) return;
    total += weight;
    for (std::size_t i = 0; i < row.size(); ++i) {
      sums[i] += weight * row[i];
      for (std::size_t j = 0; j <= i; ++j) products[i][j] += weight * row[i] * row[j];
    }
  });
  for (Index i = 0; total > 0 && i <= kMismatchShapes; ++i) {
    for (Index j = 0; j <= std::min(i, kMismatchShapes - 1); ++j)
      system.at(i, j) += products[i][j] - sums[i] * sums[j] / total;
  }
}

}  // namespace

// The noise of the frames' weighted mean is not correlated with that of their difference. So what
// a kernel makes of the one can take the stars from the other, and none of its noise.
std::vector<DifferencePatch> difference_of(const Job& job, const AlignedFrame& one,
                                           const AlignedFrame& other, bool match_seeing) {
  const double noise = std::hypot(one.noise, other.noise);
  const auto share_of_other = static_cast<float>(std::pow(one.noise / noise, 2));
  std::vector<Cutout> means = patches_of(job, one, noise);
  const std::vector<Cutout> theirs = patches_of(job, other, noise);
  std::vector<DifferencePatch> patches;
  filters::SymmetricSystem system(kMismatchShapes, 1);
  for (std::size_t i = 0; i < means.size(); ++i) {
    DifferencePatch patch{Cutout::reaching(kDifferenceHalf), blankness_of(means[i], theirs[i])};
    for_square(kDifferenceHalf, [&](Index x, Index y) {
      patch.pixels.about(x, y) = means[i].about(x, y) - theirs[i].about(x, y);
    });
    std::ranges::transform(means[i].pixels, theirs[i].pixels, means[i].pixels.begin(),
                           [=](float a, float b) { return a + share_of_other * (b - a); });
    add_to_fit(patches.emplace_back(std::move(patch)), means[i], system);
  }
  if (!match_seeing || !system.factorise()) return patches;
  const std::vector<double> kernel = system.solve(kMismatchShapes);
  for (std::size_t i = 0; i < means.size(); ++i) {
    for_square(kDifferenceHalf, [&](Index x, Index y) {
      const Shapes shapes = shapes_at(means[i], x, y);
      float& pixel = patches[i].pixels.about(x, y);
      pixel -=
          static_cast<float>(std::inner_product(shapes.begin(), shapes.end(), kernel.begin(), 0.0));
      if (std::isnan(pixel)) patches[i].blankness.about(x, y) = 0;
    });
  }
  return patches;
}

}  // namespace etendue::coaddition
