// Stamps: the squares of both exposures on which the kernel is fitted and checked. The source is
// the exposure that is convolved, and the target the one that it should then match.
#pragma once

#include "filters/convolution/convolution.hpp"
#include "filters/exposure/exposure.hpp"
#include "subtract/fit/basis.hpp"

namespace etendue::subtraction {

/// A sky that is under this many times its noise holds few photons.
constexpr double kLeastSkySigmas = 10;

/// The part of a local factor on the variance that the fit heeds. Weights need be right only
/// roughly, and those of the brightest stars should not hang on a slight one.
inline float weighty_part(float factor) {
  constexpr float kSlight = 2;
  return std::max(factor / kSlight, 1.0F);
}

/// An exposure with what has been measured of it.
struct Measured {
  const Exposure& exposure;
  ExposureModel& model;
};

/// The two exposures, and first guesses at how they differ.
struct Pairing {
  Measured source;
  Measured target;
  int radius = 0;         ///< Of the kernel.
  Index half = 0;         ///< A stamp reaches this far from its centre.
  Index core = 0;         ///< Most of a star's light is this near its centre.
  double flux_ratio = 1;  ///< Target over source.
  double kernel_width = 0;
  double target_share = 1;  ///< What a blur has left of the variance of the target's pixels.
  std::span<const Point> avoided = {};  ///< Places about which stars' stamps use no pixel.
  double avoided_radius = 0;

  Shape shape() const { return source.exposure.image.shape(); }
  Index side() const { return 2 * half + 1; }
  Index source_side() const { return side() + 2 * radius; }
  filters::Terms terms_at(filters::Pixel at) const {
    return filters::terms_at(filters::UnitAxis(shape().width)(at.x),
                             filters::UnitAxis(shape().height)(at.y));
  }
};

struct Stamp {
  filters::Pixel centre;
  filters::Terms terms{};
  Index count = 0;  ///< Of usable pixels.

  /// With the kernel's radius around it, bad pixels filled, and `kBlockSlack` after it.
  filters::Cutout source;
  filters::Cutout target;
  float source_level = 0;  ///< Roughly the sky, which the fit takes off to keep its precision.

  std::vector<float> root_weight;  ///< 1 / deviation; 0 where the pixel is unusable.
  std::vector<float> goal;         ///< What a constant kernel should give, to within a constant.
};

/// Stamps at those of `centres` that have enough usable pixels and, for stars, a usable middle.
enum class Subject { star, sky };
std::vector<Stamp> make_stamps(const Job& job, const Pairing& pairing,
                               std::span<const filters::Pixel> centres, Subject subject);

/// `pixels`, which is laid out as `stamp.source` is, under `taps`.
std::vector<float> convolve_stamp(const Pairing& pairing, const Stamp& stamp,
                                  const filters::VaryingTaps& taps,
                                  const std::vector<float>& pixels);

/// The length of a row of `stamp_normals`.
Index normal_length(Index functions);

/// A row for each stamp: its packed normal matrix, with the goal last. The stamp has a sky level of
/// its own, which is eliminated. They are computed on the CPU if `context` is null.
Image<double> stamp_normals(const Job& job, gpu::Context* context, const Pairing& pairing,
                            const Basis& basis, std::span<const Stamp> stamps);

/// Writes a float64 row for each stamp: the packed, weighted products of every two of the source
/// under each function of the basis, a constant, and the goal.
void stamp_products_on_gpu(const Job& job, gpu::Context& context, const Pairing& pairing,
                           const Basis& basis, std::span<const Stamp> stamps, Sink& products);

}  // namespace etendue::subtraction
