// What the tests need to compare world coordinates with astropy's.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "binding.hpp"
#include "sky/geometry.hpp"
#include "sky/grid.hpp"
#include "text.hpp"

namespace etendue::python {
namespace {

using CardList = std::vector<std::string>;
using PointList = std::vector<std::array<double, 2>>;

// They are joined, so the last may be all of a header that has extensions.
Header header_of_list(const CardList& cards) {
  return header_from(std::accumulate(cards.begin(), cards.end(), std::string()));
}

sky::Grid grid_of(const Header& header) {
  const auto grid = sky::Grid::of(header);
  if (!grid) throw DataError("the header has no grid");
  return *grid;
}

PointList moved_points(const PointList& given, const PixelMap& move) {
  std::vector<Point> points;
  for (const auto [x, y] : given) points.push_back({x, y});
  move(points);
  PointList result;
  for (const auto [x, y] : points) result.push_back({x, y});
  return result;
}

const Registration kSky([](nb::module_& module) {
  module.def("sky_to_world", [](const CardList& cards, const PointList& pixels) {
    const Header header = header_of_list(cards);
    const nb::gil_scoped_release released;
    return moved_points(pixels, [&](auto points) { grid_of(header).to_world(points); });
  });
  module.def("sky_to_pixels", [](const CardList& cards, const PointList& places) {
    return moved_points(places,
                        [&](auto points) { grid_of(header_of_list(cards)).to_pixels(points); });
  });
  module.def("sky_jacobian", [](const CardList& cards, double x, double y) {
    const auto [along_x, along_y] = grid_of(header_of_list(cards)).jacobian({x, y});
    return PointList{{along_x.x, along_y.x}, {along_x.y, along_y.y}};
  });
  module.def("sky_map", [](const CardList& from, const CardList& to, const PointList& pixels) {
    CardList warnings;
    const PixelMap map = sky::map_between(header_of_list(from), header_of_list(to),
                                          [&](const auto& text) { warnings.push_back(text); });
    return std::pair(map ? moved_points(pixels, map) : PointList{}, warnings);
  });
  module.def("sky_difference", [](const CardList& one, const CardList& two, Index side) {
    return sky::grid_difference(header_of_list(one), header_of_list(two), {side, side});
  });
});

}  // namespace
}  // namespace etendue::python
