// TIFF output, uncompressed, a strip to a page. The pixels come first, each frame at a fixed
// place, so threads write straight to them. The directories follow at the end, by when it is
// known whether the file must be a BigTIFF.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <sstream>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/description.hpp"
#include "io/fits/lookup_tables.hpp"
#include "io/formats.hpp"
#include "io/raster.hpp"
#include "io/tiff/axes.hpp"
#include "io/tiff/imagej.hpp"
#include "io/tiff/tags.hpp"

namespace etendue::io {
namespace {

constexpr Index kTiffHeaderBytes = 16;
constexpr Index kLargestLong = std::numeric_limits<std::uint32_t>::max();

struct TiffEntry {
  TIFFDataType type = TIFF_NOTYPE;
  Index count = 0;
  std::string bytes;
};

using TiffDirectory = std::map<std::uint16_t, TiffEntry>;

std::string little_endian(Index value, Index size) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(size)};
}

TiffEntry number_entry(TIFFDataType type, Index value) {
  return {type, 1, little_endian(value, type == TIFF_SHORT ? 2 : type == TIFF_LONG ? 4 : 8)};
}

TiffEntry text_entry(const std::string& text) {
  return {TIFF_ASCII, std::ssize(text) + 1, text + '\0'};
}

TiffEntry list_entry(TIFFDataType type, const std::string& text) {
  TiffEntry entry{type, 0, {}};
  std::istringstream numbers(text);
  for (double number = 0; numbers >> number; ++entry.count) {
    entry.bytes += type == TIFF_SHORT ? little_endian(std::lround(number), 2)
                                      : little_endian(std::bit_cast<Index>(number), 8);
  }
  return entry;
}

// A power of two below the line keeps libtiff's float exactly.
TiffEntry rational_entry(double value) {
  value = std::clamp(value, 0x1p-31, 0x1p31);
  Index denominator = 1;
  while (value != std::floor(value) && value < 0x1p30 && denominator < Index{1} << 31) {
    value *= 2;
    denominator *= 2;
  }
  return {TIFF_RATIONAL, 1, little_endian(std::llround(value), 4) + little_endian(denominator, 4)};
}

// A directory that will lie at `start`, followed by its long values and then by the next one.
std::string render_directory(const TiffDirectory& entries, Index start, bool big, bool last) {
  const Index word = big ? 8 : 4;
  std::string table = little_endian(std::ssize(entries), big ? 8 : 2);
  const Index values_start =
      start + std::ssize(table) + std::ssize(entries) * (4 + 2 * word) + word;
  std::string values;
  for (const auto& [tag, entry] : entries) {
    std::string field = entry.bytes;
    if (std::ssize(field) > word) {
      field = little_endian(values_start + std::ssize(values), word);
      values += entry.bytes;
      values.resize(round_up(std::ssize(values), 2));
    }
    field.resize(word);
    table += little_endian(tag, 2) + little_endian(entry.type, 2);
    table += little_endian(entry.count, word) + field;
  }
  return table + little_endian(last ? 0 : values_start + std::ssize(values), word) + values;
}

struct TiffPart {
  std::string name;
  Axes axes;
  PixelType type;
  Header header;
  Index start;
  PlainSink sink;
  Description image = describe(header, axes);

  Index width() const { return axes.back(); }
  Index height() const { return axes.size() > 1 ? axes[axes.size() - 2] : 1; }
  Index page_bytes() const { return width() * height() * size_of(type); }
  Index pages() const { return output_bytes(axes, type) / page_bytes(); }
};

// tifffile's form, from which it takes the part's axes and name.
std::string shape_description(const TiffPart& part) {
  std::string text(kShapeOpening);
  for (const Index length : part.axes) text += fmt::format("{}, ", length);
  text.replace(text.size() - 2, 2, "]");
  if (const std::string letters = axis_letters(part.image); !letters.empty()) {
    text += fmt::format(R"(, "axes": "{}")", letters);
  }
  if (part.name.empty()) return text + '}';
  text += R"(, "name": ")";
  for (const unsigned char c : part.name) {
    const bool special = c < ' ' || c == '"' || c == '\\';
    text += special ? fmt::format("\\u{:04x}", c) : std::string(1, static_cast<char>(c));
  }
  return text + "\"}";
}

