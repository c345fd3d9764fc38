// One page of a TIFF file, through libtiff: its layout, its metadata, and its decoded rows.
#pragma once

#include <tiffio.h>

#include <optional>
#include <vector>

#include "io/decoding/band.hpp"
#include "io/tiff/tags.hpp"

namespace etendue::io {

struct TiffPage {
  enum class Colour { grey, rgb, palette };

  std::uint64_t directory = 0;  ///< Its place in the file.
  Index width = 0;
  Index height = 0;
  Index channels = 1;  ///< Grey samples in a pixel, other than alpha. Each makes a frame.
  PixelType type = PixelType::uint8;  ///< Of the pixels that it decodes to.

  std::optional<double> missing;  ///< The sample that stands for NaN.
  bool blank_is_missing = false;  ///< The blocks that a sparse file leaves out are NaN, not 0.
  Colour colour = Colour::grey;
  bool inverted = false;           ///< Its samples count down from white.
  int predictor = PREDICTOR_NONE;  ///< One that libtiff leaves to us to undo.
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  int samples = 1;
  bool planar = false;
  bool tiled = false;
  Index block_width = 0;  ///< Of a strip or a tile.
  Index block_height = 0;
  Index largest_block = 0;     ///< In the file, in bytes.
  bool deflated = false;       ///< And inflated here: libtiff does not always reach the checksum.
  bool has_scanlines = false;  ///< A strip can be decoded a row at a time.

  /// Where each strip starts, if strips hold nothing but the pixels. Otherwise empty.
  std::vector<Index> plain_strips;
};

/// Whether each pixel is one sample, as it is.
bool has_whole_samples(const TiffPage& page);

/// In a row of a strip or a tile.
Index block_row_bytes(const TiffPage& page);

/// Which of a page's ways to be shown are no more than that, and leave the values alone.
struct TiffReading {
  bool palette_is_display = false;
  bool white_is_zero_is_display = false;
  bool rgb_is_frames = false;
};

/// The part of a page that is decoded at once: a strip, or some tiles side by side.
struct TiffBand {
  Index width = 0;
  bool by_rows = false;
  Index work_bytes = 0;
};

TiffBand band_for(const TiffPage& page, const BandCache& cache);

/// A libtiff handle, for one thread at a time. Failures are `FileError`s.
class TiffCursor {
 public:
  explicit TiffCursor(const File& file);
  TiffCursor(const TiffCursor&) = delete;
  TiffCursor& operator=(const TiffCursor&) = delete;

  bool big_endian() const { return TIFFIsBigEndian(tiff_.get()) != 0; }

  /// Moves on by a page. False at the last.
  bool next();
  void move_to(const TiffPage& page);

  // Of the current page.
  bool is_thumbnail_or_mask() const;
  TiffPage layout(const TiffReading& reading);
  std::string text(std::uint32_t tag) const;
  std::string numbers(const TiffList& list) const;  ///< With a blank after each.
  Index length_of(std::uint32_t tag) const;  ///< For a list that libtiff does not know; or 0.
  Header metadata() const;

  /// The band whose first pixel is in row `top` and column `left`.
  OwnedBand decode(const TiffPage& page, Index channel, Index top, Index left,
                   const BandCache& cache);

 private:
  void read(Index offset, void* to, Index bytes);

  [[noreturn]] void fail(std::string_view cause) const;
  void check(bool succeeded) const;
  template <class T>
  T field(std::uint32_t tag, T otherwise) const {
    TIFFGetField(tiff_.get(), tag, &otherwise);
    return otherwise;
  }
  struct RawEntry {
    Index count = 0;
    std::uint16_t first_short = 0;
  };
  RawEntry raw_entry(std::uint16_t tag) const;
  void read_colour(TiffPage& page, const TiffReading& reading) const;
  void read_compression(TiffPage& page) const;
  void read_missing(TiffPage& page) const;
  void read_blocks(TiffPage& page) const;
  void read_block(const TiffPage& page, std::uint32_t block, std::span<std::uint8_t> samples);
  std::vector<double> palette(const TiffPage& page) const;
  void decode_blocks(const TiffPage& page, Index channel, Index top, Index left, AnyView rows);

  const File& file_;
  std::vector<std::byte> ahead_;
  Index ahead_start_ = 0;
  Index size_;
  std::uint64_t position_ = 0;
  bool read_past_end_ = false;
  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace etendue::io
