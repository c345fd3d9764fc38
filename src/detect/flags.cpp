// What is doubtful about a candidate, as far as its own site shows.
#include "detect/scene.hpp"
#include "detect/sharpness.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/exposure/hits.hpp"
#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

constexpr double kTouching = 1.5;  // In FWHM.

class Judge {
 public:
  explicit Judge(const Scene& scene)
      : scene_(scene),
        own_(*scene.own),
        in_source_((own_.flux > 0) == scene.roles.reversed),
        error_(scene.noise / std::abs(own_.flux)) {}

  Flagging flagging() const {
    const bool has_shape = !own_.fixed || error_ * scene_.owner.threshold <= 1;
    Flagging found = has_shape ? shape_flagging() : Flagging{};
    found.flags |= mask_flags() | (is_by_bright_star() ? Candidate::kBrightStar : 0) |
                   (own_.fixed ? Candidate::kForced : 0);
    return found;
  }

 private:
  int mask_flags() const {
    const Shape shape = scene_.roles.source.image.shape();
    int flags = 0;
    for_square(scene_.residual.half(), [&](Index dx, Index dy) {
      if (!std::isnan(scene_.residual.about(dx, dy)) ||
          length(offset_of(dx, dy), own_.at) > kTouching * scene_.owner.fwhm) {
        return;
      }
      const Index x = scene_.site.at.x + dx;
      const Index y = scene_.site.at.y + dy;
      const Index inside = std::min({x, y, shape.width - 1 - x, shape.height - 1 - y});
      flags |= inside < scene_.owner.fit.kernel.radius ? Candidate::kEdge : Candidate::kMasked;
    });
    return flags;
  }

  // The flux of a star whose slopes are as steep as the steady light's, beyond its noise. A
  // kernel's error acts on those, so a galaxy leaves less than a star.
  double steady_flux() const {
    constexpr double kNoiseAllowance = 1.4;
    const Index step = std::lround(scene_.owner.fwhm / 4);
    const auto slope_squared = [step](const Cutout& image, Index x, Index y) {
      if (std::max(std::abs(x), std::abs(y)) + step > image.half()) return 0.0;
      const double sum = std::pow(image.about(x + step, y) - image.about(x - step, y), 2) +
                         std::pow(image.about(x, y + step) - image.about(x, y - step), 2);
      return std::isnan(sum) ? 0 : sum;
    };
    const std::optional<VaryingKernel>& blur = scene_.owner.fit.blur;
    const bool reversed = scene_.roles.reversed;
    const double share = !reversed ? noise_share(scene_.kernel) / std::pow(scene_.kernel_sum, 2)
                         : blur    ? noise_share(*blur)
                                   : 1;
    const double of_noise = 4 * kNoiseAllowance * share * std::pow(scene_.sky_noise(!reversed), 2);
    double steady = 0;
    double unit = 0;
    scene_.for_window(own_.at, [&](Index dx, Index dy) {
      if (length(offset_of(dx, dy), own_.at) > kTouching * scene_.owner.fwhm) return;
      steady += slope_squared(scene_.light, dx, dy) - of_noise;
      unit += slope_squared(own_.profile, dx, dy);
    });
    return std::sqrt(std::max(steady, 0.0) / unit);
  }

  bool is_by_bright_star() const {
    const auto saturated = [](const Cutout& cutout, const ExposureModel& model) {
      return std::ranges::any_of(cutout.pixels, [&](float p) { return p >= model.saturation; });
    };
    if (saturated(scene_.site.target, scene_.roles.target_model) ||
        saturated(scene_.site.source, scene_.roles.source_model))
      return true;
    double neighbours = 0;
    scene_.for_window(own_.at, [&](Index dx, Index dy) {
      if (length(offset_of(dx, dy), own_.at) > kTouching * scene_.owner.fwhm) return;
      double theirs = 0;
      for (const Component& other : scene_.components)
        theirs += &other == &own_ ? 0 : other.flux * other.profile.about(dx, dy);
      neighbours += theirs * theirs;
    });
    // The fit's own stars leave less than those that had no say in it, or were clipped.
    constexpr double kAllowance = 4;
    constexpr double kLeastResidual = 0.002;
    constexpr double kPsfError = 0.15;
    const double possible =
        std::max(
            kAllowance * std::max(scene_.owner.fit.kernel_error, kLeastResidual) * steady_flux(),
            kAllowance * scene_.host_error) +
        kPsfError * std::sqrt(neighbours / scene_.profile_squares);
    return possible > scene_.noise &&
           std::abs(own_.flux) < std::hypot(scene_.owner.threshold * scene_.noise, possible);
  }

