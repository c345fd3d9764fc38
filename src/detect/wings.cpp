#include "detect/wings.hpp"

#include <array>
#include <numbers>

#include "filters/algebra/cholesky_simd.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

struct Ring {
  double count = 0;
  double radius_squared = 0;  // These are means over its pixels.
  double value = 0;
  double variance = 0;
  double inside = 0;  // Pixels within the circle.
};

// height * (1 + r^2 / core)^-beta, on a level.
struct Moffat {
  double beta = 0;
  double core = 0;
  double height = 0;
  double level = 0;

  double shape(double radius_squared) const { return std::pow(1 + radius_squared / core, -beta); }
  double light_beyond(double radius) const {
    return height * std::numbers::pi * core / (beta - 1) *
           std::pow(1 + radius * radius / core, 1 - beta);
  }
};

// One guess at the wings' slope, and at how nearly the star is a Moffat profile.
struct Guess {
  double cost = INFINITY;      // Twice the negative logarithm of its probability.
  std::vector<double> values;  // Of each ring, without the level.
  double beyond = 0;
  double total = 0;
  double variance = 0;  // Of the total.
};

class WingFitter {
 public:
  WingFitter(std::span<const Ring> rings, const StarNoise& noise, double fwhm, double radius)
      : rings_(rings), noise_(noise), fwhm_(fwhm), radius_(radius) {}

  Guess fit(double beta, double looseness) const {
    constexpr int kSteps = 4;
    constexpr double kLargestStep = 0.5;
    Moffat model{beta, fwhm_ * fwhm_ / 4 / (std::exp2(1 / beta) - 1), rings_.front().value};
    for (int step = 0; step < kSteps; ++step) {
      SymmetricSystem system(3, 1);
      system.at(2, 2) = std::pow(noise_.level, -2);
      for (const Ring& ring : rings_) {
        const double shape = model.shape(ring.radius_squared);
        const double weight = 1 / (noise_of(ring) + freedom(ring, model.height * shape, looseness));
        const std::array slopes = {
            shape,
            model.height * shape * beta * ring.radius_squared / (model.core + ring.radius_squared),
            1.0, ring.value};
        for (int i = 0; i < 4; ++i) {
          for (int j = 0; j <= std::min(i, 2); ++j)
            system.at(i, j) += weight * slopes[i] * slopes[j];
        }
      }
      if (!system.factorise()) return {};
      const std::vector<double> found = system.solve(3);
      model = {beta, model.core * std::exp(std::clamp(found[1], -kLargestStep, kLargestStep)),
               found[0], found[2]};
    }
    return model.height > 0 ? guess_from(model, looseness) : Guess{};
  }

 private:
  double noise_of(const Ring& ring) const { return noise_.ring * noise_.ring / ring.count; }

  // The variance of a true ring about the model's, which grows outward.
  double freedom(const Ring& ring, double expected, double looseness) const {
    constexpr double kAtCentre = 0.01;
    constexpr double kPerFwhm = 0.02;
    return std::pow(
        looseness * expected * (kAtCentre + kPerFwhm * std::sqrt(ring.radius_squared) / fwhm_), 2);
  }

  Guess guess_from(const Moffat& model, double looseness) const {
    constexpr double kTailError = 0.3;
    Guess guess{std::pow(model.level / noise_.level, 2), {}, model.light_beyond(radius_)};
    guess.total = guess.beyond;
    guess.variance = std::pow(kTailError * guess.beyond, 2);
    for (const Ring& ring : rings_) {
      const double expected = model.height * model.shape(ring.radius_squared);
      const double own = freedom(ring, expected, looseness);
      const double variance = own + noise_of(ring);
      const double misfit = ring.value - model.level - expected;
      guess.cost += misfit * misfit / variance + std::log(variance);
      guess.total += ring.inside * guess.values.emplace_back(expected + misfit * own / variance);
      guess.variance += ring.inside * ring.inside * noise_of(ring) * own / variance;
    }
    return guess;
  }

