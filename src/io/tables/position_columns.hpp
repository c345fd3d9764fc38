// Which columns of a list of positions hold what, from their headings.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sky/frame.hpp"

namespace etendue::io {

/// In lower case, without what is in brackets, and with letters and digits alone.
std::string plain_heading(std::string_view heading);

struct PositionColumns {
  using Pair = std::array<std::size_t, 2>;

  /// `headings` has one for each column.
  static PositionColumns of(std::span<const std::string> headings);

  bool usable() const { return pixels || on_sky; }
  bool starts_with_pixels() const { return pixels == Pair{0, 1}; }

  std::optional<Pair> pixels;       ///< Where x and y are.
  std::optional<Pair> on_sky;       ///< The longitude and the latitude.
  std::optional<sky::Frame> frame;  ///< If the headings of those name one.
  double origin = 0;                ///< SExtractor and IRAF count pixels from 1.
  bool angular = false;             ///< The unit of x or y.
};

}  // namespace etendue::io
