#include "subtract/fit/residuals.hpp"

#include <numeric>

#include "core/math.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

// Calls `visit(k, dx, dy)` for each usable pixel of a stamp, counting from its middle.
template <class Visit>
void for_usable_places(const Stamp& stamp, const Visit& visit) {
  Index k = 0;
  for_square(stamp.target.half(), [&](Index dx, Index dy) {
    if (stamp.root_weight[k] > 0) visit(k, dx, dy);
    ++k;
  });
}

// Calls `visit(k)` for the same.
template <class Visit>
void for_usable(const Stamp& stamp, const Visit& visit) {
  for (Index k = 0; k < std::ssize(stamp.root_weight); ++k) {
    if (stamp.root_weight[k] > 0) visit(k);
  }
}

// The weighted mean of `value(k)`, and the weighted sum of squares about it.
template <class Value>
std::pair<double, double> mean_and_scatter(const Stamp& stamp, const Value& value) {
  double weights = 0;
  double sum = 0;
  for_usable(stamp, [&](Index k) {
    const double weight = double{stamp.root_weight[k]} * stamp.root_weight[k];
    weights += weight;
    sum += weight * value(k);
  });
  const double mean = sum / weights;
  double scatter = 0;
  for_usable(stamp,
             [&](Index k) { scatter += std::pow(stamp.root_weight[k] * (value(k) - mean), 2); });
  return {mean, scatter};
}

// A patch's mean residual, and the mean of each term over the same pixels.
std::pair<double, Terms> sky_level(const Pairing& pairing, const Stamp& patch,
                                   const VaryingTaps& taps) {
  const std::vector<float> model = convolve_stamp(pairing, patch, taps, patch.source.pixels);
  std::vector<float> values;
  values.reserve(patch.count);
  for_usable(patch, [&](Index k) { values.push_back(patch.target.pixels[k] - model[k]); });
  const auto middle = static_cast<float>(median(values));
  for (float& value : values) value -= middle;
  const double limit = 4 * clipped_deviation(values);
  double sum = 0;
  Terms terms{};
  const float* value = values.data();
  for_usable_places(patch, [&](Index /*k*/, Index dx, Index dy) {
    const double offset = *value++;
    if (!(std::abs(offset) <= limit)) return;
    sum += offset;
    const double x = taps.x_axis(patch.centre.x + dx);
    const double y = taps.y_axis(patch.centre.y + dy);
    const std::array powers = {1.0,   x,         y,         x * x,     x * y,
                               y * y, x * x * x, x * x * y, x * y * y, y * y * y};
    for (std::size_t t = 0; t < powers.size(); ++t) terms[t] += powers[t];
  });
  const double count = terms[0];
  for (double& term : terms) term /= count;
  return {middle + sum / count, terms};
}

struct ResidualKernels {
  VaryingTaps taps;
  VaryingKernel square;  // Takes the source's relative variance to the target's.
};

StampResiduals residuals_of(const Pairing& pairing, const Stamp& stamp,
                            const ResidualKernels& kernels, Subject subject) {
  const std::vector<float> model =
      convolve_stamp(pairing, stamp, kernels.taps, stamp.source.pixels);
  const VaryingKernel square = kernel_at(kernels.square, stamp.terms);
  const auto sky_share = static_cast<float>(sum_polynomial(square).front());
  const std::vector<float> carried =
      convolve_stamp(pairing, stamp, VaryingTaps(square, pairing.shape()),
                     relative_variance(stamp.source, pairing.source.model));
  const std::vector<float> own = relative_variance(stamp.target, pairing.target.model);
  const auto residual = [&](Index k) { return double{stamp.target.pixels[k]} - model[k]; };
  const double mean = subject == Subject::star ? mean_and_scatter(stamp, residual).first : 0;
  const double level = mean_and_scatter(stamp, [&](Index k) { return stamp.goal[k]; }).first;
  const double noise = pairing.target.model.noise;

  StampResiduals pixels;
  pixels.reserve(stamp.count);
  for_usable_places(stamp, [&](Index k, Index dx, Index dy) {
    const auto local = [&](const Cutout& cutout) {
      const Index half = cutout.half();
      return cutout.local.empty() ? 1 : cutout.local[(half + dy) * cutout.side + half + dx];
    };
    const float source_sky =
        stamp.source.variance.empty() ? sky_share * local(stamp.source) : carried[k];
    const float target_sky = stamp.target.variance.empty() ? local(stamp.target) : own[k];
    const Index distance = std::max(std::abs(dx), std::abs(dy));
    pixels.push_back({static_cast<float>((residual(k) - mean) / noise),
                      static_cast<float>((stamp.goal[k] - level) / noise), source_sky + target_sky,
                      carried[k] - source_sky, own[k] - target_sky, distance <= pairing.core});
  });
  return pixels;
}

