// The axis along which the frames of a cube run.
#pragma once

#include <string>
#include <string_view>

#include "etendue/io.hpp"

namespace etendue::sky {

/// A linear scale for the frames of a cube.
struct ChannelAxis {
  std::string type = "CHANNEL";
  std::string unit;
  double first = 0;  ///< At frame 0.
  double step = 1;
  std::string rest_frame{};  ///< As SPECSYS names it, such as "LSRK". Empty if it is not known.
};

/// A frequency with a rest frequency becomes a radio velocity, as does any other axis that is
/// linear only in frequency. Frames are just counted if they have no WCS, if no linear scale fits
/// it, or if they run over several axes.
ChannelAxis channel_axis(const ImageFile& cube);

/// The same scale in km/s, if it is in m/s.
ChannelAxis in_kilometres(const ChannelAxis& scale);

/// Writes the cards that make `scale` the WCS of `axis`, which is 1 or 2. Its frame of rest goes in
/// RESTSYS1 or RESTSYS2, and in SPECSYS too unless those differ.
void set_axis(Header& header, int axis, const ChannelAxis& scale, std::string_view comment);

/// Restates a cube's WCS, for frames that are each the mean of `bin` of its own, from `first` on.
void rebin_channel_axis(const ImageFile& cube, Index first, Index bin, Header& header);

/// Erases the WCS of every axis after the second, for a map that is made from a cube.
void drop_channel_axes(Header& header);

}  // namespace etendue::sky
