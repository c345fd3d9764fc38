#include "io/fits/table.hpp"

#include <fmt/format.h>

#include <array>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/raster.hpp"

namespace etendue::io {

FitsTable::FitsTable(const File& contents, const FitsHdu& hdu)
    : contents_(contents),
      hdu_(hdu),
      row_bytes_(hdu.count("NAXIS1", 0x1p42)),
      rows_(hdu.count("NAXIS2", 0x1p53 / static_cast<double>(row_bytes_ + 1))),
      heap_(hdu.count("THEAP", static_cast<double>(hdu.data_bytes), row_bytes_ * rows_)) {
  constexpr std::string_view kCodes = "XLABIJEKDCPMQ";
  constexpr std::array<Index, kCodes.size()> kBits = {1,  8,  8,  8,  16,  32, 32,
                                                      64, 64, 64, 64, 128, 128};
  Index offset = 0;
  for (Index i = 1; i <= hdu.count("TFIELDS", 999); ++i) {
    const std::string keyword = fmt::format("TFORM{}", i);
    const std::string form = upper_case(trim(hdu.cards.text(keyword).value_or(""))) + "  ";
    const std::size_t digits = form.find_first_not_of("0123456789");
    const auto repeat = digits == 0 ? 1 : parse_number<int>(form.substr(0, digits));
    const std::size_t kind = kCodes.find(form[digits]);
    if (!repeat || kind == std::string_view::npos) hdu.fail_on(keyword);
    const std::string name = upper_case(hdu.cards.text(fmt::format("TTYPE{}", i)).value_or(""));
    in_order_.push_back({offset, form[digits], form[digits + 1], *repeat});
    if (*repeat > 0) fields_.emplace(name, in_order_.back());
    offset += ceil_div(*repeat * kBits.at(kind), 8);
  }
  if (offset != row_bytes_) hdu.fail_on("NAXIS1");
}

PixelType FitsTable::type_of(char code) const {
  using enum PixelType;
  const std::size_t kind = std::string_view("BIJKED").find(code);
  if (kind == std::string_view::npos) hdu_.fail_on("TFORM");
  return std::array{uint8, int16, int32, int64, float32, float64}.at(kind);
}

double FitsTable::read_number(Index offset, PixelType type) const {
  Index stored = 0;
  const AnyView cell(reinterpret_cast<std::byte*>(&stored), type, 1, 1);
  read_plain(contents_, hdu_.data_start + offset, cell, true);
  double value = 0;
  convert(cell, View<double>{&value, 1, 1});
  return value;
}

std::optional<double> FitsTable::number(Index row, const std::string& column) const {
  if (!has(column)) return hdu_.cards.number(column);
  const Field& field = fields_.at(column);
  return read_number(row * row_bytes_ + field.offset, type_of(field.code));
}

AnyImage FitsTable::array(Index row, const std::string& column) const {
  if (!has(column)) return {};
  const Field& field = fields_.at(column);
  if (field.code != 'P' && field.code != 'Q') hdu_.fail_on("TFORM");
  const PixelType pointer = field.code == 'P' ? PixelType::uint32 : PixelType::uint64;
  const PixelType type = type_of(field.element);
  const double count = read_number(row * row_bytes_ + field.offset, pointer);
  if (count == 0) return {};
  const double start = read_number(row * row_bytes_ + field.offset + size_of(pointer), pointer);
  if (start + count * static_cast<double>(size_of(type)) >
      static_cast<double>(hdu_.data_bytes - heap_)) {
    hdu_.fail(fmt::format("it is damaged: row {} of its table points past its end", row));
  }
  AnyImage values(type, static_cast<Index>(count), 1);
  read_plain(contents_, hdu_.data_start + heap_ + static_cast<Index>(start), values.view());
  return values;
}

}  // namespace etendue::io
