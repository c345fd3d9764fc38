#include "io/tables/positions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "etendue/error.hpp"
#include "io/tables/position_columns.hpp"
#include "io/tables/text_table.hpp"

namespace etendue::io {
namespace {

constexpr std::string_view kNoSky = "has no ra and dec in decimal degrees";

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// As in "10 00 23.96 +32 11 42.6".
bool is_sexagesimal(const Fields& fields) {
  const auto is_minutes = [](std::string_view field) {
    return field.size() == 2 && std::ranges::all_of(field, is_digit) && field < "60";
  };
  const auto is_seconds = [](std::string_view field) {
    return parse_number<double>(field).value_or(60) < 60;
  };
  const auto is_whole = [](std::string_view field, int most) {
    if (field.find_first_of("+-") == 0) field.remove_prefix(1);
    return std::ranges::all_of(field, is_digit) && parse_number<int>(field).value_or(99) <= most;
  };
  return fields.size() >= 6 && is_whole(fields[0], 23) && is_minutes(fields[1]) &&
         is_seconds(fields[2]) && is_whole(fields[3], 90) && is_minutes(fields[4]) &&
         is_seconds(fields[5]);
}

std::string complaint(const TableLine& line, std::string_view problem) {
  constexpr std::size_t kMostQuoted = 60;
  // Only plain characters are quoted, as the bytes may be in any encoding.
  std::string start(trim(line.text).substr(0, kMostQuoted));
  std::ranges::replace_if(
      start, [](unsigned char c) { return c > '~'; }, '?');
  return fmt::format("line {} ({}) {}", line.number, start, problem);
}

struct Heading {
  std::vector<std::string> names;  // Empty for a list that has none.
  PositionColumns columns;
  std::size_t end = 0;            // The first line after it.
  std::optional<char> separator;  // Without one, each line has its own.
};

// A unit in brackets stays with its name, even if a blank parts them.
Heading read_heading(const TableLine& line, std::size_t end) {
  const char separator = separator_of(line.text);
  std::vector<std::string> names;
  for (const std::string_view field : split_fields(line.text, separator)) {
    if (separator == ' ' && field.find_first_of("([") == 0 && !names.empty()) {
      names.back().append(" ").append(field);
    } else {
      names.emplace_back(field);
    }
  }
  return {names, PositionColumns::of(names), end,
          line.comment ? std::nullopt : std::optional(separator)};
}

// In "pixel x y (zero-based)" the brackets follow only y, and so may be a column or a remark.
bool has_stray_brackets(const Heading& heading, const PositionColumns::Pair& pixels) {
  const auto has_unit = [&](std::size_t i) {
    return heading.names[i].find_first_of("([") != std::string::npos;
  };
  return has_unit(pixels[0]) != has_unit(pixels[1]);
}

// Among the comments before a first row of `width` fields. One that merely speaks of x and y is no
// heading, but one that may put them elsewhere than first must be clear.
Heading commented_heading(std::span<const TableLine> comments, std::size_t width) {
  Heading found;
  std::vector<std::string> numbered(width);  // SExtractor's: a comment for each column.
  const TableLine* unclear = nullptr;
  bool angular = false;
  for (const TableLine& line : comments) {
    const Fields words = split_fields(line.text, ' ');
    const std::size_t number =
        words.size() > 1 ? parse_number<std::size_t>(words[0]).value_or(0) : 0;
    const bool listed = number > 0 && number <= width;
    if (listed) numbered[number - 1] = words[1];
    const Heading own = read_heading(line, 0);
    const PositionColumns& columns = own.columns;
    const bool moved = columns.pixels && !columns.starts_with_pixels() &&
                       std::ranges::max(*columns.pixels) < width;
    const bool stray =
        moved && separator_of(line.text) == ' ' && has_stray_brackets(own, *columns.pixels);
    if (columns.usable() && own.names.size() == width && !stray) found = own;
    if (columns.on_sky || moved || (listed && words[1].find('_') != words[1].npos)) unclear = &line;
    if (!columns.starts_with_pixels()) continue;
    angular |= columns.angular;
    if (!columns.angular) unclear = nullptr;
  }
  if (const auto columns = PositionColumns::of(numbered); columns.usable())
    return {numbered, columns, 0, {}};
  if (!found.columns.usable() && unclear) {
    throw DataError(
        complaint(*unclear,
                  "names columns, but is not a heading with x and y, or ra and dec, and "
                  "a word for each column"));
  }
  if (found.columns.usable()) return found;
  found.columns.pixels = {0, 1};
  found.columns.angular = angular;
  return found;
}

// Titles may come before it.
Heading find_heading(std::span<const TableLine> lines) {
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].comment) continue;
    if (Heading heading = read_heading(lines[i], i + 1); heading.columns.usable()) return heading;
  }
  const auto row = std::ranges::find(lines, false, &TableLine::comment);
  if (row == lines.end()) return {};
  return commented_heading({lines.begin(), row},
                           split_fields(row->text, separator_of(row->text)).size());
}

class PositionParser {
 public:
  PositionParser(std::string_view text, OtherColumns others)
      : lines_(table_lines(text)),
        heading_(find_heading(lines_)),
        counting_(heading_.names.empty()) {
    for (std::size_t i = 0; others == OtherColumns::kept && i < heading_.names.size(); ++i) {
      list_.columns.push_back({heading_.names[i]});
    }
  }

