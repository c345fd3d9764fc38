// FITS images. cfitsio finds the HDU and decodes what is compressed; plain pixels are read
// directly, which many threads can do at once.
#include <fitsio.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <mutex>

#include "core/pixels.hpp"
#include "core/text.hpp"
#include "io/bytes_simd.hpp"
#include "io/card.hpp"
#include "io/formats.hpp"

namespace etendue::io {
namespace {

// How stored values become pixels.
struct Encoding {
  PixelType stored = PixelType::float32;
  PixelType type = PixelType::float32;
  bool flip_sign = false;  // `type` is `stored` with the other signedness.
  bool scaled = false;     // `type` is a float, made with `scale`, `zero` and `blank`.
  double scale = 1;
  double zero = 0;
  std::optional<double> blank;
};

Encoding encoding_of(int bitpix, const Header& header) {
  using enum PixelType;
  Encoding encoding;
  encoding.scale = header.number("BSCALE").value_or(1);
  encoding.zero = header.number("BZERO").value_or(0);
  if (bitpix > 0) encoding.blank = header.number("BLANK");
  PixelType flipped = float32;
  std::tie(encoding.stored, flipped) = bitpix == 8     ? std::pair{uint8, int8}
                                       : bitpix == 16  ? std::pair{int16, uint16}
                                       : bitpix == 32  ? std::pair{int32, uint32}
                                       : bitpix == 64  ? std::pair{int64, uint64}
                                       : bitpix == -32 ? std::pair{float32, float32}
                                                       : std::pair{float64, float64};
  const bool exact = encoding.scale == 1 && !encoding.blank;
  encoding.flip_sign =
      exact && bitpix > 0 && encoding.zero == (bitpix == 8 ? -128 : std::ldexp(1.0, bitpix - 1));
  encoding.scaled = !encoding.flip_sign && !(exact && encoding.zero == 0);
  encoding.type = encoding.flip_sign ? flipped : encoding.stored;
  if (encoding.scaled && bitpix > 0) encoding.type = bitpix <= 16 ? float32 : float64;
  return encoding;
}

int cfitsio_type(PixelType type) {
  static constexpr std::array kCodes = {TBYTE, TSBYTE,     TUSHORT,   TSHORT, TUINT,
                                        TINT,  TULONGLONG, TLONGLONG, TFLOAT, TDOUBLE};
  return kCodes.at(static_cast<std::size_t>(type));
}

struct CloseFits {
  void operator()(fitsfile* fits) const {
    int status = 0;
    fits_close_file(fits, &status);
  }
};

class FitsImage final : public ImageFile {
 public:
  FitsImage(std::unique_ptr<File> file, const std::string& hdu) : file_(std::move(file)) {
    fitsfile* opened = nullptr;
    int status = 0;
    // cfitsio gives meaning to a leading blank or '~', but not in an absolute path.
    fits_open_diskfile(&opened, fs::absolute(file_->name()).c_str(), READONLY, &status);
    check(status);
    fits_.reset(opened);
    const Header primary = read_cards();
    if (hdu.empty()) {
      find_first_image();
    } else {
      find_named(hdu);
    }
    describe_hdu(primary);
  }

  const Axes& axes() const override { return axes_; }
  const Header& header() const override { return header_; }
  PixelType type() const override { return encoding_.type; }
  bool rows_run_upward() const override { return true; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    if (frame < 0 || frame >= shape_.frames || first_row < 0 ||
        first_row + rows.height > shape_.height || rows.width != shape_.width) {
      throw ArgumentError(fmt::format("{} has no such rows", file_->name().string()));
    }
    const bool in_place = rows.type == type() && rows.pitch == rows.width * size_of(type());
    const Index step =
        std::clamp<Index>((1 << 16) / shape_.width, 1, std::max<Index>(rows.height, 1));
    const AnyImage buffer(type(), shape_.width, in_place ? 0 : step);
    for (Index y = 0; y < rows.height; y += step) {
      const AnyView target = rows.rows(y, std::min(step, rows.height - y));
      const AnyView decoded = in_place ? target : buffer.view().rows(0, target.height);
      const Index first = (frame * shape_.height + first_row + y) * shape_.width;
      if (fits_) {
        read_through_cfitsio(first, decoded);
      } else {
        read_directly(first, decoded);
      }
      if (!in_place) convert(decoded, target);
    }
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw file_error("read", file_->name(), cause);
  }

  void check(int status) const {
    if (status == 0) return;
    fits_clear_errmsg();
    if (status == END_OF_FILE || status == READ_ERROR) fail("the file is truncated");
    std::array<char, FLEN_STATUS> text{};
    fits_get_errstatus(status, text.data());
    fail(fmt::format("it is not valid FITS ({})", text.data()));
  }

  bool move_to(int index) {
    int status = 0;
    if (fits_movabs_hdu(fits_.get(), index + 1, nullptr, &status) == END_OF_FILE) return false;
    check(status);
    return true;
  }

  Header read_cards() const {
    int status = 0;
    int count = 0;
    fits_get_hdrspace(fits_.get(), &count, nullptr, &status);
    Header header;
    for (int i = 1; i <= count && status == 0; ++i) {
      std::array<char, FLEN_CARD> card{};
      fits_read_record(fits_.get(), i, card.data(), &status);
      header.append(card.data());
    }
    check(status);
    return header;
  }

