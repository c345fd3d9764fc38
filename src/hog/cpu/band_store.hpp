// An input's pixels in the CPU's buffers.
#pragma once

#include <stdexcept>

#include "engine/padding.hpp"
#include "hog/cpu/noise_simd.hpp"
#include "hog/cpu/tiles_simd.hpp"
#include "hog/passes.hpp"

namespace etendue::gradients {

/// A worker's buffers, cut from one allocation. That gets huge pages where separate ones would
/// not, and faulting in small pages costs a small job as much as its arithmetic.
class Arena {
 public:
  explicit Arena(Index bytes) : floats_(bytes / 4, 1) {}

  View<float> take(Index width, Index height) {
    const View<float> part{floats_.data() + used_, width, height};
    used_ += width * height;
    if (used_ > floats_.size()) throw std::logic_error("hog's buffers exceed their estimate");
    return part;
  }

 private:
  Image<float> floats_;
  Index used_ = 0;
};

/// One band of some channels of one side.
class BandStore {
 public:
  static Index bytes(const Plan& plan, int side, Index channels, Index rows) {
    Index all_rows = 0;
    for (const Layer& layer : plan.sides.at(side).layers) {
      all_rows += rows_of_layer(plan, layer.frames(channels), rows);
    }
    return all_rows * plan.pitch() * 4;
  }

  BandStore(const Setup& setup, int side, Index channels, Index rows, Arena& arena)
      : plan_(setup.plan),
        number_(side),
        side_(plan_.sides.at(side)),
        rows_(rows + 2 * Index{plan_.radius}) {
    for (const Role role : kAllRoles) {
      const Index frames = side_.layers.at(role).frames(channels);
      inputs_.at(role) = setup.input(side, role);
      layers_.at(role) = arena.take(plan_.pitch(), rows_of_layer(plan_, frames, rows));
    }
  }

  // The layers that serve every channel. They come first, as the noise map may be one.
  void load_shared(const Variant& variant, Rows rows) {
    for (const Role role : {kMask, kNoise, kWeights}) {
      if (!side_.layers.at(role).per_channel()) load(role, variant, 0, rows);
    }
  }

  // `index` counts from the variant's first channel.
  void load_channel(const Variant& variant, Index index, Rows rows) {
    for (const Role role : kAllRoles) {
      if (role <= kVectorY || side_.layers.at(role).per_channel()) load(role, variant, index, rows);
    }
    if (variant.copy < 0) return;
    NoiseRow noise{
        static_cast<std::uint32_t>(plan_.options.seed), noise_stream(number_, variant.copy),
        static_cast<std::uint32_t>(side_.frame(variant.channels.first + index)), 0, side_.noise};
    for (Index y = 0; y < rows.count + 2 * plan_.radius; ++y) {
      const Index shown = plan_.rows[rows.first + y];
      if (shown < 0) continue;
      noise.first_pixel = static_cast<std::uint32_t>(shown * plan_.width);
      if (side_.has(kNoise)) noise.levels = layers_[kNoise].row(top(kNoise, index) + y);
      add_noise(noise, plan_.columns, layers_[kPixels].row(top(kPixels, index) + y));
    }
  }

  // From `row` of the band down.
  BandPixels pixels(Index index, Index row = 0) const {
    BandPixels band{{}, side_.threshold};
    for (const Role role : {kPixels, kVectorY, kMask, kWeights}) {
      if (side_.has(role)) band.layers.at(role) = layers_.at(role).row(top(role, index) + row);
    }
    return band;
  }

  // The pixels that the filters read for a tile that starts at `row` of the band.
  View<const float> under(const Tile& tile, Index index, Index row) const {
    const Index halo = 2 * Index{plan_.radius};
    return layers_[kPixels]
        .rows(top(kPixels, index) + row, tile.height + halo)
        .columns(tile.x, tile.width + halo);
  }

 private:
  static Index rows_of_layer(const Plan& plan, Index frames, Index rows) {
    return frames == 0 ? 0 : frames * (rows + 2 * Index{plan.radius}) + kRowsAtOnce;
  }

  Index top(Role role, Index index) const {
    return side_.layers.at(role).per_channel() ? index * rows_ : 0;
  }

  void load(Role role, const Variant& variant, Index index, Rows rows) {
    if (!side_.has(role) || (role == kNoise && variant.copy < 0)) return;
    const engine::Input& input = inputs_.at(role);
    const Index frame = side_.layers.at(role).per_channel() ? variant.channels.first + index : 0;
    const Rows around = input.around(rows);
    engine::PaddedRows(input, {frame, 1}, around)
        .read(0, 0, layers_.at(role).rows(top(role, index), around.count));
  }

  const Plan& plan_;
  int number_;
  const Side& side_;
  Index rows_;
  std::array<engine::Input, kRoles> inputs_;
  std::array<View<float>, kRoles> layers_;
};

}  // namespace etendue::gradients
