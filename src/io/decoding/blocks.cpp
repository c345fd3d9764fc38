#include "io/decoding/blocks.hpp"

#include <fmt/format.h>

#include "core/math.hpp"

namespace etendue::io {
namespace {

// A group has at least so many bytes of each plane, if it can: one read of a scratch file's worth.
constexpr Index kGroupPlaneBytes = 1 << 16;

// Where a plane of a block of size `inner` is among those of one of size `outer`.
Index padded_plane(Index plane, const Axes& inner, const Axes& outer) {
  const Axes place = corner_of(inner, plane, 0);
  Index padded = 0;
  for (std::size_t i = 0; i + 2 < inner.size(); ++i) padded = padded * outer[i] + place[i];
  return padded;
}

}  // namespace

Axes corner_of(const Axes& axes, Index plane, Index row) {
  Axes corner(axes.size());
  if (axes.size() > 1) corner[axes.size() - 2] = row;
  for (Index i = std::ssize(axes) - 3; i >= 0; plane /= axes[i--]) corner[i] = plane % axes[i];
  return corner;
}

Index volume_of(const Axes& axes) {
  double volume = 1;
  for (const Index length : axes) {
    volume = std::min(volume * static_cast<double>(length), static_cast<double>(kMaxPixels));
  }
  return static_cast<Index>(volume);
}

BlockReader::BlockReader(const fs::path& name, const OpenOptions& options, Layout layout,
                         std::string_view noun, Decoder decode)
    : layout_(std::move(layout)), decode_(std::move(decode)), cache_(name, options) {
  cache_.require_room(layout_.work_bytes,
                      fmt::format("a {} of {}", noun, describe_axes(layout_.block)));
  group_ = layout_.block;
  const std::size_t x = group_.size() - 1;
  const std::size_t y = x - 1;
  const auto grow = [&](std::size_t axis, Index most) {
    const Index fitting = cache_.preferred_bytes() / (volume_of(group_) * size_of(layout_.type));
    group_[axis] *=
        std::max<Index>(std::min({fitting, most, ceil_div(layout_.array[axis], group_[axis])}), 1);
  };
  grow(x, kMaxAxisLength);
  grow(y, kGroupPlaneBytes / (group_[x] * group_[y] * size_of(layout_.type)));
}

Axes BlockReader::size_at(const Axes& corner, const Axes& step) const {
  Axes size = step;
  for (std::size_t i = 0; i < size.size(); ++i) {
    size[i] = std::min(step[i], layout_.array[i] - corner[i]);
  }
  return size;
}

void BlockReader::read(Index plane, Index top, AnyView rows) const {
  const Axes& array = layout_.array;
  const std::size_t x = array.size() - 1;
  const std::size_t y = x - 1;
  Axes corner = corner_of(array, plane, 0);
  Index layer = 0;  // Numbers the groups that share their planes.
  Index inner = 0;  // The plane's place among theirs.
  for (std::size_t i = 0; i < y; ++i) {
    const Index within = corner[i] % group_[i];
    corner[i] -= within;
    layer = layer * array[i] + corner[i];
    inner = inner * std::min(group_[i], array[i] - corner[i]) + within;
  }
  const Index work_bytes =
      layout_.work_bytes +
      (group_ == layout_.block ? 0 : volume_of(group_) * size_of(layout_.type));
  for_each_band(top, rows, group_[y], [&](Index band, Index row, AnyView part) {
    corner[y] = band * group_[y];
    const Index first_row = inner * std::min(group_[y], array[y] - corner[y]) + row;
    for (corner[x] = 0; corner[x] < array[x]; corner[x] += group_[x]) {
      cache_.read((layer * array[y] + corner[y]) * array[x] + corner[x], first_row,
                  columns_of(part, corner[x], std::min(group_[x], array[x] - corner[x])),
                  work_bytes, [&] { return decode_group(corner); });
    }
  });
}

// The same rows of each of the group's planes, one plane below another.
OwnedBand BlockReader::decode_group(const Axes& corner) const {
  const std::size_t x = corner.size() - 1;
  const std::size_t y = x - 1;
  const Axes whole = size_at(corner, group_);
  const Index planes = volume_of(whole) / (whole[y] * whole[x]);
  AnyImage pixels;
  Axes at = corner;
  for (at[y] = corner[y]; at[y] < corner[y] + whole[y]; at[y] += layout_.block[y]) {
    for (at[x] = corner[x]; at[x] < corner[x] + whole[x]; at[x] += layout_.block[x]) {
      const Axes size = size_at(at, layout_.block);
      const Axes& stored = layout_.padded ? layout_.block : size;
      AnyImage block = decode_(at, size);
      if (size == whole && stored == whole && block.view().type == layout_.type) {
        return std::make_unique<Band>(std::move(block));
      }
      if (at == corner) pixels = AnyImage(layout_.type, whole[x], planes * whole[y]);
      const AnyView from = columns_of(block.view(), 0, size[x]);
      const AnyView to = columns_of(pixels.view(), at[x] - corner[x], size[x]);
      for (Index plane = 0; plane < planes; ++plane) {
        const Index source = stored == size ? plane : padded_plane(plane, size, stored);
        convert(from.rows(source * stored[y], size[y]),
                to.rows(plane * whole[y] + at[y] - corner[y], size[y]));
      }
    }
  }
  return std::make_unique<Band>(std::move(pixels));
}

}  // namespace etendue::io
