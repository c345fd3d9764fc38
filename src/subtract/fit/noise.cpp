#include "subtract/fit/noise.hpp"

#include <fmt/format.h>

namespace etendue::subtraction {
namespace {

constexpr double kMostSkyFactor = 4;
constexpr double kWrongGain = 2;  // A gain that is out by less is left as it is.

// The factor by which an exposure's gain is too high if all its sky's noise is that of photons. It
// is 1 if the sky may have been subtracted, or if the gain could be right.
double suspected_factor(const Measured& own) {
  const ExposureModel& model = own.model;
  const double factor = model.gain * model.noise * model.noise / model.sky;
  const bool has_sky = model.sky > kLeastSkySigmas / 2 * model.noise;
  return !own.exposure.variance && has_sky && factor > kWrongGain ? factor : 1;
}

// A frame that was rescaled or stacked may keep a gain that is no longer its own. A misfit also
// makes stars noisy, so the sky must say the same.
void correct_stale_gains(const Job& job, const Pairing& pairing, const GivenGains& given,
                         std::span<const StampResiduals> stars, NoiseFactors& factors) {
  const double of_source = given.source ? suspected_factor(pairing.source) : 1;
  const double of_target = given.target ? suspected_factor(pairing.target) : 1;
  if (of_source == 1 && of_target == 1) return;
  const double measured =
      light_variance_factor(job, stars, factors.sky, of_source > 1, of_target > 1).value;
  if (!(measured > kWrongGain)) return;
  const auto correct = [&](double suspected, double& factor, bool is_science) {
    if (suspected == 1) return;
    factor = std::min(measured, suspected);
    job.warn(
        fmt::format("the {}'s sky and stars are noisier than its gain implies, so one {:.3g} times "
                    "lower is used",
                    is_science ? "science image" : "reference", factor));
  };
  correct(of_source, factors.source, given.source_is_science);
  correct(of_target, factors.target, !given.source_is_science);
}

}  // namespace

// The source's light is smoothed, and says too little of its gain to be taken alone.
bool gains_overstate_noise(const Job& job, const Pairing& pairing, const GivenGains& given,
                           std::span<const StampResiduals> stars, double sky_factor) {
  if (pairing.target.exposure.variance || !given.target) return false;
  const bool mapped = pairing.source.exposure.variance != nullptr;
  const double sky = mapped ? 1 : std::clamp(sky_factor, 1 / kMostSkyFactor, kMostSkyFactor);
  constexpr double kSure = 3;  // Errors.
  const LightFactor factor = light_variance_factor(job, stars, sky, !mapped, true);
  return factor.value < std::min(1 / kWrongGain, 1 - kSure * factor.error);
}

NoiseFactors calibrate_noise(const Job& job, const Pairing& pairing, const GivenGains& given,
                             std::span<const StampResiduals> stars, double sky_factor,
                             bool shared_noise) {
  constexpr double kMisfit = 1.25;
  constexpr double kMostLightFactor = 100;
  const bool source_mapped = pairing.source.exposure.variance != nullptr;
  const bool target_mapped = pairing.target.exposure.variance != nullptr;
  const bool mapped = source_mapped || target_mapped;
  NoiseFactors factors;
  if (!mapped) factors.sky = std::clamp(sky_factor, 1 / kMostSkyFactor, kMostSkyFactor);
  const double misfit = std::sqrt(sky_factor / factors.sky);
  if (!shared_noise && (misfit > kMisfit || (misfit < 1 / kMisfit && mapped))) {
    job.warn(
        fmt::format("the difference's noise on the sky is {:.3g} times what the variance implies{}",
                    misfit, mapped ? ": check the variance maps" : ""));
  }

  const bool guess_source = !source_mapped && !given.source;
  const bool guess_target = !target_mapped && !given.target;
  if (guess_target) {
    const double factor = light_variance_factor(job, stars, factors.sky, guess_source, true).value;
    if (std::isfinite(factor)) {
      factors.target = std::clamp(factor, 1 / kMostLightFactor, kMostLightFactor);
      if (guess_source) factors.source = factors.target;
    }
  } else {
    correct_stale_gains(job, pairing, given, stars, factors);
  }
  for (const auto& [model, light] : {std::pair{&pairing.source.model, factors.source},
                                     std::pair{&pairing.target.model, factors.target}}) {
    model->gain /= light;
    model->noise *= std::sqrt(factors.sky);
    model->least_noise *= std::sqrt(factors.sky);
  }
  return factors;
}

}  // namespace etendue::subtraction
