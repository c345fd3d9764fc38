#include "io/raster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "io/decoding/bytes_simd.hpp"

namespace etendue::io {
namespace {

// Rows in a piece that stays in the cache between being read and being converted.
Index rows_per_piece(ConstAnyView rows) {
  return std::clamp<Index>((1 << 17) / rows.width, 1, rows.height);
}

bool is_packed_as(ConstAnyView rows, PixelType type) {
  return rows.type == type && rows.pitch == rows.width * size_of(type);
}

// Empty if the axes are within the limits.
std::string excess_of(const Axes& axes) {
  if (std::ssize(axes) > kMaxAxes) {
    return fmt::format("{} axes are over the limit of {}", axes.size(), kMaxAxes);
  }
  double pixels = 1;
  for (const Index length : axes) {
    pixels *= static_cast<double>(std::max<Index>(length, 1));
    if (length < 0 || length > kMaxAxisLength || pixels > static_cast<double>(kMaxPixels)) {
      return fmt::format("a size of {} is over the limit of 2^24 along an axis and 2^42 in all",
                         describe_axes(axes));
    }
  }
  return {};
}

}  // namespace

Shape shape_of(const Axes& axes) {
  if (axes.empty()) return {};
  Axes real = axes;
  while (real.size() > 2 && std::count(real.begin(), real.end(), 1) > 0) {
    real.erase(std::find(real.begin(), real.end(), 1));
  }
  Shape shape{real.back(), real.size() > 1 ? real[real.size() - 2] : 1};
  for (std::size_t i = 0; i + 2 < real.size(); ++i) shape.frames *= real[i];
  return shape;
}

Shape stack_shape_of(const Axes& axes) {
  constexpr Index kMostColours = 4;
  if (axes.size() != 3) return shape_of(axes);
  const bool grey_picture = axes[2] == 1 && std::min(axes[0], axes[1]) > kMostColours;
  return grey_picture ? shape_of(axes) : Shape{axes[2], axes[1], axes[0]};
}

std::string describe_axes(const Axes& axes) {
  std::string text;
  for (const Index length : axes) text += (text.empty() ? "" : " x ") + std::to_string(length);
  return text;
}

void require_within_limits(const Axes& axes, const fs::path& name) {
  if (const std::string excess = excess_of(axes); !excess.empty())
    throw file_error("read", name, excess);
}

Index locate_rows(const Shape& shape, Index frame, Index first_row, ConstAnyView rows) {
  if (frame < 0 || frame >= shape.frames || first_row < 0 || rows.height < 0 ||
      first_row > shape.height - rows.height || rows.width != shape.width) {
    throw ArgumentError(fmt::format("an image of {} has no such rows", describe(shape)));
  }
  return (frame * shape.height + first_row) * shape.width;
}

void read_plain(const File& file, Index offset, AnyView pixels, bool big_endian) {
  const Index count = pixels.width * pixels.height;
  file.read(offset, pixels.data, count * size_of(pixels.type));
  if (big_endian) swap_bytes(pixels.data, pixels.data, count, size_of(pixels.type));
}

PixelType float_for(PixelType stored) {
  if (is_float(stored)) return stored;
  return size_of(stored) <= 2 ? PixelType::float32 : PixelType::float64;
}

float from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 0    ? std::ldexp(fraction, -24)
                     : exponent != 31 ? std::ldexp(1024 + fraction, exponent - 25)
                     : fraction == 0  ? HUGE_VALF
                                      : std::nanf("");
  return bits >> 15 != 0 ? -size : size;
}

void RasterFile::read(Index frame, Index first_row, AnyView rows) const {
  const Index first = locate_rows(shape_, frame, first_row, rows);
  if (rows.height == 0) return;
  const bool in_place = is_packed_as(rows, type_);
  const Index step = rows_per_piece(rows);
  const AnyImage buffer(type_, rows.width, in_place ? 0 : step);
  for (Index y = 0; y < rows.height; y += step) {
    const AnyView target = rows.rows(y, std::min(step, rows.height - y));
    const AnyView decoded = in_place ? target : buffer.view().rows(0, target.height);
    decode(first + y * rows.width, decoded);
    if (!in_place) convert(decoded, target);
  }
}

