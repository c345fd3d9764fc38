#include "io/fits/tiles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/decoding/bytes_simd.hpp"
#include "io/decoding/inflate.hpp"

namespace etendue::io {
namespace {

Bytes bytes_of(const AnyImage& image) {
  return {image.view().data, static_cast<std::size_t>(image.view().pitch * image.view().height)};
}

// Big-endian values, whose size follows from their number. Empty if they have no such size.
AnyImage plain_tile(Bytes bytes, Index width, Index height, bool floats, bool shuffled = false) {
  using enum PixelType;
  const Index count = width * height;
  for (const PixelType type : {uint8, int16, floats ? float32 : int32, floats ? float64 : int64}) {
    if (count * size_of(type) != std::ssize(bytes)) continue;
    AnyImage values(type, width, height);
    std::byte* to = values.view().data;
    if (shuffled) unshuffle(bytes.data(), to, count, size_of(type));
    swap_bytes(shuffled ? to : bytes.data(), to, count, size_of(type));
    return values;
  }
  return {};
}

AnyImage gzipped_tile(Bytes packed, Index width, Index height, bool floats, bool shuffled = false) {
  Image<std::byte> plain(8 * width, height);  // Only what is used is touched.
  const Index bytes = inflate_block(packed, std::span(plain.data(), plain.size()));
  return plain_tile(Bytes(plain.data(), bytes), width, height, floats, shuffled);
}

}  // namespace

FitsTiles::FitsTiles(const File& contents, const fs::path& name, FitsHdu hdu,
                     const OpenOptions& options)
    : hdu_(std::move(hdu)), table_(contents, hdu_), stored_(hdu_.stored_type("ZBITPIX")) {
  read_tiling();
  read_method();
  const Header& cards = hdu_.cards;
  const std::string kind = cards.text("ZQUANTIZ").value_or("NO_DITHER");
  quantised_ = kind != "NONE" && (table_.has("ZSCALE") || cards.contains("ZSCALE"));
  if (table_.has("NULL_PIXEL_MASK") || (table_.has("ZBLANK") && !is_float(stored_))) {
    hdu_.fail("each of its tiles marks missing integers in its own way, which is not supported");
  }
  blocks_ = std::make_unique<BlockReader>(
      name, options, BlockReader::Layout{axes_, tile_, stored_, false, work_bytes()}, "tile",
      [this](const Axes& corner, const Axes& size) { return decode_block(corner, size); });
  if (!quantised_) return;
  quantisation_.blank = cards.number("BLANK");
  quantisation_.keeps_zeros = kind == "SUBTRACTIVE_DITHER_2";
  if (quantisation_.keeps_zeros || kind == "SUBTRACTIVE_DITHER_1") {
    quantisation_.dither_seed = hdu_.count("ZDITHER0", 0x1p31, 1) - 1;
  } else if (kind != "NO_DITHER") {
    hdu_.fail_on("ZQUANTIZ");
  }
}

void FitsTiles::read_tiling() {
  axes_ = hdu_.axes;
  if (axes_.size() == 1) axes_.insert(axes_.begin(), 1);
  Index tiles = 1;
  for (const Index length : axes_) {
    const std::size_t number = axes_.size() - tile_.size();
    const std::string keyword = fmt::format("ZTILE{}", number);
    tile_.push_back(std::min(hdu_.count(keyword, 0x1p53, number == 1 ? length : 1), length));
    if (tile_.back() == 0) hdu_.fail_on(keyword);
    tiles *= ceil_div(length, tile_.back());
  }
  if (volume_of(tile_) * std::max<Index>(size_of(stored_), 4) > kMaxBlockBytes) {
    hdu_.fail("a tile is over the limit of 512 MiB");
  }
  if (tiles != table_.rows()) {
    hdu_.fail(fmt::format("its header promises {} tiles, but it has {}", tiles, table_.rows()));
  }
}

// ZVALn, where ZNAMEn is `name`. Old files may give no names, and rely on the `place`.
Index FitsTiles::setting(std::string_view name, Index place, double most, double otherwise) const {
  for (Index i = 1; i <= 9; ++i) {
    const auto found = hdu_.cards.text(fmt::format("ZNAME{}", i));
    if (found ? upper_case(*found) == name : i == place) {
      return hdu_.count(fmt::format("ZVAL{}", i), most, otherwise);
    }
  }
  return static_cast<Index>(otherwise);
}

void FitsTiles::read_method() {
  static const std::map<std::string, Method> methods = {
      {"RICE_1", Method::rice},           {"RICE_ONE", Method::rice},
      {"GZIP_1", Method::gzip},           {"GZIP_2", Method::shuffled_gzip},
      {"HCOMPRESS_1", Method::hcompress}, {"PLIO_1", Method::plio},
      {"NOCOMPRESS", Method::none}};
  const std::string name = upper_case(hdu_.cards.text("ZCMPTYPE").value_or(""));
  if (!methods.contains(name)) {
    hdu_.fail(fmt::format("its kind of compression ('{}') is not supported", name));
  }
  method_ = methods.at(name);
  // HCOMPRESS's second setting may be logical or a number.
  smooth_ = hdu_.cards.text("ZVAL2") == "T" || hdu_.cards.number("ZVAL2").value_or(0) != 0;
  if (method_ != Method::rice) return;
  rice_block_ = setting("BLOCKSIZE", 1, 1 << 16, 32);
  if (rice_block_ == 0) hdu_.fail_on("BLOCKSIZE");
  const Index bytes = setting("BYTEPIX", 2, 8, 4);
  if (bytes != 1 && bytes != 2 && bytes != 4) {
    hdu_.fail(fmt::format("Rice tiles of {}-byte integers are not supported", bytes));
  }
  rice_type_ = bytes == 1 ? PixelType::uint8 : bytes == 2 ? PixelType::int16 : PixelType::int32;
}

// A tile as packed, as its method gives it and as pixels; on the way, as doubles if it is
// quantised.
Index FitsTiles::work_bytes() const {
  const Index unpacked = method_ == Method::hcompress ? 2 * sizeof(Index) : sizeof(std::int32_t);
  return volume_of(tile_) * (2 * size_of(stored_) + unpacked + (quantised_ ? 8 : 0));
}

AnyImage FitsTiles::decode_block(const Axes& corner, const Axes& size) const {
  Index tile = 0;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    tile = tile * ceil_div(axes_[i], tile_[i]) + corner[i] / tile_[i];
  }
  AnyImage values = decode_tile(tile, size.back(), volume_of(size) / size.back());
  if (values.view().height == 0) hdu_.fail(fmt::format("its tile {} is damaged", tile + 1));
  return values;
}

