#include "jobs/survey/night.hpp"

#include "filters/convolution/kernel_shape.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/robust.hpp"
#include "io/observation/exposure_cards.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {
namespace {

using light_curves::Target;

constexpr double kLimitInErrors = 5;

// A long list is of the field's own stars, which the fit cannot do without. It clips those that
// vary.
bool can_avoid(Index places, const Shape& shape) {
  constexpr Index kAlways = 3;
  constexpr Index kPixelsForEach = 150 * 150;
  return places <= std::max(kAlways, shape.width * shape.height / kPixelsForEach);
}

}  // namespace

Night::Night(const FrameList& list, Frame& frame, const Reference& reference,
             SubtractOptions options, std::optional<NightFit>& fit, const Execution& execution)
    : reference_(reference),
      execution_(execution),
      open_(list.open(frame, execution)),
      science_(open_.exposure(), list.measured(frame, open_.exposure(), execution).hot_pixels) {
  const Exposure science = science_.exposure();
  const bool fitted = fit.has_value();
  if (!fitted) {
    fit = {
        find_alignment(list.measured(frame, open_.exposure(), execution), reference.field,
                       execution, sky::map_between(frame.header, reference.header, execution.warn)),
        {}};
  }
  fit_ = &*fit;
  aligned_.emplace(reference.pixels.exposure(), reference.field, fit->alignment, frame.shape,
                   execution);
  if (!fitted) {
    const FieldOptions own = list.options_for(frame);
    options.science_gain = own.gain;
    options.science_saturation = own.saturation;
    options.missing = own.missing;
    io::read_exposure_cards(frame.header, reference.header, options);
    std::vector<Point> avoided;
    if (can_avoid(std::ssize(reference.targets), frame.shape))
      avoided = in_frame(reference.targets);
    options.shared_noise = !reference.members.empty();
    fit->kernel = fit_kernel(science, aligned_->exposure(), options, execution, {}, avoided);
  }
  difference_.emplace(frame.shape, PixelType::float32,
                      engine::Room::part_of(Job(execution), list.context(), 6), "the difference");
  subtract(science, aligned_->exposure(), fit->kernel, {.difference = &*difference_}, execution);
}

std::vector<Point> Night::in_frame(std::span<const Target> targets) const {
  std::vector<Point> places(targets.size());
  std::ranges::transform(targets, places.begin(), &Target::at);
  return filters::mapped_back(fit_->alignment.to_reference, science_.shape(), places);
}

double Night::relative_scale(Point place) const {
  const KernelFit& fit = fit_->kernel;
  const Shape shape = science_.shape();
  const auto terms = filters::terms_at(filters::UnitAxis(shape.width)(std::lround(place.x)),
                                       filters::UnitAxis(shape.height)(std::lround(place.y)));
  const double sum = filters::evaluate(filters::sum_polynomial(fit.kernel), terms) / fit.kernel_sum;
  return fit.convolved == Convolved::reference ? sum : 1 / sum;
}

std::vector<light_curves::Sighting> Night::search(const DetectOptions& options) const {
  std::vector<light_curves::Sighting> sightings;
  const Detections found = detect(science_.exposure(), aligned_->exposure(), fit_->kernel,
                                  *difference_, nullptr, options, execution_);
  for (const Candidate& candidate : found.candidates) {
    if (candidate.flags != 0) continue;
    Point place{candidate.x, candidate.y};
    fit_->alignment.to_reference({&place, 1});
    sightings.push_back({place, candidate.snr});
  }
  return sightings;
}

