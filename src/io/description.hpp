// What readers and writers need to fill in and to store a Description.
#pragma once

#include <array>

#include "etendue/description.hpp"

namespace etendue::io {

/// The cards that list `frame_keys`, `frame_angles`, `frame_times` and `frame_exposures`.
inline constexpr std::array<std::string_view, 4> kFrameCards = {"FRMKEYS", "FRMANGLE", "FRMTIME",
                                                                "FRMEXPOS"};

/// Cards for a frame whose coordinates are not evenly spaced, and for frames that a camera dropped.
inline constexpr std::string_view kUnevenCard = "UNEVEN";
inline constexpr std::string_view kDroppedCard = "NDROPPED";

/// As `Axis::name` has it: "t" for "Time", and the like. Other words are left alone.
std::string axis_name(std::string_view word);

/// In FITS's spelling, as "um" for "micron". Empty for "pixel", which is none.
std::string physical_unit(std::string_view unit);

/// Empty unless that standard unit is a length.
std::optional<double> metres_in(std::string_view unit);

/// Empty unless it is a time.
std::optional<double> seconds_in(std::string_view unit);

/// How many entries those lists have. A scan that is cropped to one row keeps one for each frame.
Index listed_frames(const Axes& axes);

/// Says from where the image's angles count or, given nothing, that it holds none.
void set_angles(Header& header, const std::optional<AngleConvention>& angles);

/// Whether the header has cards that name an axis or give its step, other than a WCS.
bool has_axis_cards(const Header& header);

/// The header without the cards that were written for other axes, or another number of frames.
Header fitted_to(const Axes& axes, Header header);

/// Erases the cards that say what pixel values mean, for a result that has other units.
void forget_unit(Header& header);

/// Erases those by which netCDF packs values and marks missing ones.
void forget_packing(Header& header);

/// Erases gain, saturation and zero point, for pixels that have been scaled.
void forget_calibration(Header& header);

}  // namespace etendue::io
