// Spots in images and volumes. docs/blobs.md gives the definitions.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "etendue/execution.hpp"
#include "etendue/image.hpp"
#include "etendue/missing.hpp"
#include "etendue/stream.hpp"

namespace etendue {

enum class BlobMethod {
  log,        ///< Peaks of the scale-normalised Laplacian of Gaussian (Lindeberg 1998).
  curvature,  ///< Those where the smoothed surface is a cap, and not a ridge or an edge.
};

enum class BlobPolarity { bright, dark, both };

/// Which of two overlapping blobs stays.
enum class BlobKeep { larger, stronger };

struct BlobOptions {
  double min_sigma = 1;  ///< Pixels, along x.
  double max_sigma = 50;

  /// By default 10 with a threshold. Without one, three to an octave and spaced by equal ratios.
  std::optional<int> num_sigma;
  bool log_scale = false;  ///< Space the scales by equal ratios.

  /// With neither threshold, a blob must be `snr` times the noise about it, and round enough.
  std::optional<double> threshold;
  std::optional<double> threshold_rel;  ///< A fraction of the frame's strongest response.
  double snr = 5.5;

  double overlap = 0.5;          ///< The part of the smaller disc that two blobs may share.
  std::optional<BlobKeep> keep;  ///< By default `larger` with a threshold, `stronger` without.
  int exclude_border = 0;        ///< Pixels.
  BlobMethod method = BlobMethod::log;
  BlobPolarity polarity = BlobPolarity::bright;

  /// The pixel value that counts as 1. By default an integer type's largest, and 1 for floats.
  std::optional<double> full_scale;

  std::optional<double> missing = {};  ///< See missing.hpp.
  int fill = kDefaultFill;

  bool volume = false;  ///< The frames are the planes of one volume.

  /// Sigma along the other axes over that along x: y for an image; z, or y and z, for a volume.
  std::vector<double> aspect = {};
  std::vector<double> max_aspect = {};  ///< The same at `max_sigma`, if it differs there.

  bool fit = false;  ///< Fit a Gaussian to each blob, which also sets its refined values.

  /// The fit leaves out pixels from this value on. By default an integer type's largest.
  std::optional<double> saturation = {};
};

struct Blob {
  Index x = 0;
  Index y = 0;
  double sigma = 0;     ///< One of the scales. The blob's radius is about sqrt(2) times this.
  double response = 0;  ///< About half the peak of a Gaussian spot; negative for a dark blob.
  double x_refined = 0;
  double y_refined = 0;
  double sigma_refined = 0;  ///< The width of the Gaussian spot that the blob stands for.
  double snr = 0;            ///< As rare in the noise about it as so many sigma of a Gaussian.
  Index z = 0;
  double z_refined = 0;
  double sigma_y = 0;  ///< Of the scale.
  double sigma_z = 0;  ///< 0 unless it lies in a volume.
  Index scale = 0;     ///< Its place among `blob_scales`.
};

/// A Gaussian on a plane of background, in pixel values. The errors are standard ones.
struct BlobFit {
  static constexpr int kFailed = 1;      ///< The values are NaN, and the blob's own are kept.
  static constexpr int kIncomplete = 2;  ///< An edge or missing pixels cut its window.
  static constexpr int kSaturated = 4;
  static constexpr int kBlended = 8;  ///< Neighbours were fitted too, and taken off.

  double flux = 0;  ///< The sum above the background; negative for a dark blob.
  double flux_err = 0;
  double background = 0;
  double background_err = 0;
  double x_err = 0;
  double y_err = 0;
  double sigma_err = 0;
  double z_err = 0;
  double sigma_z_refined = 0;
  double sigma_z_err = 0;
  Index flags = 0;
};

/// What was found in one frame, or in the volume. Valid during the call only.
struct BlobFrame {
  Index frame = 0;
  std::span<const Blob> blobs;         ///< Strongest first.
  std::span<const double> thresholds;  ///< At each scale; if automatic, for the typical noise.
  std::span<const BlobFit> fits = {};  ///< One for each blob, with the option `fit`.
};

struct BlobSummary {
  Index count = 0;
  Index candidates = 0;  ///< Before overlapping ones were pruned.
  Device device;         ///< Where the work ran.
};

/// The sigma of each scale, along x.
std::vector<double> blob_scales(const BlobOptions& options);

/// Searches each frame of `image`, or all as a volume. `found` is called in order, on the calling
/// thread.
BlobSummary blobs(const Source& image, const std::function<void(const BlobFrame&)>& found,
                  const BlobOptions& options = {}, const Execution& execution = {});

/// The blobs of an image in memory, strongest first.
std::vector<Blob> blobs(ConstAnyView image, const BlobOptions& options = {},
                        const Execution& execution = {});

}  // namespace etendue
