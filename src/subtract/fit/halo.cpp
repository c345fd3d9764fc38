#include "subtract/fit/halo.hpp"

#include <array>
#include <numbers>

#include "filters/convolution/kernel_shape.hpp"
#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

constexpr double kCoreFwhm = 1.5;

// Within `inner`, what is left of a star is summed. Beyond, it is fitted with a level and a wing
// that falls as the fourth power of the radius, as the air's and the optics' roughly do.
struct HaloAperture {
  double fwhm;
  double inner;

  double wing(double radius_squared) const {  // Its sum beyond `inner` is 1.
    return inner * inner / (std::numbers::pi * radius_squared * radius_squared);
  }
};

struct StarHalo {
  double share = NAN;
  double variance = NAN;
};

// The light of the model's star, with as little as may be of its neighbours'.
double light_of_star(const Cutout& model, double fwhm) {
  constexpr double kMostBeyondCore = 1.15;
  const double level = border_level(model);
  double core = 0;
  double whole = 0;
  for_square(std::min<Index>(model.half(), std::lround(3 * fwhm)), [&](Index dx, Index dy) {
    const double squared = static_cast<double>(dx * dx + dy * dy) / (fwhm * fwhm);
    core += squared < kCoreFwhm * kCoreFwhm ? model.about(dx, dy) - level : 0;
    whole += squared < 3 * 3 ? model.about(dx, dy) - level : 0;
  });
  return std::clamp(whole, core, std::max(core, kMostBeyondCore * core));
}

// `noise` is that of a pixel in a wide sum, and `source_share` the source's part of its square.
StarHalo halo_of_star(const Stamp& stamp, const Cutout& model, const HaloAperture& aperture,
                      double noise, double source_share) {
  constexpr int kOctants = 8;
  struct Sums {
    double count = 0;
    double wing = 0;
    double wing_squared = 0;
    double left = 0;
    double product = 0;
  };
  std::array<Sums, kOctants> octants{};
  Sums inside;
  double lost = 0;
  Index k = 0;
  for_square(model.half(), [&](Index dx, Index dy) {
    const auto squared = static_cast<double>(dx * dx + dy * dy);
    const bool inner = squared < aperture.inner * aperture.inner;
    if (stamp.root_weight[k++] == 0) {
      lost += squared < aperture.fwhm * aperture.fwhm ? 1 : 0;
      return;
    }
    const double left = (stamp.target.about(dx, dy) - model.about(dx, dy)) / noise;
    const double wing = inner ? 0 : aperture.wing(squared);
    Sums& sums =
        inner
            ? inside
            : octants[(dx < 0 ? 1 : 0) + (dy < 0 ? 2 : 0) + (std::abs(dx) < std::abs(dy) ? 4 : 0)];
    sums = {sums.count + 1, sums.wing + wing, sums.wing_squared + wing * wing, sums.left + left,
            sums.product + wing * left};
  });
  if (lost > 0) return {};

  // A transient or a defect nearby spoils an octant or two.
  std::vector<double> levels;
  levels.reserve(kOctants);
  for (const Sums& octant : octants) levels.push_back(octant.left / octant.count);
  const double usual = median(levels);
  const double scatter = robust_sigma(levels, usual);
  Sums outside;
  for (const Sums& octant : octants) {
    const double allowed = 4 * std::max(scatter, 1 / std::sqrt(octant.count));
    if (!(std::abs(octant.left / octant.count - usual) < allowed)) continue;
    outside = {outside.count + octant.count, outside.wing + octant.wing,
               outside.wing_squared + octant.wing_squared, outside.left + octant.left,
               outside.product + octant.product};
  }
  const double mean_wing = outside.wing / outside.count;
  const double spread = outside.wing_squared - mean_wing * outside.wing;
  const double beyond = (outside.product - mean_wing * outside.left) / spread;
  const double leverage = 1 + inside.count * mean_wing;
  const double sum = inside.left - inside.count * outside.left / outside.count + leverage * beyond;
  const double variance =
      inside.count * (1 + inside.count / outside.count) + leverage * leverage / spread;
  const double light = light_of_star(model, aperture.fwhm) / noise;
  // The source's noise adds to the light what it takes from the sum.
  const double shared = source_share * std::numbers::pi * std::pow(kCoreFwhm * aperture.fwhm, 2);
  return light > 0 ? StarHalo{(sum + shared / light) / light, variance / (light * light)}
                   : StarHalo{};
}