  std::span<const Ring> rings_;
  StarNoise noise_;
  double fwhm_;
  double radius_;
};

// The mean over slopes and degrees of trust, each by its probability.
Guess mean_guess(const WingFitter& fitter, std::size_t rings) {
  constexpr int kSlopes = 25;
  constexpr double kSlopeStep = 0.022;
  constexpr double kUsualSlope = 0.31;  // Slopes are 1 / beta.
  constexpr double kSlopeScatter = 0.09;
  std::vector<Guess> guesses;
  for (int i = 1; i <= kSlopes; ++i) {
    for (const double looseness : {1, 3, 9}) {
      const double slope = i * kSlopeStep;
      Guess guess = fitter.fit(1 / slope, looseness);
      guess.cost += std::pow((slope - kUsualSlope) / kSlopeScatter, 2);
      if (std::isfinite(guess.cost + guess.total)) guesses.push_back(std::move(guess));
    }
  }
  if (guesses.empty()) return {};
  const double least = std::ranges::min_element(guesses, {}, &Guess::cost)->cost;
  double weights = 0;
  for (const Guess& guess : guesses) weights += std::exp((least - guess.cost) / 2);
  Guess mean{least, std::vector<double>(rings)};
  for (const Guess& guess : guesses) {
    const double weight = std::exp((least - guess.cost) / 2) / weights;
    for (std::size_t i = 0; i < rings; ++i) mean.values[i] += weight * guess.values[i];
    mean.beyond += weight * guess.beyond;
    mean.total += weight * guess.total;
    mean.variance += weight * (guess.variance + guess.total * guess.total);
  }
  mean.variance = std::max(mean.variance - mean.total * mean.total, 0.0);
  return mean;
}

}  // namespace

WholeLight mend_wings(Cutout& star, const StarNoise& noise, double fwhm) {
  constexpr double kCoreFwhm = 1.2;  // Within it, pixels are always kept.
  const Index half = star.half();
  const double radius = static_cast<double>(half) + 0.5;
  const double width = std::max(1.0, fwhm / 5);
  const auto ring_of = [&](double squared) { return std::lround(std::sqrt(squared) / width); };
  std::vector<Ring> rings(ring_of(static_cast<double>(2 * half * half)) + 1);
  for_square(half, [&](Index dx, Index dy) {
    const auto squared = static_cast<double>(dx * dx + dy * dy);
    const double value = star.about(dx, dy);
    Ring& ring = rings[ring_of(squared)];
    ring = {ring.count + 1, ring.radius_squared + squared, ring.value + value,
            ring.variance + value * value, ring.inside + (squared < radius * radius ? 1 : 0)};
  });
  for (Ring& ring : rings) {
    ring.radius_squared /= ring.count;
    ring.value /= ring.count;
    ring.variance = ring.variance / ring.count - ring.value * ring.value;
  }
  const Guess guess = mean_guess(WingFitter(rings, noise, fwhm, radius), rings.size());
  const bool fitted = !guess.values.empty();

  WholeLight light{guess.beyond, guess.beyond};
  for_square(half, [&](Index dx, Index dy) {
    const auto squared = static_cast<double>(dx * dx + dy * dy);
    const Index i = ring_of(squared);
    float& pixel = star.about(dx, dy);
    if (squared >= radius * radius) {
      pixel = 0;
    } else if (fitted) {
      const double kept = squared < std::pow(kCoreFwhm * fwhm, 2) || !(rings[i].variance > 0)
                              ? 1
                              : std::max(1 - noise.pixel * noise.pixel / rings[i].variance, 0.0);
      pixel = static_cast<float>(guess.values[i] + kept * (pixel - rings[i].value));
    }
    light.total += pixel;
  });
  const double summed = fitted ? kCoreFwhm * fwhm : radius;
  light.error = std::sqrt(guess.variance + std::numbers::pi * std::pow(noise.ring * summed, 2));
  return light;
}

}  // namespace etendue::detection
