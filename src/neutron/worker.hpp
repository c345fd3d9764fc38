// The steps of despeckling and normalising, as the CPU and the GPU each provide them.
#pragma once

#include <algorithm>
#include <memory>

#include "engine/operation.hpp"
#include "neutron/dose.hpp"
#include "neutron/spots/likeness.hpp"

namespace etendue::neutron {

/// A bad pixel is filled from good ones at most this far away.
inline constexpr int kFillReach = 2;

/// What became of one frame.
struct FrameCounts {
  Index changed = 0;
  Index undefined = 0;
  Dose dose = {};  ///< From the exposure times, until it is measured.
  bool along_time = false;
};

/// The places of the operation's inputs and outputs.
enum : Index { kFramesInput, kDarkInput, kOpenInput, kScatterInput };
enum : Index { kFramesOutput, kSpotsOutput };

struct Setup {
  Shape shape;
  PixelType type;
  const Plan* plan;                ///< Null if nothing is cleaned.
  const Calibration* calibration;  ///< Null if nothing is normalised.
  bool wants_frames;
  std::span<FrameCounts> counts;  ///< Each frame has one worker, which fills in its counts.
  std::span<const Rows> windows;  ///< Each frame and its neighbours; empty if none has any.
  float ceiling;                  ///< Samples that reach it are saturated.
  bool log;

  Neighbours neighbours(Index frame) const { return {frame, windows[frame]}; }
  bool fills() const { return calibration && calibration->options.bad_pixels == BadPixels::fill; }
  Index fill_halo() const { return fills() ? kFillReach : 0; }
  Rectangle dose_area() const {
    return Rectangle(calibration ? calibration->options.dose_roi : std::vector<double>{});
  }
  float floor() const { return static_cast<float>(calibration->options.floor.value_or(-kMissing)); }

  /// Whether cleaned pixels need room of their own, as they are not the result.
  bool holds_cleaned() const { return plan && (calibration || !wants_frames); }
  StripCost cost_of_cleaned() const {
    const Index row = holds_cleaned() ? shape.width * size_of(type) : 0;
    return {row, 2 * fill_halo() * row};
  }

  /// A tile's rows, and those from which its bad pixels are filled.
  Rows rows_to_clean(Rows rows) const { return rows.grown(fill_halo(), shape.height); }
};

/// Noise and dose are a whole frame's, so a worker passes over its frames' strips for each. With
/// one strip, the usual case, all passes share one reading and one cleaning.
class FrameWorker : public engine::Worker {
 public:
  explicit FrameWorker(const Setup& setup) : setup_(setup) {}
  void run(engine::Tile& tile) final;

 protected:
  // Each sample is of every strip that matters to it. That of the noise takes in the neighbours.
  virtual void sample_noise(engine::Tile& tile) = 0;
  virtual void fit_noise(engine::Tile& tile) = 0;
  virtual void sample_dose(engine::Tile& tile) = 0;

  /// What `sample_dose` found, by frame and row.
  virtual std::vector<DoseRow> take_dose_rows(Index frames) = 0;

  /// Only if `for_good` does it count and mark the spots: otherwise the strip will come again.
  virtual void clean(engine::Tile& tile, bool for_good) = 0;
  virtual void divide(engine::Tile& tile) = 0;

  /// Of pixels, since the last call.
  virtual std::vector<FrameCounts> take_counts(Index frames) = 0;

  const Setup& setup_;
};

engine::Method cpu_method(const Setup& setup, const Job& job);
engine::Method gpu_method(const Setup& setup);

}  // namespace etendue::neutron