struct CoreFigures {
  double signal = 0;
  double chi2 = 0;
  double residual_share = 0;
};

CoreFigures figures_of(const StampResiduals& star, const NoiseFactors& factors) {
  CoreFigures core;
  double count = 0;
  double excess = 0;
  double spread = 0;
  for (const Residual& pixel : star) {
    if (!pixel.in_core) continue;
    const double square = double{pixel.value} * pixel.value;
    ++count;
    core.signal += std::pow(pixel.signal, 2);
    core.chi2 += square / factors.variance(pixel);
    // Measured factors could explain any residual away, so these use the plain variance.
    excess += square - NoiseFactors{}.variance(pixel);
    spread += 2 * std::pow(NoiseFactors{}.variance(pixel), 2);
  }
  core.chi2 /= count;
  core.residual_share =
      std::sqrt(std::max(excess - 3 * std::sqrt(spread), 0.0) / std::max(core.signal, count));
  return core;
}

}  // namespace

std::vector<double> fit_background(const Job& job, const Pairing& pairing,
                                   std::span<const Stamp> sky, VaryingKernel kernel, int order) {
  kernel.background.clear();
  const VaryingTaps taps(kernel, pairing.shape());
  std::vector<double> levels(sky.size());
  std::vector<Terms> places(sky.size());
  job.parallel_for(std::ssize(sky), [&](Index i, int) {
    std::tie(levels[i], places[i]) = sky_level(pairing, sky[i], taps);
  });

  // The polynomial must hold across each patch, though all may lie in a line.
  std::vector<Terms> frame = places;
  for (const Stamp& patch : sky) {
    for (const Index step : {-pairing.half, pairing.half})
      frame.push_back(pairing.terms_at({patch.centre.x + step, patch.centre.y + step}));
  }

  // Starting from the median, no wild patch can bend the first polynomial.
  std::vector<double> background = {median(levels)};
  for (int pass = 0; pass < 4; ++pass) {
    std::vector<double> misfits(sky.size());
    for (std::size_t i = 0; i < sky.size(); ++i)
      misfits[i] = levels[i] - evaluate(background, places[i]);
    const double limit = 4 * robust_sigma(misfits, 0);
    std::vector<double> kept_levels;
    std::vector<Terms> kept_places;
    for (std::size_t i = 0; i < sky.size(); ++i) {
      if (!(std::abs(misfits[i]) <= limit)) continue;
      kept_levels.push_back(levels[i]);
      kept_places.push_back(places[i]);
    }
    background =
        fit_polynomial(kept_places, kept_levels, supported_order(kept_places, frame, order));
  }
  return background;
}

