#include "etendue/header.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/text.hpp"
#include "io/card.hpp"

namespace etendue {
namespace {

auto find_card(const std::vector<std::string>& cards, std::string_view keyword) {
  return std::find_if(cards.begin(), cards.end(), [&](const std::string& card) {
    if (keyword.size() <= 8) return io::keyword_of(card) == keyword;
    const auto hierarch = io::hierarch_of(card);
    return hierarch && hierarch->first == keyword;
  });
}

bool is_continuation(const std::string& card) {
  return io::keyword_of(card) == "CONTINUE";
}

// `text`, the value of `card`, with what the CONTINUE cards after it add.
template <class Iterator>
std::string continued(std::string text, Iterator card, Iterator end) {
  while (text.ends_with('&') && ++card != end && is_continuation(*card)) {
    text.pop_back();
    text += io::value_of(*card).value_or(io::CardValue{}).text;
  }
  return text;
}

Header::Value typed_value(const std::string& text, bool quoted) {
  if (quoted) return io::unescape(text);
  if (text == "T" || text == "F") return text == "T";
  if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
  if (const auto number = io::parse_card_number(text)) return *number;
  return text;
}

void add_line(std::string& lines, std::string_view line) {
  if (trim(line).empty()) return;
  if (!lines.empty()) lines += '\n';
  lines += io::unescape(line.substr(0, line.find_last_not_of(' ') + 1));
}

// The fields so far. Null unless `name` is a record's.
std::string* record_in(std::vector<io::Attribute>& attributes, const std::string& name) {
  if (!io::is_record_keyword(name)) return nullptr;
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const auto& each) { return each.name == name; });
  return found == attributes.end() ? nullptr : std::get_if<std::string>(&found->value);
}

}  // namespace

void Header::append(std::string_view card) {
  std::string clean(card);
  std::replace_if(
      clean.begin(), clean.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  clean.resize(io::kCardLength, ' ');
  cards_.push_back(std::move(clean));
}

bool Header::contains(std::string_view keyword) const {
  return find_card(cards_, keyword) != cards_.end();
}

std::optional<double> Header::number(std::string_view keyword) const {
  const auto value = text(keyword);
  return value ? io::parse_card_number(*value) : std::nullopt;
}

std::optional<std::string> Header::text(std::string_view keyword) const {
  auto card = find_card(cards_, keyword);
  if (card == cards_.end()) return std::nullopt;
  const auto hierarch = io::hierarch_of(*card);
  const auto value = hierarch ? hierarch->second : io::value_of(*card);
  if (!value) return std::nullopt;
  return continued(value->text, card, cards_.end());
}

void Header::set(std::string_view keyword, const Value& value, std::string_view comment) {
  std::vector<std::string> cards = io::format_cards(keyword, value, comment);
  const auto place = find_card(cards_, keyword) - cards_.cbegin();
  if (place < std::ssize(cards_)) erase(keyword);
  cards_.insert(cards_.begin() + place, std::move_iterator(cards.begin()),
                std::move_iterator(cards.end()));
}

void Header::erase(std::string_view keyword) {
  for (auto card = find_card(cards_, keyword); card != cards_.end();
       card = find_card(cards_, keyword)) {
    cards_.erase(card, std::find_if_not(card + 1, cards_.cend(), is_continuation));
  }
}

void Header::add_comment(std::string_view text) {
  for (const std::string& card : io::format_commentary("COMMENT", text)) cards_.push_back(card);
}

std::string io::text_under(const Header& header, std::string_view keyword) {
  return std::string(trim(header.text(keyword).value_or("")));
}

std::string io::word_of(const Header& header, std::string_view keyword) {
  return lower_case(text_under(header, keyword));
}

std::vector<io::Attribute> io::attributes_of(const Header& header) {
  std::vector<Attribute> attributes;
  std::set<std::string> names = {"", "COMMENT", "HISTORY"};
  std::string comments;
  std::string history;
  const auto end = header.cards().end();
  for (auto card = header.cards().begin(); card != end; ++card) {
    std::string name(keyword_of(*card));
    auto value = value_of(*card);
    if (name == "CONTINUE" || is_structural(name)) continue;
    if (const auto hierarch = hierarch_of(*card)) std::tie(name, value) = *hierarch;
    if (value && names.insert(name).second) {
      attributes.push_back({name, typed_value(continued(value->text, card, end), value->quoted)});
    } else if (std::string* fields =
                   value && value->quoted ? record_in(attributes, name) : nullptr) {
      add_line(*fields, value->text);
    } else if (name == "COMMENT" || name == "HISTORY") {
      add_line(name == "COMMENT" ? comments : history, card->substr(8));
    } else {
      add_line(comments, *card);
    }
  }
  if (!comments.empty()) attributes.push_back({"COMMENT", comments});
  if (!history.empty()) attributes.push_back({"HISTORY", history});
  return attributes;
}

void io::add_attribute(Header& header, const Attribute& attribute) {
  const auto& [name, value] = attribute;
  const auto* text = std::get_if<std::string>(&value);
  if (text && (name == "COMMENT" || name == "HISTORY")) {
    for (const std::string_view line : split(*text, '\n')) {
      for (const std::string& card : format_commentary(name, line)) header.append(card);
    }
  } else if (text && is_keyword(name) && is_record_keyword(name)) {
    for (const std::string_view field : split(*text, '\n')) {
      for (const std::string& card : format_cards(name, std::string(field), {}))
        header.append(card);
    }
  } else if (is_keyword(name) && name != "CONTINUE") {
    if (!is_structural(name)) header.set(name, value);
  } else {
    const std::vector<std::string> cards = format_cards("VALUE", value, {});
    const std::string line = name + " = " + std::string(trim(cards.front().substr(10)));
    if (cards.size() == 1 && line.size() + 9 <= kCardLength &&
        name.find('=') == std::string::npos) {
      header.append("HIERARCH " + line);
    } else {
      header.add_comment(text ? name + " = " + *text : line);
    }
  }
}

}  // namespace etendue
