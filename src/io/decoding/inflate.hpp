// Deflate streams within a file. Each is held to its checksum.
#pragma once

#include <zlib.h>

#include <span>

#include "io/draft.hpp"

namespace etendue::io {

/// Unpacks a whole gzip or zlib stream. Returns the bytes that it held, or 0 if it is damaged or
/// they do not fit.
Index inflate_block(std::span<const std::byte> packed, std::span<std::byte> plain);

/// Unpacks a zlib stream piece by piece. Failures are `FileError`s.
class Inflater {
 public:
  Inflater(const File& file, Index offset, Index bytes);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  void read(std::span<std::byte> plain);

  /// Passes over what is left, to reach the checksum.
  void finish();

 private:
  bool fill(std::span<std::byte> plain);
  [[noreturn]] void fail() const;

  const File& file_;
  Index offset_;
  Index end_;
  Image<Bytef> input_{1 << 16, 1};
  z_stream stream_{};
};

}  // namespace etendue::io
