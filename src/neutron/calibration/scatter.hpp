// Scattered light, from what reaches the detector behind opaque dots: Boillat et al. (2018), and
// Carminati et al. (2019).
#pragma once

#include <array>

#include "neutron/dose.hpp"

namespace etendue::neutron {

/// The pixels of each dot, as y * width + x, in order.
using Dots = std::vector<std::vector<Index>>;

/// The connected parts of what is not zero in a mask.
Dots find_dots(const Source& mask);

/// The quadratic surface that best fits the dots' medians in a frame that has lost its dark.
class ScatterSurface final : public Source {
 public:
  /// Throws `DataError` if the dots do not determine one, or are not dark.
  ScatterSurface(const Source& frame, const Dots& dots);

  Shape shape() const override { return shape_; }
  PixelType type() const override { return PixelType::float32; }
  void read(Index frame, Index first_row, AnyView rows) const override;

 private:
  static constexpr Index kTerms = 6;

  std::array<double, kTerms> terms_at(double x, double y) const;

  Shape shape_;
  std::vector<double> weights_;
};

}  // namespace etendue::neutron
