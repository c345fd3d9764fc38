// Tile-compressed FITS images (FITS Standard 4.0, section 10): a table with a row for each tile.
#pragma once

#include "io/decoding/blocks.hpp"
#include "io/fits/table.hpp"
#include "io/fits/tile_codecs.hpp"

namespace etendue::io {

class FitsTiles {
 public:
  /// `contents` must outlive it. `name` is the file's, for messages.
  FitsTiles(const File& contents, const fs::path& name, FitsHdu hdu, const OpenOptions& options);

  /// Fills `rows` with values before BSCALE and BZERO, from a plane of the last two axes.
  void read(Index plane, Index top, AnyView rows) const { blocks_->read(plane, top, rows); }

 private:
  enum class Method { rice, gzip, shuffled_gzip, hcompress, plio, none };

  void read_tiling();
  void read_method();
  Index setting(std::string_view name, Index place, double most, double otherwise) const;
  Index work_bytes() const;
  AnyImage decode_block(const Axes& corner, const Axes& size) const;
  AnyImage decode_tile(Index tile, Index width, Index height) const;
  AnyImage unpack(Bytes packed, Index width, Index height) const;
  AnyImage restore_floats(Index tile, const AnyImage& integers, Index error) const;

  FitsHdu hdu_;
  FitsTable table_;
  PixelType stored_;
  Axes axes_;  // Two at least.
  Axes tile_;

  Method method_ = Method::none;
  Index rice_block_ = 0;
  PixelType rice_type_ = PixelType::int32;
  bool smooth_ = false;
  bool quantised_ = false;
  Quantisation quantisation_;  // What all tiles share of it, with the first tile's seed.
  std::unique_ptr<BlockReader> blocks_;
};

}  // namespace etendue::io
