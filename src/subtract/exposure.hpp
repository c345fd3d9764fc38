// Looking at one exposure: squares cut from it, its sky and noise, and its bad pixels.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/rows.hpp"
#include "etendue/subtract.hpp"

namespace etendue::subtraction {

struct Pixel {
  Index x = 0;
  Index y = 0;
};

/// A square of an exposure, row after row.
struct Cutout {
  Index side = 0;
  std::vector<float> pixels;     ///< NaN where bad or outside the frame.
  std::vector<double> variance;  ///< Empty unless the exposure has a map.

  float at(Index x, Index y) const { return pixels[y * side + x]; }
};

inline bool is_good_variance(double variance) {
  return variance > 0 && std::isfinite(variance);
}

/// The squares that reach `half` pixels from each centre, in one pass over the exposure.
std::vector<Cutout> cut(const Job& job, const Exposure& exposure, std::span<const Pixel> centres,
                        Index half, bool zero_is_bad = false);

/// Places spread evenly over the frame, at which to sample the sky.
std::vector<Pixel> sky_grid(const Shape& shape);

/// Sets `sky`, `noise` and `zero_is_bad`. Throws `DataError` if no pixel is usable; `name` is for
/// the message.
ExposureModel measure_sky(const Job& job, const Exposure& exposure, std::string_view name);

/// The standard deviation of `values` about zero, without outliers. Unlike a median, it is right
/// for small whole numbers too.
double clipped_deviation(std::span<const float> values);

/// The variance of a pixel under `model`, in units of the sky's.
class RelativeVariance {
 public:
  explicit RelativeVariance(const ExposureModel& model)
      : sky_(static_cast<float>(model.sky)),
        slope_(static_cast<float>(1 / (model.gain * model.noise * model.noise))),
        least_(static_cast<float>(std::pow(model.least_noise / model.noise, 2))) {}

  float operator()(float pixel) const { return std::max(1 + (pixel - sky_) * slope_, least_); }

 private:
  float sky_;
  float slope_;
  float least_;
};

/// Gives the bad pixels [first, end) of a row values that will do under a kernel's faint wings.
/// `fallback` serves if the row has no others.
void fill_gap(std::span<float> row, Index first, Index end, float fallback);

}  // namespace etendue::subtraction