  // What the residuals hold of a pattern, as a part of the source's own length.
  template <class Pattern>
  double share_of(const Pattern& pattern) const {
    double overlap = 0;
    double squares = 0;
    double with_profile = 0;
    scene_.for_window(own_.start, [&](Index dx, Index dy) {
      const double value = pattern(dx, dy);
      overlap += value * scene_.residual.about(dx, dy);
      squares += value * value;
      with_profile += value * own_.profile.about(dx, dy);
    });
    return overlap / own_.flux /
           std::sqrt(squares * scene_.profile_squares - with_profile * with_profile);
  }

  bool is_dipole() const {
    constexpr double kLeastShare = 0.25;
    for (const Component& other : scene_.components) {
      if (other.flux / own_.flux < -kLeastShare &&
          length(other.at, own_.at) < kTouching * scene_.owner.fwhm)
        return true;
    }
    // The other lobe may be below the threshold.
    const Cutout& profile = own_.profile;
    bool found = false;
    for_square(1, [&](Index i, Index j) {
      if (i == 0 && j == 0) return;
      const Index step = std::lround(scene_.owner.fwhm / length(offset_of(i, j)));
      double overlap = 0;
      scene_.for_window(offset_of(i * step, j * step), [&](Index dx, Index dy) {
        if (std::max(std::abs(dx - i * step), std::abs(dy - j * step)) <= profile.half())
          overlap += scene_.residual.about(dx, dy) * profile.about(dx - i * step, dy - j * step);
      });
      found |= overlap / scene_.profile_squares / own_.flux < -std::max(0.3, 3 * error_);
    });
    return found;
  }

  // The exposure that should not hold the source.
  struct Other {
    double flux = 0;  // Above its sky, in the difference's units.
    double noise = 0;
    double confusion = 0;  // The flux by which its other light may raise that sky.
    bool crowded = false;
  };

  // What takes its units to the difference's.
  double scale_of_other() const {
    return std::abs((in_source_ ? 1 : scene_.kernel_sum) /
                    (scene_.roles.reversed ? scene_.kernel_sum : 1));
  }

  Other other_exposure() const {
    constexpr std::array kRing = {1.2, 2.2};  // In FWHM.
    constexpr double kCore = 0.6;             // Likewise.
    constexpr double kOneSigma = 0.1587;
    constexpr double kChanceSpread = 1.4;  // Of a variance that is measured on one site.
    const Cutout& image = in_source_ ? scene_.site.target : scene_.site.source;
    const double scale = scale_of_other();
    std::vector<float> around;
    for_square(image.half(), [&](Index dx, Index dy) {
      const double distance = length(offset_of(dx, dy), own_.at) / scene_.owner.fwhm;
      if (distance > kRing[0] && distance < kRing[1]) around.push_back(image.about(dx, dy));
    });
    const double level = median(around);
    const double spread = scale * (level - quantile(around, kOneSigma));
    const double noise = scene_.sky_noise(!in_source_);
    double overlap = 0;
    double shares = 0;
    double squares = 0;
    scene_.for_window(own_.start, [&](Index dx, Index dy) {
      const bool in_core = length(offset_of(dx, dy), own_.at) < kCore * scene_.owner.fwhm;
      if (!in_core || std::isnan(image.about(dx, dy))) return;
      const double share = own_.profile.about(dx, dy);
      overlap += share * (image.about(dx, dy) - level);
      shares += share;
      squares += share * share;
    });
    const double confusion =
        std::sqrt(std::max(spread * spread - kChanceSpread * noise * noise, 0.0));
    return {scale * overlap / squares, noise / std::sqrt(squares), confusion * shares / squares,
            confusion > noise};
  }

  // Much of it is light that the other exposure lacks, below its own sky.
  bool is_hole(const Other& other) const {
    constexpr double kSignificant = 3.5;
    constexpr double kHoleShare = 0.35;
    const double lack = -other.flux - other.confusion;
    return lack > kHoleShare * std::abs(own_.flux) && lack > kSignificant * other.noise;
  }

  // A star beside a dip, or over part of it, hides it from that sum. But what is left of it is
  // still lower than anything around, which no sky is.
  bool is_pit() const {
    constexpr std::array kRing = {1.2, 3.0};  // In FWHM.
    constexpr double kCore = 0.7;             // Likewise.
    constexpr std::array kLowest = {0.1, 0.3};
    constexpr double kSignificant = 3;
    constexpr double kSpreads = 1.5;
    constexpr double kLeastShare = 0.12;
    const Cutout& image = in_source_ ? scene_.site.target : scene_.site.source;
    const Cutout smooth = convolved(image, {1, 0, std::vector(9, 1.0 / 9)}, image.half() - 1);
    std::vector<float> around;
    double bottom = INFINITY;
    for_square(smooth.half(), [&](Index dx, Index dy) {
      const double distance = length(offset_of(dx, dy), own_.at) / scene_.owner.fwhm;
      if (distance > kRing[0] && distance < kRing[1]) around.push_back(smooth.about(dx, dy));
      if (distance < kCore) bottom = std::fmin(bottom, smooth.about(dx, dy));
    });
    const double floor = quantile(around, kLowest[0]);
    const double depth = floor - bottom;
    const double scale = scale_of_other();
    return depth > kSpreads * (quantile(around, kLowest[1]) - floor) &&
           scale * depth > kSignificant * scene_.sky_noise(!in_source_) / 3 &&
           scale * depth > kLeastShare * std::abs(own_.flux) * own_.profile.about(0, 0);
  }

