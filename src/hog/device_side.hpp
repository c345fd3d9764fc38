// An input's pixels on the GPU.
#pragma once

#include <optional>
#include <tuple>

#include "gpu/queue.hpp"
#include "hog/engine.hpp"

namespace etendue::gradients {

/// The kernels work on whole squares of this many pixels each way.
inline constexpr Index kPatch = 8;

/// One strip of some channels of one side, on the device. It stays there for as long as passes
/// ask for the same one, so Monte Carlo on data that fit moves them once.
class DeviceSide {
 public:
  static Index bytes(const Plan& plan, int side, Index channels, Index rows) {
    const Side& input = plan.sides.at(side);
    const Index frames = input.frames_held(channels) + (input.noisy() ? channels : 0);
    return frames * (rows + 2 * plan.radius + kPatch) * plan.pitch() * 4;
  }

  DeviceSide(gpu::Queue& queue, const Plan& plan, int side, Index channels, Index rows)
      : queue_(queue), plan_(plan), number_(side), side_(plan.sides.at(side)) {
    // The last patch of a tile may reach below the strip; what it finds there is not used.
    const auto allocate = [&](Index frames) {
      const Index all_rows = frames * (rows + 2 * plan.radius) + kPatch;
      return queue.allocate<float>(frames > 0 ? all_rows * plan.pitch() : 0);
    };
    for (int role = 0; role < kRoles; ++role) {
      layers_.at(role) = allocate(side_.layers.at(role).frames(channels));
    }
    if (!side_.noisy()) return;
    noisy_ = allocate(channels);
    columns_ = queue.upload(plan.columns);
    rows_ = queue.upload(plan.rows);
  }

  void load(const Variant& variant, Rows rows) {
    const Key key{variant.channels.first, rows.first, variant.flip};
    if (key != loaded_) {
      for (const Role role : {kPixels, kVectorY, kMask, kNoise, kWeights}) {
        if (!side_.has(role)) continue;
        const Slab slab(plan_, side_, role, variant.channels, rows, variant.flip);
        queue_.upload_rows(layers_.at(role), slab, 0, {0, slab.shape().height}, PixelType::float32);
      }
      loaded_ = key;
      padded_rows_ = rows.count + 2 * plan_.radius;
      copy_ = -1;
    }
    if (variant.copy >= 0 && variant.copy != copy_) add_noise(variant, rows);
    copy_ = variant.copy;
  }

  const gpu::Buffer& operator[](Role role) const {
    return role == kPixels && copy_ >= 0 ? noisy_ : layers_.at(role);
  }

  // From one channel of a layer to the next.
  Index stride(Role role) const {
    return side_.layers.at(role).per_channel() ? padded_rows_ * plan_.pitch() : 0;
  }

 private:
  using Key = std::tuple<Index, Index, Flip>;

  void add_noise(const Variant& variant, Rows rows) {
    queue_.launch({"hog/kernels/noise.cl"}, "add_noise",
                  {{padded_rows_, variant.channels.count}, {128}},
                  {{"pixels", layers_[kPixels]},
                   {"noisy", noisy_},
                   {"stride", stride(kPixels)},
                   {"pitch", plan_.pitch()},
                   {"columns", columns_},
                   {"rows", rows_},
                   {"top", rows.first},
                   {"width", plan_.width},
                   {"seed", plan_.options.seed},
                   {"stream", noise_stream(number_, variant.copy)},
                   {"first_frame", side_.frame(variant.channels.first)},
                   {"frame_step", side_.channels.step},
                   {"level", side_.noise},
                   {"levels", layers_[kNoise]},
                   {"level_stride", stride(kNoise)}});
  }

  gpu::Queue& queue_;
  const Plan& plan_;
  int number_;
  const Side& side_;
  std::array<gpu::Buffer, kRoles> layers_;
  gpu::Buffer noisy_;
  gpu::Buffer columns_;
  gpu::Buffer rows_;
  std::optional<Key> loaded_;
  Index padded_rows_ = 0;
  Index copy_ = -1;
};

}  // namespace etendue::gradients
