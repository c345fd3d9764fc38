// An image in which lone pixels are replaced, frame by frame, as they are found.
#pragma once

#include <atomic>
#include <mutex>
#include <span>

#include "blobs/noise/lone_pixels.hpp"
#include "engine/checked_source.hpp"
#include "gpu/resident.hpp"

namespace etendue::spots {

/// Threads may patch it while others read other frames. An array on a GPU is copied there at the
/// first patch, or read through the host if there is no room for that.
class PatchedImage final : public engine::CheckedSource, public gpu::MaybeResident {
 public:
  struct Patch {
    Index place;  ///< In pixels from the start of the frame.
    double value;
  };

  PatchedImage(const Job& job, const Source& original);

  /// `pixels` are of these `planes`, and were measured less `level`. Throws `DataError` if they do
  /// not fit in memory.
  void patch(Rows planes, double level, std::vector<LonePixel> pixels);

  /// Those among these `places` of a frame, in order.
  std::span<const Patch> patches(Index frame, Rows places) const;

  /// These will not be read again.
  void forget(Rows frames);

  Shape shape() const override { return original_.shape(); }
  PixelType type() const override { return original_.type(); }
  void read(Index frame, Index first_row, AnyView rows) const override;
  std::optional<ConstAnyView> in_memory(Index frame) const override;
  const Source& unchecked() const override { return engine::unchecked(original_); }
  bool changes_ordinary_pixels() const override { return true; }
  std::optional<ConstAnyView> unchanged(Index frame, Rows rows, PixelType type) const override;
  const gpu::ResidentPixels* resident() const override { return on_gpu_; }

 private:
  void patch_on_gpu(const std::vector<Patch>& in_stack);

  const Job& job_;
  const Source& original_;
  std::vector<std::vector<Patch>> frames_;
  std::atomic<Index> count_ = 0;
  std::mutex copying_;
  std::optional<gpu::ResidentPixels> copy_;
  std::atomic<const gpu::ResidentPixels*> on_gpu_;
};

}  // namespace etendue::spots
