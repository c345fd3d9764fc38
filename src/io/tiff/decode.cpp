// A TIFF page's strips and tiles, from libtiff's samples to pixels.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/math.hpp"
#include "io/decoding/bytes_simd.hpp"
#include "io/decoding/inflate.hpp"
#include "io/tiff/page.hpp"

namespace etendue::io {
namespace {

// libtiff gives whole bytes in the host's order, and leaves other depths packed, high bits first.
double tiff_sample(const TiffPage& page, const std::uint8_t* row, Index index) {
  const Index first_bit = index * page.bits;
  const std::uint8_t* bytes = row + first_bit / 8;
  std::uint64_t word = 0;
  if (page.bits <= 32 && page.bits % 8 != 0) {
    const Index count = ceil_div(first_bit % 8 + page.bits, 8);
    for (Index i = 0; i < count; ++i) word = word << 8 | bytes[i];
    word = word >> (8 * count - first_bit % 8 - page.bits) & ((std::uint64_t{1} << page.bits) - 1);
  } else {
    for (int i = page.bits / 8 - 1; i >= 0; --i) word = word << 8 | bytes[i];
  }
  if (page.format == SAMPLEFORMAT_INT) {
    return static_cast<double>(static_cast<Index>(word << (64 - page.bits)) >> (64 - page.bits));
  }
  if (page.format != SAMPLEFORMAT_IEEEFP) return static_cast<double>(word);
  if (page.bits == 16) return from_half(static_cast<std::uint16_t>(word));
  if (page.bits == 32) return std::bit_cast<float>(static_cast<std::uint32_t>(word));
  return std::bit_cast<double>(word);
}

// Makes a row of pixels from a row of samples. If red, green and blue are in separate planes,
// those lie `plane_bytes` apart.
void unpack_tiff_row(const TiffPage& page, const std::vector<double>& palette, Index channel,
                     const std::uint8_t* row, Index plane_bytes, AnyView pixels) {
  const Index stride = page.planar ? 1 : page.samples;
  const Index first = page.planar ? 0 : channel;
  if (has_whole_samples(page)) {
    const Index size = page.bits / 8;
    if (stride == 1) std::memcpy(pixels.data, row, pixels.width * size);
    for (Index x = 0; stride > 1 && x < pixels.width; ++x) {
      std::memcpy(pixels.data + x * size, row + (x * stride + first) * size, size);
    }
    return;
  }
  Image<double> values(pixels.width, 1);
  for (Index x = 0; x < pixels.width; ++x) {
    const auto sample = [&](Index i) {
      return page.planar ? tiff_sample(page, row + i * plane_bytes, x)
                         : tiff_sample(page, row, x * stride + first + i);
    };
    const double stored = sample(0) == page.missing ? std::nan("") : sample(0);
    const double value = page.inverted ? (1 << page.bits) - 1 - stored : stored;
    values.data()[x] = page.colour == TiffPage::Colour::grey ? value
                       : page.colour == TiffPage::Colour::rgb
                           ? luminance(value, sample(1), sample(2))
                           : palette[static_cast<std::size_t>(value)];
  }
  convert(values.view(), pixels);
}

template <class T>
void add_up(std::byte* row, Index bytes, Index stride) {
  auto* values = reinterpret_cast<T*>(row);
  for (Index i = stride; i < bytes / Index{sizeof(T)}; ++i) values[i] += values[i - stride];
}

// Byte order and predictors: TIFF 6.0, section 14, and Adobe's Technical Note 3.
void restore_samples(const TiffPage& page, bool big_endian, std::uint8_t* samples) {
  auto* row = reinterpret_cast<std::byte*>(samples);
  const Index bytes = block_row_bytes(page);
  const Index size = page.bits / 8;
  const Index stride = page.planar ? 1 : page.samples;
  // libtiff gives the host's byte order, even to bytes that the third predictor has rearranged.
  const bool rearranged = page.predictor == PREDICTOR_FLOATINGPOINT;
  const bool whole_words = page.bits == 16 || page.bits == 32 || page.bits == 64;
  if (big_endian && whole_words && page.deflated != rearranged)
    swap_bytes(row, row, bytes / size, size);
  if (page.predictor == PREDICTOR_NONE) return;
  if (page.predictor == PREDICTOR_HORIZONTAL) {
    const auto add = size == 1   ? add_up<std::uint8_t>
                     : size == 2 ? add_up<std::uint16_t>
                     : size == 4 ? add_up<std::uint32_t>
                                 : add_up<std::uint64_t>;
    return add(row, bytes, stride);
  }
  add_up<std::uint8_t>(row, bytes, stride);
  Image<std::byte> values(bytes, 1);
  unshuffle(row, values.data(), bytes / size, size);
  swap_bytes(values.data(), row, bytes / size, size);
}

// What GDAL and tifffile show for a block that a sparse file leaves out.
void fill_blank(const TiffPage& page, AnyView pixels) {
  const std::vector<double> row(pixels.width, page.blank_is_missing ? std::nan("") : 0);
  convert(View<const double>{row.data(), pixels.width, pixels.height, 0}, pixels);
}

std::unique_ptr<Inflater> inflater_for(const File& file, TIFF* tiff, std::uint32_t block) {
  return std::make_unique<Inflater>(file, static_cast<Index>(TIFFGetStrileOffset(tiff, block)),
                                    static_cast<Index>(TIFFGetStrileByteCount(tiff, block)));
}

Index colour_planes(const TiffPage& page) {
  return page.planar && page.colour == TiffPage::Colour::rgb ? 3 : 1;
}

}  // namespace

TiffBand band_for(const TiffPage& page, const BandCache& cache) {
  // Saturating, as the page's size may be anything.
  const auto times = [](Index row_bytes, Index rows) {
    return std::min(row_bytes, kMaxPixels / rows) * rows;
  };
  const Index samples = times(block_row_bytes(page) * colour_planes(page), page.block_height);
  const Index pixels = times(page.block_width * size_of(page.type), page.block_height);
  if (!page.tiled && page.has_scanlines && colour_planes(page) == 1 &&
      cache.is_large(std::max(samples, pixels))) {
    return {page.width, true, (page.deflated ? 0 : page.largest_block) + block_row_bytes(page)};
  }
  const Index blocks = std::clamp<Index>(cache.preferred_bytes() / pixels, 1,
                                         ceil_div(page.width, page.block_width));
  return {blocks * page.block_width, false, page.largest_block + samples + blocks * pixels};
}

std::vector<double> TiffCursor::palette(const TiffPage& page) const {
  if (page.colour != TiffPage::Colour::palette) return {};
  const std::uint16_t* red = nullptr;
  const std::uint16_t* green = nullptr;
  const std::uint16_t* blue = nullptr;
  if (!TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &red, &green, &blue)) fail("it lacks a palette");
  std::vector<double> greys(std::size_t{1} << page.bits);
  for (std::size_t i = 0; i < greys.size(); ++i) greys[i] = luminance(red[i], green[i], blue[i]);
  return greys;
}

