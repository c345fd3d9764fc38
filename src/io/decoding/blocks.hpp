// An array that is stored in blocks of one size, as HDF5's chunks and FITS's tiles are.
#pragma once

#include "io/decoding/band.hpp"

namespace etendue::io {

/// The coordinates of the first pixel in a row of a plane, which is the last two of `axes`.
Axes corner_of(const Axes& axes, Index plane, Index row);

/// The product of the lengths, or kMaxPixels if that is less.
Index volume_of(const Axes& axes);

/// Serves rows from blocks, which may reach across frames. Small ones are decoded several at a
/// time.
class BlockReader {
 public:
  struct Layout {
    Axes array;
    Axes block;
    PixelType type = PixelType::uint8;
    bool padded = false;   ///< Blocks at the array's far edges have their full size.
    Index work_bytes = 0;  ///< What decoding one takes.
  };

  /// Gives the block at `corner`, of which `size` is in the array, with its planes one below
  /// another and in any type.
  using Decoder = std::function<AnyImage(const Axes& corner, const Axes& size)>;

  /// Throws `FileError` if a block, which messages call `noun`, is too large for the memory limit.
  BlockReader(const fs::path& name, const OpenOptions& options, Layout layout,
              std::string_view noun, Decoder decode);

  void read(Index plane, Index top, AnyView rows) const;

 private:
  Axes size_at(const Axes& corner, const Axes& step) const;
  OwnedBand decode_group(const Axes& corner) const;

  Layout layout_;
  Decoder decode_;
  BandCache cache_;
  Axes group_;  // Whole blocks, side by side in the last two axes.
};

}  // namespace etendue::io
