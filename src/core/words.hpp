// Short lists of words, written as one text.
#pragma once

#include <string_view>

namespace etendue {

/// Whether `word` is one of those in `list`, which has blanks between them.
inline bool is_among(std::string_view word, std::string_view list) {
  if (word.empty() || word.find(' ') != word.npos) return false;
  for (auto at = list.find(word); at != list.npos; at = list.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

}  // namespace etendue
