// Units as headers and users spell them.
#pragma once

#include <numbers>
#include <optional>
#include <string>
#include <string_view>

namespace etendue::sky {

inline constexpr double kRadiansPerDegree = std::numbers::pi / 180;

/// The FITS standard's spelling of "Degrees", "KM/S", "ghz" and the like. Others are left alone.
std::string standard_unit(std::string_view unit);

/// Empty unless the unit is an angle.
std::optional<double> degrees_in(std::string_view unit);

/// Whether the unit is a temperature or is per solid angle, as "K km/s", "MJy/sr" and "Jy beam-1"
/// are.
bool is_surface_brightness(const std::string& unit);

}  // namespace etendue::sky
