// FITS images (FITS Standard 4.0). Headers are parsed here, more leniently than cfitsio would,
// and plain pixels are read directly, which many threads can do at once.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/bytes_simd.hpp"
#include "io/card.hpp"
#include "io/fits_tiles.hpp"
#include "io/formats.hpp"
#include "io/gzip.hpp"

namespace etendue::io {
namespace {

constexpr Index kMaxHeaderBlocks = 10000;  // Of 36 cards each.

// How stored values become pixels.
struct Encoding {
  PixelType stored = PixelType::float32;
  PixelType type = PixelType::float32;
  bool flip_sign = false;  // `type` is `stored` with the other signedness.
  bool scaled = false;     // `type` is a float, made with `scale`, `zero` and `blank`.
  double scale = 1;
  double zero = 0;
  std::optional<double> blank;
};

Encoding encoding_of(int bitpix, const Header& header) {
  using enum PixelType;
  Encoding encoding;
  encoding.scale = header.number("BSCALE").value_or(1);
  encoding.zero = header.number("BZERO").value_or(0);
  if (bitpix > 0) encoding.blank = header.number(header.contains("ZBLANK") ? "ZBLANK" : "BLANK");
  PixelType flipped = float32;
  std::tie(encoding.stored, flipped) = bitpix == 8     ? std::pair{uint8, int8}
                                       : bitpix == 16  ? std::pair{int16, uint16}
                                       : bitpix == 32  ? std::pair{int32, uint32}
                                       : bitpix == 64  ? std::pair{int64, uint64}
                                       : bitpix == -32 ? std::pair{float32, float32}
                                                       : std::pair{float64, float64};
  const bool exact = encoding.scale == 1 && !encoding.blank;
  encoding.flip_sign =
      exact && bitpix > 0 && encoding.zero == (bitpix == 8 ? -128 : std::ldexp(1.0, bitpix - 1));
  encoding.scaled = !encoding.flip_sign && !(exact && encoding.zero == 0);
  encoding.type = encoding.flip_sign ? flipped : encoding.stored;
  if (encoding.scaled && bitpix > 0) encoding.type = bitpix <= 16 ? float32 : float64;
  return encoding;
}

struct FoundHdu {
  int index = 0;
  Header cards;
  Index data_start = 0;
  Index data_bytes = 0;
  bool tiled = false;
  Axes axes;  // Empty unless it has pixels.

  std::string name() const { return cards.text("EXTNAME").value_or(index == 0 ? "PRIMARY" : ""); }

  // "2", "SCI" or "SCI,2".
  bool is_called(const std::string& wanted) const {
    const std::string own = upper_case(name());
    return wanted == std::to_string(index) || upper_case(wanted) == own ||
           upper_case(wanted) == own + ',' + cards.text("EXTVER").value_or("1");
  }
};

bool is_wcs_keyword(std::string_view keyword) {
  const std::string stem(keyword.substr(0, keyword.find_first_of("0123456789")));
  constexpr std::string_view kStems = " WCSAXES CTYPE CUNIT CRPIX CRVAL CDELT CROTA CD PC PV PS ";
  return kStems.find(' ' + stem + ' ') != std::string_view::npos;
}

// Instruments put what is common to their extensions, such as the gain, in an empty primary.
Header metadata_of(const FoundHdu& hdu, const Header& primary) {
  Header header;
  const auto copy = [&](const Header& from, const auto& is_unwanted) {
    bool keep = false;
    for (const std::string& card : from.cards()) {
      const std::string_view keyword = keyword_of(card);
      if (keyword != "CONTINUE") keep = !is_structural(keyword) && !is_unwanted(keyword);
      if (keep) header.append(card);
    }
  };
  if (hdu.index > 0 && primary.number("NAXIS") == 0 && hdu.cards.text("INHERIT") != "F") {
    std::set<std::string_view> own;
    for (const std::string& card : hdu.cards.cards()) {
      if (value_of(card)) own.insert(keyword_of(card));
    }
    copy(primary, [&](std::string_view keyword) {
      return own.contains(keyword) || (own.contains("CTYPE1") && is_wcs_keyword(keyword));
    });
  }
  copy(hdu.cards, [&](std::string_view keyword) {
    return hdu.tiled && (keyword == "ZSCALE" || keyword == "ZZERO");
  });
  return header;
}

class FitsImage final : public RasterFile {
 public:
  FitsImage(std::unique_ptr<File> file, const std::string& wanted) : RasterFile(std::move(file)) {
    if (!file_->has_at(0, "SIMPLE")) unpacked_ = gunzip(*file_, "SIMPLE");
    if (!contents().has_at(0, "SIMPLE")) fail("it is gzipped, and is not FITS: unpack it first");
    const FoundHdu primary = read_hdu(0, 0);
    const FoundHdu hdu = find(primary, wanted);
    for (const char* keyword : {"BSCALE", "BZERO"}) {
      if (!hdu.cards.text(keyword).value_or("").empty() && !hdu.cards.number(keyword)) {
        fail(fmt::format("its {} is not a number", keyword));
      }
    }
    encoding_ = encoding_of(read_bitpix(hdu.cards, hdu.tiled ? "ZBITPIX" : "BITPIX"), hdu.cards);
    set_layout(hdu.axes, encoding_.type);
    data_start_ = hdu.data_start;
    require_bytes(contents(), data_start_,
                  hdu.tiled ? hdu.data_bytes : pixel_count() * size_of(encoding_.stored));
    if (hdu.tiled) {
      tiles_ = std::make_unique<FitsTiles>(contents(), file_->name(), hdu.index, hdu.cards,
                                           hdu.axes, encoding_.stored);
    }
    header_ = metadata_of(hdu, primary.cards);
  }

