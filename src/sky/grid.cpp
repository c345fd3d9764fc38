#include "sky/grid.hpp"

#include <fmt/format.h>

#include <array>

#include "etendue/error.hpp"
#include "sky/distortions.hpp"
#include "sky/sphere.hpp"
#include "sky/transform.hpp"

namespace etendue::sky {
namespace {

// A Jacobian comes from central differences. The step is short against the curvature of the sky
// for pixels of degrees, and long against rounding for pixels of milliarcseconds.
constexpr double kDifferenceStep = 1.0 / 32;

constexpr double kNegligibleLookup = 0.01;  // Pixels.

// "RA" of "RA---TAN".
std::string coordinate_of(const std::string& type) {
  return type.substr(0, std::min<std::size_t>(type.find('-'), 4));
}

bool are_longitude_and_latitude(const std::string& first, const std::string& second) {
  if (first == "RA") return second == "DEC";
  if (first.size() != 4) return false;
  if (first.ends_with("LON")) return second == first.substr(0, 1) + "LAT";
  return first.ends_with("LN") && second == first.substr(0, 2) + "LT";
}

std::span<double> numbers_of(std::span<Point> points) {
  static_assert(sizeof(Point) == 2 * sizeof(double));
  return {reinterpret_cast<double*>(points.data()), 2 * points.size()};
}

void swap_coordinates(std::span<Point> points) {
  for (Point& point : points) std::swap(point.x, point.y);
}

// The pixel that `distorted` takes to `target`, if it moves pixels little against their distance.
template <class Distorted>
Point undistorted(Point target, const Distorted& distorted) {
  constexpr int kMostSteps = 50;
  constexpr double kCloseEnough = 1e-9;  // Pixels.
  Point pixel = target;
  for (int step = 0; step < kMostSteps; ++step) {
    const Point found = distorted(pixel);
    if (std::hypot(target.x - found.x, target.y - found.y) < kCloseEnough) return pixel;
    pixel = {pixel.x + target.x - found.x, pixel.y + target.y - found.y};
  }
  return {NAN, NAN};
}

// The grid with right ascension and declination for its world coordinates.
std::optional<Grid> equatorial_grid(const Header& header) {
  const std::optional<Grid> grid = Grid::on_sky(header);
  const std::optional<Frame> frame = grid ? grid->frame() : std::nullopt;
  if (!grid || !frame) return std::nullopt;
  if (frame->equatorial()) return *grid;
  return frame->converts_to({}) ? std::optional(grid->in({})) : std::nullopt;
}

}  // namespace

struct Grid::Model {
  Model(const Header& header, WcsCards cards)
      : types{cards.text("CTYPE1"), cards.text("CTYPE2")},
        units{cards.text("CUNIT1"), cards.text("CUNIT2")},
        transform(prepared(header, std::move(cards))) {}

  // Fills in the members before `transform`.
  WcsCards prepared(const Header& header, WcsCards cards) {
    if (cards.is_plate()) types = {"RA---TAN", "DEC--TAN"};
    const std::array names = {coordinate_of(types[0]), coordinate_of(types[1])};
    swapped = are_longitude_and_latitude(names[1], names[0]);
    if (swapped || are_longitude_and_latitude(names[0], names[1])) {
      frame = Frame::of(names.at(swapped ? 1 : 0), header);
      tables = take_lookup_tables(header, cards);
      settle_distortions(cards, swapped ? 1 : 2);
    } else {
      cards.make_linear();
    }
    return cards;
  }

  bool has_tables() const {
    return tables.detector[0] || tables.detector[1] || tables.optics[0] || tables.optics[1];
  }

  Point by_polynomial(Point pixel) const {
    transform.distort(numbers_of({&pixel, 1}));
    return pixel;
  }

  Point by_all_distortions(Point pixel) const {
    const Point first = shift_by(tables.detector, pixel);
    pixel = {pixel.x + first.x, pixel.y + first.y};
    const Point bent = by_polynomial(pixel);
    const Point second = shift_by(tables.optics, pixel);
    return {bent.x + second.x, bent.y + second.y};
  }

  // wcslib knows only the polynomial, so it gets the pixel which that alone takes to the same
  // place.
  Point for_wcslib(Point pixel) const {
    return undistorted(by_all_distortions(pixel), [&](Point p) { return by_polynomial(p); });
  }

  Point from_wcslib(Point pixel) const {
    return undistorted(by_polynomial(pixel), [&](Point p) { return by_all_distortions(p); });
  }

