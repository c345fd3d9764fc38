// Smoothing by any elliptical Gaussian, as a mean of the pixels that are not missing.
#pragma once

#include <array>
#include <vector>

#include "engine/input.hpp"
#include "engine/site.hpp"
#include "filters/separable/gaussian.hpp"

namespace etendue::filters {

/// Of a Gaussian, in square pixels.
struct Covariance {
  double xx = 0;
  double yy = 0;
  double xy = 0;

  static Covariance round(double fwhm) {
    const double variance = fwhm * fwhm / (kFwhmPerSigma * kFwhmPerSigma);
    return {variance, variance, 0};
  }
};

/// A Gaussian as two passes along lines. The second runs along an axis.
struct Smoothing {
  /// The kernels read it as three words.
  struct Tap {
    std::int32_t dx = 0;
    std::int32_t dy = 0;
    float weight = 0;
  };

  explicit Smoothing(const Covariance& covariance);

  std::array<std::vector<Tap>, 2> passes;
  Index second_x = 0;  ///< How far the second pass looks each way.
  Index second_y = 0;
  Index reach = 0;  ///< The same for both together, along either axis.
};

/// An input with NaN beyond its edges, in the form that both classes below take.
engine::Input smoothing_input(const Source& source, Index halo);

/// On one thread. A pixel that is missing stays so.
class CpuSmoother {
 public:
  static Index bytes(Index reach, Index rows);

  /// Fills `to` from the pixels at `corner` and on, which have `reach` more on every side.
  void apply(const Smoothing& smoothing, const float* corner, Index pitch, View<float> to);

 private:
  Image<float> planes_;
};

class GpuSmoother {
 public:
  /// For results that are `width` wide, and `more_rows` higher than a tile.
  static StripCost cost(Index reach, Index width, Index more_rows = 0);

  /// For results of at most `width` by `rows`.
  GpuSmoother(gpu::Queue& queue, Index reach, Index width, Index rows);

  using Taps = std::array<gpu::Buffer, 2>;
  Taps upload(const Smoothing& smoothing) const;

  void apply(const Smoothing& smoothing, const Taps& taps, const engine::GpuView& corner,
             const engine::GpuView& to, Index width, Index rows);

 private:
  gpu::Queue& queue_;
  gpu::Buffer sums_;  // Of values and of weights, after the first pass.
};

/// Every frame.
Device smooth(const Job& job, const Source& image, const Covariance& covariance, Sink& result);

}  // namespace etendue::filters