Description RasterFile::description() const {
  Description found = describe(header_, axes_);
  found.rows_run_upward = rows_run_upward_;
  found.from_colour = from_colour_;
  return found;
}

void RasterFile::set_white(double white) {
  Description found = description();
  found.white = white;
  store(found, header_);
}

void RasterFile::set_layout(Axes axes, PixelType type) {
  if (axes.empty() || std::count(axes.begin(), axes.end(), 0) > 0) fail("its image has no pixels");
  require_within_limits(axes, file_->name());
  axes_ = std::move(axes);
  shape_ = options_.as_stack ? stack_shape_of(axes_) : shape_of(axes_);
  type_ = type;
}

void RasterFile::for_each_plane(Index first, AnyView pixels,
                                const std::function<void(Index, Index, AnyView)>& visit) const {
  const Index width = axes_.back();
  const Index height = axes_.size() > 1 ? axes_[axes_.size() - 2] : 1;
  const AnyView stored(pixels.data, pixels.type, width, pixels.width * pixels.height / width);
  for (Index done = 0; done < stored.height;) {
    const Index row = first / width + done;
    const Index count = std::min(height - row % height, stored.height - done);
    visit(row / height, row % height, stored.rows(done, count));
    done += count;
  }
}

void RasterFile::fail(std::string_view cause) const {
  throw file_error("read", file_->name(), cause);
}

void RasterFile::warn(std::string_view message) const {
  if (options_.warn) options_.warn(fmt::format("{}: {}", file_->name().string(), message));
}

void RasterFile::require_bytes(const File& file, Index offset, Index bytes) const {
  if (offset < 0 || file.size() - offset < bytes) {
    fail(fmt::format("the file is truncated: its header promises {} bytes of pixels", bytes));
  }
}

Index output_bytes(const Axes& axes, PixelType type) {
  if (const std::string excess = excess_of(axes); !excess.empty()) throw ArgumentError(excess);
  const Shape shape = shape_of(axes);
  return shape.width * shape.height * shape.frames * size_of(type);
}

void PlainSink::write(Index frame, Index first_row, ConstAnyView rows) {
  const Index start = offset_ + locate_rows(shape_, frame, first_row, rows) * size_of(type_);
  const Index row_bytes = rows.width * size_of(type_);
  if (row_bytes * rows.height == 0) return;
  if (is_packed_as(rows, type_)) return file_.write(start, rows.data, rows.height * row_bytes);
  const Index step = rows_per_piece(rows);
  const AnyImage buffer(type_, rows.width, step);
  for (Index y = 0; y < rows.height; y += step) {
    const Index count = std::min(step, rows.height - y);
    convert(rows.rows(y, count), buffer.view().rows(0, count));
    file_.write(start + y * row_bytes, buffer.view().data, count * row_bytes);
  }
}

Index record_bytes(const std::vector<Column>& columns) {
  Index bytes = 0;
  for (const Column& column : columns) bytes += output_bytes({column.repeat}, column.type);
  if (bytes == 0) throw ArgumentError("a table needs a column");
  return bytes;
}

void pack_records(const std::vector<Column>& columns, std::span<const ConstAnyView> values,
                  void (*encode)(ConstAnyView, AnyView),
                  const std::function<void(View<const std::byte>)>& store) {
  if (values.size() != columns.size()) throw ArgumentError("a table's row lacks columns");
  const Index rows = values.front().height;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (values[i].height != rows) throw ArgumentError("a table's columns differ in length");
    if (values[i].width != columns[i].repeat) throw ArgumentError("a column has the wrong width");
  }
  const Index row_bytes = record_bytes(columns);
  const Index step = std::max<Index>(std::min((1 << 18) / row_bytes, rows), 1);
  Image<std::byte> records(row_bytes, step);
  Image<std::byte> fields(row_bytes, step);
  for (Index first = 0; first < rows; first += step) {
    const Index count = std::min(step, rows - first);
    Index offset = 0;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const AnyView field(fields.data(), columns[i].type, columns[i].repeat, count);
      encode(values[i].rows(first, count), field);
      for (Index y = 0; y < count; ++y) {
        std::memcpy(records.row(y) + offset, field.row(y), field.pitch);
      }
      offset += field.pitch;
    }
    store(records.view().rows(0, count));
  }
}

}  // namespace etendue::io
