// From the peaks of scale space to the candidates of a frame or a volume. Every back end shares
// this.
#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "blobs/noise/noise.hpp"
#include "blobs/refine.hpp"

namespace etendue::spots {

/// Whether candidates are judged by the principal curvatures of the smoothed image.
inline bool tests_shape(const BlobOptions& options) {
  return options.method == BlobMethod::curvature || has_automatic_threshold(options);
}

/// Gathers candidates, from any thread. Levels and responses are in pixel values.
class Sieve {
 public:
  /// It goes by `noise` if there is one, and else by `threshold`. `shape` has a volume's planes, or
  /// one frame. More than `most` candidates are a `DataError`.
  Sieve(const BlobOptions& options, std::span<const Scale> scales, Shape shape, double threshold,
        const Noise* noise, Index most);

  /// What the levels of a rule follow. Null if they are fixed.
  const NoiseMap* noise_map() const { return noise_ ? &noise_->map() : nullptr; }

  /// A relative threshold makes the levels rise as stronger peaks come in.
  PeakRule rule(Index scale) const;

  /// Where the noise is typical.
  double level(Index scale) const;

  /// The peaks' (0, 0) is this pixel of the frame. Each has a form, if shapes are tested.
  void add(Index left, Index top, std::span<const Peak> peaks, std::span<const Form> forms);

  /// The same for many peaks of whole rows, on the job's threads.
  void add(const Job& job, Index top, std::span<const Peak> peaks, std::span<const Form> forms);

  /// The candidates, in no order.
  std::vector<Blob> finish();

 private:
  Level level_for_search(Index scale) const;
  std::optional<Blob> judge(Blob blob, const Peak& peak, const Form& form) const;
  std::optional<double> weaker_part(const Blob& blob, const Peak& peak, const Form& form,
                                    const Offsets& offsets) const;
  std::vector<Blob> candidates_among(Index left, Index top, std::span<const Peak> peaks,
                                     std::span<const Form> forms) const;
  void keep(std::span<const Blob> passed);
  bool within(const Blob& blob, Index border) const;
  void drop_relatively_weak();

  const BlobOptions& options_;
  std::span<const Scale> scales_;
  Shape shape_;
  double threshold_;
  const Noise* noise_;
  Index most_;
  std::atomic<double> strongest_ = 0;
  std::mutex mutex_;
  std::vector<Blob> blobs_;
};

}  // namespace etendue::spots
