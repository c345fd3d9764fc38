// How far noise alone moves the response, at each place and scale of a frame or a volume.
//
// A map gives the noise of a pixel. A sample of the image says what that makes of each scale's
// response, which depends on how the noise is blurred, and how long its tail is.
#pragma once

#include <span>
#include <vector>

#include "blobs/noise/noise_map.hpp"
#include "blobs/peaks.hpp"

namespace etendue::spots {

class Noise {
 public:
  /// To report only how strong blobs are, a smaller sample will do.
  enum class Use { threshold, report };

  /// Of one frame of `image`, or of all the planes of a volume, which `map` is of too. The scales
  /// must outlive it.
  Noise(const Job& job, const engine::Input& image, NoiseMap map, PixelType stored, Rows planes,
        std::span<const Scale> scales, Use use);

  /// Where lone pixels were the end of the noise's own tail, those that fell side by side are left.
  /// This lengthens the tail again, to that of the image before it was patched.
  void allow_for_clumps(const Job& job, const engine::Input& unpatched, Rows planes);

  /// False if the image shows no noise, so that its rounding stands for it.
  bool measured() const { return measured_; }

  /// Whether many lone pixels, far above the noise of the rest, set the threshold.
  bool is_ruled_by_hot_pixels() const;

  const NoiseMap& map() const { return map_; }

  /// Whether neighbouring pixels share noise, along x, y and z.
  std::array<bool, 3> blurred() const { return blurred_; }

  /// The threshold far from the edges, for a response of this sign.
  Level level(Index scale, double snr, double sign) const;

  /// For a blob whose pixels have this noise: the response that it needs, and the inverse of that.
  double threshold(const Blob& blob, double pixel_noise, double snr) const;
  double snr(const Blob& blob, double pixel_noise) const;

 private:
  double edge_gain(const Blob& blob) const;
  double tail(Index scale, double sign) const;

  std::span<const Scale> scales_;
  Shape shape_;
  NoiseMap map_;
  bool measured_ = false;
  std::array<bool, 3> blurred_ = {};
  std::vector<double> gains_;  // The response's standard deviation, over the map's value.
  double least_ = 0;           // In the same unit, the lowest threshold.
  double tail_ = 0;            // The length of a pixel's tail, signed by the side that has it.
};

}  // namespace etendue::spots
