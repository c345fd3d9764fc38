#include "detect/photometry.hpp"

#include <array>

#include "detect/host.hpp"
#include "detect/scene.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/exposure/hits.hpp"
#include "filters/robust.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

constexpr double kSamePlace = 0.7;        // In FWHM.
constexpr std::array kRing = {1.2, 3.0};  // Likewise.
constexpr Index kMostComponents = 5;

Measurement measurement_of(const Scene& scene) {
  const Component& own = *scene.own;
  const Flagging flagging = flagging_of(scene);
  return {{.x = static_cast<double>(scene.site.at.x) + own.at.x,
           .y = static_cast<double>(scene.site.at.y) + own.at.y,
           .flux = own.flux,
           .snr = own.flux / scene.noise,
           .flags = flagging.flags,
           .dx = NAN,
           .dy = NAN},
          scene.noise,
          scene.host_error,
          flagging.sharpness};
}

// Under a constant kernel, with the square's edge repeated and `level` for its bad pixels.
Cutout filtered(const Cutout& square, const VaryingKernel& kernel, float level) {
  const Index half = square.half();
  Cutout wide = Cutout::reaching(half + kernel.radius);
  for_square(wide.half(), [&](Index dx, Index dy) {
    const float pixel = square.about(std::clamp(dx, -half, half), std::clamp(dy, -half, half));
    wide.about(dx, dy) = std::isnan(pixel) ? level : pixel;
  });
  return convolved(wide, kernel, half);
}

// Where the level changes quickly, its map is the less sure.
double level_error(const ScorePlan& plan, Pixel at) {
  constexpr double kShareOfRange = 0.25;
  if (!plan.levels) return 0;
  float lowest = INFINITY;
  float highest = -INFINITY;
  for_square(1, [&](Index i, Index j) {
    const float level = plan.levels->at(at.x + i * CellMap::kSide, at.y + j * CellMap::kSide);
    lowest = std::min(lowest, level);
    highest = std::max(highest, level);
  });
  return kShareOfRange * (highest - lowest);
}

}  // namespace

std::vector<Measurement*> rows_within(std::span<Measurement> rows, double threshold, int allowed) {
  std::vector<Measurement*> found;
  for (Measurement& row : rows) {
    if ((row.candidate.flags & ~allowed) == 0 && std::abs(row.candidate.snr) >= threshold)
      found.push_back(&row);
  }
  return found;
}

Scene::Scene(const Photometer& photometer, Site place)
    : owner(photometer),
      site(std::move(place)),
      roles(owner.plan.roles),
      terms(terms_at(owner.plan.x_axis(site.at.x), owner.plan.y_axis(site.at.y))),
      kernel(kernel_at(owner.fit.kernel, terms)),
      kernel_sum(sum_polynomial(kernel).front()),
      psf(owner.psf.at(terms)) {
  take_off_hits();
  residual = site.difference;
  const auto level = static_cast<float>(owner.level_at(site.at));
  for (float& pixel : residual.pixels) pixel -= level;
}

// Through the kernel, a ray beside a source would pass for part of it.
void Scene::take_off_hits() {
  const ScaledCutout target{site.target, roles.target_model};
  const ScaledCutout source{site.source, roles.source_model, std::abs(kernel_sum)};
  const std::array found = {find_hits(target, source), find_hits(source, target)};
  const double to_difference = roles.reversed ? -1 / kernel_sum : 1;
  const double level = owner.level_at(site.at);
  double own_light = 0;
  for_square(std::lround(owner.fwhm / 2), [&](Index dx, Index dy) {
    if (!std::isnan(site.difference.about(dx, dy)))
      own_light += site.difference.about(dx, dy) - level;
  });
  for (const bool of_source : {false, true}) {
    const std::vector<Hit>& hits = found.at(of_source ? 1 : 0);
    const auto factor = static_cast<float>(of_source ? -to_difference : to_difference);
    if (hits.empty()) continue;
    // Then the site is of the ray itself, which is to be listed and flagged.
    if (factor * own_light > 0 && std::ranges::any_of(hits, &Hit::is_by_middle)) continue;
    remove_hits(hits, of_source ? site.source : site.target);
    Cutout lack = Cutout::reaching(site.difference.half());
    remove_hits(hits, lack);
    if (of_source || owner.fit.blur)
      lack = convolved(lack, of_source ? kernel : *owner.fit.blur, lack.half());
    for (std::size_t k = 0; k < lack.pixels.size(); ++k)
      site.difference.pixels[k] += factor * lack.pixels[k];
  }
}