double correct_goals(const Job& job, const Pairing& pairing, const VaryingKernel& kernel,
                     std::span<const double> weights, std::span<Stamp> stamps) {
  const VaryingTaps taps(kernel, pairing.shape());
  std::vector<std::vector<float>> goals(stamps.size());
  std::vector<double> changes(stamps.size());
  const auto correct = [&](Index i) {
    const Stamp& stamp = stamps[i];
    goals[i] = stamp.goal;
    if (weights[i] == 0) return;
    std::vector<float> above_level = stamp.source.pixels;
    for (float& pixel : above_level) pixel -= stamp.source_level;
    const std::vector<float> exact = convolve_stamp(pairing, stamp, taps, stamp.source.pixels);
    const std::vector<float> constant = convolve_stamp(
        pairing, stamp, VaryingTaps(kernel_at(kernel, stamp.terms), pairing.shape()), above_level);
    const auto residual = [&](Index k) { return stamp.target.pixels[k] - exact[k]; };
    for_usable(stamp, [&](Index k) { goals[i][k] = residual(k) + constant[k]; });
    const double change = mean_and_scatter(stamp, [&](Index k) {
                            return double{goals[i][k]} - stamp.goal[k];
                          }).second;
    if (change > 0) changes[i] = std::min(change / mean_and_scatter(stamp, residual).second, 1.0);
  };
  const auto mean_over_every = [&](Index step) {
    const Index count = ceil_div(std::ssize(stamps), step);
    job.parallel_for(count, [&](Index i, int) {
      if (goals[i * step].empty()) correct(i * step);
    });
    return std::accumulate(changes.begin(), changes.end(), 0.0) / static_cast<double>(count);
  };
  constexpr double kWorthCorrecting = 0.01;
  // On a large frame the change is mostly far less, as a sample of the stamps shows.
  constexpr Index kSampledStamps = 40;
  const Index step = ceil_div(std::ssize(stamps), kSampledStamps);
  if (mean_over_every(step) < kWorthCorrecting / 10) return 0;
  const double mean_change = mean_over_every(1);
  if (mean_change < kWorthCorrecting) return 0;
  for (std::size_t i = 0; i < stamps.size(); ++i) stamps[i].goal = std::move(goals[i]);
  return mean_change;
}

std::vector<StampResiduals> measure_residuals(const Job& job, const Pairing& pairing,
                                              std::span<const Stamp> stamps,
                                              std::span<const VaryingKernel> kernels,
                                              Subject subject) {
  const double noise_ratio = pairing.source.model.noise / pairing.target.model.noise;
  std::vector<std::optional<ResidualKernels>> prepared(kernels.size());
  job.parallel_for(std::ssize(kernels), [&](Index i, int) {
    prepared[i] = {VaryingTaps(kernels[i], pairing.shape()),
                   squared(kernels[i], noise_ratio * noise_ratio)};
  });
  std::vector<StampResiduals> residuals(stamps.size());
  job.parallel_for(std::ssize(stamps), [&](Index i, int) {
    residuals[i] = residuals_of(pairing, stamps[i], *prepared[i % std::ssize(prepared)], subject);
  });
  return residuals;
}

double sky_variance_factor(const Job& job, std::span<const StampResiduals> sky) {
  std::vector<double> deviations(sky.size());
  job.parallel_for(std::ssize(sky), [&](Index i, int) {
    std::vector<float> pulls(sky[i].size());
    std::ranges::transform(sky[i], pulls.begin(), [](const Residual& pixel) {
      return pixel.value / std::sqrt(static_cast<float>(NoiseFactors{}.variance(pixel)));
    });
    deviations[i] = clipped_deviation(std::move(pulls));
  });
  std::erase(deviations, 0.0);  // Padding.
  return deviations.empty() ? 1 : std::pow(median(deviations), 2);
}

