// NumPy's .npy: a Python dictionary that gives type, order and shape, and then the pixels.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/decoding/band.hpp"
#include "io/formats.hpp"

namespace etendue::io {
namespace {

// In the order of PixelType.
constexpr std::array<std::string_view, 10> kNpyCodes = {"u1", "i1", "u2", "i2", "u4",
                                                        "i4", "u8", "i8", "f4", "f8"};

// What follows `'key':` in the dictionary.
std::string_view npy_field(std::string_view dictionary, std::string_view key) {
  const auto colon = dictionary.find(':', dictionary.find(key));
  return colon == std::string_view::npos ? "" : trim(dictionary.substr(colon + 1));
}

class NpyImage final : public RasterFile {
 public:
  explicit NpyImage(Input input) : RasterFile(std::move(input)) {
    const std::string dictionary = read_dictionary();
    const std::string_view order = npy_field(dictionary, "fortran_order");
    transposed_ = order.starts_with("True");
    if (!transposed_ && !order.starts_with("False")) fail_to_parse();
    read_type(npy_field(dictionary, "descr"));
    set_layout(read_shape(npy_field(dictionary, "shape")), half_ ? PixelType::float32 : stored_);
    require_bytes(*file_, start_, pixel_count() * size_of(stored_));
  }

 private:
  [[noreturn]] void fail_to_parse() const { fail("its .npy header is not valid"); }

  std::string read_dictionary() {
    std::uint8_t version = 0;
    std::uint32_t length = 0;
    file_->read(6, &version, 1);
    const Index length_bytes = version == 1 ? 2 : 4;
    file_->read(8, &length, length_bytes);
    if (version < 1 || version > 3 || length > 1 << 20) fail_to_parse();
    std::string dictionary(length, ' ');
    file_->read(8 + length_bytes, dictionary.data(), length);
    start_ = 8 + length_bytes + length;
    return dictionary;
  }

  void read_type(std::string_view field) {
    if (field.starts_with('[')) fail("it holds a table, not an image");
    const auto end = field.find_first_of("'\"", 1);
    if (end == std::string_view::npos || end < 2) fail_to_parse();
    const std::string_view code = field.substr(2, end - 2);
    big_endian_ = field[1] == '>';
    half_ = code == "f2";
    const auto found = std::find(kNpyCodes.begin(), kNpyCodes.end(),
                                 half_          ? "u2"
                                 : code == "b1" ? "u1"
                                                : code);
    if (found == kNpyCodes.end()) {
      fail(fmt::format("its type {} is not an integer or a float of at most 64 bits",
                       field.substr(0, std::min<std::size_t>(end + 1, 20))));
    }
    stored_ = static_cast<PixelType>(found - kNpyCodes.begin());
  }

  Axes read_shape(std::string_view field) const {
    if (!field.starts_with('(')) fail_to_parse();
    Axes axes;
    for (field = trim(field.substr(1)); !field.starts_with(')');) {
      const auto [end, error] =
          std::from_chars(field.data(), field.data() + field.size(), axes.emplace_back());
      if (error != std::errc{}) fail_to_parse();
      field.remove_prefix(end - field.data());
      // Python 2 wrote "3L".
      field.remove_prefix(std::min(field.find_first_not_of("L, "), field.size()));
    }
    return axes;
  }

  void decode(Index first, AnyView pixels) const override {
    if (!transposed_) return read_run(first, pixels);
    const Index width = axes().back();
    const AnyView rows(pixels.data, pixels.type, width, pixels.width * pixels.height / width);
    cache_.read(0, first / width, rows, 4 * cache_.preferred_bytes(), [&] { return transpose(); });
  }

  void read_run(Index first, AnyView pixels) const {
    const Index offset = start_ + first * size_of(stored_);
    if (!half_) return read_plain(*file_, offset, pixels, big_endian_);
    Image<std::uint16_t> halves(pixels.width, pixels.height);
    read_plain(*file_, offset, halves.view(), big_endian_);
    std::transform(halves.data(), halves.data() + halves.size(), pixels.as<float>().data,
                   from_half);
  }

  // In Fortran order each column is a run, in which the rows have their first index fastest.
  OwnedBand transpose() const {
    const Index width = axes().back();
    const Index rows = pixel_count() / width;
    const Index size = size_of(type());
    // An odd step keeps the columns from sharing cache sets.
    const Index step =
        std::clamp<Index>(4 * cache_.preferred_bytes() / (width * size), 1, rows) | 1;
    const AnyImage columns(type(), step, width);
    const AnyImage row(type(), width, 1);
    OwnedBand band = cache_.new_band(type(), width, rows);
    for (Index first = 0; first < rows; first += step) {
      const Index count = std::min(step, rows - first);
      for (Index x = 0; x < width; ++x) {
        read_run(x * rows + first, {columns.view().row(x), type(), count, 1});
      }
      for (Index i = 0; i < count; ++i) {
        for (Index x = 0; x < width; ++x) {
          std::memcpy(row.view().data + x * size, columns.view().row(x) + i * size, size);
        }
        band->write(row_in_c_order(first + i), row.view());
      }
    }
    return band;
  }

  Index row_in_c_order(Index fortran_row) const {
    Index row = 0;
    for (const Index length : std::span(axes()).first(axes().size() - 1)) {
      row = row * length + fortran_row % length;
      fortran_row /= length;
    }
    return row;
  }

  Index start_ = 0;
  PixelType stored_ = PixelType::uint8;
  bool half_ = false;  // `stored_` is uint16, and holds the bits of half-precision numbers.
  bool big_endian_ = false;
  bool transposed_ = false;
  BandCache cache_{file_->name(), options_};
};

class NpyOutput final : public OutputFile {
 public:
  NpyOutput(const fs::path& path, IfExists if_exists) : draft_(path, if_exists) {}

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& /*header*/) override {
    if (sink_) {
      throw cannot_hold(draft_.file(), fmt::format("a second image ({})", name),
                        ".fits, .h5 or .tif");
    }
    if (axes.empty()) throw cannot_hold(draft_.file(), "a header alone", ".fits or .h5");
    const Index bytes = output_bytes(axes, type);
    std::string shape;
    for (const Index length : axes) shape += fmt::format("{}, ", length);
    std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                                   kNpyCodes.at(static_cast<std::size_t>(type)), shape);
    const Index start = round_up(10 + std::ssize(text) + 1, 64);
    const auto length = static_cast<std::uint16_t>(start - 10);
    text.resize(length, ' ');
    text.back() = '\n';
    draft_.file().write(0, "\x93NUMPY\1\0", 8);
    draft_.file().write(8, &length, 2);
    draft_.file().write(10, text.data(), length);
    draft_.file().resize(start + bytes);
    sink_ = std::make_unique<PlainSink>(draft_.file(), start, axes, type);
    return *sink_;
  }

  TableSink& add_table(const std::string& /*name*/, const std::vector<Column>& /*columns*/,
                       const Header& /*header*/) override {
    throw cannot_hold(draft_.file(), "a table", ".fits or .h5, or .csv for a table alone");
  }

  void commit() override {
    if (!sink_) throw ArgumentError("a .npy file needs an image");
    draft_.commit();
  }

 private:
  Draft draft_;
  std::unique_ptr<PlainSink> sink_;
};

}  // namespace

std::unique_ptr<ImageFile> open_npy(Input input) {
  return std::make_unique<NpyImage>(std::move(input));
}

std::unique_ptr<OutputFile> create_npy(const fs::path& path, IfExists if_exists) {
  return std::make_unique<NpyOutput>(path, if_exists);
}

}  // namespace etendue::io
