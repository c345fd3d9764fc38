#include "subtract/fit/seeing.hpp"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <numbers>

#include "etendue/error.hpp"
#include "filters/robust.hpp"
#include "subtract/fit/overlap.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

constexpr Index kShapeHalf = 24;
constexpr Index kShapeStars = 80;

// An elliptical Gaussian matched to a star by adaptive moments (Bernstein & Jarvis 2002).
struct StarShape {
  double x = 0;  // From the middle of the cutout.
  double y = 0;
  double xx = 3;
  double xy = 0;
  double yy = 3;
  double flux = 0;
  double significance = 0;
  bool found = false;

  double variance() const { return std::sqrt(xx * yy - xy * xy); }
  double longest_variance() const { return (xx + yy) / 2 + std::hypot((xx - yy) / 2, xy); }
  double peak() const { return flux / (2 * std::numbers::pi * variance()); }
};

// One step towards the match. False if the weight holds no star.
bool refine(StarShape& shape, const Cutout& cutout, double level) {
  constexpr double kPixelVariance = 0.2;   // Keeps an undersampled star's weight from vanishing.
  constexpr double kFarthestSquared = 13;  // In its own deviations.
  const double determinant = shape.xx * shape.yy - shape.xy * shape.xy;
  const auto span = [](double centre, double variance) {
    const auto reach = static_cast<Index>(3.5 * std::sqrt(variance) + 1);
    return Rows{kShapeHalf + std::lround(centre), 1}.grown(reach, 2 * kShapeHalf + 1);
  };
  const Rows down = span(shape.y, shape.yy);
  const Rows across = span(shape.x, shape.xx);
  std::array<double, 6> sums{};
  for (Index row = down.first; row < down.end(); ++row) {
    for (Index column = across.first; column < across.end(); ++column) {
      const double x = static_cast<double>(column - kShapeHalf) - shape.x;
      const double y = static_cast<double>(row - kShapeHalf) - shape.y;
      const double r2 = (shape.yy * x * x - 2 * shape.xy * x * y + shape.xx * y * y) / determinant;
      if (r2 > kFarthestSquared || std::isnan(cutout.at(column, row))) continue;
      const double value = std::exp(static_cast<float>(-r2 / 2)) * (cutout.at(column, row) - level);
      const std::array moments = {1.0, x, y, x * x, x * y, y * y};
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += value * moments[i];
    }
  }
  if (!(sums[0] > 0)) return false;
  const double dx = sums[1] / sums[0];
  const double dy = sums[2] / sums[0];
  shape = {shape.x + dx,
           shape.y + dy,
           std::max(2 * (sums[3] / sums[0] - dx * dx), kPixelVariance),
           2 * (sums[4] / sums[0] - dx * dy),
           std::max(2 * (sums[5] / sums[0] - dy * dy), kPixelVariance),
           2 * sums[0]};
  return shape.variance() > kPixelVariance / 2 && std::hypot(shape.x, shape.y) < kShapeHalf / 2.0 &&
         shape.longest_variance() < kShapeHalf * kShapeHalf / 4.0;
}

StarShape measure_shape(const Cutout& cutout, const ExposureModel& model) {
  constexpr int kMostSteps = 14;
  constexpr double kSettled = 0.005;
  double level = border_level(cutout);
  if (std::isnan(level)) level = model.sky;
  StarShape shape;
  for (int step = 0; step < kMostSteps; ++step) {
    const StarShape before = shape;
    if (!refine(shape, cutout, level)) return {};
    const double change = std::abs(shape.x - before.x) + std::abs(shape.y - before.y) +
                          (std::abs(shape.xx - before.xx) + std::abs(shape.xy - before.xy) +
                           std::abs(shape.yy - before.yy)) /
                              shape.variance();
    if (change < kSettled) break;
  }
  const double flux_error = 2 * model.noise * std::sqrt(std::numbers::pi * shape.variance());
  shape.significance = shape.flux / flux_error;
  shape.found = shape.significance > 4;
  return shape;
}

