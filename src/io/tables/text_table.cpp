#include "io/tables/text_table.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace etendue::io {
namespace {

// A line goes on through breaks within a quoted field, as spreadsheets write them.
std::string_view first_table_line(std::string_view text) {
  const std::string_view plain = text.substr(0, text.find_first_of("\r\n"));
  const std::size_t open = plain.rfind('"');
  if (std::ranges::count(plain, '"') % 2 == 0 || plain.find('#') < open) return plain;
  const std::size_t close = text.find('"', open + 1);
  const auto is_boundary = [&](std::size_t at) {
    return at >= text.size() || std::string_view(",;\t\r\n").find(text[at]) != text.npos;
  };
  if (close == text.npos || !is_boundary(open - 1) || !is_boundary(close + 1)) return plain;
  return text.substr(0, text.find_first_of("\r\n", close));
}

// A spreadsheet's error in the first column makes no comment of its row.
bool is_table_comment(std::string_view line) {
  static constexpr std::array kErrors = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};
  return line.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](const char* error) { return line.starts_with(error); });
}

}  // namespace

std::vector<TableLine> table_lines(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<TableLine> lines;
  for (int next = 1; !text.empty();) {
    std::string_view line = first_table_line(text);
    const int number = next;
    next += 1 + static_cast<int>(std::ranges::count(line, '\n'));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    if (line.find_first_not_of(" \t,;|\"-=+:#") == line.npos) continue;
    const bool comment = is_table_comment(trim(line));
    if (comment) line.remove_prefix(line.find('#') + 1);
    lines.push_back({number, line, comment});
  }
  return lines;
}

char separator_of(std::string_view line) {
  for (const char separator : {'\t', ';', '|', ','}) {
    bool quoted = false;
    for (const char c : trim(line.substr(0, line.find(" #")))) {
      quoted ^= c == '"';
      if (c == separator && !quoted) return separator;
    }
  }
  return ' ';
}

Fields split_fields(std::string_view line, char separator) {
  Fields fields;
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const bool last = i == line.size() || (!quoted && separator == ' ' && line[i] == '#');
    // A quote within a field, as for seconds of arc, is only a character.
    if (!last && line[i] == '"' && (trim(line.substr(start, i - start + 1)).starts_with('"')))
      quoted = !quoted;
    if (!last && (quoted || !(line[i] == separator || (separator == ' ' && line[i] == '\t'))))
      continue;
    std::string_view field = trim(line.substr(start, i - start));
    start = i + 1;
    const bool blank = field.empty() && separator == ' ';
    if (field.size() > 1 && field.starts_with('"') && field.ends_with('"'))
      field = trim(field.substr(1, field.size() - 2));
    if (!blank) fields.push_back(field);
    if (last) break;
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

}  // namespace etendue::io