// The strongest come first, and each weaker one must add something.
bool Scene::fit(std::span<const Extreme> nearby, std::optional<Point> forced) {
  components.reserve(kMostComponents + 1);
  const auto here = std::ranges::find_if(nearby, [&](const Extreme& extreme) {
    const Point start = offset_of(extreme.at.x - site.at.x, extreme.at.y - site.at.y);
    return forced ? length(start, *forced) < owner.fwhm : length(start) == 0;
  });
  if (here != nearby.end() && here->score < 0 && !roles.reversed) psf = owner.psf.of_gone(terms);
  for (const Extreme& extreme : nearby) {
    const Point start = offset_of(extreme.at.x - site.at.x, extreme.at.y - site.at.y);
    const bool is_own = !forced && length(start) == 0;
    if (forced && length(start, *forced) < owner.fwhm) continue;
    if (!is_own && std::ssize(components) >= kMostComponents - (own ? 0 : 1)) continue;
    if (add(start, extreme.score)) {
      if (is_own) own = &components.back();
    } else if (is_own) {
      return false;
    }
  }
  if (forced) refit(*(own = &components.emplace_back(Component{*forced, true})));
  if (!own) return false;
  for (int sweep = 0; sweep < 2 && components.size() > 1; ++sweep) {
    for (Component& component : components) refit(component);
  }
  find_light();
  measure_own();
  return true;
}

double Scene::sky_noise(bool of_source) const {
  const Cutout& cutout = of_source ? site.source : site.target;
  const ExposureModel& model = of_source ? roles.source_model : roles.target_model;
  const double local = cutout.local.empty() ? 1 : cutout.local[cutout.local.size() / 2];
  const double variance = cutout.variance.empty()
                              ? local * model.noise * model.noise
                              : median(cutout.variance) * (of_source ? owner.plan.source_factor()
                                                                     : owner.plan.target_factor());
  return std::sqrt(variance) *
         std::abs((of_source ? kernel_sum : 1) / (roles.reversed ? kernel_sum : 1));
}

void Scene::take_off(const Component& component, double sign) {
  const auto flux = static_cast<float>(sign * component.flux);
  for (std::size_t k = 0; k < component.profile.pixels.size(); ++k)
    residual.pixels[k] -= flux * component.profile.pixels[k];
}

bool Scene::add(Point start, float sign) {
  Component& added = components.emplace_back(Component{start});
  refit(added);
  const auto same = [&](const Component& other) {
    return other.flux * added.flux > 0 && length(other.at, added.at) < kSamePlace * owner.fwhm;
  };
  if (added.flux * sign > 0 && std::none_of(components.begin(), components.end() - 1, same))
    return true;
  take_off(added, -1);
  components.pop_back();
  return false;
}

// Gauss-Newton steps in position. The slopes are nearly orthogonal to the profile and each other.
void Scene::refit(Component& component) {
  constexpr int kMostSteps = 6;
  take_off(component, -1);
  for (int step = 0; step < kMostSteps; ++step) {
    component.profile = psf.at(component.at, residual.half());
    const Cutout& profile = component.profile;
    std::array<double, 3> overlaps{};
    std::array<double, 3> squares{};
    std::array<double, 3> with_profile{};
    for_window(component.start, [&](Index dx, Index dy) {
      const std::array<double, 3> basis = {
          profile.about(dx, dy), (profile.about(dx - 1, dy) - profile.about(dx + 1, dy)) / 2,
          (profile.about(dx, dy - 1) - profile.about(dx, dy + 1)) / 2};
      for (int i = 0; i < 3; ++i) {
        overlaps[i] += basis[i] * residual.about(dx, dy);
        squares[i] += basis[i] * basis[i];
        with_profile[i] += basis[i] * basis[0];
      }
    });
    component.flux = squares[0] > 0 ? overlaps[0] / squares[0] : 0;
    constexpr double kDamping = 0.9;
    constexpr double kLongestMove = 0.7;
    constexpr double kShortestMove = 0.004;
    constexpr double kLeastRange = 1.5;
    const auto move = [&](int i) {
      return std::clamp(kDamping * (overlaps[i] / component.flux - with_profile[i]) / squares[i],
                        -kLongestMove, kLongestMove);
    };
    const Point next{component.at.x + move(1), component.at.y + move(2)};
    if (component.fixed || !(length(next, component.at) > kShortestMove) ||
        length(next, component.start) > std::max(kLeastRange, owner.fwhm / 2) ||
        step + 1 == kMostSteps) {
      break;
    }
    component.at = next;
  }
  take_off(component, 1);
}

