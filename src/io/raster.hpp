// What the readers and writers of all formats share: limits, checks and plain pixels.
#pragma once

#include <functional>
#include <span>

#include "core/pixels.hpp"
#include "core/sinks.hpp"
#include "io/draft.hpp"

namespace etendue::io {

/// A file that claims more is refused before anything is allocated for it.
inline constexpr Index kMaxAxisLength = Index{1} << 24;
inline constexpr Index kMaxPixels = Index{1} << 42;
inline constexpr Index kMaxAxes = 32;

/// As `ImageFile::shape` gives it.
Shape shape_of(const Axes& axes);

/// The same for a stack of three axes, whose last two are a frame even if it has one row.
Shape stack_shape_of(const Axes& axes);

/// "3 x 200 x 100", slowest first.
std::string describe_axes(const Axes& axes);

/// Throws `FileError` for the input `name` if its axes are beyond the limits.
void require_within_limits(const Axes& axes, const fs::path& name);

/// The place of the first of `rows` among all of an array's pixels. Throws `ArgumentError` unless
/// the array has such rows.
Index locate_rows(const Shape& shape, Index frame, Index first_row, ConstAnyView rows);

/// Fills `pixels`, which has no gaps between rows, from `offset` bytes into `file`.
void read_plain(const File& file, Index offset, AnyView pixels, bool big_endian = false);

/// The float that holds values of the `stored` type once they are scaled, or some are missing.
PixelType float_for(PixelType stored);

/// The value of an IEEE half-precision number.
float from_half(std::uint16_t bits);

/// Rec. 709, on the stored values.
constexpr double luminance(double red, double green, double blue) {
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

/// What a reader is given.
struct Input {
  std::unique_ptr<File> file;
  OpenOptions options;
};

/// The base of every reader. It checks requests and converts types.
class RasterFile : public ImageFile {
 public:
  Shape shape() const final { return shape_; }
  const Axes& axes() const final { return axes_; }
  const Header& header() const final { return header_; }
  Description description() const final;
  PixelType type() const final { return type_; }
  void read(Index frame, Index first_row, AnyView rows) const final;

 protected:
  explicit RasterFile(Input input)
      : file_(std::move(input.file)), options_(std::move(input.options)) {}

  /// Fails if the image is empty or beyond the limits.
  void set_layout(Axes axes, PixelType type);
  Index pixel_count() const { return shape_.width * shape_.height * shape_.frames; }

  /// Fills `pixels`, which has the file's type and no gaps, starting from the pixel that is
  /// number `first` in the whole array. Several threads call it at once.
  virtual void decode(Index first, AnyView pixels) const = 0;

  /// Cuts such a request into `visit(plane, row, rows)`, in terms of the last two stored axes.
  /// Those differ from a frame's if one of them is a dummy.
  void for_each_plane(Index first, AnyView pixels,
                      const std::function<void(Index, Index, AnyView)>& visit) const;

  [[noreturn]] void fail(std::string_view cause) const;

  /// For floats that are made from integers up to `white`.
  void set_white(double white);

  /// Tells the user, after the file's name.
  void warn(std::string_view message) const;

  /// Fails unless `file` is long enough to hold `bytes` at `offset`.
  void require_bytes(const File& file, Index offset, Index bytes) const;

  std::unique_ptr<File> file_;
  OpenOptions options_;
  Header header_;  ///< With the cards for what the file says in its own terms.
  bool rows_run_upward_ = false;
  bool from_colour_ = false;

 private:
  Axes axes_;
  Shape shape_;
  PixelType type_ = PixelType::uint8;
};

/// The bytes in an array that is to be written. Throws `ArgumentError` beyond the limits.
Index output_bytes(const Axes& axes, PixelType type);

/// An array that lies little-endian and in C order from `offset` bytes into a file.
class PlainSink final : public SizedSink {
 public:
  PlainSink(const File& file, Index offset, const Axes& axes, PixelType type)
      : file_(file), offset_(offset), shape_(shape_of(axes)), type_(type) {}

  Shape size() const override { return shape_; }
  void write(Index frame, Index first_row, ConstAnyView rows) override;

 private:
  const File& file_;
  Index offset_;
  Shape shape_;
  PixelType type_;
};

/// The bytes in one row of a table. Throws `ArgumentError` if it has no values.
Index record_bytes(const std::vector<Column>& columns);

/// Turns the arguments of `TableSink::append` into rows of packed fields, and hands those to
/// `store` in batches. `encode` puts a column's values into the type of its field.
void pack_records(const std::vector<Column>& columns, std::span<const ConstAnyView> values,
                  void (*encode)(ConstAnyView, AnyView),
                  const std::function<void(View<const std::byte>)>& store);

}  // namespace etendue::io
