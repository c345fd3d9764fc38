#include "io/hdf5/filters.hpp"

#include <blosc.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "io/decoding/bytes_simd.hpp"
#include "io/decoding/inflate.hpp"

namespace etendue::io {
namespace {

using PackedBytes = std::span<const std::byte>;
using PlainBytes = std::span<std::byte>;

constexpr std::size_t kLargestChunkBytes = std::numeric_limits<int>::max();

// Bitshuffle's fifth setting.
enum BitshuffleMethod { kBitsAlone = 0, kBitsWithLz4 = 2, kBitsWithZstd = 3 };

unsigned setting_of(const Hdf5Filter& filter, std::size_t place) {
  return place < filter.settings.size() ? filter.settings[place] : 0;
}

// Removes up to `count` bytes from the front.
PackedBytes take_bytes(PackedBytes& bytes, std::size_t count) {
  const PackedBytes front = bytes.first(std::min(count, bytes.size()));
  bytes = bytes.subspan(front.size());
  return front;
}

std::size_t take_big_endian(PackedBytes& bytes, std::size_t size) {
  std::size_t value = 0;
  for (const std::byte byte : take_bytes(bytes, size)) {
    value = value << 8 | std::to_integer<std::size_t>(byte);
  }
  return value;
}

// These three say whether `packed` filled `plain` exactly.
bool copy_block(PackedBytes packed, PlainBytes plain) {
  if (packed.size() == plain.size()) std::copy(packed.begin(), packed.end(), plain.begin());
  return packed.size() == plain.size();
}

bool unpack_lz4_block(PackedBytes packed, PlainBytes plain) {
  return LZ4_decompress_safe(reinterpret_cast<const char*>(packed.data()),
                             reinterpret_cast<char*>(plain.data()), static_cast<int>(packed.size()),
                             static_cast<int>(plain.size())) == std::ssize(plain);
}

bool unpack_zstd_block(PackedBytes packed, PlainBytes plain) {
  return ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == plain.size();
}

// The whole's size and a block's, and then each block after its length. One that did not shrink
// is as it was.
std::size_t unpack_lz4(PackedBytes packed, PlainBytes plain) {
  const std::size_t total = take_big_endian(packed, 8);
  const std::size_t step = take_big_endian(packed, 4);
  if (total > plain.size() || step == 0) return 0;
  for (std::size_t done = 0; done < total; done += step) {
    const PlainBytes to = plain.subspan(done, std::min(step, total - done));
    const std::size_t length = take_big_endian(packed, 4);
    const PackedBytes from = take_bytes(packed, length);
    if (!copy_block(from, to) && !unpack_lz4_block(from, to)) return 0;
  }
  return total;
}

// Masui et al. 2015, Astronomy and Computing 12, 181. Compressed blocks are framed as LZ4's are.
// Each has a multiple of 8 values, and the few left over follow as they are.
std::size_t unpack_bitshuffle(const Hdf5Filter& filter, PackedBytes packed, PlainBytes plain) {
  constexpr std::size_t kUsualBlockBytes = 8192;
  constexpr std::size_t kLeastUsualValues = 128;
  const std::size_t size = setting_of(filter, 2);
  const unsigned method = setting_of(filter, 4);
  if (size == 0 || (method != kBitsAlone && method != kBitsWithLz4 && method != kBitsWithZstd))
    return 0;
  const std::size_t total = method == kBitsAlone ? packed.size() : take_big_endian(packed, 8);
  std::size_t step =
      method == kBitsAlone ? setting_of(filter, 3) : take_big_endian(packed, 4) / size;
  if (step == 0) step = std::max(kUsualBlockBytes / size / 8 * 8, kLeastUsualValues);
  if (total > plain.size() || total % size != 0 || step % 8 != 0) return 0;

  const std::size_t values = total / size / 8 * 8;
  Image<std::byte> byte_planes(static_cast<Index>(std::min(step, values) * size), 1);
  const auto unpack = method == kBitsAlone     ? copy_block
                      : method == kBitsWithLz4 ? unpack_lz4_block
                                               : unpack_zstd_block;
  for (std::size_t done = 0; done < values; done += step) {
    const auto count = static_cast<Index>(std::min(step, values - done));
    const PlainBytes to = plain.subspan(done * size, count * size);
    const std::size_t length = method == kBitsAlone ? to.size() : take_big_endian(packed, 4);
    if (!unpack(take_bytes(packed, length), to)) return 0;
    for (std::size_t byte = 0; byte < size; ++byte) {
      unshuffle_bits(to.data() + byte * count, byte_planes.data() + byte * count, count);
    }
    unshuffle(byte_planes.data(), to.data(), count, static_cast<Index>(size));
  }
  const PlainBytes rest = plain.first(total).subspan(values * size);
  return copy_block(take_bytes(packed, rest.size()), rest) ? total : 0;
}

// 0 if the chunk does not say, or is damaged.
std::size_t plain_size(const Hdf5Filter& filter, PackedBytes packed) {
  std::size_t size = 0;
  switch (filter.id) {
    case kLzfFilter:
      return std::size_t{setting_of(filter, 2)} + 8;  // An earlier filter may add a checksum.
    case kBloscFilter:
      return blosc_cbuffer_validate(packed.data(), packed.size(), &size) == 0 ? size : 0;
    case kZstdFilter:
      return ZSTD_getFrameContentSize(packed.data(), packed.size());
    default:
      if (filter.id == kBitshuffleFilter && setting_of(filter, 4) == kBitsAlone)
        return packed.size();
      return take_big_endian(packed, 8);
  }
}

// Takes the place of the chunk at `*buffer`.
template <H5Z_filter_t kId>
std::size_t filter_for_library(unsigned flags, std::size_t count, const unsigned* settings,
                               std::size_t bytes, std::size_t* capacity, void** buffer) {
  const Hdf5Filter filter{kId, {settings, settings + count}};
  const PackedBytes packed(static_cast<const std::byte*>(*buffer), bytes);
  const std::size_t room = plain_size(filter, packed);
  if ((flags & H5Z_FLAG_REVERSE) == 0 || room == 0 || room > kLargestChunkBytes) return 0;
  void* plain = H5allocate_memory(room, false);
  if (!plain) return 0;
  std::size_t size = undo_filter(filter, packed, {static_cast<std::byte*>(plain), room});
  if (kId == kLzfFilter && size < setting_of(filter, 2)) size = 0;
  if (size > 0) {
    std::swap(*buffer, plain);
    *capacity = room;
  }
  H5free_memory(plain);
  return size;
}

template <H5Z_filter_t kId>
bool provide_filter(const char* name) {
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS,       kId, 0, 1, name, nullptr, nullptr,
                            filter_for_library<kId>};
  return H5Zfilter_avail(kId) > 0 || H5Zregister(&filter) >= 0;
}

}  // namespace

