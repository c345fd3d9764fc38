#include "etendue/detect.hpp"

#include <fmt/format.h>

#include <functional>

#include "core/sinks.hpp"
#include "detect/options.hpp"
#include "detect/surroundings.hpp"
#include "detect/whole_flux.hpp"
#include "filters/convolution/convolution.hpp"
#include "filters/exposure/mended_pair.hpp"

namespace etendue {
namespace {

using namespace detection;
using namespace filters;

// The score is taken at whole pixels and with one filter for the frame, so it may fall this far
// short of a source's own fit.
constexpr double kScoreShortfall = 0.9;

// The strongest first. `extremes` go row by row.
std::vector<Extreme> extremes_near(std::span<const Extreme> extremes, Pixel at, Index reach) {
  std::vector<Extreme> nearby;
  for (Index y = at.y - reach; y <= at.y + reach; ++y) {
    const auto first = std::ranges::partition_point(extremes, [&](const Extreme& e) {
      return std::pair(e.at.y, e.at.x) < std::pair(y, at.x - reach);
    });
    for (auto e = first; e != extremes.end() && e->at.y == y && e->at.x <= at.x + reach; ++e)
      nearby.push_back(*e);
  }
  std::stable_sort(nearby.begin(), nearby.end(), [](const Extreme& a, const Extreme& b) {
    return std::abs(a.score) > std::abs(b.score);
  });
  return nearby;
}

// Calls `visit(i, site)` for each place, on the job's threads.
void for_each_site(const Job& job, const Roles& roles, const Source& difference,
                   std::span<const Pixel> places, Index half,
                   const std::function<void(Index, Site)>& visit) {
  const Index site_bytes = 44 * (2 * half + 1) * (2 * half + 1);
  const Index batch = std::clamp<Index>(job.memory() / 4 / site_bytes, 1, 4096);
  for (Index first = 0; first < std::ssize(places); first += batch) {
    const auto some = places.subspan(first, std::min(batch, std::ssize(places) - first));
    std::vector<Cutout> own = cut(job, {difference}, some, half);
    std::vector<Cutout> target = cut(job, roles.target, some, half, roles.target_model);
    std::vector<Cutout> source = cut(job, roles.source, some, half, roles.source_model);
    job.parallel_for(std::ssize(some), [&](Index i, int) {
      visit(first + i, {some[i], std::move(own[i]), std::move(target[i]), std::move(source[i])});
    });
  }
}

// A position that is off the frame, or NaN, is measured where there is nothing.
Pixel pixel_near(Point place, const Shape& shape) {
  const auto nearest = [](double value, Index size) {
    return value > -1 && value < static_cast<double>(size) ? std::lround(value) : -1;
  };
  return {nearest(place.x, shape.width), nearest(place.y, shape.height)};
}

// Calls `visit(i, j)`, each way round, for the detected candidates that are within `reach`.
void for_each_pair(std::span<const Candidate> candidates, double reach,
                   const std::function<void(Index, Index)>& visit) {
  std::vector<Index> by_row;
  for (Index i = 0; i < std::ssize(candidates); ++i) {
    if ((candidates[i].flags & Candidate::kForced) == 0) by_row.push_back(i);
  }
  std::ranges::sort(by_row, {}, [&](Index i) { return candidates[i].y; });
  for (auto i = by_row.begin(); i != by_row.end(); ++i) {
    const Candidate& a = candidates[*i];
    for (auto j = i + 1; j != by_row.end() && candidates[*j].y - a.y <= reach; ++j) {
      const Candidate& b = candidates[*j];
      if (std::abs(a.x - b.x) > reach || std::hypot(a.x - b.x, a.y - b.y) > reach) continue;
      visit(*i, *j);
      visit(*j, *i);
    }
  }
}

// A bright object that subtracts badly leaves several misshapen sources, and among them weaker ones
// that may look like stars. Those by a mask say nothing of their surroundings.
void flag_clutter(std::vector<Candidate>& candidates, double fwhm) {
  constexpr int kResidual = Candidate::kDipole | Candidate::kBrightStar | Candidate::kExtended;
  constexpr double kReachInFwhm = 8;
  constexpr double kFullReach = 5;  // Residuals from farther off count for less.
  std::vector<int> counts(candidates.size());
  std::vector<double> strengths(candidates.size());
  for_each_pair(candidates, kReachInFwhm * fwhm, [&](Index i, Index j) {
    const Candidate& other = candidates[j];
    if ((other.flags & kResidual) == 0 || (other.flags & Candidate::kMasked) != 0) return;
    ++counts[i];
    const double distance = std::hypot(other.x - candidates[i].x, other.y - candidates[i].y) / fwhm;
    strengths[i] = std::hypot(strengths[i], other.snr * std::min(kFullReach / distance, 1.0));
  });
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (counts[i] > 1 && strengths[i] > std::abs(candidates[i].snr))
      candidates[i].flags |= Candidate::kBrightStar;
  }
}

// Where most rows of a like strength are smeared hot pixels, one that is only somewhat sharp is
// more likely another than a star. `found` are the strongest first.
void flag_likely_hot_pixels(std::span<Measurement> found) {
  constexpr double kSomewhatSharp = 1.8;
  constexpr double kLikeStrength = 1.5;
  constexpr Index kFewest = 5;
  for (const double sign : {1, -1}) {
    std::vector<double> sharp;
    std::vector<double> good;
    for (const Measurement& row : found) {
      const Candidate& own = row.candidate;
      if (!(sign * own.snr > 0)) continue;
      if (own.flags == 0) good.push_back(sign * own.snr);
      if (own.flags == Candidate::kSharp && row.sharpness > 0) sharp.push_back(sign * own.snr);
    }
    for (Measurement& row : found) {
      const double snr = sign * row.candidate.snr;
      if (!(snr > 0 && row.sharpness > kSomewhatSharp)) continue;
      const auto alike = [&](const std::vector<double>& others) {
        return std::ranges::lower_bound(others, snr / kLikeStrength, std::greater{}) -
               std::ranges::lower_bound(others, snr * kLikeStrength, std::greater{});
      };
      if (alike(sharp) >= std::max(kFewest, alike(good))) row.candidate.flags |= Candidate::kSharp;
    }
  }
}

// Pairs each positive source with a negative one of like flux, the nearest pairs first.
void link_movers(std::vector<Candidate>& candidates, double max_motion) {
  constexpr int kNotStars =
      Candidate::kDipole | Candidate::kBrightStar | Candidate::kSharp | Candidate::kHole;
  constexpr double kFluxChange = 0.3;
  std::vector<std::tuple<double, Index, Index>> links;
  for_each_pair(candidates, max_motion, [&](Index i, Index j) {
    const Candidate& a = candidates[i];
    const Candidate& b = candidates[j];
    if (!(a.flux > 0 && b.flux < 0) || ((a.flags | b.flags) & kNotStars) != 0) return;
    if (((a.flags ^ b.flags) & Candidate::kExtended) != 0) return;
    const double allowed =
        std::hypot(kFluxChange * (a.flux - b.flux) / 2, 3 * a.flux_err, 3 * b.flux_err);
    if (std::abs(a.flux + b.flux) <= allowed)
      links.emplace_back(std::hypot(a.x - b.x, a.y - b.y), i, j);
  });
  std::ranges::sort(links);
  for (const auto& [distance, now, before] : links) {
    Candidate& to = candidates[now];
    Candidate& from = candidates[before];
    if (to.partner >= 0 || from.partner >= 0) continue;
    to.partner = before;
    from.partner = now;
    to.dx = from.dx = to.x - from.x;
    to.dy = from.dy = to.y - from.y;
  }
}

}  // namespace

