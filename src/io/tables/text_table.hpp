// The lines and fields of a table in text, as spreadsheets and astronomers' programs save it.
#pragma once

#include <string_view>
#include <vector>

namespace etendue::io {

struct TableLine {
  int number = 0;         ///< From 1.
  std::string_view text;  ///< Without a comment's sign.
  bool comment = false;
};

/// Those that hold more than blanks, separators and rules.
std::vector<TableLine> table_lines(std::string_view text);

/// The first of tab, semicolon, bar and comma that the line has outside quotes, or else a blank.
char separator_of(std::string_view line);

/// Only blanks run together: an empty field keeps its column. A '#' after a blank starts a remark.
using Fields = std::vector<std::string_view>;
Fields split_fields(std::string_view line, char separator);

}  // namespace etendue::io
