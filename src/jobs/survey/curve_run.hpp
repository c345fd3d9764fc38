// All the frames of a light curve against their references: a search, and then the fluxes.
#pragma once

#include "jobs/survey/curve_files.hpp"

namespace etendue::jobs {

/// What searching or measuring one frame adds to the progress.
inline constexpr double kCostOfNight = 6;

class CurveRun {
 public:
  /// All must outlive it.
  CurveRun(Session& session, FrameList& list, std::vector<Reference>& references,
           const SubtractOptions& subtract, const DetectOptions& detect);

  /// The places that have a source in `sightings_needed` frames.
  std::vector<Point> search(const std::vector<Frame*>& frames);
  Index sightings_needed() const { return needed_; }

  /// With a row for every frame of the list. `cutouts` may be null.
  light_curves::Curves measure(const std::vector<Frame*>& frames, std::span<const Point> places,
                               CutoutStore* cutouts);

  /// Of each frame that was measured.
  Json summary() const;

 private:
  const Reference& reference_of(const Frame& frame) const;
  void finish(const Reference& reference, light_curves::Curves& curves) const;

  /// `use` returns what to say of the frame.
  void for_each_night(std::vector<Frame*> frames, std::string_view verb,
                      const std::function<std::string(Index, const Night&)>& use);

  Session& session_;
  FrameList& list_;
  std::vector<Reference>& references_;
  const SubtractOptions& subtract_;
  const DetectOptions& detect_;
  std::vector<std::optional<NightFit>> fits_;
  std::vector<std::optional<NightResult>> results_;
  Index needed_ = 1;
};

}  // namespace etendue::jobs
