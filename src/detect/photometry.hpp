// Measuring one candidate: its place, flux and noise, and what is doubtful about it.
#pragma once

#include "detect/score.hpp"
#include "etendue/detect.hpp"

namespace etendue::detection {

/// What is known about one place. The cutouts reach `Photometer::half` from it.
struct Site {
  filters::Pixel at;
  filters::Cutout difference;
  filters::Cutout target;
  filters::Cutout source;
};

/// A candidate whose flux is still that of the PSF model, and whose error is still to be put
/// together.
struct Measurement {
  Candidate candidate;
  double noise = NAN;
  double host_error = 0;  ///< From a trail, or what the kernel may leave of the light under it.

  /// The significance with which it is narrower than a star; 0 for a bare cosmic ray.
  double sharpness = 0;

  filters::Pixel pixel() const { return {std::lround(candidate.x), std::lround(candidate.y)}; }
};

/// The rows that reach the threshold and have no flags but those `allowed`.
std::vector<Measurement*> rows_within(std::span<Measurement> rows, double threshold, int allowed);

/// The arguments must outlive it. The fit is as it was applied.
struct Photometer {
  Photometer(const ScorePlan& scoring, const KernelFit& applied, const PsfModel& model,
             double least_snr);

  /// `nearby` are the extremes within the site, the strongest first; the site's own is among them.
  /// Empty if, with its neighbours' light taken off, it is below the threshold.
  std::optional<Measurement> measure(Site site, std::span<const Extreme> nearby) const;

  Measurement measure_forced(Site site, Point place, std::span<const Extreme> nearby) const;

  /// The difference's level.
  double level_at(filters::Pixel at) const {
    return plan.level + (plan.levels ? plan.levels->between(at.x, at.y) : 0);
  }

  const ScorePlan& plan;
  const KernelFit& fit;
  const PsfModel& psf;
  double threshold;
  double fwhm;
  Index window;  ///< Sources are fitted this far from their centres.
  Index half;
};

}  // namespace etendue::detection
