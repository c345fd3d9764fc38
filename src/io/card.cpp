#include "io/card.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue::io {
namespace {

constexpr std::size_t kKeywordLength = 8;
constexpr std::size_t kValueColumn = 10;
constexpr std::string_view kKeywordLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

bool starts_with_escape(std::string_view text) {
  return text.size() >= 4 && text.starts_with("\\x") &&
         text.substr(2, 2).find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string finish_card(std::initializer_list<std::string_view> parts, std::string_view comment) {
  constexpr std::size_t kFixedValueEnd = 30;
  std::string card;
  card.reserve(2 * kCardLength);
  for (const std::string_view part : parts) card += part;
  if (!comment.empty() && card.size() + 3 < kCardLength) {
    card.resize(std::max(card.size(), kFixedValueEnd), ' ');
    card.append(" / ").append(printable(comment));
  }
  card.resize(kCardLength, ' ');
  return card;
}

CardValue parse_quoted(std::string_view field) {
  CardValue value{"", true, false};
  for (std::size_t i = 1; i < field.size(); ++i) {
    if (field[i] == '\'' && field.substr(++i, 1) != "'") {
      const std::string_view rest = trim(field.substr(i));
      value.well_formed = rest.empty() || rest.starts_with('/');
      break;
    }
    value.text += field[i];
  }
  value.text.erase(value.text.find_last_not_of(' ') + 1);
  return value;
}

std::vector<std::string> format_text(std::string opening, std::string_view text,
                                     std::string_view comment) {
  constexpr std::size_t kRoom = kCardLength - kValueColumn - 3;  // Two quotes and '&'.
  constexpr std::size_t kLeastText = 8;
  std::vector<std::string> cards;
  std::string piece;
  for (const char c : printable(text)) {
    const std::size_t copies = c == '\'' ? 2 : 1;
    if (piece.size() + copies > kRoom) {
      cards.push_back(finish_card({opening, "'", piece, "&'"}, {}));
      opening = "CONTINUE  ";
      piece.clear();
    }
    piece.append(copies, c);
  }
  if (!cards.empty() && piece.ends_with('&')) {  // Or else it would be taken for the mark.
    cards.push_back(finish_card({opening, "'", piece, "&'"}, {}));
    piece.clear();
  }
  piece.resize(std::max(piece.size(), kLeastText), ' ');
  cards.push_back(finish_card({opening, "'", piece, "'"}, comment));
  return cards;
}

// What follows a card's '=', as a value.
CardValue value_after(std::string_view field) {
  field = trim(field);
  if (field.starts_with('\'')) return parse_quoted(field);
  const std::string_view text = trim(field.substr(0, field.find('/')));
  const bool number = parse_card_number(text) && text.find_first_of("de") == std::string_view::npos;
  const auto comma = text.find(',');
  const bool complex = text.starts_with('(') && text.ends_with(')') &&
                       comma != std::string_view::npos &&
                       parse_card_number(text.substr(1, comma - 1)) &&
                       parse_card_number(text.substr(comma + 1, text.size() - comma - 2));
  return {std::string(text), false,
          number || complex || text.empty() || text == "T" || text == "F"};
}

// The same field in a form that the standard allows.
std::string repaired_field(std::string_view field) {
  field = trim(field);
  const CardValue value = value_after(field);
  if (value.well_formed) return std::string(field);
  if (!value.quoted && parse_card_number(value.text)) {
    return upper_case(value.text) + std::string(field.substr(value.text.size()));
  }
  // A slash that follows no blank is more likely part of a date or a path than a comment's start.
  const auto comment = std::min(field.find(" /"), field.size());
  std::string_view text = trim(field.substr(0, comment));
  if (text.starts_with("b'")) text.remove_prefix(1);  // Python's bytes, printed by mistake.
  if (text.starts_with('\'') || text.starts_with('"')) {
    const char quote = text.front();
    text.remove_prefix(1);
    if (text.ends_with(quote)) text.remove_suffix(1);
  }
  std::string quoted = "'";
  for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + '\'' + std::string(field.substr(comment));
}

// As in "BZERO    = 32768", which the standard takes for commentary.
bool has_late_equals(std::string_view card) {
  const std::string_view keyword = keyword_of(card);
  const auto next = card.find_first_not_of(' ', kKeywordLength);
  return next != std::string_view::npos && next > kKeywordLength && card[next] == '=' &&
         !keyword.empty() && keyword != "COMMENT" && keyword != "HISTORY" &&
         keyword != "CONTINUE" && keyword != "HIERARCH";
}

}  // namespace

std::string_view keyword_of(std::string_view card) {
  return trim(card.substr(0, kKeywordLength));
}

std::optional<double> parse_card_number(std::string_view text) {
  std::string digits = upper_case(text);
  std::replace(digits.begin(), digits.end(), 'D', 'E');
  const auto number = parse_number<double>(digits);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<CardValue> value_of(std::string_view card) {
  const std::string_view keyword = keyword_of(card);
  if (keyword.empty() || keyword == "COMMENT" || keyword == "HISTORY") return std::nullopt;
  if (card.size() <= kValueColumn || (card[kKeywordLength] != '=' && keyword != "CONTINUE")) {
    return std::nullopt;
  }
  return value_after(card.substr(kKeywordLength + 1));
}

std::optional<std::pair<std::string, CardValue>> hierarch_of(std::string_view card) {
  const auto equals = card.find('=');
  if (!card.starts_with("HIERARCH ") || equals == std::string_view::npos) return std::nullopt;
  return std::pair{std::string(trim(card.substr(kKeywordLength, equals - kKeywordLength))),
                   value_after(card.substr(equals + 1))};
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (c >= ' ' && c <= '~' && (c != '\\' || !starts_with_escape(text))) {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

std::string unescape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const bool escape = starts_with_escape(text);
    unsigned char byte = text.front();
    if (escape) std::from_chars(text.data() + 2, text.data() + 4, byte, 16);
    result += static_cast<char>(byte);
    text.remove_prefix(escape ? 4 : 1);
  }
  return result;
}

bool is_keyword(std::string_view name) {
  return !name.empty() && name.size() <= kKeywordLength &&
         name.find_first_not_of(kKeywordLetters) == std::string_view::npos;
}

bool is_valid_card(std::string_view card) {
  const std::string_view keyword = keyword_of(card);
  if (!card.starts_with(keyword) || keyword == "END" ||
      keyword.find_first_not_of(kKeywordLetters) != std::string_view::npos) {
    return false;
  }
  if (const auto hierarch = hierarch_of(card)) return hierarch->second.well_formed;
  const auto value = value_of(card);
  return !value || (value->well_formed && card[kKeywordLength + 1] == ' ');
}

void append_repaired(Header& header, std::string_view card) {
  const auto equals = card.find('=');
  if (equals == std::string_view::npos || (is_valid_card(card) && !has_late_equals(card))) {
    return header.append(card);
  }
  const std::string keyword = upper_case(trim(card.substr(0, equals)));
  const bool hierarch = hierarch_of(card).has_value();
  if (!hierarch && (!is_keyword(keyword) || keyword == "END")) return header.append(card);
  std::string repaired = fmt::format("{:<8}= {}", hierarch ? card.substr(0, equals) : keyword,
                                     repaired_field(card.substr(equals + 1)));
  const auto value = [&] { return value_after(repaired.substr(repaired.find('=') + 1)).text; };
  const std::string whole_value = value();
  repaired.resize(kCardLength, ' ');  // It may lose the end of its comment, but no more.
  header.append(is_valid_card(repaired) && value() == whole_value ? repaired : card);
}

bool is_record_keyword(std::string_view keyword) {
  const auto is_numbered = [&](std::string_view stem) {
    return keyword.starts_with(stem) &&
           keyword.find_first_of("123456789", stem.size()) == stem.size() &&
           keyword.size() <= stem.size() + 2;
  };
  return is_numbered("DP") || is_numbered("DQ") || is_numbered("D2IM");
}

bool is_structural(std::string_view keyword) {
  static constexpr std::array kWhole = {
      "SIMPLE",   "XTENSION", "BITPIX",   "EXTEND",   "PCOUNT",   "GCOUNT",   "GROUPS",  "BLOCKED",
      "BSCALE",   "BZERO",    "BLANK",    "DATAMIN",  "DATAMAX",  "CHECKSUM", "DATASUM", "EXTNAME",
      "EXTVER",   "EXTLEVEL", "HDUNAME",  "INHERIT",  "NEXTEND",  "LONGSTRN", "TFIELDS", "THEAP",
      "ZIMAGE",   "ZSIMPLE",  "ZTENSION", "ZEXTEND",  "ZBLOCKED", "ZBITPIX",  "ZPCOUNT", "ZGCOUNT",
      "ZCMPTYPE", "ZMASKCMP", "ZQUANTIZ", "ZDITHER0", "ZHECKSUM", "ZDATASUM", "ZBLANK",  "END"};
  static constexpr std::array kNumbered = {"NAXIS", "ZNAXIS", "ZTILE", "ZNAME",
                                           "ZVAL",  "TTYPE",  "TFORM"};
  const std::string_view stem = keyword.substr(0, keyword.find_last_not_of("0123456789") + 1);
  return std::find(kWhole.begin(), kWhole.end(), keyword) != kWhole.end() ||
         std::find(kNumbered.begin(), kNumbered.end(), stem) != kNumbered.end();
}

std::vector<std::string> format_cards(std::string_view keyword, const Header::Value& value,
                                      std::string_view comment) {
  if (!is_keyword(keyword)) {
    throw ArgumentError(fmt::format("'{}' cannot be a FITS keyword", keyword));
  }
  std::string opening(keyword);
  opening.append(kKeywordLength - keyword.size(), ' ').append("= ");
  if (const auto* text = std::get_if<std::string>(&value)) {
    return format_text(opening, *text, comment);
  }
  std::string field;
  if (const auto* flag = std::get_if<bool>(&value)) {
    field = *flag ? "T" : "F";
  } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    field = std::to_string(*integer);
  } else {
    const double number = std::get<double>(value);
    field = upper_case(fmt::format("{}", number));
    if (!std::isfinite(number)) return format_text(opening, field, comment);
    if (field.find('.') == std::string::npos)
      field.insert(std::min(field.find('E'), field.size()), ".0");
  }
  constexpr std::string_view kBlanks = "                    ";  // Up to where a fixed value ends.
  std::vector<std::string> cards;
  cards.push_back(finish_card(
      {opening, kBlanks.substr(std::min(field.size(), kBlanks.size())), field}, comment));
  return cards;
}

std::vector<std::string> format_commentary(std::string_view keyword, std::string_view text) {
  constexpr std::size_t kRoom = kCardLength - kKeywordLength;
  const std::string clean = printable(text);
  std::vector<std::string> cards;
  for (std::size_t start = 0; start < clean.size(); start += kRoom) {
    cards.push_back(finish_card({fmt::format("{:<8}", keyword), clean.substr(start, kRoom)}, {}));
  }
  return cards;
}

}  // namespace etendue::io
