// One difference from several, for a science image that lies on several chips of its reference.
#pragma once

#include <array>
#include <deque>

#include "engine/scratch.hpp"
#include "etendue/detect.hpp"
#include "jobs/subtract/difference_file.hpp"

namespace etendue::jobs {

/// A pixel comes from the first patch that has a difference there, and a source from the first that
/// has one all about it.
class Patchwork {
 public:
  struct Patch {
    DifferenceMaps maps;
    const Source* difference = nullptr;
    std::vector<Candidate> candidates;  ///< In the order of `Detections`.
    std::array<std::unique_ptr<engine::Scratch>, 5> pixels;
  };

  /// `whole` is where the maps go, and `count` the most patches.
  Patchwork(const Job& job, const Shape& shape, const DifferenceMaps& whole,
            PixelType variance_type, Index count);

  /// For the caller to fill.
  Patch& add();

  /// Returns how many pixels no patch has.
  Index write() const;

  /// `fwhm` is that of a source in the difference.
  std::vector<Candidate> candidates(double fwhm) const;

 private:
  /// Null if its pixel is masked in all.
  const Patch* owner_of(const Candidate& candidate, double fwhm) const;

  const Job& job_;
  Shape shape_;
  std::array<Sink*, 5> sinks_;
  std::array<PixelType, 5> types_;
  engine::Room room_;
  std::deque<Patch> patches_;
};

}  // namespace etendue::jobs
