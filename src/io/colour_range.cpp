#include "io/colour_range.hpp"

#include <algorithm>
#include <cmath>

#include "io/tiff_page.hpp"

namespace etendue::io {

std::optional<double> white_of_colour_picture(const fs::path& path) {
  constexpr Index kPngBitDepth = 24;  // Its place in the first chunk.
  const File file(path);
  std::string start(kPngBitDepth + 1, '\0');
  file.read(0, start.data(), std::min(std::ssize(start), file.size()));
  if (start.starts_with("\xff\xd8\xff")) return 255;
  if (start.starts_with("\x89PNG")) return start.back() == 16 ? 65535 : 255;
  if (!start.starts_with("II") && !start.starts_with("MM")) return std::nullopt;
  const TiffPage page = TiffCursor(file).layout();
  if (page.colour == TiffPage::Colour::grey || page.format != SAMPLEFORMAT_UINT)
    return std::nullopt;
  return page.colour == TiffPage::Colour::palette ? 65535 : std::exp2(page.bits) - 1;
}

}  // namespace etendue::io
