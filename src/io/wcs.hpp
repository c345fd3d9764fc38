// The little that commands need to know of a header's world coordinates, read from its cards.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "etendue/io.hpp"

namespace etendue::io {

/// A length given in pixels ("4.5") or as an angle ("90arcsec", "1.5 arcmin", "0.1deg"), in
/// pixels. An angle needs a celestial WCS with square pixels. `name` is for messages.
double length_in_pixels(std::string_view name, std::string_view text, const Header& header);

/// Whether the header gives its first two axes a scale.
bool has_grid(const Header& header);

/// How the grids of two frames of this shape differ, as a clause for a message. Empty if they
/// agree to a tenth of a pixel, or if either header has no grid.
std::optional<std::string> grid_difference(const Header& first, const Header& second,
                                           const Shape& shape);

/// False if a celestial WCS says that north is not along +y, or east not along -x.
bool north_is_up_and_east_left(const Header& header);

/// A pixel's height over its width, if the WCS or the resolution puts that over 1% from 1.
std::optional<double> oblong_pixels(const Header& header);

/// A linear scale for the frames of a cube.
struct ChannelAxis {
  std::string type = "CHANNEL";
  std::string unit;
  double first = 0;  ///< At frame 0.
  double step = 1;
};

/// A frequency with a rest frequency becomes a radio velocity. Frames are just counted if they
/// have no WCS, if it is logarithmic or a table, or if they run over several axes.
ChannelAxis channel_axis(const ImageFile& cube);

/// Writes the cards that make `scale` the WCS of `axis`, which counts from 1.
void set_axis(Header& header, int axis, const ChannelAxis& scale, std::string_view comment);

/// Erases the WCS of every axis after the second, for a map that is made from a cube.
void drop_channel_axes(Header& header);

}  // namespace etendue::io
