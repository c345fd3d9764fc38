#include "align/warp.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/math.hpp"

namespace etendue::alignment {
namespace {

double sinc(double t) {
  return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t);
}

// Plain Lanczos weights do not quite sum to one, and move a star by up to a hundredth of a pixel,
// which a bright star's residual shows. A multiple of the window and of its first moment mends
// both.
std::array<double, kTaps> balanced_lanczos(double place) {
  std::array<double, kTaps> weights{};
  std::array<double, kTaps> window{};
  std::array<double, 3> moments{};
  double sum_error = 1;
  double centre_error = 0;
  const auto offset = [&](int tap) { return tap - 3 - place; };
  for (int tap = 0; tap < kTaps; ++tap) {
    const double t = offset(tap);
    window[tap] = sinc(t / 4);
    weights[tap] = sinc(t) * window[tap];
    sum_error -= weights[tap];
    centre_error -= weights[tap] * t;
    moments = {moments[0] + window[tap], moments[1] + window[tap] * t,
               moments[2] + window[tap] * t * t};
  }
  const double determinant = moments[0] * moments[2] - moments[1] * moments[1];
  const double level = (sum_error * moments[2] - centre_error * moments[1]) / determinant;
  const double slope = (centre_error * moments[0] - sum_error * moments[1]) / determinant;
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] += (level + slope * offset(tap)) * window[tap];
  return weights;
}

// `corners` are top left, top right, bottom left and bottom right.
Cell make_cell(const std::array<Point, 4>& corners) {
  const auto [a, b, c, d] = corners;
  const Point origin{std::floor(a.x), std::floor(a.y)};
  const Point per_i{(b.x - a.x) / kCell, (b.y - a.y) / kCell};
  const Point per_j{(c.x - a.x) / kCell, (c.y - a.y) / kCell};
  const Point per_ij{(a.x + d.x - b.x - c.x) / (kCell * kCell),
                     (a.y + d.y - b.y - c.y) / (kCell * kCell)};
  const auto f = [](double value) { return static_cast<float>(value); };
  return {static_cast<std::int32_t>(origin.x),
          static_cast<std::int32_t>(origin.y),
          f(a.x - origin.x),
          f(per_i.x),
          f(per_j.x),
          f(per_ij.x),
          f(a.y - origin.y),
          f(per_i.y),
          f(per_j.y),
          f(per_ij.y),
          f(std::abs(Jacobian{{per_i.x + per_ij.x * kCell / 2, per_i.y + per_ij.y * kCell / 2},
                              {per_j.x + per_ij.x * kCell / 2, per_j.y + per_ij.y * kCell / 2}}
                         .determinant()))};
}

}  // namespace

Warp make_warp(const PixelMap& map, Index width, Rows rows, const Shape& reference, int binning) {
  Warp warp{ceil_div(width, kCell), {}, {}};
  const Index bands = ceil_div(rows.count, kCell);
  std::vector<Point> nodes;
  for (Index j = 0; j <= bands; ++j) {
    for (Index i = 0; i <= warp.columns; ++i) {
      nodes.push_back(
          {static_cast<double>(i * kCell), static_cast<double>(rows.first + j * kCell)});
    }
  }
  map(nodes);
  for (Point& node : nodes) node = {(node.x + 0.5) / binning - 0.5, (node.y + 0.5) / binning - 0.5};

  Index top = reference.height;
  Index bottom = 0;
  for (Index j = 0; j < bands; ++j) {
    for (Index i = 0; i < warp.columns; ++i) {
      const Point* node = &nodes[j * (warp.columns + 1) + i];
      const std::array corners = {node[0], node[1], node[warp.columns + 1], node[warp.columns + 2]};
      const auto [left, right] =
          std::minmax({corners[0].x, corners[1].x, corners[2].x, corners[3].x});
      const auto [low, high] =
          std::minmax({corners[0].y, corners[1].y, corners[2].y, corners[3].y});
      const bool finite = std::all_of(corners.begin(), corners.end(),
                                      [](Point p) { return std::abs(p.x) + std::abs(p.y) < 1e9; });
      if (!finite || right < 0 || high < 0 || left > static_cast<double>(reference.width) ||
          low > static_cast<double>(reference.height)) {
        warp.cells.emplace_back().gain = std::numeric_limits<float>::quiet_NaN();
        continue;
      }
      warp.cells.push_back(make_cell(corners));
      top = std::min(top, static_cast<Index>(low));
      bottom = std::max(bottom, static_cast<Index>(high) + 1);
    }
  }
  if (top < bottom) warp.needed = Rows{top, bottom - top}.grown(kTaps, reference.height);
  for (Cell& cell : warp.cells) cell.origin_y -= static_cast<std::int32_t>(warp.needed.first);
  return warp;
}

Jacobian jacobian_at(const PixelMap& map, Point point) {
  std::array<Point, 3> probes = {point, {point.x + 1, point.y}, {point.x, point.y + 1}};
  map(probes);
  return {{probes[1].x - probes[0].x, probes[1].y - probes[0].y},
          {probes[2].x - probes[0].x, probes[2].y - probes[0].y}};
}

const std::vector<float>& lanczos_weights() {
  static const std::vector<float> table = [] {
    std::vector<float> weights;
    for (int phase = 0; phase <= kPhases; ++phase) {
      for (const double weight : balanced_lanczos(static_cast<double>(phase) / kPhases)) {
        weights.push_back(static_cast<float>(weight));
      }
    }
    return weights;
  }();
  return table;
}

}  // namespace etendue::alignment
