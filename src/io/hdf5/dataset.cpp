#include "io/hdf5/dataset.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "core/math.hpp"
#include "io/decoding/bytes_simd.hpp"

namespace etendue::io {
namespace {

// A call of the library costs about as much as reading so many bytes.
constexpr Index kWorthACallBytes = 1 << 16;
constexpr Index kWorthASeekBytes = 1 << 12;

std::vector<hsize_t> hdf5_lengths(const Axes& axes) {
  return {axes.begin(), axes.end()};
}

// Makes `box` take in `next`, if together they are a box.
bool join_boxes(Hdf5Box& box, const Hdf5Box& next) {
  std::optional<std::size_t> along;
  for (std::size_t i = 0; i < box.start.size(); ++i) {
    if (box.start[i] == next.start[i] && box.size[i] == next.size[i]) continue;
    if (along || box.start[i] + box.size[i] != next.start[i]) return false;
    along = i;
  }
  if (along) box.size[*along] += next.size[*along];
  return true;
}

// Moves on in C order. False after the last.
bool step_corner(Axes& corner, const Axes& step, const Axes& axes) {
  for (Index i = std::ssize(axes) - 1; i >= 0; --i) {
    corner[i] += step[i];
    if (corner[i] < axes[i]) return true;
    corner[i] = 0;
  }
  return false;
}

}  // namespace

Hdf5Dataset::Hdf5Dataset(const Hdf5File& file, const std::string& path, fs::path name,
                         const OpenOptions& options, int depth)
    : name_(std::move(name)), dataset_(file.dataset(path)) {
  if (!dataset_.valid()) fail(fmt::format("{} is damaged, or links to a missing file", path));
  axes_ = hdf5_axes(dataset_);
  read_type(path);
  if (axes_.empty() && depth == 0) fail("its image has no pixels");
  require_within_limits(axes_, name_);
  const Hdf5Id properties(check(H5Dget_create_plist(dataset_)));
  H5Pget_fill_value(properties, H5T_NATIVE_DOUBLE, &fill_value_);
  const H5D_layout_t layout = H5Pget_layout(properties);
  if (layout == H5D_VIRTUAL) {
    storage_ = virtual_storage(dataset_, name_, options, depth);
  } else if (volume_of(axes_) == 0 || H5Dget_storage_size(dataset_) == 0) {
    storage_.unwritten = {{Axes(axes_.size()), axes_}};
  } else if (layout == H5D_CHUNKED) {
    read_chunking(properties);
    find_unwritten_chunks(path);
  } else {
    read_contiguous(properties, path);
  }
  for (std::string& each : file.files_to(path)) storage_.files.push_back(std::move(each));
  if (!storage_.chunk.empty() && axes_.size() > 1) plan_blocks(options, layout == H5D_VIRTUAL);
  if (contiguous_) dataset_ = Hdf5Id();
}

void Hdf5Dataset::fail(std::string_view cause) const {
  throw file_error("read", name_, cause);
}

void Hdf5Dataset::read_type(const std::string& path) {
  const Hdf5Id stored(check(H5Dget_type(dataset_)));
  const auto type = hdf5_pixel_type(stored);
  if (!type) fail(fmt::format("{} does not hold real numbers", path));
  type_ = *type;
  bools_ = H5Tget_class(stored) == H5T_ENUM;
  big_endian_ = H5Tget_order(stored) == H5T_ORDER_BE;
  const Hdf5Id usual(check(H5Tcopy(hdf5_type(type_))));
  if (big_endian_) H5Tset_order(usual, H5T_ORDER_BE);
  ordinary_ = H5Tequal(stored, usual) > 0;
}

void Hdf5Dataset::read_contiguous(hid_t properties, const std::string& path) {
  constexpr std::size_t kLongestName = 4096;
  const Hdf5Id access(check(H5Dget_access_plist(dataset_)));
  const fs::path folder = hdf5_text(
      [&](char* text, std::size_t size) { return H5Pget_efile_prefix(access, text, size); });
  for (int i = 0; i < H5Pget_external_count(properties); ++i) {
    std::string raw(kLongestName + 1, '\0');
    check(H5Pget_external(properties, i, kLongestName, raw.data(), nullptr, nullptr));
    raw.resize(raw.find('\0'));
    storage_.files.push_back((folder / raw).string());
  }
  const haddr_t start = H5Dget_offset(dataset_);
  if (start == HADDR_UNDEF || !ordinary_) return;
  contiguous_ = std::make_unique<File>(hdf5_file_name(dataset_));  // A link may lead elsewhere.
  start_ = static_cast<Index>(start);
  const Index bytes = volume_of(axes_) * size_of(type_);
  if (static_cast<Index>(H5Dget_storage_size(dataset_)) < bytes || start_ < 0 ||
      contiguous_->size() - start_ < bytes) {
    fail(fmt::format("{} is truncated: it has fewer pixels than its shape", path));
  }
}

void Hdf5Dataset::read_chunking(hid_t properties) {
  std::vector<hsize_t> chunk(axes_.size());
  check(H5Pget_chunk(properties, static_cast<int>(chunk.size()), chunk.data()));
  storage_.chunk.assign(chunk.begin(), chunk.end());
  if (volume_of(storage_.chunk) <= 0) fail("its chunks have no size");
  own_chunks_ = ordinary_;
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    std::array<char, 40> title{};
    std::array<unsigned, 8> settings{};
    std::size_t count = settings.size();
    const H5Z_filter_t filter = H5Pget_filter2(properties, i, nullptr, &count, settings.data(),
                                               title.size(), title.data(), nullptr);
    if (H5Zfilter_avail(filter) <= 0) {
      fail(fmt::format("it needs HDF5's filter {} ({}): put that plugin in HDF5_PLUGIN_PATH",
                       filter, title.data()));
    }
    own_chunks_ = own_chunks_ && can_undo(filter);
    filters_.push_back({filter, {settings.begin(), settings.end()}});
  }
}

