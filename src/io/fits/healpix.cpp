#include "io/fits/healpix.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/decoding/bytes_simd.hpp"
#include "io/fits/checksum.hpp"
#include "io/fits/gzip.hpp"
#include "io/fits/table.hpp"
#include "sky/healpix.hpp"

namespace etendue::io {
namespace {

std::string capitals_of(const FitsHdu& hdu, const std::string& keyword) {
  return upper_case(word_of(hdu.cards, keyword));
}

std::optional<FitsHdu> find_healpix_table(const File& contents, const fs::path& name,
                                          const std::string& part) {
  for (std::optional hdu = FitsHdu(contents, name, 0, 0); hdu; hdu = hdu->next(contents)) {
    const bool holds_map = word_of(hdu->cards, "XTENSION") == "bintable" &&
                           (word_of(hdu->cards, "PIXTYPE") == "healpix" ||
                            (hdu->cards.contains("NSIDE") && hdu->cards.contains("ORDERING")));
    if (holds_map && (part.empty() || hdu->is_called(part))) return hdu;
  }
  return std::nullopt;
}

class HealpixColumn final : public RasterFile {
 public:
  HealpixColumn(Input input, std::unique_ptr<File> unpacked, FitsHdu hdu, const std::string& wanted)
      : RasterFile(std::move(input)),
        unpacked_(std::move(unpacked)),
        hdu_(std::move(hdu)),
        table_(contents(), hdu_) {
    require_bytes(contents(), hdu_.data_start, hdu_.data_bytes);
    const bool listed =
        capitals_of(hdu_, "INDXSCHM") == "EXPLICIT" || capitals_of(hdu_, "TTYPE1") == "PIXEL";
    values_ = column_of(number_of(wanted, listed ? 2 : 1));
    const Index stored = table_.rows() * values_.field.repeat;
    const Index nside = hdu_.count("NSIDE", sky::Healpix::kLargestNside,
                                   std::round(std::sqrt(static_cast<double>(stored) / 12)));
    if (nside == 0) hdu_.fail_on("NSIDE");
    const bool single = values_.type == PixelType::float32 || size_of(values_.type) <= 2;
    set_layout({3 * nside, 4 * nside}, single ? PixelType::float32 : PixelType::float64);
    checksum_ = std::make_unique<FitsChecksum>(*file_, contents(), hdu_, options_);
    if (listed) {
      read_list(column_of(1), stored);
    } else if (stored != pixel_count()) {
      fail(fmt::format("it has {} pixels, but its NSIDE of {} needs {}", stored, nside,
                       pixel_count()));
    }
    header_.set("PIXTYPE", "HEALPIX");
    for (const char* keyword : {"ORDERING", "COORDSYS"}) {
      if (hdu_.cards.contains(keyword)) header_.set(keyword, capitals_of(hdu_, keyword));
    }
    if (!values_.unit.empty()) header_.set("BUNIT", values_.unit);
  }

 private:
  struct Values {
    FitsTable::Field field;
    PixelType type = PixelType::float32;
    double scale = 1;
    double zero = 0;
    double blank = NAN;
    std::string unit;
  };

  const File& contents() const { return unpacked_ ? *unpacked_ : *file_; }

  Index number_of(const std::string& wanted, Index usual) const {
    std::vector<std::string> names;
    for (Index i = 1; i <= std::ssize(table_.fields()); ++i) {
      names.push_back(capitals_of(hdu_, fmt::format("TTYPE{}", i)));
      if (wanted.empty() ? i == usual
                         : names.back() == upper_case(wanted) || parse_number<Index>(wanted) == i)
        return i;
    }
    fail(fmt::format("it has no column '{}', only {}", wanted, fmt::join(names, ", ")));
  }

  Values column_of(Index number) const {
    const auto keyword = [number](std::string_view stem) {
      return fmt::format("{}{}", stem, number);
    };
    const FitsTable::Field field = table_.fields().at(number - 1);
    const PixelType type = table_.type_of(field.code);
    return {field,
            type,
            hdu_.cards.number(keyword("TSCAL")).value_or(1),
            hdu_.cards.number(keyword("TZERO")).value_or(0),
            hdu_.cards.number(is_float(type) ? "BAD_DATA" : keyword("TNULL")).value_or(NAN),
            std::string(trim(hdu_.cards.text(keyword("TUNIT")).value_or("")))};
  }

