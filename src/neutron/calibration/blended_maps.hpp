// Maps that lie between those of a calibration.
#pragma once

#include "neutron/calibration/held_maps.hpp"

namespace etendue::neutron {

/// Each frame is a weighted sum of a source's.
class BlendedMaps final : public Source {
 public:
  using Weights = std::vector<std::pair<Index, float>>;

  BlendedMaps(const Source& maps, std::vector<Weights> blends)
      : maps_(maps), blends_(std::move(blends)) {}

  Shape shape() const override {
    return {maps_.shape().width, maps_.shape().height, std::ssize(blends_)};
  }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    RowReader reader(maps_, PixelType::float32);
    std::vector<float> sums;
    for_each_piece_in_turn(shape(), {first_row, rows.height}, [&](Rows piece) {
      sums.assign(piece.count * rows.width, 0);
      for (const auto& [map, weight] : blends_[frame]) {
        const auto values = reader.read(map, piece).as<const float>();
        for (Index y = 0; y < piece.count; ++y) {
          float* sum = &sums[y * rows.width];
          const float* row = values.row(y);
          for (Index x = 0; x < rows.width; ++x) sum[x] += weight * row[x];
        }
      }
      convert(View<const float>{sums.data(), rows.width, piece.count},
              rows.rows(piece.first - first_row, piece.count));
    });
  }

 private:
  const Source& maps_;
  std::vector<Weights> blends_;
};

}  // namespace etendue::neutron