Parameters parameters_of(DetectOptions& options) {
  return {
      {options.threshold,
       {"threshold", 0, "THRESH", "Least signal-to-noise ratio of a candidate", 2, 1e6}},
      {options.max_motion,
       {"max_motion", 0, "MAXMOVE", "Farthest that a moving object is linked, in pixels", 0, 1e4}},
  };
}

Detections detect(const Exposure& science, const Exposure& reference, const KernelFit& fit,
                  const Source& difference, Sink* score, const DetectOptions& options,
                  const Execution& execution, std::span<const Point> forced) {
  const Job job(execution);
  const Shape shape = science.image.shape();
  check_ranges(options);
  check_shapes(science, reference);
  check_kernel(fit.kernel, shape);
  require_matching_shape(science.image, difference, "the difference");
  check_sinks(shape, {score},
              {&difference, &science.image, science.mask, science.variance, &reference.image,
               reference.mask, reference.variance});

  const auto outside = std::ranges::count_if(forced, [&](Point place) {
    const Pixel at = pixel_near(place, shape);
    return at.x < 0 || at.y < 0 || at.x >= shape.width || at.y >= shape.height;
  });
  if (outside > 0) {
    job.warn(fmt::format("{} of the {} positions are off the frame, and have no flux", outside,
                         forced.size()));
  }

  const MendedPair pair(job, science, reference, fit);
  const KernelFit applied = as_applied(fit);
  const Roles roles(pair.science(), pair.reference(), applied);
  const PsfModel psf(job, roles, applied, difference);
  ScorePlan plan(roles, applied, psf);
  plan.calibrate(job, applied, difference);
  const FrameScore scored = score_frame(job, plan, difference, score,
                                        static_cast<float>(kScoreShortfall * options.threshold));
  const std::vector<Extreme>& extremes = scored.extremes;

  const Photometer photometer(plan, applied, psf, options.threshold);
  const Index given = std::ssize(forced);
  std::vector<Pixel> places;
  for (const Point place : forced) places.push_back(pixel_near(place, shape));
  for (const Extreme& extreme : extremes) places.push_back(extreme.at);
  std::vector<std::optional<Measurement>> measured(places.size());
  for_each_site(job, roles, difference, places, photometer.half, [&](Index i, Site site) {
    const std::vector<Extreme> nearby = extremes_near(extremes, site.at, photometer.half);
    measured[i] = i < given ? photometer.measure_forced(std::move(site), forced[i], nearby)
                            : photometer.measure(std::move(site), nearby);
  });

  std::vector<Measurement> rows;
  for (const std::optional<Measurement>& row : measured) {
    if (row) rows.push_back(*row);
  }
  std::ranges::stable_sort(std::span(rows).subspan(given), std::greater{},
                           [](const Measurement& row) { return std::abs(row.candidate.snr); });
  flag_likely_hot_pixels(std::span(rows).subspan(given));
  flag_trails(job, photometer, difference, rows);
  flag_ghosts(job, photometer, difference, rows);
  Detections result{{}, scored.device, complete_fluxes(job, photometer, difference, rows)};
  for (const Measurement& row : rows) result.candidates.push_back(row.candidate);
  // Those found to be clutter in the first round count as residuals in the second.
  for (int round = 0; round < 2; ++round) flag_clutter(result.candidates, psf.fwhm());
  link_movers(result.candidates, options.max_motion);
  return result;
}

}  // namespace etendue