  bool rows_run_upward() const override { return true; }

 private:
  const File& contents() const { return unpacked_ ? *unpacked_ : *file_; }

  [[noreturn]] void fail_on(std::string_view keyword) const {
    fail(fmt::format("it is not valid FITS ({} is missing or impossible)", keyword));
  }

  Index read_count(const Header& cards, const std::string& keyword, double most,
                   std::optional<double> otherwise = {}) const {
    const auto count = cards.contains(keyword) ? cards.number(keyword) : otherwise;
    if (!count || *count < 0 || *count > most || *count != std::floor(*count)) fail_on(keyword);
    return static_cast<Index>(*count);
  }

  int read_bitpix(const Header& cards, std::string_view keyword) const {
    const auto found = cards.number(keyword);
    for (const int bitpix : {8, 16, 32, 64, -32, -64}) {
      if (found == bitpix) return bitpix;
    }
    fail_on(keyword);
  }

  Axes read_axes(const Header& cards, const std::string& stem) const {
    Axes axes;
    for (Index i = read_count(cards, stem, 999); i > 0; --i) {
      axes.push_back(read_count(cards, stem + std::to_string(i), 0x1p53));
    }
    return axes;
  }

  // Moves `offset` past the header.
  Header read_cards(Index& offset) const {
    Header cards;
    std::string block(kFitsBlockBytes, ' ');
    for (Index count = 0; count < kMaxHeaderBlocks; ++count) {
      if (contents().size() - offset < kFitsBlockBytes) fail("the file is truncated");
      contents().read(offset, block.data(), kFitsBlockBytes);
      offset += kFitsBlockBytes;
      std::replace(block.begin(), block.end(), '\0', ' ');
      for (std::size_t at = 0; at < block.size(); at += kCardLength) {
        const std::string_view card = std::string_view(block).substr(at, kCardLength);
        if (card.starts_with("END     ")) return cards;
        if (!trim(card).empty()) append_repaired(cards, card);
      }
    }
    fail("its header has no END within the limit of 360000 cards");
  }

  FoundHdu read_hdu(int index, Index offset) const {
    FoundHdu hdu;
    hdu.index = index;
    hdu.cards = read_cards(offset);
    hdu.data_start = offset;
    const Header& cards = hdu.cards;
    const Axes axes = read_axes(cards, "NAXIS");
    const bool groups =
        index == 0 && !axes.empty() && axes.back() == 0 && cards.text("GROUPS") == "T";
    double values = axes.empty() ? 0 : 1;
    for (const Index length : std::span(axes).first(axes.size() - (groups ? 1 : 0))) {
      values = std::min(values * static_cast<double>(length), 0x1p53);
    }
    if (index > 0 || groups) {
      values += static_cast<double>(read_count(cards, "PCOUNT", 0x1p53, 0));
      values *= static_cast<double>(read_count(cards, "GCOUNT", 0x1p53, 1));
    }
    hdu.data_bytes =
        static_cast<Index>(std::min(values, 0x1p53)) * std::abs(read_bitpix(cards, "BITPIX")) / 8;

    const std::string kind = index == 0 ? "IMAGE" : upper_case(cards.text("XTENSION").value_or(""));
    hdu.tiled = kind == "BINTABLE" && cards.text("ZIMAGE") == "T";
    if (kind != "IMAGE") read_count(cards, "TFIELDS", 999, 0);  // cfitsio allocates by it.
    if (hdu.tiled) check_tiling(cards);
    if (hdu.tiled || kind == "IMAGE") hdu.axes = hdu.tiled ? read_axes(cards, "ZNAXIS") : axes;
    if (std::count(hdu.axes.begin(), hdu.axes.end(), 0) > 0) hdu.axes.clear();
    return hdu;
  }