// The weighted mean without outliers, drawn towards zero as far as it is uncertain.
Halo mean_halo(std::vector<StarHalo> stars) {
  constexpr double kUsualHalo = 0.04;
  constexpr double kStarToStar = 0.002;
  constexpr double kShapeError = 0.1;  // Of the halo, for wings that fall at another rate.
  constexpr Index kFirstStars = 15;
  std::erase_if(stars,
                [](const StarHalo& star) { return !std::isfinite(star.share + star.variance); });
  if (stars.empty()) return {0, kUsualHalo};
  std::ranges::stable_sort(stars, {}, &StarHalo::variance);
  const auto first = std::span(stars).first(std::min(std::ssize(stars), kFirstStars));
  std::vector<double> values;
  for (const StarHalo& star : first) values.push_back(star.share);
  double mean = median(values);
  // In a crowd, neighbours' halos are further noise.
  values.clear();
  for (StarHalo& star : stars) {
    star.variance += kStarToStar * kStarToStar;
    values.push_back((star.share - mean) / std::sqrt(star.variance));
  }
  const double inflation = std::max(std::pow(robust_sigma(values, 0), 2), 1.0);
  double variance = kUsualHalo * kUsualHalo;
  for (int pass = 0; pass < 3; ++pass) {
    double sum = 0;
    double weights = 0;
    for (const StarHalo& star : stars) {
      const double own = inflation * star.variance;
      const double kept = std::max(1 - std::pow(star.share - mean, 2) / (25 * own), 0.0);
      sum += kept * star.share / own;
      weights += kept / own;
    }
    if (weights == 0) break;
    mean = sum / weights;
    variance = 1 / weights;
  }
  const double trust = kUsualHalo * kUsualHalo / (kUsualHalo * kUsualHalo + variance);
  const double share = mean * trust * mean * mean / (mean * mean + variance);
  return {share, std::hypot(std::sqrt(variance * trust), kShapeError * share)};
}

}  // namespace

Halo measure_halo(const Job& job, Pairing pairing, const VaryingKernel& kernel,
                  std::span<const Pixel> stars, double fwhm) {
  constexpr Index kMostStars = 48;
  constexpr double kInnerFwhm = 2.7;
  constexpr double kOuterShare = 2;  // Of the inner radius.
  const HaloAperture aperture{fwhm, std::clamp(kInnerFwhm * fwhm, 6.0, 30.0)};
  pairing.half = std::lround(kOuterShare * aperture.inner);
  const Index batch =
      std::max<Index>(job.memory() / 4 / (32 * pairing.source_side() * pairing.source_side()), 1);
  const Index count = std::min(std::ssize(stars), kMostStars);
  const VaryingTaps taps(kernel, pairing.shape());
  const double sum = sum_polynomial(kernel).front();
  const double kept = pairing.target_share;
  const auto noise_of = [](const Cutout& cutout, const ExposureModel& model) {
    return model.noise * std::sqrt(median(relative_variance(cutout, model)));
  };
  std::vector<StarHalo> halos(count);
  for (Index first = 0; first < count; first += batch) {
    const std::vector<Stamp> stamps = make_stamps(
        job, pairing, stars.subspan(first, std::min(batch, count - first)), Subject::star);
    job.parallel_for(std::ssize(stamps), [&](Index i, int) {
      const Stamp& stamp = stamps[i];
      const Cutout model{
          pairing.side(), convolve_stamp(pairing, stamp, taps, stamp.source.pixels), {}};
      const double of_source = sum * noise_of(stamp.source, pairing.source.model);
      const double noise =
          std::hypot(noise_of(stamp.target, pairing.target.model) / std::sqrt(kept), of_source);
      halos[first + i] =
          halo_of_star(stamp, model, aperture, noise, std::pow(of_source / noise, 2));
    });
  }
  return mean_halo(std::move(halos));
}

}  // namespace etendue::subtraction
