// What GeoTIFF's keys and GDAL's metadata say of lengths and values.
#pragma once

#include "etendue/description.hpp"

namespace etendue::io {

/// On the ground.
std::optional<PixelSize> geotiff_size(const Header& header);

/// A pixel is its sample * scale + offset.
struct GeoValues {
  bool is_scaled() const { return scale != 1 || offset != 0; }

  double scale = 1;
  double offset = 0;
  std::string unit = {};
};

/// Of the first band. `metadata` is the XML of GDAL's tag.
GeoValues geotiff_values(const Header& header, std::string_view metadata);

}  // namespace etendue::io
