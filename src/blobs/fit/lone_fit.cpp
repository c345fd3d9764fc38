#include "blobs/fit/lone_fit.hpp"

#include <cmath>

#include "blobs/options.hpp"

namespace etendue::spots {
namespace {

Offsets place_of(const Window& window, Index pixel) {
  Offsets place = {};
  for (int axis = 0; axis < 3; pixel /= window.extent[axis++].count)
    place[axis] =
        static_cast<double>(window.extent[axis].first + pixel % window.extent[axis].count);
  return place;
}

// A spot that is hardly wider than a pixel may make its own top lone.
bool is_top_of_point(const Offsets& pixel, const Spot& spot) {
  return spot.widths[0] < kScaleOfPixel && std::abs(pixel[0] - spot.place[0]) < 0.5 &&
         std::abs(pixel[1] - spot.place[1]) < 0.5;
}

std::vector<double> residuals_of(Window window, const Spot& fitted, const Offsets& origin) {
  window.subtract(fitted);
  for (Index i = 0; i < std::ssize(window.pixels); ++i) {
    window.pixels[i] -= fitted.background;
    const Offsets place = place_of(window, i);
    for (int axis = 0; axis < 3; ++axis)
      window.pixels[i] -= fitted.slopes[axis] * (place[axis] - origin[axis]);
  }
  return std::move(window.pixels);
}

}  // namespace

std::optional<FittedSpot> fit_among_lone_pixels(Window& window, const Spot& start,
                                                std::span<const Index> lone) {
  constexpr double kFarInScatter = 10;  // Amplified photons have a long tail, and are light.
  if (lone.empty()) return fit_spot(window, start);
  const Window whole = window;
  for (const Index i : lone) window.pixels[i] = NAN;
  const std::optional<FittedSpot> without = fit_spot(window, start);
  if (!without) return {};
  const std::vector<double> residuals = residuals_of(whole, without->values, start.place);
  double squares = 0;
  double count = 0;
  for (std::size_t i = 0; i < residuals.size(); ++i) {
    if (!std::isfinite(window.pixels[i])) continue;
    squares += residuals[i] * residuals[i];
    ++count;
  }
  bool has_more = false;
  for (const Index i : lone) {
    const bool is_near = std::abs(residuals[i]) < kFarInScatter * std::sqrt(squares / count);
    if (!is_near && !is_top_of_point(place_of(window, i), without->values)) continue;
    window.pixels[i] = whole.pixels[i];
    has_more = true;
  }
  return has_more ? fit_spot(window, start) : without;
}

}  // namespace etendue::spots
