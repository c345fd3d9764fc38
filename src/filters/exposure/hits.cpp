#include "filters/exposure/hits.hpp"

#include <array>

#include "filters/lanczos.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::filters {
namespace {

constexpr Index kBaseDistance = 3;

// The part of its height that a hit loses in one step, at least.
double least_fall(const ExposureModel& model, Pixel step) {
  constexpr double kOfStar = 0.55;  // Of what a star keeps.
  const double sigma = model.fwhm / kFwhmPerSigma;
  const auto squared = static_cast<double>(step.x * step.x + step.y * step.y);
  return 1 - kOfStar * std::exp(-squared / (2 * sigma * sigma));
}

float fall_at(const Cutout& image, Pixel at, Pixel step) {
  return image.about(at.x, at.y) -
         (image.about(at.x + step.x, at.y + step.y) + image.about(at.x - step.x, at.y - step.y)) /
             2;
}

// Beyond the square, the nearest pixel.
float nearest(const Cutout& image, Index x, Index y) {
  const Index half = image.half();
  return image.about(std::clamp(x, -half, half), std::clamp(y, -half, half));
}

double noise_at(const ScaledCutout& of, Pixel at, float pixel) {
  const Index half = of.image.half();
  const Index k =
      (half + std::clamp(at.y, -half, half)) * of.image.side + half + std::clamp(at.x, -half, half);
  if (!of.image.variance.empty()) return std::sqrt(of.image.variance[k]);
  return of.model.noise * std::sqrt(RelativeVariance(of.model)(pixel) *
                                    (of.image.local.empty() ? 1 : of.image.local[k]));
}

// Rings about a star of a space telescope are narrow too, but faint beside it.
bool is_faint_beside_star(const ScaledCutout& own, const Hit& hit) {
  constexpr double kReachFwhm = 2;
  constexpr float kRingShare = 0.1F;
  const float base = own.image.about(hit.at.x, hit.at.y) - hit.excess;
  bool found = false;
  for_square(std::lround(kReachFwhm * own.model.fwhm), [&](Index dx, Index dy) {
    const auto is_bright = [&](Index i, Index j) {
      return kRingShare * (nearest(own.image, hit.at.x + dx + i, hit.at.y + dy + j) - base) >
             hit.excess;
    };
    found |= is_bright(0, 0) && is_bright(1, 0) && is_bright(0, 1);
  });
  return found;
}

// A star with a sharp core is in both exposures.
bool shows_in(const ScaledCutout& other, Pixel at, double excess) {
  constexpr double kShare = 0.1;
  constexpr double kSignificant = 13;  // Three deviations of that sum, in those of a pixel.
  const float middle = nearest(other.image, at.x, at.y);
  double bump = 0;
  for_square(1, [&](Index dx, Index dy) {
    bump += nearest(other.image, at.x + dx, at.y + dy) -
            nearest(other.image, at.x + kBaseDistance * dx, at.y + kBaseDistance * dy);
  });
  return bump > kShare * excess / other.scale + kSignificant * noise_at(other, at, middle);
}

// Resampling makes a narrow star ring, and every other pixel about it stands out.
bool is_ringing(const ScaledCutout& own, const ScaledCutout& other, const Hit& hit) {
  constexpr double kWellSampled = 2;  // The FWHM.
  constexpr float kMostRinging = 0.25F;
  if (own.model.fwhm >= kWellSampled) return false;
  const float base = own.image.about(hit.at.x, hit.at.y) - hit.excess;
  bool found = false;
  for_square(kLanczosTaps / 2, [&](Index dx, Index dy) {
    const Pixel at{hit.at.x + dx, hit.at.y + dy};
    const float height = nearest(own.image, at.x, at.y) - base;
    found |= kMostRinging * height > hit.excess && shows_in(other, at, height * own.scale);
  });
  return found;
}

}  // namespace

bool is_hit_at_middle(const Cutout& image, const ExposureModel& model) {
  constexpr double kSignificant = 3;
  constexpr std::array<Pixel, 4> kSteps = {{{1, 0}, {0, 1}, {1, 1}, {1, -1}}};
  Pixel top;
  for_square(1, [&](Index dx, Index dy) {
    if (image.about(dx, dy) > image.about(top.x, top.y)) top = {dx, dy};
  });
  const double height = image.about(top.x, top.y) - border_level(image);
  const double noise = noise_at({image, model}, top, image.about(top.x, top.y));
  return height > 0 && std::ranges::any_of(kSteps, [&](Pixel step) {
           return fall_at(image, top, step) >
                  least_fall(model, step) * height + kSignificant * noise;
         });
}

std::vector<Hit> find_hits(const ScaledCutout& own, const ScaledCutout& other) {
  constexpr double kSignificant = 4;
  constexpr double kBare = 0.6;    // Of the way from the least fall to the whole height.
  constexpr float kLeastFall = 8;  // In deviations of the sky.
  const Cutout& image = own.image;
  const double share = least_fall(own.model, {1, 0});
  const auto least = kLeastFall * static_cast<float>(own.model.noise);
  std::vector<Hit> hits;
  const auto judge = [&](Pixel at) {
    const bool across = fall_at(image, at, {1, 0}) > fall_at(image, at, {0, 1});
    const Pixel step{across ? 1 : 0, across ? 0 : 1};
    const Hit hit{at, fall_at(image, at, step)};
    const auto base = [&](Index by) {
      return nearest(image, at.x + by * step.x, at.y + by * step.y);
    };
    const float pixel = image.about(at.x, at.y);
    const float height =
        std::max(pixel - std::min(base(-kBaseDistance), base(kBaseDistance)), hit.excess);
    if (!(hit.excess > share * height && pixel < own.model.saturation)) return;
    const double margin = kSignificant * noise_at(own, at, pixel - hit.excess);
    // No star is as sharp as this, so it need not be absent from the other exposure.
    const bool is_bare = hit.excess > std::lerp(share, 1.0, kBare) * height + margin;
    if (hit.excess > share * height + margin && !is_faint_beside_star(own, hit) &&
        !is_ringing(own, other, hit) && (is_bare || !shows_in(other, at, hit.excess * own.scale)))
      hits.push_back(hit);
  };
  // Most rows have nothing that stands out, and that is quickly seen.
  for (Index y = 1; y < image.side - 1; ++y) {
    const float* row = image.view().row(y);
    const auto stands_out = [&](Index x) {
      const float sides =
          std::min(row[x - 1] + row[x + 1], row[x - image.side] + row[x + image.side]);
      return row[x] - sides / 2 > least;
    };
    int any = 0;
    for (Index x = 1; x < image.side - 1; ++x) any |= stands_out(x) ? 1 : 0;
    for (Index x = 1; any != 0 && x < image.side - 1; ++x) {
      if (stands_out(x)) judge({x - image.half(), y - image.half()});
    }
  }
  return hits;
}

void remove_hits(std::span<const Hit> hits, Cutout& image) {
  for (const Hit& hit : hits) image.about(hit.at.x, hit.at.y) -= hit.excess;
}

}  // namespace etendue::filters
