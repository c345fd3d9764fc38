#include "filters/resampling/warp.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/math.hpp"
#include "filters/lanczos.hpp"

namespace etendue::filters {
namespace {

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
          f(std::abs(sky::Jacobian{{per_i.x + per_ij.x * kCell / 2, per_i.y + per_ij.y * kCell / 2},
                                   {per_j.x + per_ij.x * kCell / 2, per_j.y + per_ij.y * kCell / 2}}
                         .determinant()))};
}

// Returns the rows of the reference that the cells' centres of interpolation span.
Rows make_cells(std::span<const Point> nodes, const Shape& reference, Binning binning,
                std::span<Cell> cells) {
  const auto binned = [binning](Point node) { return Point{binning(node.x), binning(node.y)}; };
  Index top = reference.height;
  Index bottom = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::size_t below = i + cells.size() + 1;
    const std::array corners = {binned(nodes[i]), binned(nodes[i + 1]), binned(nodes[below]),
                                binned(nodes[below + 1])};
    const auto [left, right] =
        std::minmax({corners[0].x, corners[1].x, corners[2].x, corners[3].x});
    const auto [low, high] = std::minmax({corners[0].y, corners[1].y, corners[2].y, corners[3].y});
    const bool finite = std::all_of(corners.begin(), corners.end(),
                                    [](Point p) { return std::abs(p.x) + std::abs(p.y) < 1e9; });
    if (!finite || right < 0 || high < 0 || left > static_cast<double>(reference.width) ||
        low > static_cast<double>(reference.height)) {
      (cells[i] = {}).gain = std::numeric_limits<float>::quiet_NaN();
      continue;
    }
    cells[i] = make_cell(corners);
    top = std::min(top, static_cast<Index>(low));
    bottom = std::max(bottom, static_cast<Index>(high) + 1);
  }
  return {top, bottom - top};
}

}  // namespace

Warp make_warp(const Job& job, const PixelMap& map, Index width, Rows rows, const Shape& reference,
               Binning binning) {
  const Index columns = ceil_div(width, kCell);
  const Index bands = ceil_div(rows.count, kCell);
  std::vector<Point> nodes((bands + 1) * (columns + 1));
  // Of a caller's own map, nothing says that threads may share it.
  job.parallel_for(bands + 1, map.target<ThreadSafeMap>() ? job.threads() : 1, [&](Index j, int) {
    const std::span row(&nodes[j * (columns + 1)], columns + 1);
    for (Index i = 0; i <= columns; ++i) {
      row[i] = {static_cast<double>(i * kCell), static_cast<double>(rows.first + j * kCell)};
    }
    map(row);
  });

  Warp warp{{columns, bands}, {}};
  std::vector<Rows> spans(bands);
  job.parallel_for(bands, [&](Index j, int) {
    spans[j] = make_cells(std::span(nodes).subspan(j * (columns + 1)), reference, binning,
                          std::span(warp.cells.row(j), columns));
  });
  Index top = reference.height;
  Index bottom = 0;
  for (const Rows span : spans) {
    top = std::min(top, span.first);
    bottom = std::max(bottom, span.end());
  }
  if (top < bottom) {
    warp.needed = Rows{top, bottom - top}.grown(kLanczosTaps, reference.height);
  }
  return warp;
}

sky::Jacobian jacobian_at(const PixelMap& map, Point point) {
  std::array<Point, 3> probes = {point, {point.x + 1, point.y}, {point.x, point.y + 1}};
  map(probes);
  return {{probes[1].x - probes[0].x, probes[1].y - probes[0].y},
          {probes[2].x - probes[0].x, probes[2].y - probes[0].y}};
}

Coverage coverage_of(const PixelMap& map, const Shape& from, const Shape& to) {
  constexpr int kSide = kCoverageSide;
  const auto spread = [](int i, Index size) {
    return (i + 0.5) / kSide * static_cast<double>(size) - 0.5;
  };
  std::vector<Point> probes(kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i) {
    probes[i] = {spread(i % kSide, from.width), spread(i / kSide, from.height)};
  }
  map(probes);
  Coverage inside;
  for (std::size_t i = 0; i < probes.size(); ++i) inside[i] = is_inside(probes[i], to);
  return inside;
}

// Newton's method, from the middle of the frame.
std::vector<Point> mapped_back(const PixelMap& map, const Shape& from,
                               std::span<const Point> targets) {
  constexpr int kMostSteps = 12;
  constexpr double kCloseEnough = 1e-5;
  const auto solve = [&](Point target) -> Point {
    Point place{static_cast<double>(from.width) / 2, static_cast<double>(from.height) / 2};
    for (int step = 0; step < kMostSteps && std::isfinite(place.x + place.y); ++step) {
      Point reached = place;
      map({&reached, 1});
      const Point miss{target.x - reached.x, target.y - reached.y};
      if (std::hypot(miss.x, miss.y) < kCloseEnough) return place;
      const Point change = jacobian_at(map, place).solve(miss);
      place = {place.x + change.x, place.y + change.y};
    }
    return {NAN, NAN};
  };
  std::vector<Point> places(targets.size());
  std::ranges::transform(targets, places.begin(), solve);
  return places;
}

}  // namespace etendue::filters