// In any type that holds its values. Empty if it is damaged.
AnyImage FitsTiles::decode_tile(Index tile, Index width, Index height) const {
  if (const AnyImage packed = table_.array(tile, "COMPRESSED_DATA"); packed.view().height > 0) {
    AnyImage values = unpack(bytes_of(packed), width, height);
    if (!quantised_) return values;
    return restore_floats(tile, values,
                          method_ == Method::hcompress ? hcompress_error(bytes_of(packed)) : 0);
  }
  // Floats that could not be quantised are kept exactly, in one of two other columns.
  if (const AnyImage packed = table_.array(tile, "GZIP_COMPRESSED_DATA");
      packed.view().height > 0) {
    return gzipped_tile(bytes_of(packed), width, height, is_float(stored_));
  }
  const AnyImage plain = table_.array(tile, "UNCOMPRESSED_DATA");
  return plain_tile(bytes_of(plain), width, height, is_float(plain.view().type));
}

AnyImage FitsTiles::unpack(Bytes packed, Index width, Index height) const {
  const bool floats = is_float(stored_) && !quantised_;
  if (method_ == Method::none) return plain_tile(packed, width, height, floats);
  if (method_ == Method::gzip || method_ == Method::shuffled_gzip) {
    return gzipped_tile(packed, width, height, floats, method_ == Method::shuffled_gzip);
  }
  if (method_ == Method::rice) {
    AnyImage values(rice_type_, width, height);
    return decode_rice(packed, rice_block_, values.view()) ? std::move(values) : AnyImage();
  }
  if (method_ == Method::hcompress) {
    AnyImage values(PixelType::int64, width, height);
    const View<Index> plane = values.view().as<Index>();
    return decode_hcompress(packed, smooth_, plane) ? std::move(values) : AnyImage();
  }
  AnyImage values(PixelType::int32, width, height);
  const std::span levels(values.view().as<std::int32_t>().data, width * height);
  if (!decode_plio(packed, levels)) return {};
  // PLIO holds no negative values, so unsigned ones are stored without their offset.
  if (stored_ == PixelType::int16 && hdu_.cards.number("BZERO") == 32768) {
    for (std::int32_t& level : levels) level = std::max(level, 0) - 32768;
  }
  return values;
}

// `error` is the most by which the integers can be off. NaN is stored just below the tile's least
// value, so a lossy method mixes the two up. (cfitsio also lets such integers wrap around, and
// gives values 2^32 steps too high.)
AnyImage FitsTiles::restore_floats(Index tile, const AnyImage& integers, Index error) const {
  Quantisation own = quantisation_;
  own.scale = table_.number(tile, "ZSCALE").value_or(1);
  own.zero = table_.number(tile, "ZZERO").value_or(0);
  if (const auto blank = table_.number(tile, "ZBLANK")) own.blank = blank;
  if (own.dither_seed) *own.dither_seed += tile;
  const AnyView from = integers.view();
  AnyImage values(PixelType::float64, from.width, from.height);
  convert(from, values.view());
  const std::span stored(values.view().as<double>().data, from.width * from.height);
  if (error > 0 && own.blank &&
      std::any_of(stored.begin(), stored.end(), [&, blank = *own.blank](double value) {
        return std::abs(value - blank) <= static_cast<double>(error);
      })) {
    hdu_.fail(
        fmt::format("its tile {} had NaN, which lossy HCOMPRESS has mixed up with real values: "
                    "pack the original with Rice, or with a scale of 0",
                    tile + 1));
  }
  dequantise(own, stored);
  return values;
}

}  // namespace etendue::io
