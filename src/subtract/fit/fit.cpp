// The fit from start to end: measure the exposures, choose stamps, solve, and check the result.
#include <fmt/format.h>

#include <limits>

#include "core/math.hpp"
#include "etendue/error.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "filters/exposure/pair.hpp"
#include "filters/stars/stars.hpp"
#include "subtract/constant_kernels.hpp"
#include "subtract/difference.hpp"
#include "subtract/fit/attempt.hpp"
#include "subtract/fit/halo.hpp"
#include "subtract/fit/impostors.hpp"
#include "subtract/fit/noise.hpp"
#include "subtract/fit/overlap.hpp"
#include "subtract/fit/survey.hpp"
#include "subtract/options.hpp"

namespace etendue {
namespace {

using namespace subtraction;
using namespace filters;

constexpr std::size_t kErrorStamps = 48;
constexpr std::size_t kFewestJudged = 10;
constexpr int kMostCorrections = 8;
constexpr double kSmallCorrection = 0.25;
constexpr double kClearlyLessLeft = 0.8;
constexpr double kClearlySharper = 0.05;  // Of the variance of the reference's stars.

VaryingKernel kernel_of(const Basis& basis, const Solution& solution, const Shape& shape) {
  VaryingKernel kernel{
      basis.radius(), order_of(std::ssize(solution) / basis.size()), {}, {}, shape.width,
      shape.height};
  for (int term = 0; term < terms_of(kernel.order); ++term) {
    const std::vector<double> plane =
        basis.kernel(std::span(solution).subspan(term * basis.size()));
    kernel.coefficients.insert(kernel.coefficients.end(), plane.begin(), plane.end());
  }
  return kernel;
}

class Fitter {
 public:
  Fitter(const Job& job, const Exposure& science, const Exposure& reference,
         const SubtractOptions& options, std::span<const Point> listed)
      : job_(job),
        options_(options),
        science_(science),
        reference_(reference),
        shape_(science.image.shape()),
        listed_(!listed.empty()),
        survey_(job, science, reference, options, listed) {}

  KernelFit run(std::span<const Point> avoided) {
    choose_roles();
    const bool delta = options_.basis == KernelBasis::delta;
    const int largest = static_cast<int>(
        std::clamp<Index>(std::min(shape_.width, shape_.height) / 4, 1, delta ? 11 : 30));
    const double reach = (delta ? 3.5 : 5) * seeing_.longest_width + seeing_.offset;
    int radius = options_.kernel_radius.value_or(
        std::min(std::max(static_cast<int>(std::ceil(reach)), delta ? 3 : 6), largest));
    avoid(avoided);
    Attempt best = attempt(radius);
    // A doubled or trailed star can be wider than its moments say.
    if (!options_.kernel_radius && best.verdict.residual_share > kPoorResidualShare &&
        radius < largest) {
      Attempt wider = attempt(std::min(radius * 3 / 2 + 1, largest));
      if (wider.verdict.residual_share < kClearlyLessLeft * best.verdict.residual_share)
        best = std::move(wider);
    }
    require_success(best, remedy());
    if (gains_overstate_noise(job_, pair(radius), given_gains(), best.on_stars, best.sky_factor)) {
      job_.warn(
          "stars are far less noisy than the gain implies, so a gain measured from them is used");
      options_.science_gain = options_.reference_gain = std::nullopt;
      options_.science_read_noise = options_.reference_read_noise = std::nullopt;
      survey_.take_gains(options_);
      take_models();
      best = attempt(best.kernel.radius);
      require_success(best, remedy());
    }
    const NoiseFactors factors = calibrate_noise(job_, pair(radius), given_gains(), best.as_fitted,
                                                 best.sky_factor, options_.shared_noise);
    fit_.quality = judge(job_, best.on_stars, factors).quality;
    fit_.kernel_error = kernel_error_of(job_, best.as_fitted, best.selection, factors);
    warn_of_few_stars(job_, best, options_);
    warn_if_shifted();
    warn_if_poor(job_, best, fit_.quality, remedy());
    return finish(std::move(best));
  }