  // Where the other exposure is blank, a source's own shows its shape with less noise and blur than
  // the difference.
  double sharpness_alone(const Other& other) const {
    constexpr double kBlank = 3;
    constexpr double kSharper = 0.15;
    constexpr double kRoughShare = 0.5;
    constexpr double kMostRoughness = 2;  // Roughness alone may be the model's fault.
    const Photometer& owner = scene_.owner;
    if (other.crowded || other.flux > kBlank * other.noise || (!in_source_ && owner.fit.blur))
      return 0;
    const Cutout& image = in_source_ ? scene_.site.source : scene_.site.target;
    const ExposureModel& model = in_source_ ? scene_.roles.source_model : scene_.roles.target_model;
    // The kernel takes up any shift between the exposures.
    Point centre = own_.at;
    if (scene_.roles.reversed != in_source_) {
      const Point shift = centre_on(scene_.psf.pixels, 0).value_or(Centroid{}).at;
      const double sign = in_source_ ? -1 : 1;
      centre = {centre.x + sign * shift.x, centre.y + sign * shift.y};
    }
    const Cutout profile =
        in_source_ ? owner.psf.of_source(scene_.terms).at(centre, image.half()) : own_.profile;
    const Alone alone = fit_alone(image, profile, centre, model);
    const double allowed = 2 * owner.psf.shape_error();
    if (!(alone.flux > 0 && std::hypot(alone.sharper, alone.rougher) > kSharper + allowed))
      return 0;
    // A hot pixel falls in another place in each frame of a stack, and so is lumpy as well.
    const double roughness = std::min(alone.roughness, kMostRoughness * alone.significance);
    return (alone.significance + kRoughShare * roughness) / std::hypot(1, kRoughShare);
  }

  Flagging shape_flagging() const {
    constexpr double kClearlySharp = 2.9;
    constexpr double kWrongShape = 0.25;
    const Cutout& p = own_.profile;
    const auto across = [&](Index x, Index y) {
      return p.about(x - 1, y) + p.about(x + 1, y) - 2 * p.about(x, y);
    };
    const auto down = [&](Index x, Index y) {
      return p.about(x, y - 1) + p.about(x, y + 1) - 2 * p.about(x, y);
    };
    const double wider = share_of([&](Index x, Index y) { return across(x, y) + down(x, y); });
    const double longer =
        std::hypot(share_of([&](Index x, Index y) { return across(x, y) - down(x, y); }),
                   share_of([&](Index x, Index y) {
                     return p.about(x + 1, y + 1) + p.about(x - 1, y - 1) - p.about(x + 1, y - 1) -
                            p.about(x - 1, y + 1);
                   }));
    const bool misshapen = std::hypot(wider, longer) > std::max(kWrongShape, 4 * error_);

    const ExposureModel& model = in_source_ ? scene_.roles.source_model : scene_.roles.target_model;
    const Other other = other_exposure();
    if (is_hit_at_middle(in_source_ ? scene_.site.source : scene_.site.target, model))
      return {Candidate::kSharp};
    const double sharpness = misshapen && -wider > longer ? -wider / error_
                             : wider < 0                  ? sharpness_alone(other)
                                                          : 0;
    if (sharpness > kClearlySharp || (misshapen && -wider > longer))
      return {Candidate::kSharp, sharpness};
    constexpr double kSignificantPedestal = 0.8;
    constexpr double kHighPedestal = 0.3;
    // A pedestal has about 0.4 of the flux's noise.
    const double under = scene_.surroundings / scene_.profile_squares / own_.flux;
    const bool lifted = under > kSignificantPedestal * error_ &&
                        (under > kHighPedestal || 1 - under < scene_.owner.threshold * error_);
    return {(is_dipole() ? Candidate::kDipole : 0) |
                (misshapen || lifted ? Candidate::kExtended : 0) |
                (is_hole(other) || is_pit() ? Candidate::kHole : 0),
            sharpness};
  }

  const Scene& scene_;
  const Component& own_;
  bool in_source_;  // Whether it is the convolved exposure that holds the source.
  double error_;    // Of its flux, as a part of that.
};

}  // namespace

Flagging flagging_of(const Scene& scene) {
  return Judge(scene).flagging();
}

}  // namespace etendue::detection
