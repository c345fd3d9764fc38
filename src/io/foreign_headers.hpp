// Headers for images that come from other libraries, and not from our own readers.
#pragma once

#include <optional>
#include <span>

#include "etendue/description.hpp"

namespace etendue::io {

/// An axis as xarray labels it.
struct AxisLabel {
  std::string name;
  Index length = 1;
  std::optional<double> first;  ///< Its first coordinate, if it has any that are numbers.
  double step = 1;
  std::string unit;
};

/// The axes come slowest first. `unit` and `white` are as in a `Description`.
Header header_of_labels(std::span<const AxisLabel> axes, const std::string& unit,
                        std::optional<double> white);

}  // namespace etendue::io