LightFactor light_variance_factor(const Job& job, std::span<const StampResiduals> stars,
                                  double sky_factor, bool of_source, bool of_target) {
  constexpr double kMedianChi2 = 0.454936;  // Of one degree of freedom.
  constexpr double kBright = 20;
  // A misfit grows with the square of the light, and is no noise. So the dimmer pixels set a limit.
  constexpr double kDimmer = 2 * kBright;
  constexpr double kChance = 2;  // Errors of their median.
  constexpr std::size_t kFewestPixels = 100;
  constexpr double kPixelScatter = 3.5;  // That of a median of chi-squared is 2.3; the sky adds.
  // Each pixel gives the factor that would put it at the median.
  const NoiseFactors fixed{sky_factor, of_source ? 0.0 : 1.0, of_target ? 0.0 : 1.0};
  std::vector<std::array<std::vector<float>, 2>> by_star(stars.size());  // All, and the dimmer.
  job.parallel_for(std::ssize(stars), [&](Index i, int) {
    for (const Residual& pixel : stars[i]) {
      const double free =
          (of_source ? pixel.source_variance : 0) + (of_target ? pixel.target_variance : 0);
      if (!(pixel.signal > kBright && free > 0)) continue;
      auto& [all, dimmer] = by_star[i];
      all.push_back(static_cast<float>(
          (std::pow(pixel.value, 2) / kMedianChi2 - fixed.variance(pixel)) / free));
      if (pixel.signal < kDimmer) dimmer.push_back(all.back());
    }
  });
  std::array<std::vector<float>, 2> factors;
  for (const auto& own : by_star) {
    for (const int i : {0, 1})
      factors.at(i).insert(factors.at(i).end(), own.at(i).begin(), own.at(i).end());
  }
  auto& [all, dimmer] = factors;
  if (all.size() < kFewestPixels) return {};
  const double error = kPixelScatter / std::sqrt(all.size());
  const double most = dimmer.size() < kFewestPixels / 4
                          ? INFINITY
                          : quantile(dimmer, 0.5 + kChance / 2 / std::sqrt(dimmer.size()));
  return {std::min(median(std::move(all)), most), error};
}

double kernel_error_of(const Job& job, std::span<const StampResiduals> stars,
                       const Selection& selection, const NoiseFactors& factors) {
  constexpr Index kBrightest = 30;
  constexpr Index kFewestStars = 3;
  constexpr double kTelling =
      0.1;  // Of the squared signal of the last of those: fainter stars show only noise.
  constexpr double kFreedomPerTerm = 5;  // The functions that matter in a star's core.
  constexpr double kMedianError = 1.25;  // Over that of a mean.
  struct Sums {
    double excess = 0;
    double spread = 0;
    double signal = 0;
    double significance = 0;
  };
  std::vector<Sums> sums(stars.size());
  job.parallel_for(std::ssize(stars), [&](Index i, int) {
    if (selection.weights[i] == 0) return;
    Sums own;
    for (const Residual& pixel : stars[i]) {
      if (!pixel.in_core) continue;
      const double variance = factors.variance(pixel);
      const double signal = double{pixel.signal} * pixel.signal;
      own = {own.excess + double{pixel.value} * pixel.value - variance,
             own.spread + 2 * variance * variance, own.signal + signal,
             own.significance + signal / variance - 1};
    }
    sums[i] = own;
  });
  std::ranges::stable_sort(sums, std::greater{}, &Sums::signal);
  const double least = kTelling * sums[std::min(kFewestStars, std::ssize(sums)) - 1].signal;
  double significance = 0;
  std::vector<double> shares;
  std::vector<double> errors;
  for (const Sums& star : sums) {
    significance += star.significance;
    if (std::ssize(shares) == kBrightest || !(star.signal > least)) continue;
    shares.push_back(star.excess / star.signal);
    errors.push_back(std::sqrt(star.spread) / star.signal);
  }
  const double freedom = kFreedomPerTerm * terms_of(selection.order);
  const double from_noise = freedom / std::max(significance, freedom);
  if (shares.empty()) return std::sqrt(from_noise);
  const double margin = kMedianError * median(errors) / std::sqrt(shares.size());
  return std::sqrt(std::max(median(shares) - margin, from_noise));
}

Verdict judge(const Job& job, std::span<const StampResiduals> bright, const NoiseFactors& factors) {
  std::vector<double> chi2(bright.size());
  std::vector<double> shares(bright.size());
  job.parallel_for(std::ssize(bright), [&](Index i, int) {
    const CoreFigures core = figures_of(bright[i], factors);
    chi2[i] = core.chi2;
    shares[i] = core.residual_share;
  });
  const auto failed = static_cast<double>(
      std::ranges::count_if(shares, [](double share) { return !(share < 1.0 / 3); }));
  return {median(chi2), median(shares), failed / static_cast<double>(bright.size())};
}

}  // namespace etendue::subtraction