// ImageJ trusts its description over the directories, so it must lose what is no longer true.
std::string imagej_description(const std::string& old, const TiffPart& part) {
  const bool same_stack = imagej_count(old, "images") == part.pages();
  std::string text =
      imagej_without(old, same_stack ? "" : "images channels slices frames hyperstack mode");
  if (is_float(part.type)) text = imagej_without(text, kImagejValueKeys);
  if (same_stack || part.pages() == 1) return text;
  return text + fmt::format("images={0}\nslices={0}\n", part.pages());
}

std::string description_for(const TiffPart& part, bool alone) {
  const std::string old = unescape(part.header.text("DESCRIP").value_or(""));
  const bool gives_layout = old.starts_with(kShapeOpening) || old.find("<OME") != std::string::npos;
  if (!alone || old.empty() || gives_layout) {
    // A map has its own tags for the size of a pixel.
    const bool plain =
        alone && !part.header.contains("GEOSCALE") && !part.header.contains("GEOTRANS");
    const std::string imagej = plain ? imagej_description_of(part.image, part.type) : "";
    return imagej.empty() ? shape_description(part) : imagej;
  }
  return old.starts_with("ImageJ=") ? imagej_description(old, part) : old;
}

TiffDirectory metadata_entries(const TiffPart& part, const std::string& description) {
  const Header& header = part.header;
  TiffDirectory entries;
  std::string cards(kCardsTitle);
  for (const std::string& card : header.cards()) {
    const std::string_view keyword = keyword_of(card);
    cards += card.substr(0, card.find_last_not_of(' ') + 1) + '\n';
    const auto tag = keyword.starts_with("TAG") ? parse_card_number(keyword.substr(3)) : 0;
    if (tag && *tag >= kFirstPrivateTag && *tag <= 65535) {
      entries[static_cast<std::uint16_t>(*tag)] =
          text_entry(unescape(header.text(keyword).value_or("")));
    }
  }
  entries[kCardsTag] = text_entry(cards);
  for (const auto& [tag, keyword] : kTiffTexts) {
    if (const auto text = header.text(keyword)) entries[tag] = text_entry(unescape(*text));
  }
  for (const auto& [tag, keyword, type] : kTiffLists) {
    const TiffEntry list = list_entry(type, header.text(keyword).value_or(""));
    if (list.count > 0) entries[tag] = list;
  }
  if (header.contains("GEOKEYS") && is_float(part.type)) entries[kNoDataTag] = text_entry("nan");
  if (const auto creator = header.text("CREATOR")) entries[TIFFTAG_SOFTWARE] = text_entry(*creator);
  if (!part.name.empty()) entries[TIFFTAG_PAGENAME] = text_entry(part.name);
  entries[TIFFTAG_IMAGEDESCRIPTION] = text_entry(description);
  return entries;
}

struct TiffResolution {
  double across = 1;
  double down = 1;
  std::string unit;
};

// ImageJ's description has the unit for it. Other programs take centimetres.
TiffResolution resolution_of(const TiffPart& part, const std::string& description) {
  const double across = part.header.number("XRESOL").value_or(1);
  TiffResolution stated{across, part.header.number("YRESOL").value_or(across),
                        part.header.text("RESUNIT").value_or("")};
  const auto size = part.image.pixel_size();
  const auto metres = size ? metres_in(size->unit) : std::nullopt;
  if (!metres || part.header.contains("GEOKEYS")) return stated;
  const auto imagej_metres = metres_in(physical_unit(imagej_text(description, "unit")));
  const double scale = imagej_metres.value_or(0.01) / *metres;
  TiffResolution found{scale / size->width, scale / size->height, imagej_metres ? "none" : "cm"};
  // The input's own numbers have not been rounded twice.
  const bool same =
      std::abs(found.across / stated.across - 1) + std::abs(found.down / stated.down - 1) < 1e-5;
  return same && stated.unit == found.unit ? stated : found;
}