bool has_clean_core(const Cutout& cutout, double saturation) {
  for (Index y = kShapeHalf - 1; y <= kShapeHalf + 1; ++y) {
    for (Index x = kShapeHalf - 1; x <= kShapeHalf + 1; ++x) {
      if (!(cutout.at(x, y) < saturation)) return false;
    }
  }
  return true;
}

struct StarPair {
  StarShape science;
  StarShape reference;
  Pixel at;

  double dx() const { return science.x - reference.x; }
  double dy() const { return science.y - reference.y; }

  // A kernel can make up a shift of less than a star's width.
  bool matches() const {
    const double width = std::sqrt(std::max(science.variance(), reference.variance()));
    return science.found && std::hypot(dx(), dy()) < std::max(2.0, 1.5 * width);
  }
};

// The value that `fraction` of the pairs fall below.
double typical(std::span<const StarPair> pairs, double (*measure)(const StarPair&),
               double fraction = 0.5) {
  std::vector<double> values(pairs.size());
  std::transform(pairs.begin(), pairs.end(), values.begin(), measure);
  std::sort(values.begin(), values.end());
  return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size()))];
}

// The reference's cosmic rays have no match, and say nothing of the alignment.
void drop_rays(std::vector<StarPair>& pairs) {
  constexpr Index kFewestStars = 5;
  constexpr double kRayVariance = 0.5;  // Over a star's.
  std::vector<StarPair> matched;
  std::ranges::copy_if(pairs, std::back_inserter(matched), &StarPair::matches);
  if (std::ssize(matched) < kFewestStars) return;
  const double usual = typical(matched, [](const StarPair& p) { return p.reference.variance(); });
  std::erase_if(pairs, [&](const StarPair& pair) {
    return !pair.matches() && pair.reference.variance() < kRayVariance * usual;
  });
}

void require_alignment(std::vector<StarPair> pairs) {
  drop_rays(pairs);
  // A shallow science image may show only the brightest of the reference's stars.
  for (const Index brightest : {kShapeStars, Index{7}}) {
    const Index count = std::min(brightest, std::ssize(pairs));
    const Index matched =
        std::count_if(pairs.begin(), pairs.begin() + count, std::mem_fn(&StarPair::matches));
    if (2 * matched > count) return;
  }
  const Index all = std::ssize(pairs);
  std::erase_if(pairs, [](const StarPair& pair) { return !pair.science.found; });
  if (!pairs.empty()) {
    const double dx = typical(pairs, [](const StarPair& pair) { return pair.dx(); });
    const double dy = typical(pairs, [](const StarPair& pair) { return pair.dy(); });
    const Index agreeing = std::count_if(pairs.begin(), pairs.end(), [&](const StarPair& pair) {
      return std::hypot(pair.dx() - dx, pair.dy() - dy) < 1;
    });
    if (2 * agreeing > all) {
      throw DataError(
          fmt::format("the images are misaligned: stars in the science image lie "
                      "({:+.1f}, {:+.1f}) pixels from those in the reference, so turn on align",
                      dx, dy));
    }
  }
  throw DataError(
      "the science image has no stars where the reference has them: the images are "
      "misaligned or unrelated, or the science image is blank; try turning on align");
}

// The widths of faint stars scatter too much for the narrowest to mean anything.
void keep_clearest(std::vector<StarPair>& pairs) {
  constexpr double kClear = 30;
  constexpr Index kFewestStars = 7;
  const auto clarity = [](const StarPair& pair) {
    return std::min(pair.science.significance, pair.reference.significance);
  };
  std::ranges::stable_sort(pairs, std::greater{}, clarity);
  while (std::ssize(pairs) > kFewestStars && clarity(pairs.back()) < kClear) pairs.pop_back();
}