 private:
  void choose_roles() {
    // When there is little to choose, leave the science image's pixels as they are.
    const bool science_is_sharper =
        seeing_.extra_variance < -kClearlySharper * std::pow(seeing_.reference_width, 2);
    fit_.convolved =
        options_.convolve.value_or(science_is_sharper ? Convolved::science : Convolved::reference);
    const double sign = reversed() ? -1 : 1;
    const Spread& extra = seeing_.extra_spread;
    // Who names the image to convolve wants the other as it is.
    if (!options_.convolve) {
      blur_ = blur_for_crossing({sign * extra.xx, sign * extra.xy, sign * extra.yy},
                                reversed() ? seeing_.science_width : seeing_.reference_width);
    }
    if (blur_) {
      const Exposure& target = reversed() ? reference_ : science_;
      blurred_.emplace(job_, target, target_of(survey_), blur_->kernel, target.variance != nullptr);
      blurred_exposure_.emplace(blurred_->exposure());
    }
    take_models();
  }

  template <class Models>
  ExposureModel& target_of(Models& models) const {
    return reversed() ? models.reference : models.science;
  }

  // While the fit lasts, the target's model is that of its blurred pixels.
  void take_models() {
    fit_.science = survey_.science;
    fit_.reference = survey_.reference;
    if (blurred_) target_of(fit_) = blurred_->filtered(target_of(survey_));
  }

  GivenGains given_gains() const {
    const bool science = options_.science_gain.has_value();
    const bool reference = options_.reference_gain.has_value();
    return {reversed() ? science : reference, reversed() ? reference : science, reversed()};
  }

  // Drops the stars that would blend with a source at one of `places`. Other stamps do without the
  // pixels there.
  void avoid(std::span<const Point> places) {
    constexpr double kBlendedFwhm = 2.6;
    const double reach = kBlendedFwhm * kFwhmPerSigma * target_width();
    avoided_ = places;
    std::erase_if(stars_, [&](Pixel star) {
      return std::any_of(places.begin(), places.end(), [&](Point place) {
        return std::abs(place.x - static_cast<double>(star.x)) <= reach &&
               std::abs(place.y - static_cast<double>(star.y)) <= reach;
      });
    });
    if (stars_.empty()) {
      throw DataError(
          "no stars to fit the kernel on: each is by one of the positions to be measured");
    }
  }

  bool reversed() const { return fit_.convolved == Convolved::science; }
  double blur_variance() const { return blur_ ? blur_->extra_variance : 0; }
  double target_width() const {
    return std::hypot(std::max(seeing_.science_width, seeing_.reference_width),
                      std::sqrt(blur_variance()));
  }

  Pairing pair(int radius) {
    const Measured science{science_, fit_.science};
    const Measured reference{reference_, fit_.reference};
    const Measured target = reversed() ? reference : science;
    const auto core = static_cast<Index>(std::ceil(2.5 * target_width()));
    const double extra = reversed() ? -seeing_.extra_variance : seeing_.extra_variance;
    return {.source = reversed() ? science : reference,
            .target = blurred_exposure_ ? Measured{*blurred_exposure_, target.model} : target,
            .radius = radius,
            .half = std::max<Index>(radius, core + 3),
            .core = core,
            .flux_ratio = reversed() ? 1 / seeing_.flux_scale : seeing_.flux_scale,
            .kernel_width = std::sqrt(std::max(extra + blur_variance(), 0.0)),
            .target_share = blur_ ? noise_share(blur_->kernel) : 1,
            .avoided = avoided_,
            .avoided_radius = 2 * kFwhmPerSigma * target_width()};
  }

  void require_memory(const Pairing& pairing, const Basis& basis) const {
    const Index squares = std::ssize(stars_) + std::ssize(sky_grid(shape_));
    const Index needed =
        Solver::memory_needed(basis.size(), std::ssize(stars_), highest_order(options_)) +
        squares * 16 * pairing.source_side() * pairing.source_side();
    if (needed > job_.memory()) {
      throw ArgumentError(
          fmt::format("too little memory for the fit: allow at least {}M, or lower max_stamps",
                      ceil_div(needed / 3 * 5 + 5, 1 << 20)));
    }
  }

  // Where the exposures overlap little, a grid over the frame might cross them in one line.
  std::vector<Stamp> sky_patches(const Pairing& pairing) const {
    const std::vector<Pixel> grid = sky_grid(shape_);
    std::vector<Stamp> sky = make_stamps(job_, pairing, grid, Subject::sky);
    if (2 * sky.size() < grid.size()) {
      std::vector<Stamp> among = make_stamps(job_, pairing, sky_grid_among(stars_), Subject::sky);
      if (among.size() > sky.size()) sky = std::move(among);
    }
    return sky;
  }