  // Empty unless this HDU has pixels.
  Axes read_axes() const {
    int status = 0;
    int kind = 0;
    int rank = 0;
    if (fits_get_hdu_type(fits_.get(), &kind, &status) != 0 || kind != IMAGE_HDU) return {};
    fits_get_img_dim(fits_.get(), &rank, &status);
    std::vector<LONGLONG> lengths(rank);
    fits_get_img_sizell(fits_.get(), rank, lengths.data(), &status);
    check(status);
    if (std::count(lengths.begin(), lengths.end(), 0) > 0) return {};
    return {lengths.rbegin(), lengths.rend()};
  }

  void find_first_image() {
    for (int index = 0; read_axes().empty();) {
      if (!move_to(++index)) fail("none of its HDUs holds an image");
    }
  }

  void find_named(const std::string& hdu) {
    int number = -1;
    const char* last = hdu.data() + hdu.size();
    if (std::from_chars(hdu.data(), last, number).ptr != last) number = -1;
    std::string known;
    for (int index = 0;; ++index) {
      if (!move_to(index)) fail(fmt::format("it has no HDU '{}', only{}", hdu, known));
      const std::string name = read_cards().text("EXTNAME").value_or(index == 0 ? "PRIMARY" : "");
      if (index == number || upper_case(name) == upper_case(hdu)) break;
      known += name.empty() ? fmt::format(" {}", index) : fmt::format(" {} ({})", index, name);
    }
    if (read_axes().empty()) fail(fmt::format("HDU '{}' holds no image", hdu));
  }

  void describe_hdu(const Header& primary) {
    axes_ = read_axes();
    header_ = read_cards();
    int status = 0;
    int bitpix = 0;
    LONGLONG start = 0;
    fits_get_img_type(fits_.get(), &bitpix, &status);
    fits_get_hduaddrll(fits_.get(), nullptr, &start, nullptr, &status);
    const bool tiled = fits_is_compressed_image(fits_.get(), &status) != 0;
    check(status);
    data_offset_ = start;
    encoding_ = encoding_of(bitpix, header_);

    double bytes = static_cast<double>(size_of(encoding_.stored));
    for (const Index length : axes_) bytes *= static_cast<double>(length);
    if (bytes > 0x1p56) fail("its header claims an absurd size");
    shape_ = shape_of(axes_);

    std::string signature(6, ' ');
    file_->read(0, signature.data(), std::ssize(signature));
    if (!tiled && signature == "SIMPLE") {
      if (static_cast<double>(file_->size() - data_offset_) < bytes) {
        fail(fmt::format("the file is truncated: its header promises {} bytes of pixels", bytes));
      }
      fits_.reset();
    }
    keep_metadata(primary);
  }

  void keep_metadata(const Header& primary) {
    const Header own = std::move(header_);
    header_ = {};
    const auto copy_from = [&](const Header& from, const Header& overriding) {
      bool keep = false;
      for (const std::string& card : from.cards()) {
        const std::string_view keyword = keyword_of(card);
        if (keyword != "CONTINUE") {
          keep = !is_structural(keyword) && !(value_of(card) && overriding.contains(keyword));
        }
        if (keep) header_.append(card);
      }
    };
    // Instruments put what is common to their extensions, such as the gain, in an empty primary.
    if (primary.number("NAXIS") == 0 && own.text("INHERIT") != "F") copy_from(primary, own);
    copy_from(own, {});
  }

  void read_through_cfitsio(Index first, AnyView pixels) const {
    float nan32 = std::nanf("");
    double nan64 = std::nan("");
    void* null_value = nullptr;
    int status = 0;
    const std::lock_guard lock(mutex_);
    // On plain floats, a null value would also turn infinities to NaN and denormals to zero.
    if (is_float(type()) && (encoding_.blank || fits_is_compressed_image(fits_.get(), &status))) {
      null_value = type() == PixelType::float32 ? static_cast<void*>(&nan32) : &nan64;
    }
    int any_null = 0;
    fits_read_img(fits_.get(), cfitsio_type(type()), first + 1, pixels.width * pixels.height,
                  null_value, pixels.data, &any_null, &status);
    check(status);
  }

  void read_directly(Index first, AnyView pixels) const {
    const Index count = pixels.width * pixels.height;
    const Index size = size_of(encoding_.stored);
    const AnyImage buffer(encoding_.stored, pixels.width, encoding_.scaled ? pixels.height : 0);
    std::byte* raw = encoding_.scaled ? buffer.view().data : pixels.data;
    file_->read(data_offset_ + first * size, raw, count * size);
    swap_bytes(raw, raw, count, size, encoding_.flip_sign ? std::uint64_t{1} << (8 * size - 1) : 0);
    if (!encoding_.scaled) return;

    Image<double> values(pixels.width, pixels.height);
    convert(buffer.view(), values.view());
    const double blank = encoding_.blank.value_or(std::nan(""));
    for (double& value : std::span(values.data(), count)) {
      value = value == blank ? std::nan("") : value * encoding_.scale + encoding_.zero;
    }
    convert(values.view(), pixels);
  }

  std::unique_ptr<File> file_;
  std::unique_ptr<fitsfile, CloseFits> fits_;  // Null once it is known to be of no more use.
  mutable std::mutex mutex_;
  Axes axes_;
  Shape shape_;
  Header header_;
  Encoding encoding_;
  Index data_offset_ = 0;
};

}  // namespace

std::unique_ptr<ImageFile> open_fits(std::unique_ptr<File> file, const std::string& hdu) {
  return std::make_unique<FitsImage>(std::move(file), hdu);
}

}  // namespace etendue::io