// How far apart the exposures lie, in all but a tenth of the frame. Noise and neighbours move a
// star's two centres too, but not as they move those of the stars nearby.
double offset_of(std::span<const StarPair> pairs) {
  constexpr Index kParts = 8;  // Of the stars, one is nearby.
  constexpr double kMostPlaces = 0.9;
  const Index count =
      std::min(std::ssize(pairs), std::max<Index>(std::ssize(pairs) / kParts | 1, 3));
  std::vector<std::pair<Index, const StarPair*>> others(pairs.size());
  std::vector<double> offsets;
  for (const StarPair& own : pairs) {
    std::ranges::transform(pairs, others.begin(), [&](const StarPair& other) {
      const Pixel apart{other.at.x - own.at.x, other.at.y - own.at.y};
      return std::pair{apart.x * apart.x + apart.y * apart.y, &other};
    });
    std::ranges::nth_element(others, others.begin() + count - 1);
    std::vector<double> across(count);
    std::vector<double> down(count);
    for (Index i = 0; i < count; ++i) {
      across[i] = others[i].second->dx();
      down[i] = others[i].second->dy();
    }
    offsets.push_back(std::hypot(median(std::move(across)), median(std::move(down))));
  }
  return quantile(std::move(offsets), kMostPlaces);
}

}  // namespace

Seeing measure_seeing(const Job& job, const Exposure& science, const ExposureModel& science_model,
                      const Exposure& reference, const ExposureModel& reference_model,
                      std::span<const Pixel> stars) {
  std::vector<StarPair> pairs;
  for (Index first = 0; first < std::ssize(stars) && std::ssize(pairs) < kShapeStars / 2;
       first += kShapeStars) {
    const auto some = stars.subspan(first, std::min(kShapeStars, std::ssize(stars) - first));
    std::vector<Cutout> in_science;
    std::vector<Cutout> in_reference;
    overlap(job, science.image, [&](int which) {
      if (which == 0) in_science = cut(job, science, some, kShapeHalf, science_model.zero_is_bad);
      if (which == 1)
        in_reference = cut(job, reference, some, kShapeHalf, reference_model.zero_is_bad);
    });
    std::vector<StarPair> measured(some.size());
    job.parallel_for(std::ssize(some), [&](Index i, int) {
      if (has_clean_core(in_science[i], science_model.saturation) &&
          has_clean_core(in_reference[i], reference_model.saturation)) {
        measured[i] = {measure_shape(in_science[i], science_model),
                       measure_shape(in_reference[i], reference_model), some[i]};
      }
    });
    std::copy_if(measured.begin(), measured.end(), std::back_inserter(pairs),
                 [](const StarPair& pair) { return pair.reference.found; });
  }
  if (pairs.empty()) {
    throw DataError(
        "no stars to fit the kernel on: the reference shows none that is unsaturated "
        "and unmasked in both images");
  }
  require_alignment(pairs);
  std::erase_if(pairs, [](const StarPair& pair) { return !pair.matches(); });
  keep_clearest(pairs);

  // Galaxies and blends are wider than the seeing, so widths come from below the median.
  constexpr double kCompact = 0.1;
  using Pair = const StarPair&;
  return {std::sqrt(typical(
              pairs, [](Pair p) { return p.science.variance(); }, kCompact)),
          std::sqrt(typical(
              pairs, [](Pair p) { return p.reference.variance(); }, kCompact)),
          std::sqrt(typical(
              pairs,
              [](Pair p) {
                return std::max(p.science.longest_variance(), p.reference.longest_variance());
              },
              kCompact)),
          typical(pairs, [](Pair p) { return p.science.variance() - p.reference.variance(); }),
          typical(pairs, [](Pair p) { return p.science.flux / p.reference.flux; }),
          offset_of(pairs),
          typical(pairs, [](Pair p) { return p.science.peak(); }),
          typical(pairs, [](Pair p) { return p.reference.peak(); }),
          {typical(pairs, [](Pair p) { return p.science.xx - p.reference.xx; }),
           typical(pairs, [](Pair p) { return p.science.xy - p.reference.xy; }),
           typical(pairs, [](Pair p) { return p.science.yy - p.reference.yy; })}};
}

}  // namespace etendue::subtraction
