// What white is in a colour picture. Its luminance is read as floats, whose type does not say.
#pragma once

#include <optional>

#include "io/file.hpp"

namespace etendue::io {

/// For a file that `open_image` reads as floats: the luminance of white if it is a PNG, JPEG or
/// TIFF picture with integer colours, and otherwise nothing.
std::optional<double> white_of_colour_picture(const fs::path& path);

}  // namespace etendue::io