void Hdf5Dataset::find_unwritten_chunks(const std::string& path) {
  const Axes& chunk = storage_.chunk;
  hsize_t written = 0;
  check(H5Dget_num_chunks(dataset_, Hdf5Id(H5Dget_space(dataset_)), &written));
  Index all = 1;
  for (std::size_t i = 0; i < chunk.size(); ++i) all *= ceil_div(axes_[i], chunk[i]);
  if (static_cast<Index>(written) >= all) return;
  // A tiny file can claim any size.
  const bool large = volume_of(axes_) > 1 << 26 || all > 1 << 18;
  if (large && 1000 * static_cast<Index>(written) < all) {
    fail(fmt::format("{} claims {} pixels, but under a thousandth of them were written", path,
                     describe_axes(axes_)));
  }
  if (bools_) return;  // A mask is often written only where it is set.
  std::vector<Hdf5Box>& boxes = storage_.unwritten;
  Axes corner(axes_.size());
  do {
    hsize_t stored = 0;
    const std::vector<hsize_t> start = hdf5_lengths(corner);
    if (H5Dget_chunk_storage_size(dataset_, start.data(), &stored) >= 0 && stored > 0) continue;
    Hdf5Box& box = boxes.emplace_back(Hdf5Box{corner, chunk});
    for (std::size_t i = 0; i < chunk.size(); ++i) {
      box.size[i] = std::min(chunk[i], axes_[i] - corner[i]);
    }
    while (boxes.size() > 1 && join_boxes(boxes[boxes.size() - 2], boxes.back())) boxes.pop_back();
  } while (step_corner(corner, chunk, axes_));
}

void Hdf5Dataset::plan_blocks(const OpenOptions& options, bool is_virtual) {
  block_ = storage_.chunk;
  const std::size_t x = block_.size() - 1;
  const Index size = size_of(type_);
  // The library reads any part of an unfiltered chunk by itself.
  const bool long_runs = block_[x] == axes_[x] || block_[x] * size >= kWorthASeekBytes;
  if (!is_virtual && filters_.empty() && long_runs &&
      block_[x] * block_[x - 1] * size >= kWorthACallBytes) {
    return;
  }
  for (const std::size_t axis : {x, x - 1}) {
    if (own_chunks_) break;
    const Index fitting = 4 * kWorthACallBytes / (volume_of(block_) * size);
    block_[axis] *= std::clamp<Index>(fitting, 1, ceil_div(axes_[axis], block_[axis]));
  }
  // A filter's input and output, and the copy that the library hands over.
  const Index work_bytes = (own_chunks_ ? 2 : 3) * volume_of(block_) * size;
  blocks_ = std::make_unique<BlockReader>(
      name_, options, BlockReader::Layout{axes_, block_, type_, true, work_bytes}, "chunk",
      [this](const Axes& corner, const Axes& part) { return decode_block(corner, part); });
}