NightResult Night::measure(const DetectOptions& options) const {
  std::vector<Target> all = reference_.targets;
  const std::size_t wanted = all.size();
  const std::size_t first_star = wanted + reference_.checks.empty.size();
  std::ranges::copy(reference_.checks.empty, std::back_inserter(all));
  std::ranges::copy(reference_.checks.stars, std::back_inserter(all));
  const std::vector<Point> places = in_frame(all);
  const auto is_on_frame = [shape = science_.shape()](Point place) {
    return filters::is_inside(place, shape);
  };
  std::vector<Point> forced;
  std::ranges::copy_if(places, std::back_inserter(forced), is_on_frame);
  const Detections found = detect(science_.exposure(), aligned_->exposure(), fit_->kernel,
                                  *difference_, nullptr, options, execution_, forced);
  const double flux_scale = found.flux_scale;

  // In the reference's units, until the errors are settled.
  NightResult result{.points = {},
                     .errors = {},
                     .zero_point = reference_.zero_point.value + 2.5 * std::log10(flux_scale)};
  std::vector<light_curves::CheckFlux> checks;
  std::vector<double> sky_errors;
  auto next = found.candidates.begin();
  for (std::size_t i = 0; i < all.size(); ++i) {
    light_curves::CurvePoint point{.zero_point = result.zero_point, .flags = Candidate::kEdge};
    if (is_on_frame(places[i])) {
      const Candidate& measured = *next++;
      const double local = relative_scale(places[i]);
      point.flux = measured.flux / (flux_scale * local);
      point.flux_err = measured.flux_err / (flux_scale * local);
      point.zero_point += 2.5 * std::log10(local);
      point.flags = measured.flags & ~Candidate::kForced;
    }
    if (i < wanted) result.points.push_back(point);
    if (i < wanted || (point.flags & (Candidate::kEdge | Candidate::kMasked)) != 0) continue;
    checks.push_back({point.flux, point.flux_err, all[i].light});
    if (i < first_star) sky_errors.push_back(point.flux_err);
  }

  result.errors = light_curves::fit_errors(std::move(checks));
  result.limit = reference_.zero_point.value -
                 2.5 * std::log10(kLimitInErrors * result.errors(filters::median(sky_errors), 0));
  const double unit =
      std::pow(10, -0.4 * (reference_.zero_point.value - light_curves::kFluxZeroPoint));
  for (std::size_t i = 0; i < wanted; ++i) {
    light_curves::CurvePoint& point = result.points[i];
    point.flux *= unit;
    point.flux_err = unit * result.errors(point.flux_err, all[i].light);
    point.limit = result.limit;
    point.fwhm = fit_->kernel.science.fwhm;
  }
  clear_star_flags(result.points, unit);
  return result;
}

// In a catalogue the flag doubts that a source on a star is there at all. A light curve's errors
// cover what the star leaves, unless it is saturated.
void Night::clear_star_flags(std::span<light_curves::CurvePoint> points, double unit) const {
  constexpr double kReachInFwhm = 3;
  constexpr Index kBatch = 256;
  const KernelFit& fit = fit_->kernel;
  const std::vector<Point> places = in_frame(reference_.targets);
  std::vector<Index> on_stars;
  for (Index i = 0; i < std::ssize(points); ++i) {
    if ((points[i].flags & Candidate::kBrightStar) != 0 &&
        unit * reference_.targets[i].light > points[i].flux_err) {
      on_stars.push_back(i);
    }
  }
  const Job job(execution_);
  const Index half = std::lround(kReachInFwhm * std::max(fit.science.fwhm, fit.reference.fwhm));
  const auto saturated = [](const filters::Cutout& cutout, const ExposureModel& model) {
    return std::ranges::any_of(cutout.pixels, [&](float p) { return p >= model.saturation; });
  };
  for (Index first = 0; first < std::ssize(on_stars); first += kBatch) {
    const auto some =
        std::span(on_stars).subspan(first, std::min(kBatch, std::ssize(on_stars) - first));
    std::vector<filters::Pixel> centres;
    for (const Index i : some)
      centres.push_back({std::lround(places[i].x), std::lround(places[i].y)});
    const auto ours = filters::cut(job, {*open_.image}, centres, half);
    const auto theirs = filters::cut(job, {aligned_->exposure().image}, centres, half);
    for (std::size_t k = 0; k < some.size(); ++k) {
      if (!saturated(ours[k], fit.science) && !saturated(theirs[k], fit.reference))
        points[some[k]].flags &= ~Candidate::kBrightStar;
    }
  }
}

std::array<std::vector<filters::Cutout>, 3> Night::cutouts(Index half) const {
  const Shape shape = science_.shape();
  std::vector<filters::Pixel> centres;
  for (const Point place : in_frame(reference_.targets)) {
    centres.push_back(filters::is_inside(place, shape)
                          ? filters::Pixel{std::lround(place.x), std::lround(place.y)}
                          : filters::Pixel{-half - 1, -half - 1});
  }
  const Job job(execution_);
  return {filters::cut(job, {*open_.image}, centres, half),
          filters::cut(job, {aligned_->exposure().image}, centres, half),
          filters::cut(job, {*difference_}, centres, half)};
}

}  // namespace etendue::jobs