  std::vector<Stamp> star_stamps(const Pairing& pairing) const {
    std::vector<Stamp> stamps = make_stamps(job_, pairing, stars_, Subject::star);
    if (stamps.empty()) {
      throw DataError(
          fmt::format("no stars to fit the kernel on: each is too near a mask, a saturated "
                      "pixel or the edge for a kernel of radius {}",
                      pairing.radius));
    }
    if (!listed_) drop_impostors(job_, pairing, reversed(), stamps);
    return stamps;
  }

  Attempt attempt(int radius) {
    const Pairing pairing = pair(radius);
    const Basis basis =
        options_.basis == KernelBasis::delta
            ? Basis::delta(radius)
            : Basis::gaussian(
                  radius, std::max({pairing.kernel_width, 0.7 * target_width(), radius / 7.0, 1.1}),
                  blur_.has_value());
    require_memory(pairing, basis);
    std::vector<Stamp> stamps;
    std::vector<Stamp> sky;
    Image<double> roughness;
    const auto prepare_the_rest = [&] {
      roughness = basis.roughness();
      sky = sky_patches(pairing);
    };
    overlap(
        job_, science_.image, [&] { stamps = star_stamps(pairing); }, prepare_the_rest);
    if (sky.empty()) sky = stamps;
    Attempt result = solve(pairing, basis, roughness.view(), stamps, sky);
    check(pairing, basis, stamps, sky, result);
    return result;
  }

  // Adds what the kernel leaves of the stars and the sky.
  void check(const Pairing& pairing, const Basis& basis, std::span<const Stamp> stamps,
             std::span<const Stamp> sky, Attempt& result) const {
    // The stamps come brightest first, or as the user listed them.
    const auto first = [&](std::size_t count) {
      return stamps.first(std::min(stamps.size(), count));
    };
    const auto when_left_out = [&] {
      const std::vector<Solution>& solutions = result.selection.trial.solutions;
      std::vector<VaryingKernel> kernels(solutions.size());
      job_.parallel_for(std::ssize(solutions), [&](Index i, int) {
        kernels[i] = kernel_of(basis, solutions[i], shape_);
        kernels[i].background = result.kernel.background;
      });
      result.on_stars = measure_residuals(
          job_, pairing, first(std::max(stamps.size() / 2, kFewestJudged)), kernels, Subject::star);
      result.verdict = judge(job_, result.on_stars, {});
    };
    const auto as_fitted = [&] {
      const std::span kernel(&result.kernel, 1);
      result.sky_factor =
          sky_variance_factor(job_, measure_residuals(job_, pairing, sky, kernel, Subject::sky));
      result.as_fitted =
          measure_residuals(job_, pairing, first(kErrorStamps), kernel, Subject::star);
    };
    overlap(job_, science_.image, when_left_out, as_fitted);
    for (const Stamp& stamp : stamps) result.centres.push_back(stamp.centre);
    const std::vector<double> sum = sum_polynomial(result.kernel);
    result.scale_range = {std::numeric_limits<double>::infinity(), 0};
    for (const Stamp& patch : sky) {
      const double scale = evaluate(sum, patch.terms) / pairing.flux_ratio;
      result.scale_range = {std::min(result.scale_range.first, scale),
                            std::max(result.scale_range.second, scale)};
    }
  }

