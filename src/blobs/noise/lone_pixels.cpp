#include "blobs/noise/lone_pixels.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "blobs/noise/noise_map.hpp"

namespace etendue::spots {
namespace {

// NOLINTBEGIN
namespace lone_rule {
using std::fabs, std::isnan;
// No NaN comes to these, which are then far faster than the library's.
float fmin(float a, float b) {
  return b < a ? b : a;
}
float fmax(float a, float b) {
  return b > a ? b : a;
}
#define FUNCTION inline
#define NAN_F NAN
#include "blobs/kernels/lone.cl"
#undef FUNCTION
#undef NAN_F
}  // namespace lone_rule
// NOLINTEND

Rows less_rim(Rows window, Index size) {
  const Index first = window.first == 0 ? 0 : window.first + 1;
  return {first, (window.end() >= size ? size : window.end() - 1) - first};
}

}  // namespace

void find_lone_pixels(View<const float> band, Rows columns, Rows rows, Index plane,
                      const Shape& shape, float noise, std::vector<LonePixel>& found) {
  const Rows across = less_rim(columns, shape.width);
  const Rows down = less_rim(rows, shape.height);
  std::array<std::uint32_t, kNoiseCell + 2> doubtful = {};
  doubtful.fill(~0U);
  screen_cell(band.data + columns.first, band.stride, LEAST_IN_NOISE * noise, LEAST_IN_RELIEF,
              &doubtful[1]);
  const std::uint32_t searched = ((1U << across.count) - 1) << (across.first - columns.first);
  for (Index y = down.first; y < down.end(); ++y) {
    for (std::uint32_t bits = doubtful[y - rows.first] & searched; bits != 0; bits &= bits - 1) {
      const Index x = columns.first + std::countr_zero(bits);
      std::array<float, 9> nine = {};
      for (Index i = 0; i < 9; ++i) {
        const Index u = x + i % 3 - 1;
        const Index v = y + i / 3 - 1;
        const bool inside = u >= 0 && u < shape.width && v >= 0 && v < shape.height;
        nine[i] = inside ? band.row(v - rows.first)[u] : NAN;
      }
      const float stand_in = lone_rule::stand_in_for(nine.data(), noise);
      if (std::isnan(stand_in)) continue;
      found.push_back({static_cast<std::int32_t>(plane), static_cast<std::int32_t>(y),
                       static_cast<std::int32_t>(x), stand_in});
    }
  }
}

}  // namespace etendue::spots