void Hdf5Dataset::read(Index plane, Index top, AnyView rows) const {
  if (blocks_) return blocks_->read(plane, top, rows);
  const Index height = axes_.size() > 1 ? axes_[axes_.size() - 2] : 1;
  if (contiguous_) {
    return read_plain(*contiguous_, start_ + (plane * height + top) * rows.pitch, rows,
                      big_endian_);
  }
  Axes size(axes_.size(), 1);
  size.back() = rows.width;
  if (size.size() > 1) size[size.size() - 2] = rows.height;
  read_through_library({corner_of(axes_, plane, top), size}, size, rows.data);
}

// Into the start of an array whose size is `room`.
void Hdf5Dataset::read_through_library(const Hdf5Box& box, const Axes& room, std::byte* to) const {
  const std::vector<hsize_t> count = hdf5_lengths(box.size);
  const auto select = [&](hid_t space, const Axes& start) {
    check(H5Sselect_hyperslab(space, H5S_SELECT_SET, hdf5_lengths(start).data(), nullptr,
                              count.data(), nullptr));
  };
  // The library may leave alone what was never written.
  std::memset(to, 0, volume_of(room) * size_of(type_));
  const Hdf5Lock lock;
  const Hdf5Id source(check(H5Dget_space(dataset_)));
  const Hdf5Id target(
      check(H5Screate_simple(static_cast<int>(room.size()), hdf5_lengths(room).data(), nullptr)));
  select(source, box.start);
  select(target, Axes(room.size()));
  check(H5Dread(dataset_, hdf5_type(type_), target, source, H5P_DEFAULT, to));
}

AnyImage Hdf5Dataset::decode_block(const Axes& corner, const Axes& size) const {
  if (own_chunks_) {
    if (AnyImage chunk = own_chunk(corner); chunk.view().height > 0) return chunk;
  }
  AnyImage block(type_, block_.back(), volume_of(block_) / block_.back());
  read_through_library({corner, size}, block_, block.view().data);
  return block;
}

// Empty if the chunk was never written, or is not as its filters would have left it.
AnyImage Hdf5Dataset::own_chunk(const Axes& corner) const {
  const Index count = volume_of(block_);
  const auto bytes = static_cast<std::size_t>(count * size_of(type_));
  const auto new_chunk = [&] { return AnyImage(type_, block_.back(), count / block_.back()); };
  const std::vector<hsize_t> start = hdf5_lengths(corner);
  AnyImage chunk;
  hsize_t stored = 0;
  std::uint32_t skipped = 0;
  {
    const Hdf5Lock lock;
    if (H5Dget_chunk_storage_size(dataset_, start.data(), &stored) < 0 || stored == 0) return {};
    if (stored > 2 * bytes + 1024) fail("one of its chunks is damaged");
    chunk =
        stored == bytes ? new_chunk() : AnyImage(PixelType::uint8, static_cast<Index>(stored), 1);
#if H5_VERSION_GE(2, 0, 0)
    std::size_t room = stored;
    check(H5Dread_chunk2(dataset_, H5P_DEFAULT, start.data(), &skipped, chunk.view().data, &room));
#else
    check(H5Dread_chunk(dataset_, H5P_DEFAULT, start.data(), &skipped, chunk.view().data));
#endif
  }
  for (Index i = std::ssize(filters_) - 1; i >= 0; --i) {
    if ((skipped >> i & 1) != 0) continue;
    AnyImage plain = new_chunk();
    stored = undo_filter(filters_[i], {chunk.view().data, stored}, {plain.view().data, bytes});
    if (stored != bytes) return {};
    chunk = std::move(plain);
  }
  if (stored != bytes) return {};
  if (big_endian_) swap_bytes(chunk.view().data, chunk.view().data, count, size_of(type_));
  return chunk;
}

}  // namespace etendue::io
