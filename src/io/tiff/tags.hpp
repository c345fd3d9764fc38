// Where TIFF's metadata lies in a Header, and the conventions of ImageDescription.
#pragma once

#include <tiff.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "etendue/image.hpp"

namespace etendue::io {

struct TiffText {
  std::uint16_t tag;
  std::string_view keyword;
};

inline constexpr std::array<TiffText, 10> kTiffTexts = {{{TIFFTAG_DOCUMENTNAME, "DOCNAME"},
                                                         {TIFFTAG_IMAGEDESCRIPTION, "DESCRIP"},
                                                         {TIFFTAG_MAKE, "MAKE"},
                                                         {TIFFTAG_MODEL, "MODEL"},
                                                         {TIFFTAG_SOFTWARE, "SOFTWARE"},
                                                         {TIFFTAG_DATETIME, "TIFFDATE"},
                                                         {TIFFTAG_ARTIST, "ARTIST"},
                                                         {TIFFTAG_HOSTCOMPUTER, "HOSTCOMP"},
                                                         {TIFFTAG_COPYRIGHT, "COPYRGHT"},
                                                         {34737, "GEOTEXT"}}};

/// GeoTIFF's lists of numbers, which put an image on the map. A card holds one as text.
struct TiffList {
  std::uint16_t tag;
  std::string_view keyword;
  TIFFDataType type;
};

inline constexpr std::array<TiffList, 5> kTiffLists = {{{33550, "GEOSCALE", TIFF_DOUBLE},
                                                        {33922, "GEOTIES", TIFF_DOUBLE},
                                                        {34264, "GEOTRANS", TIFF_DOUBLE},
                                                        {34735, "GEOKEYS", TIFF_SHORT},
                                                        {34736, "GEOREALS", TIFF_DOUBLE}}};

/// GDAL's tags for its XML, and for the value that marks a missing pixel, as text.
inline constexpr std::uint16_t kGdalMetadataTag = 42112;
inline constexpr std::uint16_t kNoDataTag = 42113;

/// MetaMorph's STK files have an entry here for each frame.
inline constexpr std::uint16_t kMetaMorphPlanesTag = 33629;

/// The values of RESUNIT, for ResolutionUnit 1, 2 and 3.
inline constexpr std::array<std::string_view, 3> kResolutionUnits = {"none", "inch", "cm"};

/// Beamlines log their motors as text in tags from here up. The keyword is as in TAG65010.
inline constexpr std::uint32_t kFirstPrivateTag = 65000;

/// The first page of each image that Etendue writes has its whole header here, a card to a line,
/// after `kCardsTitle`.
inline constexpr std::uint16_t kCardsTag = 65432;
inline constexpr std::string_view kCardsTitle = "FITS cards\n";

/// How tifffile's description of an array starts.
inline constexpr std::string_view kShapeOpening = "{\"shape\": [";

}  // namespace etendue::io