// A byte under 32 counts the plain bytes after it. Any other starts a repeat of earlier output.
std::size_t unpack_lzf(std::span<const std::uint8_t> packed, std::span<std::uint8_t> plain) {
  std::size_t out = 0;
  for (std::size_t in = 0; in < packed.size();) {
    const std::size_t code = packed[in++];
    if (code < 32) {
      if (code >= packed.size() - in || code >= plain.size() - out) return 0;
      std::memcpy(&plain[out], &packed[in], code + 1);
      in += code + 1;
      out += code + 1;
      continue;
    }
    const bool is_long = code >> 5 == 7;
    if (packed.size() - in < (is_long ? 2 : 1)) return 0;
    const std::size_t length = (code >> 5) + 2 + (is_long ? packed[in++] : 0);
    const std::size_t distance = ((code & 31) << 8) + packed[in++] + 1;
    if (distance > out || length > plain.size() - out) return 0;
    for (std::size_t i = 0; i < length; ++i, ++out) plain[out] = plain[out - distance];
  }
  return out;
}

bool can_undo(H5Z_filter_t filter) {
  return filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE || filter == kLzfFilter ||
         filter == kBloscFilter || filter == kLz4Filter || filter == kBitshuffleFilter ||
         filter == kZstdFilter;
}

std::size_t undo_filter(const Hdf5Filter& filter, PackedBytes packed, PlainBytes plain) {
  if (std::max(packed.size(), plain.size()) > kLargestChunkBytes) return 0;
  switch (filter.id) {
    case H5Z_FILTER_DEFLATE:
      return inflate_block(packed, plain);
    case H5Z_FILTER_SHUFFLE: {
      const Index size = setting_of(filter, 0);
      if (packed.size() != plain.size() || size == 0 || plain.size() % size != 0) return 0;
      unshuffle(packed.data(), plain.data(), std::ssize(plain) / size, size);
      return plain.size();
    }
    case kLzfFilter:
      return unpack_lzf({reinterpret_cast<const std::uint8_t*>(packed.data()), packed.size()},
                        {reinterpret_cast<std::uint8_t*>(plain.data()), plain.size()});
    case kBloscFilter:
      if (plain_size(filter, packed) == 0) return 0;
      return std::max(blosc_decompress_ctx(packed.data(), plain.data(), plain.size(), 1), 0);
    case kLz4Filter:
      return unpack_lz4(packed, plain);
    case kBitshuffleFilter:
      return unpack_bitshuffle(filter, packed, plain);
    case kZstdFilter:
      return unpack_zstd_block(packed, plain) ? plain.size() : 0;
    default:
      return 0;
  }
}

void provide_filters() {
  [[maybe_unused]] static const bool provided =
      provide_filter<kLzfFilter>("lzf") && provide_filter<kBloscFilter>("blosc") &&
      provide_filter<kLz4Filter>("lz4") && provide_filter<kBitshuffleFilter>("bitshuffle") &&
      provide_filter<kZstdFilter>("zstd");
}

}  // namespace etendue::io