void Scene::find_light() {
  const auto sky = static_cast<float>(roles.target_model.sky);
  light = owner.fit.blur ? filtered(site.target, *owner.fit.blur, sky)
                         : Cutout{site.target.side, site.target.pixels, {}};
  for (std::size_t k = 0; k < light.pixels.size(); ++k) {
    const float difference = site.difference.pixels[k];
    const float above = std::isnan(difference) ? NAN : light.pixels[k] - sky;
    light.pixels[k] = roles.reversed ? above / static_cast<float>(kernel_sum) : above - difference;
  }
}

void Scene::measure_own() {
  constexpr double kLeastHaloError = 0.02;
  Cutout weights = Cutout::reaching(residual.half());
  for_window(own->start, [&](Index dx, Index dy) {
    profile_squares += std::pow(weights.about(dx, dy) = own->profile.about(dx, dy), 2);
  });
  for (float& weight : weights.pixels) weight /= static_cast<float>(profile_squares);

  std::vector<float> ring;
  for_square(residual.half(), [&](Index dx, Index dy) {
    const double distance = length(offset_of(dx, dy), own->at) / owner.fwhm;
    if (distance > kRing[0] && distance < kRing[1]) ring.push_back(residual.about(dx, dy));
  });
  surroundings = median(std::move(ring)) + owner.level_at(site.at) - owner.plan.level;

  const double scale = roles.reversed ? std::abs(kernel_sum) : 1;
  const HostErrors errors{
      .fwhm = owner.fwhm,
      .noise = std::hypot(sky_noise(false), sky_noise(true)),
      .variance_per_light = 1 / (roles.target_model.gain * scale) +
                            std::abs(kernel_sum) / (roles.source_model.gain * scale),
      .kernel_error = owner.fit.kernel_error,
      .halo_error = std::hypot(owner.fit.halo, 2 * owner.fit.halo_error, kLeastHaloError),
      .level = owner.level_at(site.at),
      .level_error = level_error(owner.plan, site.at)};
  if (std::optional<HostFit> host =
          fit_with_host(residual, own->profile, own->flux, light, errors)) {
    own->flux = host->flux;
    residual = std::move(host->residual);
    weights = std::move(host->weights);
    host_error = host->error;
  }
  noise = noise_of_sum(weights);
}

// A weighted sum of the difference is one of the target's pixels, and through the kernel of the
// source's.
double Scene::noise_of_sum(const Cutout& weights) const {
  const auto variance = [&](const VaryingKernel* through, const Cutout& pixels,
                            const ExposureModel& model) {
    const Cutout shares = through ? convolved(weights, turned(*through), weights.half()) : weights;
    const std::vector<float> relative = relative_variance(pixels, model);
    double sum = 0;
    for (std::size_t k = 0; k < relative.size(); ++k) {
      const bool masked = std::isnan(residual.pixels[k] + relative[k]);
      sum += std::pow(shares.pixels[k] * model.noise, 2) * (masked ? 1 : relative[k]);
    }
    return sum;
  };
  const std::optional<VaryingKernel>& blur = owner.fit.blur;
  const double sum =
      owner.plan.target_factor() *
          variance(blur ? &*blur : nullptr, site.target, roles.target_model) +
      owner.plan.source_factor() * variance(&kernel, site.source, roles.source_model);
  return std::sqrt(sum) / (roles.reversed ? std::abs(kernel_sum) : 1);
}

Photometer::Photometer(const ScorePlan& scoring, const KernelFit& applied, const PsfModel& model,
                       double least_snr)
    : plan(scoring),
      fit(applied),
      psf(model),
      threshold(least_snr),
      fwhm(std::clamp(psf.fwhm(), 2.0, 16.0)),
      window(std::lround(2 * fwhm)),
      half(std::lround(3 * fwhm)) {}

std::optional<Measurement> Photometer::measure(Site site, std::span<const Extreme> nearby) const {
  Scene scene(*this, std::move(site));
  if (!scene.fit(nearby, std::nullopt) || !(std::abs(scene.own->flux) >= threshold * scene.noise))
    return std::nullopt;
  return measurement_of(scene);
}

Measurement Photometer::measure_forced(Site site, Point place,
                                       std::span<const Extreme> nearby) const {
  const Point middle = offset_of(site.at.x, site.at.y);
  if (!(length(place, middle) < 1))
    return {{place.x, place.y, NAN, NAN, NAN, Candidate::kForced | Candidate::kEdge, -1, NAN, NAN}};
  Scene scene(*this, std::move(site));
  scene.fit(nearby, Point{place.x - middle.x, place.y - middle.y});
  Measurement measured = measurement_of(scene);
  measured.candidate.x = place.x;
  measured.candidate.y = place.y;
  if (std::isnan(scene.site.difference.about(0, 0)))
    measured.candidate.flux = measured.candidate.snr = measured.noise = NAN;
  return measured;
}

}  // namespace etendue::detection
