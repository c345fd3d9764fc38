// Where the pixels of a frame lie, on the sky or on linear axes. docs/sky.md lists what is read.
#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "etendue/align.hpp"
#include "etendue/header.hpp"
#include "sky/frame.hpp"
#include "sky/lookup_tables.hpp"

namespace etendue::sky {

using Warn = std::function<void(const std::string&)>;

/// What a step of one pixel along x, and one along y, covers. On the sky each is in degrees of arc
/// towards the east (x) and the north (y) of that pixel. NaN off the sky.
struct Jacobian {
  Point along_x;
  Point along_y;

  double width() const { return std::hypot(along_x.x, along_x.y); }
  double height() const { return std::hypot(along_y.x, along_y.y); }

  /// A pixel's area; negative if east is to the left of north, as the sky is usually shown.
  double determinant() const { return along_x.x * along_y.y - along_y.x * along_x.y; }

  /// The step in pixels that covers `offset`.
  Point solve(Point offset) const {
    return {(along_y.y * offset.x - along_y.x * offset.y) / determinant(),
            (along_x.x * offset.y - along_x.y * offset.x) / determinant()};
  }
};

/// The world coordinates of a header's first two axes. Positions are converted in place, and become
/// NaN where there is no answer. Pixels count from 0. On the sky, x is the longitude and y the
/// latitude, in degrees, whichever axis comes first; on linear axes they are in the header's units.
/// Copies are cheap, and several threads may use one.
class Grid {
 public:
  /// Empty if the header gives those axes no scale. Throws `DataError` if its WCS is unusable.
  static std::optional<Grid> of(const Header& header);

  /// The same, but empty too unless the axes are a longitude and a latitude.
  static std::optional<Grid> on_sky(const Header& header);

  /// Empty for linear axes.
  const std::optional<Frame>& frame() const { return frame_; }

  /// This grid with its world coordinates, and so its north, in another frame. Throws `DataError`
  /// if they cannot be converted.
  Grid in(const Frame& frame) const;

  void to_world(std::span<Point> pixels) const;
  void to_pixels(std::span<Point> places) const;

  /// Of the whole WCS: matrix, distortion, projection and the turn to the pole.
  std::vector<Jacobian> jacobians(std::span<const Point> pixels) const;
  Jacobian jacobian(Point pixel) const { return jacobians({&pixel, 1}).front(); }

  Point reference_pixel() const;

  /// CTYPE and CUNIT of axis 0 or 1, in standard spelling.
  const std::string& type(int axis) const;
  const std::string& unit(int axis) const;

  const LookupTables& lookup_tables() const;

  /// Tells `warn` of those that the header lacks. `subject` is plural, as in "the aligned pixels".
  void warn_of_lookup_tables(std::string_view subject, const Warn& warn) const;

 private:
  struct Model;

  std::shared_ptr<const Model> model_;
  std::optional<Frame> frame_;
};

/// From pixels of one image to pixels of another, across frames. Empty unless both are on the sky;
/// if a WCS is unusable or its frame cannot be converted, `warn` is told too.
PixelMap map_between(const Header& from, const Header& to, const Warn& warn);

/// What ra and dec mean for an image when nothing else is said: its own frame if that is
/// equatorial, and ICRS if it is galactic. Empty if it has no usable WCS in either.
std::optional<Frame> ra_dec_frame(const Header& header);

/// From pixels to right ascension and declination in that frame. Empty if there is none. `warn` is
/// told of an unusable WCS, and of a frame that is not J2000's.
PixelMap map_to_ra_dec(const Header& header, const Warn& warn);

}  // namespace etendue::sky