  // cfitsio divides by these, and allocates by them, unchecked.
  void check_tiling(const Header& cards) const {
    const Axes axes = read_axes(cards, "ZNAXIS");
    double pixels = 1;
    for (std::size_t i = 1; i <= axes.size(); ++i) {
      const std::string keyword = fmt::format("ZTILE{}", i);
      const Index length = read_count(cards, keyword, 0x1p31, i == 1 ? axes.back() : 1);
      pixels *= static_cast<double>(length);
      if (length == 0 || pixels > static_cast<double>(kMaxBlockBytes)) fail_on(keyword);
    }
    if (cards.text("ZCMPTYPE").value_or("").starts_with("RICE")) {
      if (read_count(cards, "ZVAL1", 1 << 16, 32) == 0) fail_on("ZVAL1");
    }
  }

  FoundHdu find(FoundHdu hdu, const std::string& wanted) const {
    std::string known;
    while (wanted.empty() ? hdu.axes.empty() : !hdu.is_called(wanted)) {
      if (hdu.index <= 20) {
        const std::string name = hdu.name().empty() ? "" : " (" + hdu.name() + ')';
        known += hdu.index < 20 ? fmt::format(" {}{}", hdu.index, name) : " ...";
      }
      const Index next = hdu.data_start + round_up(hdu.data_bytes, kFitsBlockBytes);
      if (contents().size() - hdu.data_start < hdu.data_bytes) fail("the file is truncated");
      if (!contents().has_at(next, "X")) {
        fail(wanted.empty() ? "none of its HDUs holds an image"
                            : fmt::format("it has no HDU '{}', only{}", wanted, known));
      }
      hdu = read_hdu(hdu.index + 1, next);
    }
    if (hdu.axes.empty()) fail(fmt::format("HDU '{}' holds no image", wanted));
    return hdu;
  }

  void decode(Index first, AnyView pixels) const override {
    if (!encoding_.scaled)
      return read_stored(first, {pixels.data, encoding_.stored, pixels.width, pixels.height});
    const AnyImage stored(encoding_.stored, pixels.width, pixels.height);
    read_stored(first, stored.view());
    Image<double> values(pixels.width, pixels.height);
    convert(stored.view(), values.view());
    const double blank = encoding_.blank.value_or(std::nan(""));
    for (double& value : std::span(values.data(), values.size())) {
      value = value == blank ? std::nan("") : value * encoding_.scale + encoding_.zero;
    }
    convert(values.view(), pixels);
  }

  void read_stored(Index first, AnyView pixels) const {
    const Index count = pixels.width * pixels.height;
    const Index size = size_of(pixels.type);
    if (tiles_) {
      for_each_plane(first, pixels,
                     [&](Index plane, Index top, AnyView rows) { tiles_->read(plane, top, rows); });
      if (!encoding_.flip_sign) return;
      for (Index i = 1; i <= count; ++i) pixels.data[i * size - 1] ^= std::byte{0x80};
      return;
    }
    contents().read(data_start_ + first * size, pixels.data, count * size);
    swap_bytes(pixels.data, pixels.data, count, size,
               encoding_.flip_sign ? std::uint64_t{1} << (8 * size - 1) : 0);
  }

  std::unique_ptr<File> unpacked_;  // Null unless the file is gzipped.
  std::unique_ptr<FitsTiles> tiles_;
  Encoding encoding_;
  Index data_start_ = 0;
};

}  // namespace

std::unique_ptr<ImageFile> open_fits(std::unique_ptr<File> file, const std::string& hdu) {
  return std::make_unique<FitsImage>(std::move(file), hdu);
}

}  // namespace etendue::io