  PositionList run() {
    for (const TableLine& line : std::span(lines_).subspan(heading_.end)) {
      // Lists that were joined repeat their heading.
      const bool repeat = heading_.end > 0 && line.text == lines_[heading_.end - 1].text;
      if (!line.comment && !repeat) read_row(line);
    }
    if (rows_ == 0) throw DataError("it has no positions");
    if (heading_.columns.angular)
      throw DataError("its x and y are angles: give pixels, or ra and dec");
    if (without_sky_) {
      if (sky_filled_in_) list_.sky_problem = complaint(*without_sky_, kNoSky);
      list_.sky.clear();
    }
    if (ambiguous_comma_ && !decimal_commas_) {
      throw DataError(
          complaint(*ambiguous_comma_,
                    "has a comma that may mark thousands or decimals: write a point, or no mark"));
    }
    if (counting_ && rows_ > 2) {
      throw DataError("its first column counts the rows: add a heading that names x and y");
    }
    list_.frame = heading_.columns.frame;
    return list_;
  }

 private:
  std::optional<double> number_in(const TableLine& line, std::string_view field) {
    std::string text(trim(field.substr(0, field.find('#'))));
    if (text.starts_with("\u2212")) text.replace(0, 3, "-");  // The minus of typeset tables.
    if (const std::size_t comma = text.find(','); comma != text.npos) {
      text[comma] = '.';
      const std::size_t digits = text.size() - comma - 1;
      if (digits == 3 && !ambiguous_comma_) ambiguous_comma_ = &line;
      decimal_commas_ |= digits != 3 && parse_number<double>(text);
    }
    const std::optional<double> value = parse_number<double>(text);
    return value && std::isfinite(*value) ? value : std::nullopt;
  }

  std::optional<Point> point_in(const TableLine& line, const Fields& fields,
                                const std::optional<PositionColumns::Pair>& pair) {
    if (!pair || std::ranges::max(*pair) >= fields.size()) return std::nullopt;
    const auto x = number_in(line, fields[(*pair)[0]]);
    const auto y = number_in(line, fields[(*pair)[1]]);
    return x && y ? std::optional(Point{*x, *y}) : std::nullopt;
  }

  Fields fields_of(const TableLine& line) const {
    const std::size_t count = heading_.names.size();
    char separator = heading_.separator.value_or(separator_of(line.text));
    if (count == 0 && separator == '\t') separator = ' ';
    Fields fields = split_fields(line.text, separator);
    if (count > 0 && (separator == ' ' ? fields.size() != count : fields.size() > count)) {
      throw DataError(complaint(
          line, fmt::format("has {} fields, but the heading has {}", fields.size(), count)));
    }
    if (counting_ && is_sexagesimal(fields)) {
      throw DataError(complaint(
          line, "seems to be in hours and degrees: give decimal degrees, under 'ra dec'"));
    }
    return fields;
  }

  void read_row(const TableLine& line) {
    const PositionColumns& columns = heading_.columns;
    const Fields fields = fields_of(line);
    const std::optional<Point> pixel = point_in(line, fields, columns.pixels);
    std::optional<Point> sky = point_in(line, fields, columns.on_sky);
    if (sky && std::abs(sky->y) > 90) sky.reset();
    if (!columns.pixels && !sky) throw DataError(complaint(line, kNoSky));
    if (columns.pixels && !pixel) {
      throw DataError(
          complaint(line, !heading_.names.empty()
                              ? "has no numbers for x and y"
                              : "does not start with two numbers, and no heading names the "
                                "columns x and y, or ra and dec"));
    }
    if (pixel) {
      counting_ &=
          fields.size() > 2 && (rows_ == 0 ? pixel->x <= 1 : pixel->x == list_.pixels.back().x + 1);
      list_.pixels.push_back({pixel->x - columns.origin, pixel->y - columns.origin});
    }
    if (sky) list_.sky.push_back(*sky);
    if (!sky && !without_sky_) without_sky_ = &line;
    if (const auto& pair = columns.on_sky; pair && pair->front() < fields.size()) {
      sky_filled_in_ |= std::ranges::any_of(fields[pair->front()], is_digit);
    }
    for (std::size_t column = 0; column < list_.columns.size(); ++column) {
      std::string text(column < fields.size() ? fields[column] : "");
      std::ranges::replace(text, ',', '.');
      list_.columns[column].values.push_back(parse_number<double>(text).value_or(NAN));
    }
    ++rows_;
  }

  std::vector<TableLine> lines_;
  Heading heading_;
  PositionList list_;
  Index rows_ = 0;
  const TableLine* ambiguous_comma_ = nullptr;  // The first with a number such as 1,234.
  const TableLine* without_sky_ = nullptr;
  bool sky_filled_in_ = false;
  bool decimal_commas_ = false;
  bool counting_;  // So far, the first column of a list without a heading may number its rows.
};

}  // namespace

PositionList parse_positions(std::string_view text, OtherColumns others) {
  if (text.find('\0') != text.npos)
    throw DataError("it is not plain text: save it as CSV, in UTF-8");
  return PositionParser(text, others).run();
}

}  // namespace etendue::io
