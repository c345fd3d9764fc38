// A TIFF page's tags as text and as cards.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "io/tiff/page.hpp"

namespace etendue::io {

std::string TiffCursor::text(std::uint32_t tag) const {
  const TIFFField* known = TIFFFindField(tiff_.get(), tag, TIFF_ANY);
  if (!known || TIFFFieldDataType(known) != TIFF_ASCII) return {};
  const char* text = nullptr;
  std::uint32_t count = 0;
  if (!TIFFFieldPassCount(known)) {
    return TIFFGetField(tiff_.get(), tag, &text) && text ? text : "";
  }
  if (!TIFFGetField(tiff_.get(), tag, &count, &text) || !text) return {};
  return {text, strnlen(text, count)};
}

std::string TiffCursor::numbers(const TiffList& list) const {
  const TIFFField* known = TIFFFindField(tiff_.get(), list.tag, list.type);
  const void* values = nullptr;
  std::uint32_t count = 0;
  if (!known || !TIFFFieldPassCount(known) ||
      !TIFFGetField(tiff_.get(), list.tag, &count, &values) || !values)
    return {};
  std::string text;
  for (std::uint32_t i = 0; i < count; ++i) {
    text +=
        fmt::format("{} ", list.type == TIFF_SHORT ? static_cast<const std::uint16_t*>(values)[i]
                                                   : static_cast<const double*>(values)[i]);
  }
  return text;
}

Index TiffCursor::length_of(std::uint32_t tag) const {
  const TIFFField* known = TIFFFindField(tiff_.get(), tag, TIFF_ANY);
  const void* values = nullptr;
  std::uint32_t count = 0;
  if (known && TIFFFieldPassCount(known)) TIFFGetField(tiff_.get(), tag, &count, &values);
  return count;
}

Header TiffCursor::metadata() const {
  Header header;
  if (const std::string cards = text(kCardsTag); cards.starts_with(kCardsTitle)) {
    for (const auto card : split(std::string_view(cards).substr(kCardsTitle.size()), '\n')) {
      if (!card.empty()) header.append(card);
    }
    return header;
  }
  for (const auto& [tag, keyword] : kTiffTexts) {
    if (const std::string value = text(tag); !value.empty()) header.set(keyword, value);
  }
  for (const TiffList& list : kTiffLists) {
    if (const std::string value = numbers(list); !value.empty()) header.set(list.keyword, value);
  }
  if (const float across = field(TIFFTAG_XRESOLUTION, 0.0F); across > 0) {
    const int unit = field<std::uint16_t>(TIFFTAG_RESOLUTIONUNIT, RESUNIT_INCH);
    header.set("XRESOL", double{across}, "Pixels in a RESUNIT");
    header.set("YRESOL", double{field(TIFFTAG_YRESOLUTION, across)});
    header.set("RESUNIT", std::string(kResolutionUnits.at(std::clamp(unit, 1, 3) - 1)));
  }
  if (const Index turn = field<std::uint16_t>(TIFFTAG_ORIENTATION, 1); turn != 1) {
    header.set("TIFFORNT", turn, "TIFF Orientation, not applied");
  }
  for (int i = 0; i < TIFFGetTagListCount(tiff_.get()); ++i) {
    const std::uint32_t tag = TIFFGetTagListEntry(tiff_.get(), i);
    const std::string value = tag >= kFirstPrivateTag ? text(tag) : "";
    if (!value.empty()) header.set(fmt::format("TAG{}", tag), value);
    // areaDetector gives each of a frame's attributes a tag.
    const std::vector<std::string_view> words = split(value, ':');
    if (words.size() != 2 || words[0] != "ExposureTime") continue;
    if (const auto time = parse_number<double>(words[1]); time > 0 && std::isfinite(*time)) {
      header.set("EXPTIME", *time, "Exposure in seconds");
    }
  }
  return header;
}

}  // namespace etendue::io
