#include "io/decoding/inflate.hpp"

#include <libdeflate.h>

#include <algorithm>

namespace etendue::io {

Index inflate_block(std::span<const std::byte> packed, std::span<std::byte> plain) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!state) throw std::bad_alloc();
  const bool is_gzip = !packed.empty() && packed.front() == std::byte{0x1f};
  const auto unpack = is_gzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
  std::size_t used = 0;
  std::size_t bytes = 0;
  const auto status =
      unpack(state.get(), packed.data(), packed.size(), plain.data(), plain.size(), &used, &bytes);
  return status == LIBDEFLATE_SUCCESS ? static_cast<Index>(bytes) : 0;
}

Inflater::Inflater(const File& file, Index offset, Index bytes)
    : file_(file), offset_(offset), end_(offset + bytes) {
  if (inflateInit(&stream_) != Z_OK) throw std::bad_alloc();
}

void Inflater::fail() const {
  throw file_error("read", file_.name(), "its compressed data are damaged");
}

// Whether the stream goes on.
bool Inflater::fill(std::span<std::byte> plain) {
  stream_.next_out = reinterpret_cast<Bytef*>(plain.data());
  stream_.avail_out = plain.size();
  while (stream_.avail_out > 0) {
    if (stream_.avail_in == 0) {
      const Index count = std::min(input_.size(), end_ - offset_);
      file_.read(offset_, input_.data(), count);
      offset_ += count;
      stream_.next_in = input_.data();
      stream_.avail_in = count;
    }
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_STREAM_END) return false;
    if (status != Z_OK) fail();
  }
  return true;
}

void Inflater::read(std::span<std::byte> plain) {
  fill(plain);
  if (stream_.avail_out > 0) fail();
}

void Inflater::finish() {
  Image<std::byte> rest(input_.size(), 1);
  while (fill(std::span(rest.data(), rest.size()))) continue;
}

}  // namespace etendue::io
