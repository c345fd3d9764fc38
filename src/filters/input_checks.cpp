#include "filters/input_checks.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "filters/missing/rule.hpp"

namespace etendue::filters {

bool looks_like_degrees(const Source& angles) {
  constexpr Index kEnoughAngles = 64;
  const Shape shape = angles.shape();
  std::vector<double> row(shape.width);
  Index large = 0;
  Index count = 0;
  for (const Index y : judged_rows(shape.height)) {
    if (count >= kEnoughAngles) break;
    // A cube's outer channels are often blank.
    angles.read(shape.frames / 2, y, View<double>{row.data(), shape.width, 1});
    for (const double angle : row) {
      if (!std::isfinite(angle) || angle == 0 || std::abs(angle) > 360) continue;  // Fill values.
      large += std::abs(angle) > 2 * std::numbers::pi ? 1 : 0;
      ++count;
    }
  }
  return 2 * large > count;
}

}  // namespace etendue::filters