OwnedBand TiffCursor::decode(const TiffPage& page, Index channel, Index top, Index left,
                             const BandCache& cache) {
  move_to(page);
  TIFF* tiff = tiff_.get();
  if (field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, 0) == PHOTOMETRIC_YCBCR) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
  error_.clear();
  const TiffBand band = band_for(page, cache);
  const Index count = std::min(page.block_height, page.height - top);
  const Index row_bytes = block_row_bytes(page);
  if ((band.by_rows ? 1 : page.block_height) > kMaxBlockBytes / row_bytes) {
    fail("a strip or a tile is over the limit of 512 MiB");
  }
  AnyImage pixels(page.type, std::min(band.width, page.width - left), band.by_rows ? 1 : count);
  if (!band.by_rows) {
    decode_blocks(page, channel, top, left, pixels.view());
    return std::make_unique<Band>(std::move(pixels));
  }
  OwnedBand rows = cache.new_band(page.type, page.width, count);
  const std::vector<double> greys = palette(page);
  Image<std::uint8_t> samples(std::max<Index>(row_bytes, TIFFScanlineSize(tiff)), 1);
  const Index plane = page.planar ? channel : 0;
  const std::uint32_t strip = TIFFComputeStrip(tiff, top, plane);
  const bool blank = TIFFGetStrileByteCount(tiff, strip) == 0;
  const auto stream = page.deflated && !blank ? inflater_for(file_, tiff, strip) : nullptr;
  if (blank) fill_blank(page, pixels.view());
  for (Index y = 0; y < count; ++y) {
    if (!blank) {
      if (stream) {
        stream->read(std::as_writable_bytes(std::span(samples.data(), row_bytes)));
      } else {
        check(TIFFReadScanline(tiff, samples.data(), top + y, plane) > 0 && error_.empty());
      }
      restore_samples(page, big_endian(), samples.data());
      unpack_tiff_row(page, greys, channel, samples.data(), 0, pixels.view());
    }
    rows->write(y, pixels.view());
  }
  if (stream) stream->finish();
  return rows;
}

void TiffCursor::read_block(const TiffPage& page, std::uint32_t block,
                            std::span<std::uint8_t> samples) {
  TIFF* tiff = tiff_.get();
  const Index bytes = std::ssize(samples);
  if (!page.deflated) {
    const auto read = page.tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
    return check(read(tiff, block, samples.data(), bytes) == bytes && error_.empty());
  }
  Image<std::byte> packed(static_cast<Index>(TIFFGetStrileByteCount(tiff, block)), 1);
  file_.read(static_cast<Index>(TIFFGetStrileOffset(tiff, block)), packed.data(), packed.size());
  const std::span plain = std::as_writable_bytes(samples);
  if (inflate_block(std::span(packed.data(), packed.size()), plain) == bytes) return;
  // The last strip may be as long as the others.
  const auto stream = inflater_for(file_, tiff, block);
  stream->read(plain);
  stream->finish();
}

void TiffCursor::decode_blocks(const TiffPage& page, Index channel, Index top, Index left,
                               AnyView rows) {
  TIFF* tiff = tiff_.get();
  const std::vector<double> greys = palette(page);
  const Index row_bytes = block_row_bytes(page);
  Image<std::uint8_t> planes(row_bytes * (page.tiled ? page.block_height : rows.height),
                             colour_planes(page));
  for (Index x = 0; x < rows.width; x += page.block_width) {
    const AnyView pixels = columns_of(rows, x, std::min(page.block_width, rows.width - x));
    bool blank = true;
    for (Index i = 0; i < planes.height(); ++i) {
      const Index plane = page.planar ? channel + i : 0;
      const std::uint32_t block = page.tiled ? TIFFComputeTile(tiff, left + x, top, 0, plane)
                                             : TIFFComputeStrip(tiff, top, plane);
      if (TIFFGetStrileByteCount(tiff, block) == 0) {
        std::memset(planes.row(i), 0, planes.width());
        continue;
      }
      blank = false;
      read_block(page, block, std::span(planes.row(i), planes.width()));
      for (Index y = 0; y < rows.height; ++y) {
        restore_samples(page, big_endian(), planes.row(i) + y * row_bytes);
      }
    }
    if (blank) fill_blank(page, pixels);
    for (Index y = 0; !blank && y < rows.height; ++y) {
      unpack_tiff_row(page, greys, channel, planes.data() + y * row_bytes, planes.width(),
                      pixels.rows(y, 1));
    }
  }
}

}  // namespace etendue::io
