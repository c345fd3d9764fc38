#include "sky/geometry.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "core/text.hpp"
#include "etendue/error.hpp"
#include "sky/sphere.hpp"
#include "sky/transform.hpp"

namespace etendue::sky {
namespace {

constexpr double kSameGridPixels = 0.1;
constexpr int kSamplesPerSide = 9;
constexpr double kSquareTolerance = 0.01;
constexpr double kPolarAspect = 0.01;  // A thinner pixel is at the pole of a cylindrical map.
constexpr double kFar = std::numeric_limits<double>::infinity();

// For questions that a header with an unusable WCS simply does not answer.
std::optional<Grid> usable_grid(const Header& header) {
  try {
    return Grid::of(header);
  } catch (const DataError&) {
    return std::nullopt;
  }
}

// At the reference pixel, with both world axes in `unit`. Empty if they cannot be.
std::optional<Jacobian> reference_jacobian(const Grid& grid, const std::string& unit) {
  Jacobian steps = grid.jacobian(grid.reference_pixel());
  if (grid.frame()) return steps;
  const auto ratio = [&](int axis) {
    const std::string& own = grid.unit(axis);
    return own.empty() ? std::nullopt : unit_ratio(own, unit);
  };
  const auto x = ratio(0);
  const auto y = ratio(1);
  if (!x || !y) return std::nullopt;
  for (Point* step : {&steps.along_x, &steps.along_y}) *step = {step->x * *x, step->y * *y};
  return steps;
}

std::vector<Point> samples_of(const Shape& shape) {
  std::vector<Point> pixels;
  for (int row = 0; row < kSamplesPerSide; ++row) {
    for (int column = 0; column < kSamplesPerSide; ++column) {
      pixels.push_back({static_cast<double>(column * (shape.width - 1)) / (kSamplesPerSide - 1),
                        static_cast<double>(row * (shape.height - 1)) / (kSamplesPerSide - 1)});
    }
  }
  return pixels;
}

// How far from `pixel` the grid has `place`.
double pixels_from(const Grid& grid, Point place, Point pixel) {
  grid.to_pixels({&place, 1});
  const double apart = std::hypot(place.x - pixel.x, place.y - pixel.y);
  return std::isnan(apart) ? kFar : apart;
}

// Two places that are close on the sky may be far apart in pixels, across a map's seam or pole, and
// a place has no pixel just beyond a limb. So places are compared first.
double pixels_apart_on_sky(const Grid& one, const Grid& two, Point pixel) {
  Point a = pixel;
  Point b = pixel;
  one.to_world({&a, 1});
  two.to_world({&b, 1});
  if (std::isnan(a.x)) return std::isnan(b.x) ? 0 : pixels_from(one, b, pixel);
  if (std::isnan(b.x)) return pixels_from(two, a, pixel);
  const Jacobian steps = one.jacobian(pixel);
  // At the very edge of a projection, the other samples decide.
  if (std::isnan(steps.determinant())) return 0;
  const double least =
      separation(direction_of(a), direction_of(b)) / std::max(steps.width(), steps.height());
  const bool regular = std::min(steps.width(), steps.height()) >
                       kPolarAspect * std::max(steps.width(), steps.height());
  if (!regular) return least;
  const Point step = steps.solve(east_and_north(direction_of(b) - direction_of(a), a));
  return std::max(least, std::hypot(step.x, step.y));
}

// A unit that only one header states is taken to be both's.
std::optional<double> ratio_of_units(const Grid& from, const Grid& to, int axis) {
  if (from.unit(axis).empty() || to.unit(axis).empty()) return 1;
  return unit_ratio(from.unit(axis), to.unit(axis));
}

std::string clash(std::string_view what, std::string_view one, std::string_view two) {
  return fmt::format("{} is '{}' in one and '{}' in the other", what, one, two);
}

std::optional<std::string> kind_difference(const Grid& one, const Grid& two) {
  const auto& ours = one.frame();
  const auto& theirs = two.frame();
  if (ours && theirs) {
    if (ours->converts_to(*theirs)) return std::nullopt;
    return clash("the frame", ours->name(), theirs->name());
  }
  for (const int axis : {0, 1}) {
    const std::string& a = one.type(axis);
    const std::string& b = two.type(axis);
    // One may say less than the other, as "GLON" does than "GLON-CAR".
    if (a.starts_with(b) || b.starts_with(a)) continue;
    return clash(fmt::format("CTYPE{}", axis + 1), a, b);
  }
  if (ours || theirs) return "only one is on the sky";
  for (const int axis : {0, 1}) {
    if (ratio_of_units(two, one, axis)) continue;
    return clash(fmt::format("CUNIT{}", axis + 1), one.unit(axis), two.unit(axis));
  }
  return std::nullopt;
}

double pixels_apart(const Grid& one, const Grid& two, const Shape& shape) {
  double farthest = 0;
  if (const auto& frame = one.frame()) {
    const Grid converted = two.in(*frame);
    for (const Point pixel : samples_of(shape)) {
      farthest = std::max(farthest, pixels_apart_on_sky(one, converted, pixel));
    }
    return farthest;
  }
  const Point ratio = {ratio_of_units(two, one, 0).value_or(1),
                       ratio_of_units(two, one, 1).value_or(1)};
  for (const Point pixel : samples_of(shape)) {
    Point place = pixel;
    two.to_world({&place, 1});
    farthest = std::max(farthest, pixels_from(one, {place.x * ratio.x, place.y * ratio.y}, pixel));
  }
  return farthest;
}

std::optional<std::string> difference_of(const Grid& one, const Grid& two, const Shape& shape) {
  if (auto kind = kind_difference(one, two)) return kind;
  const double apart = pixels_apart(one, two, shape);
  if (apart > kSameGridPixels) {
    std::string clause =
        apart == kFar
            ? "their WCS cover different parts of the sky"
            : fmt::format("their WCS put the same pixel up to {:.3g} pixels apart", apart);
    const auto& ours = one.frame();
    const auto& theirs = two.frame();
    if (ours && theirs && *ours != *theirs) {
      clause += fmt::format(" (the frames are {} and {})", ours->name(), theirs->name());
    }
    return clause;
  }
  const LookupTables& ours = one.lookup_tables();
  const LookupTables& theirs = two.lookup_tables();
  if (ours.identity == theirs.identity ||
      apart + ours.lacking + theirs.lacking <= kSameGridPixels) {
    return std::nullopt;
  }
  return "their WCS have different lookup tables of distortion";
}

}  // namespace

Length Length::parse(std::string_view name, std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789.+-eE "), text.size());
  const auto number = parse_number<double>(text.substr(0, digits));
  const std::string_view unit = trim(text.substr(digits));
  if (number && (unit.empty() || unit == "px" || unit == "pix")) return {*number};
  const std::optional<double> degrees = degrees_in(unit);
  if (!number || !degrees) {
    throw ArgumentError(fmt::format(
        "{} must be pixels, as in 5, or an angle, as in 90arcsec, 1.5arcmin or 0.1deg, not '{}'",
        name, text));
  }
  return {*number * *degrees, true};
}

std::optional<Jacobian> typical_pixel(const Header& header, const Shape& shape) {
  const auto grid = usable_grid(header);
  if (!grid) return std::nullopt;
  std::optional<Jacobian> steps = reference_jacobian(*grid, "deg");
  if (steps && grid->frame() && shape.width > 0) {
    const Jacobian centre = grid->jacobian(
        {static_cast<double>(shape.width - 1) / 2, static_cast<double>(shape.height - 1) / 2});
    const double change =
        std::hypot(centre.along_x.x - steps->along_x.x, centre.along_x.y - steps->along_x.y) +
        std::hypot(centre.along_y.x - steps->along_y.x, centre.along_y.y - steps->along_y.y);
    if (side_of(centre) > 0 && !(change <= kSquareTolerance * side_of(centre))) steps = centre;
  }
  return steps && side_of(*steps) > 0 ? steps : std::nullopt;
}

double length_in_pixels(std::string_view name, std::string_view text, const Header& header,
                        const Shape& shape) {
  const Length length = Length::parse(name, text);
  if (!length.is_angle) return length.value;
  const std::optional<Jacobian> pixel = typical_pixel(header, shape);
  if (!pixel) {
    std::string why = "no header gives the pixels an angular size";
    try {
      Grid::of(header);
    } catch (const DataError& error) {
      why = error.what();
    }
    throw DataError(fmt::format("{} is an angle, but {}: give it in pixels", name, why));
  }
  // Rounded to what a Jacobian can tell, so that a whole number of pixels stays whole.
  const double pixels = length.value / side_of(*pixel);
  return parse_number<double>(fmt::format("{:.7g}", pixels)).value_or(pixels);
}

std::optional<Grid> usable_sky_grid(const Header& header, const Warn& warn,
                                    std::string_view consequence) {
  try {
    return Grid::on_sky(header);
  } catch (const DataError& error) {
    if (warn) warn(fmt::format("{}, {}", error.what(), consequence));
    return std::nullopt;
  }
}

bool has_grid(const Header& header) {
  return WcsCards(header, 1, 2).has_scale();
}

std::optional<std::string> grid_difference(const Header& first, const Header& second,
                                           const Shape& shape) {
  const WcsCards ours(first, 1, 2);
  if (!ours.has_scale()) return std::nullopt;
  const WcsCards theirs(second, 1, 2);
  if (ours == theirs && Frame::of("RA", first) == Frame::of("RA", second) &&
      first.extensions() == second.extensions()) {
    return std::nullopt;
  }
  try {
    const auto two = Grid::of(second);
    const auto one = two ? Grid::of(first) : std::nullopt;
    return one && two ? difference_of(*one, *two, shape) : std::nullopt;
  } catch (const DataError& error) {
    return fmt::format("their cards differ, and {}", error.what());
  }
}

std::optional<double> oblong_pixels(const Header& header) {
  double ratio = header.number("XRESOL").value_or(0) / header.number("YRESOL").value_or(0);
  const auto grid = usable_grid(header);
  if (const auto steps = grid ? reference_jacobian(*grid, grid->unit(0)) : std::nullopt) {
    ratio = steps->height() / steps->width();
  }
  const bool oblong = std::isfinite(ratio) && ratio > 0 && std::abs(ratio - 1) > kSquareTolerance;
  return oblong ? std::optional(ratio) : std::nullopt;
}

}  // namespace etendue::sky
