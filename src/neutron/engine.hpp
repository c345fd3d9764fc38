// The steps of despeckling and normalising, as the CPU and the GPU each provide them.
#pragma once

#include <algorithm>
#include <memory>

#include "core/rows.hpp"
#include "neutron/plan.hpp"

namespace etendue::gpu {
class Context;
}

namespace etendue::neutron {

/// A bad pixel is filled from good ones at most this far away.
inline constexpr int kFillReach = 2;

struct DoseArea {
  explicit DoseArea(const std::vector<double>& roi) {
    if (roi.empty()) return;
    left = static_cast<Index>(roi[0]);
    width = static_cast<Index>(roi[2]);
    rows = {static_cast<Index>(roi[1]), static_cast<Index>(roi[3])};
  }

  /// The rows that it shares with `other`.
  Rows within(Rows other) const {
    const Index first = std::max(rows.first, other.first);
    return {first, std::max<Index>(std::min(rows.end(), other.end()) - first, 0)};
  }

  void require_inside(const Shape& frame) const {
    if (left + width <= frame.width && rows.end() <= frame.height) return;
    throw ArgumentError("dose_roi, which is x,y,width,height, runs outside the frame of " +
                        describe(frame) + " pixels");
  }

  Index left = 0;
  Index width = 0;
  Rows rows;  ///< None if there is no dose correction.
};

/// The rows of a frame that are worked on at once.
struct Strip {
  Rows own;
  Rows cleaned;  ///< With those from which bad pixels are filled.
  Rows input;    ///< With the filter's halo too.
};

struct Setup {
  const Job& job;
  const Source& source;
  const FrameOutputs& outputs;
  const Plan* plan;                ///< Null if nothing is cleaned.
  const Calibration* calibration;  ///< Null if nothing is normalised.

  bool fills() const { return calibration && calibration->options.bad_pixels == BadPixels::fill; }
  DoseArea dose_area() const {
    return DoseArea(calibration ? calibration->options.dose_roi : std::vector<double>{});
  }
  float floor() const { return static_cast<float>(calibration->options.floor.value_or(-kMissing)); }
};

/// What one engine holds and uses.
struct Share {
  Index slots = 1;  ///< Frames at once.
  Index rows = 0;   ///< Of each, halos included.
  int threads = 1;
};

struct Tally {
  Index changed = 0;
  Index undefined = 0;
  double dose = 0;  ///< Over the open beam's; NaN if there is none to measure.
};

/// Holds the same strip of a few frames, each in a slot. `load` and `store` may be called for
/// several slots at once. The other steps work on the first `slots`.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual void load(Index slot, Index frame, const Strip& strip) = 0;

  // Each `fit` follows a `sample` of every strip that matters to it.
  virtual void sample_noise(Index slots, const Strip& strip) = 0;
  virtual void fit_noise(Index slots) = 0;
  virtual void clean(Index slots, const Strip& strip) = 0;
  virtual void sample_dose(Index slots, const Strip& strip) = 0;
  virtual void fit_dose(Index slots) = 0;
  virtual void divide(Index slots, const Strip& strip) = 0;

  /// Of the strip's own rows, in the last `clean` and `divide`.
  virtual std::vector<Tally> tallies(Index slots) = 0;
  virtual void store(Index slot, Index frame, const Strip& strip) = 0;
};

/// The CPU's has one slot.
std::unique_ptr<Engine> make_cpu_engine(const Setup& setup, const Share& share);
std::unique_ptr<Engine> make_gpu_engine(const Setup& setup, const Share& share,
                                        gpu::Context& context);

}  // namespace etendue::neutron
