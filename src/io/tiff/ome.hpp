// What the OME-XML in a TIFF's description says of its pages.
#pragma once

#include <string_view>
#include <vector>

#include "etendue/io.hpp"

namespace etendue::io {

/// What one file has of an image.
struct OmeImage {
  Axes stack;                ///< Its times, slices and channels, less those of length 1.
  std::vector<Index> pages;  ///< Of the file, in that order. Empty if they make no such stack.
  Index spare_pages = 0;     ///< Those of a last time, slice or channel that was not finished.
  std::vector<Axis> axes;    ///< Those of `stack`, a page's samples, y and x.
};

/// The file that a description is from. A page holds `samples` channels.
struct OmeFile {
  std::string name;
  Index pages = 1;
  Index samples = 1;
  bool may_trim = false;  ///< An unfinished last time, slice or channel may be left out.
};

bool is_ome(std::string_view description);

/// Those that have planes in the file. Empty if `description` is not OME-XML.
std::vector<OmeImage> ome_images(std::string_view description, const OmeFile& file);

/// An image of a file that is being written.
struct OmePart {
  std::string name;
  std::vector<Axis> axes;
  PixelType type = PixelType::uint8;
};

/// The description of a file that has their pages in turn. Empty if OME cannot hold one of them.
std::string ome_xml(const std::vector<OmePart>& parts);

}  // namespace etendue::io
