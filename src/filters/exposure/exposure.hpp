// What is measured of one exposure: its sky, its noise, and each pixel's variance.
#pragma once

#include <algorithm>

#include "filters/exposure/cutout.hpp"

namespace etendue::filters {

/// The least float that is at or above `level`.
float threshold_for(double level);

inline Exposure without_mask(const Exposure& exposure) {
  return {exposure.image, nullptr, exposure.variance};
}

/// Places spread evenly over the frame, at which to sample the sky.
std::vector<Pixel> sky_grid(const Shape& shape, Index least_step = 20, Index most_across = 12);

/// The same over the box that holds `stars`, for when little else of the frame is usable.
std::vector<Pixel> sky_grid_among(std::span<const Pixel> stars);

/// Whether to refuse a sky that is clipped or coarsely rounded.
enum class SkyCheck : std::uint8_t { none, linear };

/// With `missing` as none, the user wants every pixel taken as it is.
inline SkyCheck sky_check_for(std::optional<double> missing) {
  return missing && std::isnan(*missing) ? SkyCheck::none : SkyCheck::linear;
}

/// Sets `sky`, `noise` and `zero_is_bad`, unless they are known. Throws `DataError` if no pixel is
/// usable; `name` is for the message.
ExposureModel measure_sky(const Job& job, const Exposure& exposure, std::string_view name,
                          SkyCheck check = SkyCheck::none);

/// Whether neighbouring pixels share their noise, as after debayering or resampling.
bool is_smoothed(const Job& job, const Exposure& exposure, const ExposureModel& model);

/// The white noise whose means of 3 x 3 pixels would vary as the sky's do. Unlike a model's noise,
/// it has all that smoothing leaves. NaN in a crowd, where they vary by its stars.
double noise_of_peaks(const Job& job, const Exposure& exposure);

/// Whether stars all over the frame rise so far above `level` that it cannot be where they
/// saturate.
bool exceeds_saturation(const Job& job, const Exposure& exposure, double level);

/// The variance of a pixel under `model`, in units of the sky's.
struct RelativeVariance {
  explicit RelativeVariance(const ExposureModel& model)
      : sky(static_cast<float>(model.sky)),
        slope(static_cast<float>(1 / (model.gain * model.noise * model.noise))),
        least(static_cast<float>(std::pow(model.least_noise / model.noise, 2))) {}

  float operator()(float pixel) const { return std::max(1 + (pixel - sky) * slope, least); }

  float sky;
  float slope;
  float least;
};

/// That with its local factor, or the variance map in the same units, for each pixel of a cutout.
std::vector<float> relative_variance(const Cutout& cutout, const ExposureModel& model);

/// Gives the bad pixels [first, end) of a row values that will do under a kernel's faint wings.
/// `fallback` serves if the row has no others.
void fill_gap(std::span<float> row, Index first, Index end, float fallback);

}  // namespace etendue::filters
