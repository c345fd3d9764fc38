// Flats or darks, combined into one map. Whole maps that do not fit in memory lie on the disk, and
// every step takes them a few rows at a time.
#pragma once

#include "etendue/neutron.hpp"
#include "neutron/calibration/held_maps.hpp"
#include "neutron/dose.hpp"

namespace etendue::neutron {

using HeldMap = std::shared_ptr<engine::Scratch>;

/// Frames of a stack that are to become one.
struct Batch {
  const Source& frames;
  const Source* dark = nullptr;  ///< Is taken off: one frame, or one for each.
  Combine how = Combine::mean;
  std::vector<float> scales = {};  ///< Bring the frames to one exposure; empty if they have it.
  double ceiling = HUGE_VAL;       ///< A pixel that reaches it in half of the frames is NaN.
  bool clips = true;               ///< The frames show the same, so that hits stand out.

  /// Before a median the frames are brought to one dose here, or it would just pick the frame of
  /// middling dose.
  Rectangle area = Rectangle({});
};

struct Combined {
  double dose_scale = 1;  ///< The frames' mean dose over the result's.
  Index saturated = 0;    ///< Pixels.
};

/// Whole maps take at most half of the job's memory, and cleaned frames an eighth. The rest is for
/// the strips of each step.
class Combiner {
 public:
  /// `maps` is how many frames of floats its caller will keep.
  Combiner(const NormalizeOptions& options, const Execution& execution, const Shape& frame,
           Index maps);

  const Job& job() const { return job_; }
  HeldMap new_map(Index frames = 1, PixelType type = PixelType::float32) const;

  /// Cleans the frames if the options say so. The result goes to a frame of `map`.
  Combined combine(const Batch& batch, engine::Scratch& map, Index frame = 0) const;

  /// The same, but each frame has its own in `map`.
  Index take_each(const Batch& batch, engine::Scratch& map) const;

  /// `Calibration::bad`. `darks` may be null.
  HeldMap find_bad(const Source& open, const Source* darks) const;

 private:
  /// For a step that runs while the maps and `frames`, if any, are held.
  Execution beside(const Source* frames) const;
  HeldMap cleaned(const Source& frames) const;
  Index bytes_in(const Source& frames) const;

  const NormalizeOptions& options_;
  Execution execution_;
  Job job_;
  Shape shape_;
  bool results_fit_ = true;
  bool interims_fit_ = true;
  Index map_bytes_ = 0;
};

}  // namespace etendue::neutron
