// Lists of places in an image or on the sky, as people save or type them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "etendue/subtract.hpp"
#include "sky/frame.hpp"

namespace etendue::io {

/// Each is empty or has a point for every row, and at least one is not empty.
struct PositionList {
  std::vector<Point> pixels;        ///< Zero-based.
  std::vector<Point> sky;           ///< Longitude and latitude, in degrees.
  std::string sky_problem;          ///< Why `sky` is empty, if the list means to give it.
  std::optional<sky::Frame> frame;  ///< Of `sky`, if its headings name one.

  struct Column {
    std::string heading;
    std::vector<double> values = {};  ///< NaN for what is no number.
  };
  std::vector<Column> columns;  ///< All of them, if they are kept.
};

enum class OtherColumns { ignored, kept };

/// docs/subtract.md says what is read. Throws `DataError`, naming the line, for anything else.
PositionList parse_positions(std::string_view text, OtherColumns others = OtherColumns::ignored);

}  // namespace etendue::io