  Attempt solve(const Pairing& pairing, const Basis& basis, View<const double> roughness,
                std::span<Stamp> stamps, std::span<const Stamp> sky) const {
    const auto values = static_cast<double>(std::ssize(stamps) * basis.size());
    const auto pixels = static_cast<double>(pairing.side() * pairing.side());
    gpu::Context* context = gpu::choose(
        job_, {5e-11 * values * pixels * static_cast<double>(basis.size() + 4 * basis.side()),
               8 * values * static_cast<double>(basis.size())});
    std::vector<Terms> frame(sky.size());
    std::transform(sky.begin(), sky.end(), frame.begin(),
                   [](const Stamp& patch) { return patch.terms; });
    Attempt result;
    result.device = gpu::device_of(context);
    // One pass makes a small correction. A large one, as on noise-free data, may alter the choices.
    bool last = false;
    for (int pass = 1;; ++pass) {
      Solver solver(job_, roughness, stamps, stamp_normals(job_, context, pairing, basis, stamps),
                    pairing.flux_ratio);
      result.selection = last ? solve_again(solver, std::move(result.selection))
                              : select_and_solve(solver, options_, frame);
      result.kernel = kernel_of(basis, result.selection.trial.solution, shape_);
      // A scale that varies multiplies the source's sky too, and the background must undo that.
      result.kernel.background =
          fit_background(job_, pairing, sky, result.kernel,
                         std::max(options_.background_order, result.selection.scale_order));
      if (last) return result;
      const double change =
          correct_goals(job_, pairing, result.kernel, result.selection.weights, stamps);
      if (change == 0) return result;
      last = change < kSmallCorrection || pass == kMostCorrections;
    }
  }

  std::string remedy() const {
    const bool sharpening = (seeing_.extra_variance < 0) != reversed();
    if (options_.convolve && sharpening)
      return "the image convolved is the blurrier one, so convolve the other";
    // Then the guessed gain may be far too high, and stars' own noise passes for a misfit.
    const bool dim = !options_.science_gain && !science_.variance &&
                     fit_.science.sky < kLeastSkySigmas * fit_.science.noise;
    return fmt::format(
        "the images may be misaligned or unrelated, or need {}a larger kernel_radius, or a mask "
        "for hot pixels{}",
        options_.basis == KernelBasis::delta ? "" : "the delta basis or ",
        dim ? "; if they hold few photons, give their gains" : "");
  }

  void warn_if_shifted() const {
    if (seeing_.offset > std::max(2.0, target_width())) {
      job_.warn(
          fmt::format("stars lie {:.1f} pixels or more apart in the two images, and may not "
                      "subtract: align the images better",
                      seeing_.offset));
    }
  }

  KernelFit finish(Attempt attempt) {
    fit_.kernel = std::move(attempt.kernel);
    fit_.kernel_sum = sum_polynomial(fit_.kernel).front();
    fit_.scale_order = attempt.selection.scale_order;
    fit_.regularization = attempt.selection.regularization;
    fit_.device = attempt.device;
    std::vector<Pixel> used;
    for (std::size_t i = 0; i < attempt.centres.size(); ++i) {
      const Pixel at = attempt.centres[i];
      if (attempt.selection.weights[i] == 0) continue;
      used.push_back(at);
      fit_.stamps.push_back({static_cast<double>(at.x), static_cast<double>(at.y)});
    }
    fit_.stamps_clipped = std::ssize(attempt.centres) - std::ssize(fit_.stamps);
    const Halo halo = measure_halo(job_, pair(fit_.kernel.radius), fit_.kernel, used,
                                   kFwhmPerSigma * target_width());
    fit_.halo = halo.share;
    fit_.halo_error = halo.error;
    if (blur_) {
      fit_.blur = blur_->kernel;
      blurred_->restore_noise(target_of(fit_), target_of(survey_));
      target_of(fit_) = target_of(survey_);
    }
    if (options_.decorrelate) fit_.decorrelation = decorrelation_of(fit_);
    return fit_;
  }

  const Job& job_;
  SubtractOptions options_;
  const Exposure& science_;
  const Exposure& reference_;
  Shape shape_;
  bool listed_;
  std::span<const Point> avoided_;
  PairSurvey survey_;
  std::vector<Pixel>& stars_ = survey_.stars;
  const Seeing& seeing_ = survey_.seeing;
  std::optional<Blur> blur_;
  std::optional<FilteredExposure> blurred_;
  std::optional<Exposure> blurred_exposure_;
  KernelFit fit_;
};

}  // namespace

KernelFit fit_kernel(const Exposure& science, const Exposure& reference,
                     const SubtractOptions& options, const Execution& execution,
                     std::span<const Point> stamps, std::span<const Point> avoided) {
  const Job job(execution);
  validate(options);
  check_shapes(science, reference);
  const MendedPair pair(job, science, reference, options.missing);
  KernelFit fit = Fitter(job, pair.science(), pair.reference(), options, stamps).run(avoided);
  pair.report_science();
  pair.report_reference();
  fit.missing = options.missing;
  fit.fill = options.fill;
  return fit;
}

}  // namespace etendue