  std::array<std::string, 2> types;
  std::array<std::string, 2> units;
  bool swapped = false;  // The latitude comes first.
  std::optional<Frame> frame;
  LookupTables tables;
  Transform transform;
};

std::optional<Grid> Grid::of(const Header& header) {
  WcsCards cards(header, 1, 2);
  if (!cards.has_scale()) return std::nullopt;
  Grid grid;
  grid.model_ = std::make_shared<const Model>(header, std::move(cards));
  grid.frame_ = grid.model_->frame;
  return grid;
}

std::optional<Grid> Grid::on_sky(const Header& header) {
  const std::optional<Grid> grid = of(header);
  return grid && grid->frame_ ? grid : std::nullopt;
}

Grid Grid::in(const Frame& frame) const {
  if (!model_->frame) throw DataError("the WCS is not celestial");
  convert({}, *model_->frame, frame);
  Grid grid = *this;
  grid.frame_ = frame;
  return grid;
}

void Grid::to_world(std::span<Point> pixels) const {
  if (model_->has_tables()) {
    for (Point& pixel : pixels) pixel = model_->for_wcslib(pixel);
  }
  model_->transform.to_world(numbers_of(pixels));
  if (model_->swapped) swap_coordinates(pixels);
  if (model_->frame && frame_) convert(pixels, *model_->frame, *frame_);
}

void Grid::to_pixels(std::span<Point> places) const {
  if (model_->frame && frame_) convert(places, *frame_, *model_->frame);
  if (model_->swapped) swap_coordinates(places);
  model_->transform.to_pixels(numbers_of(places));
  if (!model_->has_tables()) return;
  for (Point& pixel : places) pixel = model_->from_wcslib(pixel);
}

std::vector<Jacobian> Grid::jacobians(std::span<const Point> pixels) const {
  constexpr double h = kDifferenceStep;
  std::vector<Point> around;
  around.reserve(5 * pixels.size());
  for (const auto [x, y] : pixels) {
    around.insert(around.end(), {{x, y}, {x - h, y}, {x + h, y}, {x, y - h}, {x, y + h}});
  }
  to_world(around);
  const auto slope = [&](Point centre, Point from, Point to) {
    const Point change = frame_ ? east_and_north(direction_of(to) - direction_of(from), centre)
                                : Point{to.x - from.x, to.y - from.y};
    return Point{change.x / (2 * h), change.y / (2 * h)};
  };
  std::vector<Jacobian> result;
  result.reserve(pixels.size());
  for (std::size_t i = 0; i < around.size(); i += 5) {
    const Point* at = &around[i];
    result.push_back({slope(at[0], at[1], at[2]), slope(at[0], at[3], at[4])});
  }
  return result;
}

Point Grid::reference_pixel() const {
  return {model_->transform.reference_pixel(0), model_->transform.reference_pixel(1)};
}

const std::string& Grid::type(int axis) const {
  return model_->types.at(axis);
}

const std::string& Grid::unit(int axis) const {
  return model_->units.at(axis);
}

const LookupTables& Grid::lookup_tables() const {
  return model_->tables;
}

void Grid::warn_of_lookup_tables(std::string_view subject, const Warn& warn) const {
  const double pixels = model_->tables.lacking;
  if (pixels < kNegligibleLookup || !warn) return;
  warn(
      fmt::format("{} leave out the distortion in the WCS's lookup tables, {}, which are not with "
                  "the header",
                  subject,
                  std::isfinite(pixels) ? fmt::format("of up to {:.2g} pixels", pixels)
                                        : "whose size the header does not give"));
}

PixelMap map_between(const Header& from, const Header& to, const Warn& warn) {
  try {
    const auto first = Grid::on_sky(from);
    const auto second = first ? Grid::on_sky(to) : std::nullopt;
    if (!first || !second) return {};
    const Grid converted = first->in(second->frame().value_or(Frame{}));
    (first->lookup_tables().lacking > second->lookup_tables().lacking ? *first : *second)
        .warn_of_lookup_tables("the aligned pixels", warn);
    return [converted, second = *second](std::span<Point> points) {
      converted.to_world(points);
      second.to_pixels(points);
    };
  } catch (const DataError& error) {
    if (warn) warn(fmt::format("aligning by the stars alone, as {}", error.what()));
  }
  return {};
}

std::optional<Frame> ra_dec_frame(const Header& header) {
  try {
    const auto grid = equatorial_grid(header);
    return grid ? grid->frame() : std::nullopt;
  } catch (const DataError&) {
    return std::nullopt;
  }
}

PixelMap map_to_ra_dec(const Header& header, const Warn& warn) {
  try {
    const auto grid = equatorial_grid(header);
    if (!grid) return {};
    grid->warn_of_lookup_tables("the catalogue's ra and dec", warn);
    if (const auto& frame = grid->frame(); frame && !frame->is_j2000() && warn) {
      warn(fmt::format("the catalogue's ra and dec are in the image's frame, {}", frame->name()));
    }
    return [grid = *grid](std::span<Point> points) { grid.to_world(points); };
  } catch (const DataError& error) {
    if (warn) warn(fmt::format("the catalogue has no ra and dec, as {}", error.what()));
  }
  return {};
}

}  // namespace etendue::sky