// What all of a part's pages have in common.
TiffDirectory layout_entries(const TiffPart& part, const std::string& description) {
  const Header& header = part.header;
  const int format = is_float(part.type)                   ? SAMPLEFORMAT_IEEEFP
                     : name_of(part.type).starts_with('i') ? SAMPLEFORMAT_INT
                                                           : SAMPLEFORMAT_UINT;
  const auto [across, down, unit] = resolution_of(part, description);
  TiffDirectory entries;
  entries[TIFFTAG_IMAGEWIDTH] = number_entry(TIFF_LONG, part.width());
  entries[TIFFTAG_IMAGELENGTH] = number_entry(TIFF_LONG, part.height());
  entries[TIFFTAG_BITSPERSAMPLE] = number_entry(TIFF_SHORT, 8 * size_of(part.type));
  entries[TIFFTAG_COMPRESSION] = number_entry(TIFF_SHORT, COMPRESSION_NONE);
  entries[TIFFTAG_PHOTOMETRIC] = number_entry(TIFF_SHORT, PHOTOMETRIC_MINISBLACK);
  entries[TIFFTAG_SAMPLESPERPIXEL] = number_entry(TIFF_SHORT, 1);
  entries[TIFFTAG_ROWSPERSTRIP] = number_entry(TIFF_LONG, part.height());
  entries[TIFFTAG_SAMPLEFORMAT] = number_entry(TIFF_SHORT, format);
  entries[TIFFTAG_XRESOLUTION] = rational_entry(across);
  entries[TIFFTAG_YRESOLUTION] = rational_entry(down);
  entries[TIFFTAG_RESOLUTIONUNIT] = number_entry(TIFF_SHORT, unit == "inch" ? RESUNIT_INCH
                                                             : unit == "cm" ? RESUNIT_CENTIMETER
                                                                            : RESUNIT_NONE);
  if (const double turn = header.number("TIFFORNT").value_or(0); turn >= 1 && turn <= 8) {
    entries[TIFFTAG_ORIENTATION] = number_entry(TIFF_SHORT, static_cast<Index>(turn));
  }
  return entries;
}

class TiffOutput final : public OutputFile {
 public:
  TiffOutput(const fs::path& path, IfExists if_exists)
      : draft_(path, if_exists), ome_(has_extension(path.stem(), ".ome")) {}

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& header) override {
    const Index bytes = output_bytes(axes, type);
    if (bytes == 0) throw cannot_hold(draft_.file(), "an image without pixels", ".fits or .h5");
    Header kept = fitted_to(axes, header);
    forget_lookup_tables(kept);
    parts_.push_back({name, axes, type, kept, end_, {draft_.file(), end_, axes, type}});
    end_ += round_up(bytes, 8);
    draft_.file().resize(end_);
    return parts_.back().sink;
  }

  TableSink& add_table(const std::string& /*name*/, const std::vector<Column>& /*columns*/,
                       const Header& /*header*/) override {
    throw cannot_hold(draft_.file(), "a table", ".fits or .h5, or .csv for a table alone");
  }

  void commit() override {
    if (parts_.empty()) throw ArgumentError("a TIFF file needs an image");
    if (end_ > kLargestLong || write_directories(false) > kLargestLong) write_directories(true);
    draft_.commit();
  }

 private:
  std::string description_of(const TiffPart& part) const {
    std::string text;
    if (ome_ && &part == &parts_.front()) {
      std::vector<OmePart> all;
      for (const TiffPart& each : parts_) all.push_back({each.name, each.image.axes, each.type});
      text = ome_xml(all);
    }
    return text.empty() ? description_for(part, parts_.size() == 1) : text;
  }

  // Returns the file's length.
  Index write_directories(bool big) const {
    const TIFFDataType wide = big ? TIFF_LONG8 : TIFF_LONG;
    Index written = end_;
    std::string pending;
    for (const TiffPart& part : parts_) {
      const std::string description = description_of(part);
      const TiffDirectory common = layout_entries(part, description);
      for (Index page = 0; page < part.pages(); ++page) {
        TiffDirectory entries = common;
        if (page == 0) entries.merge(metadata_entries(part, description));
        entries[TIFFTAG_STRIPOFFSETS] = number_entry(wide, part.start + page * part.page_bytes());
        entries[TIFFTAG_STRIPBYTECOUNTS] = number_entry(wide, part.page_bytes());
        const bool last = &part == &parts_.back() && page + 1 == part.pages();
        pending += render_directory(entries, written + std::ssize(pending), big, last);
        if (last || pending.size() > 1 << 20) {
          draft_.file().write(written, pending.data(), std::ssize(pending));
          written += std::ssize(pending);
          pending.clear();
        }
      }
    }
    const std::string header = big ? std::string("II+\0\x08\0\0\0", 8) + little_endian(end_, 8)
                                   : std::string("II*\0", 4) + little_endian(end_, 4);
    draft_.file().write(0, header.data(), std::ssize(header));
    return written;
  }

  Draft draft_;
  bool ome_;
  std::list<TiffPart> parts_;
  Index end_ = kTiffHeaderBytes;
};

}  // namespace

std::unique_ptr<OutputFile> create_tiff(const fs::path& path, IfExists if_exists) {
  return std::make_unique<TiffOutput>(path, if_exists);
}

}  // namespace etendue::io
