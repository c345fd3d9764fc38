#include "etendue/header.hpp"

#include <algorithm>

#include "io/card.hpp"

namespace etendue {
namespace {

auto find_card(const std::vector<std::string>& cards, std::string_view keyword) {
  return std::find_if(cards.begin(), cards.end(),
                      [&](const std::string& card) { return io::keyword_of(card) == keyword; });
}

bool is_continuation(const std::string& card) {
  return io::keyword_of(card) == "CONTINUE";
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
  const auto value = card == cards_.end() ? std::nullopt : io::value_of(*card);
  if (!value) return std::nullopt;
  std::string whole = value->text;
  while (whole.ends_with('&') && ++card != cards_.end() && is_continuation(*card)) {
    whole.pop_back();
    whole += io::value_of(*card).value_or(io::CardValue{}).text;
  }
  return whole;
}

void Header::set(std::string_view keyword, const Value& value, std::string_view comment) {
  const std::vector<std::string> cards = io::format_cards(keyword, value, comment);
  const auto place = find_card(cards_, keyword) - cards_.cbegin();
  erase(keyword);
  cards_.insert(cards_.begin() + place, cards.begin(), cards.end());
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

void Header::add_history(std::string_view text) {
  for (const std::string& card : io::format_commentary("HISTORY", text)) cards_.push_back(card);
}

}  // namespace etendue
