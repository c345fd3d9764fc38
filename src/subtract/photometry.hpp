// Measuring one candidate: its place, flux and noise, and what is doubtful about it.
#pragma once

#include "etendue/detect.hpp"
#include "subtract/leftovers.hpp"
#include "subtract/score.hpp"

namespace etendue::subtraction {

/// What is known about one place. The cutouts reach `Photometer::half()` from it.
struct Site {
  Pixel at;
  const Cutout& difference;
  const Cutout& target;
  const Cutout& source;
};

class Photometer {
 public:
  /// The arguments must outlive it.
  Photometer(const Job& job, const ScorePlan& plan, const KernelFit& fit, const PsfModel& psf,
             const Source& difference, double threshold);

  Index half() const { return half_; }

  /// `nearby` are the extremes within the site, the strongest first; the site's own is among them.
  /// Empty if, with its neighbours' light taken off, it is below the threshold.
  std::optional<Candidate> measure(const Site& site, std::span<const Extreme> nearby) const;

  Candidate measure_forced(const Site& site, Point place, std::span<const Extreme> nearby) const;

 private:
  class Scene;

  const ScorePlan& plan_;
  const KernelFit& fit_;
  const PsfModel& psf_;
  double threshold_;
  Shape shape_;
  double fwhm_;
  Index window_;  // Sources are fitted this far from their centres.
  Index half_;
  Leftovers leftovers_;
};

}  // namespace etendue::subtraction
