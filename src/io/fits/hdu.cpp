#include "io/fits/hdu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "core/pixels.hpp"
#include "core/text.hpp"
#include "io/card.hpp"

namespace etendue::io {

FitsHdu::FitsHdu(const File& contents, fs::path name, int number, Index offset)
    : index(number), header_start(offset), file_name_(std::move(name)) {
  read_cards(contents, offset);
  const Axes stored = read_axes("NAXIS");
  const bool groups =
      index == 0 && !stored.empty() && stored.back() == 0 && cards.text("GROUPS") == "T";
  double values = stored.empty() ? 0 : 1;
  for (const Index length : std::span(stored).first(stored.size() - (groups ? 1 : 0))) {
    values = std::min(values * static_cast<double>(length), 0x1p53);
  }
  if (index > 0 || groups) {
    values += static_cast<double>(count("PCOUNT", 0x1p53, 0));
    values *= static_cast<double>(count("GCOUNT", 0x1p53, 1));
  }
  data_bytes = static_cast<Index>(std::min(values, 0x1p53)) * size_of(stored_type("BITPIX"));

  const std::string kind = index == 0 ? "IMAGE" : upper_case(cards.text("XTENSION").value_or(""));
  tiled = kind == "BINTABLE" && cards.text("ZIMAGE") == "T";
  if (tiled || kind == "IMAGE") axes = tiled ? read_axes("ZNAXIS") : stored;
  if (std::count(axes.begin(), axes.end(), 0) > 0) axes.clear();
}

void FitsHdu::read_cards(const File& contents, Index offset) {
  constexpr Index kMaxBlocks = 10000;  // Of 36 cards each.
  std::string block(kFitsBlockBytes, ' ');
  for (data_start = offset; data_start < offset + kMaxBlocks * kFitsBlockBytes;) {
    if (contents.size() - data_start < kFitsBlockBytes) fail("the file is truncated");
    contents.read(data_start, block.data(), kFitsBlockBytes);
    data_start += kFitsBlockBytes;
    std::replace(block.begin(), block.end(), '\0', ' ');
    for (std::size_t at = 0; at < block.size(); at += kCardLength) {
      const std::string_view card = std::string_view(block).substr(at, kCardLength);
      if (card.starts_with("END     ")) return;
      if (!trim(card).empty()) append_repaired(cards, card);
    }
  }
  fail("its header has no END within the limit of 360000 cards");
}

Axes FitsHdu::read_axes(const std::string& stem) const {
  Axes lengths;
  for (Index i = count(stem, 999); i > 0; --i) {
    lengths.push_back(count(stem + std::to_string(i), 0x1p53));
  }
  return lengths;
}

std::optional<FitsHdu> FitsHdu::next(const File& contents) const {
  if (contents.size() - data_start < data_bytes) fail("the file is truncated");
  const Index start = data_start + round_up(data_bytes, kFitsBlockBytes);
  if (!contents.has_at(start, "X")) return std::nullopt;
  return FitsHdu(contents, file_name_, index + 1, start);
}

std::string FitsHdu::name() const {
  return cards.text("EXTNAME").value_or(index == 0 ? "PRIMARY" : "");
}

bool FitsHdu::is_called(const std::string& wanted) const {
  const std::string own = upper_case(name());
  return wanted == std::to_string(index) || upper_case(wanted) == own ||
         upper_case(wanted) == own + ',' + cards.text("EXTVER").value_or("1");
}

Index FitsHdu::count(const std::string& keyword, double most,
                     std::optional<double> otherwise) const {
  const auto value = cards.contains(keyword) ? cards.number(keyword) : otherwise;
  if (!value || *value < 0 || *value > most || *value != std::floor(*value)) fail_on(keyword);
  return static_cast<Index>(*value);
}

PixelType FitsHdu::stored_type(std::string_view keyword) const {
  using enum PixelType;
  for (const PixelType type : {uint8, int16, int32, int64, float32, float64}) {
    if (cards.number(keyword) == size_of(type) * (is_float(type) ? -8 : 8)) return type;
  }
  fail_on(keyword);
}

void FitsHdu::fail(std::string_view cause) const {
  throw file_error("read", file_name_, cause);
}

void FitsHdu::fail_on(std::string_view keyword) const {
  fail(fmt::format("it is not valid FITS ({} is missing or impossible)", keyword));
}

}  // namespace etendue::io
