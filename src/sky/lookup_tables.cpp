#include "sky/lookup_tables.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>

#include "core/math.hpp"
#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue::sky {
namespace {

// An extension as it was stored.
struct StoredTable {
  explicit StoredTable(std::string_view bytes) {
    constexpr Index kCard = 80;
    constexpr Index kBlock = 2880;
    Index end = 0;
    for (; end + kCard <= std::ssize(bytes); end += kCard) {
      if (keyword_in(bytes.substr(end)) == "END") break;
      cards.append(bytes.substr(end, kCard));
    }
    data = bytes.substr(std::min(round_up(end + kCard, kBlock), std::ssize(bytes)));
  }

  double number(std::string_view stem, int axis, double otherwise) const {
    return cards.number(fmt::format("{}{}", stem, axis)).value_or(otherwise);
  }

  // Floats of `size` bytes, with the high byte first.
  double value(Index i, Index size) const {
    std::uint64_t bits = 0;
    for (const char byte : data.substr(i * size, size)) {
      bits = bits << 8 | static_cast<std::uint8_t>(byte);
    }
    return size == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                     : std::bit_cast<double>(bits);
  }

  Header cards;
  std::string_view data;
};

// The number in a card such as DP1 = 'AXIS.2: 2'.
double field_of(const Header& header, std::string_view keyword, std::string_view name,
                double otherwise) {
  for (const std::string& card : header.cards()) {
    if (keyword_in(card) != keyword) continue;
    const auto quoted = split(card, '\'');
    const auto parts = split(quoted.size() > 2 ? quoted[1] : "", ':');
    if (trim(parts.front()) == name) return parse_number<double>(parts.back()).value_or(otherwise);
  }
  return otherwise;
}

// `image_axes` are those along which the table's own run, from 1. Empty if it is malformed.
std::optional<LookupTable> table_in(const StoredTable& stored, std::array<double, 2> image_axes) {
  const double rank = stored.cards.number("NAXIS").value_or(0);
  const double bits = stored.cards.number("BITPIX").value_or(0);
  if ((rank != 1 && rank != 2) || (bits != -32 && bits != -64)) return std::nullopt;
  const Index size = bits == -32 ? 4 : 8;
  LookupTable table;
  Index room = std::ssize(stored.data) / size;
  for (int axis = 1; axis <= rank; ++axis) {
    const double count = stored.number("NAXIS", axis, 0);
    const double step = stored.number("CDELT", axis, 1);
    const double first =
        stored.number("CRVAL", axis, 0) + (1 - stored.number("CRPIX", axis, 0)) * step - 1;
    const double along = image_axes.at(axis - 1);
    if (!(count >= 1 && count <= static_cast<double>(room)) || !std::isnormal(step) ||
        !std::isfinite(first) || (along != 1 && along != 2)) {
      return std::nullopt;
    }
    table.nodes.at(axis - 1) = {along == 1 ? 0 : 1, static_cast<Index>(count), first, step};
    room /= static_cast<Index>(count);
  }
  for (Index i = 0; i < table.nodes[0].count * table.nodes[1].count; ++i) {
    if (!std::isfinite(table.shifts.emplace_back(stored.value(i, size)))) return std::nullopt;
  }
  return table;
}

// The table that the cards `records` describe. Without those it has version 1.
std::optional<LookupTable> find_table(const Header& header, std::string_view name,
                                      std::string_view records, int first_axis = 1) {
  for (const auto& extension : header.extensions()) {
    const StoredTable stored(*extension);
    if (stored.cards.text("EXTNAME") == name &&
        stored.cards.number("EXTVER").value_or(1) == field_of(header, records, "EXTVER", 1)) {
      return table_in(stored, {field_of(header, records, "AXIS.1", first_axis),
                               field_of(header, records, "AXIS.2", 3 - first_axis)});
    }
  }
  return std::nullopt;
}

}  // namespace

double LookupTable::at(Point pixel) const {
  if (!std::isfinite(pixel.x + pixel.y)) return NAN;
  struct Between {
    Index low;
    Index high;
    double part;
  };
  const auto between = [&](const Nodes& n) {
    const double place = std::clamp(((n.image_axis == 0 ? pixel.x : pixel.y) - n.first) / n.step,
                                    0.0, static_cast<double>(n.count - 1));
    const auto low = static_cast<Index>(place);
    return Between{low, std::min(low + 1, n.count - 1), place - std::floor(place)};
  };
  const Between x = between(nodes[0]);
  const Between y = between(nodes[1]);
  const auto in_row = [&](Index row) {
    return std::lerp(shifts[row * nodes[0].count + x.low], shifts[row * nodes[0].count + x.high],
                     x.part);
  };
  return std::lerp(in_row(y.low), in_row(y.high), y.part);
}

Point shift_by(const LookupTables::Pair& tables, Point pixel) {
  const auto& [x, y] = tables;
  return {x ? x->at(pixel) : 0, y ? y->at(pixel) : 0};
}

LookupTables take_lookup_tables(const Header& header, WcsCards& cards) {
  LookupTables tables;
  for (const int axis : {1, 2}) {
    const auto named = [axis](std::string_view stem) { return fmt::format("{}{}", stem, axis); };
    double lacking = 0;
    const auto note_lack = [&](const std::string& error) {
      const double most = cards.number(error, 0);
      tables.identity += fmt::format("{} {} ", error, most);
      lacking += most > 0 ? most : std::numeric_limits<double>::infinity();
    };
    if (lower_case(cards.text(named("CQDIS"))) == "lookup") {
      throw DataError(
          fmt::format("the WCS cannot be used: its {} asks for a lookup table after the matrix",
                      named("CQDIS")));
    }
    if (lower_case(cards.text(named("CPDIS"))) == "lookup") {
      cards.texts.erase(named("CPDIS"));
      std::erase_if(cards.records, [&](auto& card) { return card.starts_with(named("DP")); });
      tables.optics.at(axis - 1) = find_table(header, "WCSDVARR", named("DP"));
      if (!tables.optics.at(axis - 1)) note_lack(named("CPERR"));
    }
    // Older files have one table, along the axis that it corrects.
    const bool older = !cards.texts.contains(named("D2IMDIS"));
    if (!older || cards.number("AXISCORR", 0) == axis) {
      tables.detector.at(axis - 1) = find_table(header, "D2IMARR", named("D2IM"), older ? axis : 1);
      if (!tables.detector.at(axis - 1)) note_lack(older ? "D2IMERR" : named("D2IMERR"));
    }
    tables.lacking = std::hypot(tables.lacking, lacking);
  }
  if (tables.lacking > 0) tables.identity += cards.text("NPOLEXT") + ' ' + cards.text("D2IMEXT");
  std::erase_if(cards.numbers, [](const auto& card) {
    return card.first.starts_with("CPERR") || card.first.starts_with("CQERR");
  });
  return tables;
}

}  // namespace etendue::sky
