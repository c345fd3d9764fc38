#include "blobs/fit/window.hpp"

#include <cmath>
#include <numbers>

namespace etendue::spots {

void make_profiles(const Window& window, const Spot& spot, const Offsets& origin,
                   Profiles& profiles) {
  constexpr double kPeakOfNormal = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  for (int axis = 0; axis < 3; ++axis) {
    const Rows extent = window.extent[axis];
    const double width = spot.widths[axis];
    profiles[axis].assign(extent.count, {1, 0, 0, 1, 0});
    Factors last{};
    for (Index i = 0; width > 0 && i <= extent.count; ++i) {
      const auto next = static_cast<double>(extent.first + i);
      const double edge = (next - 0.5 - spot.place[axis]) / width;
      const double density = kPeakOfNormal * std::exp(-edge * edge / 2) / width;
      const Factors below{std::erf(edge / std::numbers::sqrt2) / 2, -density, -density * edge};
      if (i > 0) {
        profiles[axis][i - 1] = {below[kShare] - last[kShare], below[kByPlace] - last[kByPlace],
                                 below[kByWidth] - last[kByWidth], 1, next - 1 - origin[axis]};
      }
      last = below;
    }
  }
}

void Window::subtract(const Spot& spot) {
  Profiles profiles;
  make_profiles(*this, spot, {}, profiles);
  double* pixel = pixels.data();
  for (const Factors& z : profiles[2]) {
    for (const Factors& y : profiles[1]) {
      const double in_row = spot.flux * z[kShare] * y[kShare];
      for (const Factors& x : profiles[0]) *pixel++ -= in_row * x[kShare];
    }
  }
}

std::array<double, 3> Window::roughness() const {
  std::array<double, 3> ratios = {};
  Index step = 1;
  for (int axis = 0; axis < 3; step *= extent[axis++].count) {
    double count = 0;
    double rises = 0;
    double rise_squares = 0;
    double bend_squares = 0;
    const Index line = step * extent[axis].count;
    for (Index start = 0; start < std::ssize(pixels); start += line) {
      for (Index i = start; i < start + line - 2 * step; ++i) {
        const double first = pixels[i + step] - pixels[i];
        const double second = pixels[i + 2 * step] - pixels[i + step];
        if (!std::isfinite(second - first)) continue;
        ++count;
        rises += (first + second) / 2;
        rise_squares += (first * first + second * second) / 2;
        bend_squares += (second - first) * (second - first);
      }
    }
    ratios[axis] = bend_squares / (rise_squares - rises * rises / count);
  }
  return ratios;
}

}  // namespace etendue::spots
