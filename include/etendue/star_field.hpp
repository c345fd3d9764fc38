// An exposure that is measured once, and then aligned with many others. docs/align.md and
// docs/coadd.md have the methods.
#pragma once

#include "etendue/align.hpp"

namespace etendue {

/// What is left unset is measured or guessed from the pixels.
struct FieldOptions {
  std::optional<double> gain = {};  ///< Electrons per unit of the image.
  std::optional<double> saturation = {};
  std::optional<double> missing = {};  ///< See missing.hpp.
  bool surface_brightness = false;     ///< Pixels are per solid angle, as with MJy/sr.
};

struct Star {
  Point at;
  double error = 0;  ///< Of each coordinate, in pixels.
  double flux = 0;   ///< All its light. NaN if it is saturated or has a bad pixel.
  double flux_err = 0;
};

/// One that debayering has spread over 3 x 3 pixels.
struct HotPixel {
  Index x = 0;
  Index y = 0;
  float level = 0;  ///< What those pixels are taken to be: the sky, or on a source NaN.
};

struct StarField {
  Shape shape;
  ExposureModel model;      ///< The gain is infinite if none was given and the sky is gone.
  std::vector<Star> stars;  ///< Up to about a thousand, the brightest first.

  /// A star's whole light over that within 1.2 FWHM, and the relative error of that.
  double aperture_correction = 1;
  double aperture_error = 0;

  std::optional<double> missing = {};
  bool surface_brightness = false;
  std::vector<HotPixel> hot_pixels = {};  ///< By row. None unless there are enough to stand out.

  /// Where noise was smoothed: the variance of a sum over that of its pixels, if that is known.
  double sum_ratio = 1;
  std::optional<double> gain_of_sums = {};  ///< The gain that was given, which smoothing leaves.
};

/// Throws `DataError` if the exposure shows no stars, or its sky is clipped or coarsely rounded.
StarField measure_stars(const Exposure& exposure, const FieldOptions& options = {},
                        const Execution& execution = {});

/// As for two images.
Alignment find_alignment(const StarField& science, const StarField& reference,
                         const Execution& execution = {}, const PixelMap& guess = {});

struct FluxRatio {
  double value = 0;  ///< Reference units for one of the science image.
  double error = 0;  ///< As a part of the value.
  Index stars = 0;
};

/// From the stars that both fields have. Throws `DataError` if all of those are saturated.
FluxRatio flux_ratio(const StarField& science, const StarField& reference,
                     const Alignment& alignment);

/// What `AlignedReference` makes, from a reference that has been measured already.
class ResampledExposure {
 public:
  /// Of the field, the model's sky, noise and saturation are used, and `missing` and `hot_pixels`.
  ResampledExposure(const Exposure& reference, const StarField& field, const Alignment& alignment,
                    const Shape& shape, const Execution& execution = {});

  /// Valid for as long as this object.
  Exposure exposure() const;

 private:
  struct Pixels;

  std::shared_ptr<const Pixels> pixels_;
};

}  // namespace etendue
