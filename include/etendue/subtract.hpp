// Image subtraction: fit the varying kernel that turns one exposure's seeing into the other's, and
// take the difference (Alard & Lupton 1998, ApJ 503, 325; Alard 2000, A&AS 144, 363).
// docs/subtract.md gives the method.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "etendue/convolve.hpp"
#include "etendue/missing.hpp"

namespace etendue {

enum class KernelBasis {
  gaussian,  ///< Three Gaussians times polynomials, with widths that follow the seeing.
  delta,     ///< A function for each pixel of the kernel.
};

enum class Convolved { reference, science };

/// What is left unset is chosen or measured from the data.
struct SubtractOptions {
  KernelBasis basis = KernelBasis::gaussian;
  std::optional<int> kernel_radius;
  std::optional<int> kernel_order;
  std::optional<int> scale_order;  ///< Of the kernel's sum.
  int background_order = 2;
  std::optional<Convolved> convolve;
  std::optional<double> regularization;  ///< Weight of the kernel's squared Laplacian.
  int max_stamps = 400;
  std::optional<double> science_gain;  ///< Electrons per unit of the image.
  std::optional<double> reference_gain;
  std::optional<double> science_read_noise;  ///< Electrons.
  std::optional<double> reference_read_noise;
  std::optional<double> science_saturation;
  std::optional<double> reference_saturation;
  std::optional<double> missing = {};  ///< See missing.hpp.
  int fill = kDefaultFill;
  bool decorrelate = false;  ///< Filter the difference so that its noise is white.

  /// The reference may be a coadd that holds the science image, so no warning is given if the
  /// difference's noise is not what their variances imply.
  bool shared_noise = false;
};

/// A place in an image, in zero-based pixels.
struct Point {
  double x = 0;
  double y = 0;
};

namespace filters {
struct CellMap;
}

/// An exposure as measured, in its own units. Without a variance map, a pixel's variance is
/// noise^2 + (pixel - sky) / gain, at least least_noise^2, and then times its `local` factor.
struct ExposureModel {
  double sky = 0;
  double noise = 0;
  double least_noise = 0;
  double gain = 0;
  double saturation = 0;     ///< Infinity if none was given or seen.
  double fwhm = 0;           ///< Pixels.
  bool zero_is_bad = false;  ///< The sky is never exactly 0, so that is padding or a dead pixel.

  /// Where the frame is noisier or quieter than the rest, or gets no light. Null if nowhere.
  std::shared_ptr<const filters::CellMap> local = {};
};

/// One image and what is known of its pixels. NaN and infinity are bad pixels.
struct Exposure {
  const Source& image;
  const Source* mask = nullptr;      ///< Pixels where this is not zero are bad.
  const Source* variance = nullptr;  ///< Pixels where this is not positive and finite are bad.

  /// The sky, noise and saturation, if they were measured before resampling blurred them.
  const ExposureModel* measured = nullptr;
};

struct KernelFit {
  /// Takes the convolved exposure to the other, background included.
  VaryingKernel kernel;
  Convolved convolved = Convolved::reference;
  int scale_order = 0;
  double regularization = 0;
  double kernel_sum = 0;  ///< At the centre of the frame.

  /// Reduced chi-squared in the cores of the brighter stars, each under a kernel that was fitted
  /// without it. 1 is perfect.
  double quality = 0;

  std::vector<Point> stamps;  ///< Those used.
  Index stamps_clipped = 0;
  ExposureModel science;
  ExposureModel reference;
  Device device;  ///< Where the work ran.

  /// As in the options, for `subtract` and `detect`.
  std::optional<double> missing = {};
  int fill = kDefaultFill;

  /// If neither exposure is the sharper in every direction, the one that is not convolved first
  /// passes through this constant kernel, whose sum is 1. `kernel` then matches the result.
  std::optional<VaryingKernel> blur = {};

  /// With `decorrelate`: the constant kernel, of sum 1, that the difference passes through.
  std::optional<VaryingKernel> decorrelation = {};

  /// The rms of what the kernel leaves of a star beyond its noise, over the star's own.
  double kernel_error = 0;

  /// The light that the other exposure's stars have beyond what the kernel gives them, in wings
  /// that it does not reach, as a part of that.
  double halo = 0;
  double halo_error = 0;

  /// Science units for one of the reference, at the centre of the frame: the ratio of a star's
  /// whole light in the two.
  double flux_scale() const {
    const double ratio = kernel_sum * (1 + halo);
    return convolved == Convolved::reference ? ratio : 1 / ratio;
  }

  /// float32, or float64 if the variance is beyond its range.
  PixelType variance_type() const;
};

/// Fits the kernel on stars, or on `stamps` if there are any, but on none that lies by an `avoided`
/// place. The exposures share one pixel grid.
/// Throws `DataError`, naming the cause, rather than return a kernel that does not match them.
KernelFit fit_kernel(const Exposure& science, const Exposure& reference,
                     const SubtractOptions& options = {}, const Execution& execution = {},
                     std::span<const Point> stamps = {}, std::span<const Point> avoided = {});

/// Bits of `SubtractOutputs::mask`. A defect of the convolved exposure marks every pixel that it
/// reaches with some weight.
inline constexpr std::uint8_t kBadInScience = 1;
inline constexpr std::uint8_t kBadInReference = 2;
inline constexpr std::uint8_t kSaturatedInScience = 4;
inline constexpr std::uint8_t kSaturatedInReference = 8;
inline constexpr std::uint8_t kNearEdge = 16;

/// Where results go; those left null are not made. Each sink has the exposures' shape.
struct SubtractOutputs {
  Sink* difference = nullptr;  ///< Science minus reference, in science units; NaN where masked.
  Sink* variance = nullptr;    ///< Of each pixel of the difference; NaN where masked.
  Sink* mask = nullptr;
  Sink* matched = nullptr;  ///< The reference as it was subtracted; NaN where masked.
};

struct SubtractSummary {
  Index masked = 0;  ///< Pixels.
  Device device;     ///< Where the work ran.
};

/// Applies a fit to the exposures that it was made from.
SubtractSummary subtract(const Exposure& science, const Exposure& reference, const KernelFit& fit,
                         const SubtractOutputs& outputs, const Execution& execution = {});

}  // namespace etendue