  // Values count on through the rows.
  void read_values(const Values& column, Index first, std::span<double> to) const {
    const Index repeat = column.field.repeat;
    const Index size = size_of(column.type);
    const Index count = std::ssize(to);
    const auto offset_of = [&](Index i) {
      return i / repeat * table_.row_bytes() + i % repeat * size;
    };
    const Index start = offset_of(first);
    std::vector<std::byte> bytes(offset_of(first + count - 1) + size - start);
    contents().read(hdu_.data_start + column.field.offset + start, bytes.data(), std::ssize(bytes));
    const AnyImage packed(column.type, count, 1);
    for (Index i = 0, run = 0; i < count; i += run) {
      run = std::min(count - i, repeat - (first + i) % repeat);
      std::copy_n(&bytes[offset_of(first + i) - start], run * size, packed.view().data + i * size);
    }
    swap_bytes(packed.view().data, packed.view().data, count, size, 0);
    convert(packed.view(), View<double>{to.data(), count, 1});
    const double blank =
        column.type == PixelType::float32 ? static_cast<float>(column.blank) : column.blank;
    for (double& value : to) value = value == blank ? NAN : value * column.scale + column.zero;
  }

  void read_list(const Values& pixels, Index count) {
    if (pixels.field.repeat != values_.field.repeat) hdu_.fail_on("TFORM1");
    checksum_->verify();
    list_.emplace();
    for (Index first = 0; first < count; first += kValuesAtOnce) {
      std::vector<double> places(std::min(kValuesAtOnce, count - first));
      std::vector<double> values(places.size());
      read_values(pixels, first, places);
      read_values(values_, first, values);
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (!(places[i] >= 0 && places[i] < static_cast<double>(pixel_count()))) {
          fail(fmt::format("it lists pixel {}, which its NSIDE does not have", places[i]));
        }
        list_->emplace_back(static_cast<Index>(places[i]), values[i]);
      }
    }
    std::ranges::stable_sort(*list_, {}, &Listed::first);
  }

  void decode(Index first, AnyView pixels) const override {
    checksum_->verify();
    std::vector<double> values(pixels.width * pixels.height, NAN);
    const Index count = std::ssize(values);
    if (list_) {
      auto each = std::ranges::lower_bound(*list_, first, {}, &Listed::first);
      for (; each != list_->end() && each->first < first + count; ++each) {
        values[each->first - first] = each->second;
      }
    }
    for (Index i = 0; i < count && !list_; i += kValuesAtOnce) {
      read_values(values_, first + i,
                  std::span(values).subspan(i, std::min(kValuesAtOnce, count - i)));
    }
    convert(View<const double>{values.data(), pixels.width, pixels.height}, pixels);
  }

  using Listed = std::pair<Index, double>;
  static constexpr Index kValuesAtOnce = 1 << 15;

  std::unique_ptr<File> unpacked_;  // Null unless the file is gzipped.
  FitsHdu hdu_;
  FitsTable table_;

  Values values_;
  std::unique_ptr<FitsChecksum> checksum_;
  std::optional<std::vector<Listed>> list_;
};

}  // namespace

std::unique_ptr<ImageFile> open_healpix(const fs::path& path, const std::string& part,
                                        const std::string& column, const OpenOptions& options) {
  Input input{std::make_unique<File>(path), options};
  std::unique_ptr<File> unpacked;
  if (input.file->has_at(0, "\x1f\x8b")) unpacked = gunzip(*input.file, "SIMPLE");
  const File& contents = unpacked ? *unpacked : *input.file;
  if (!contents.has_at(0, "SIMPLE")) return nullptr;
  std::optional<FitsHdu> hdu = find_healpix_table(contents, path, part);
  if (!hdu) return nullptr;
  return std::make_unique<HealpixColumn>(std::move(input), std::move(unpacked), std::move(*hdu),
                                         column);
}

}  // namespace etendue::io
