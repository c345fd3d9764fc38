#include "sky/distortions.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue::sky {
namespace {

constexpr int kLastStandardParameter = 4;  // Of PVi_m on a longitude axis.
constexpr int kHighestOrder = 9;           // Of the polynomials that wcslib reads.

void erase_numbers(WcsCards& cards, std::initializer_list<std::string_view> prefixes) {
  std::erase_if(cards.numbers, [&](const auto& card) {
    return std::ranges::any_of(prefixes, [&](auto each) { return card.first.starts_with(each); });
  });
}

void erase_records(WcsCards& cards, std::string_view prefix) {
  std::erase_if(cards.records, [&](const std::string& card) { return card.starts_with(prefix); });
}

// TAN itself has no parameters on its latitude axis, and five on the other.
bool has_scamp_terms(const WcsCards& cards, int latitude) {
  return cards.number(fmt::format("PV{}_1", latitude), 0) != 0 ||
         std::ranges::any_of(cards.numbers, [](const auto& card) {
           const auto key = AxisKeyword::parse(card.first);
           return key && key->stem == "PV" && key->second > kLastStandardParameter;
         });
}

// Terms above the stated order are left over from an earlier fit.
void settle_sip(WcsCards& cards) {
  std::map<std::string, double> kept;
  for (const auto& [keyword, value] : cards.numbers) {
    const auto parts = split(keyword, '_');
    if (parts.size() != 3 || value == 0 || (parts[0] != "A" && parts[0] != "B")) continue;
    const int order =
        parse_number<int>(parts[1]).value_or(0) + parse_number<int>(parts[2]).value_or(0);
    if (order > cards.number(fmt::format("{}_ORDER", parts[0]), -1)) continue;
    if (order > kHighestOrder) {
      throw DataError(fmt::format("the WCS cannot be used: its SIP term {} is of an order over {}",
                                  keyword, kHighestOrder));
    }
    kept[keyword] = value;
  }
  erase_numbers(cards, {"A_", "B_"});
  if (kept.empty()) return;
  cards.numbers.merge(kept);
  for (const char* keyword : {"A_0_0", "B_0_0"}) cards.numbers.emplace(keyword, 0);
}

// Words and numbers with points between them, as in "TPD.FWD.4".
bool is_field_name(std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'A' && c <= 'Z') || c == '_'; };
  const auto is_part = [&](std::string_view part) {
    if (part.empty()) return false;
    if (std::ranges::all_of(part, is_letter)) return true;
    return part.size() <= 3 && part.find_first_not_of("0123456789") == part.npos;
  };
  return !name.empty() && is_letter(name.front()) && std::ranges::all_of(split(name, '.'), is_part);
}

// wcslib prints a malformed record on standard output, and may then crash. DP1 and DQ1 can also be
// some other program's cards, if no distortion is declared for them.
void settle_records(WcsCards& cards) {
  std::vector<std::string> kept;
  for (const std::string& card : cards.records) {
    const std::string_view keyword = keyword_in(card);
    const auto key = AxisKeyword::parse(keyword);
    if (key && !cards.texts.contains(fmt::format("C{}DIS{}", key->stem[1], key->axis))) continue;
    const auto quoted = split(card, '\'');
    const auto parts = split(quoted.size() > 2 ? quoted[1] : "", ':');
    const auto value = parse_number<double>(parts.back());
    const bool whole =
        key ? parts.size() == 2 && is_field_name(trim(parts[0])) && value && std::isfinite(*value)
            : quoted.size() > 2 && parse_number<unsigned>(keyword.substr(5));
    if (!whole) {
      throw DataError(fmt::format("the WCS cannot be used: a {} card is malformed", keyword));
    }
    kept.push_back(key ? fmt::format("{}{}     = '{}: {:.17G}'", key->stem, key->axis,
                                     trim(parts[0]), value.value_or(0))
                       : fmt::format("{:<8}= '{:<68.68}'", keyword, quoted[1]));
  }
  cards.records = std::move(kept);
}

// IRAF's polynomial, in quotes: its kind, two orders, its cross terms (none, full or half), four
// bounds and the coefficients.
bool is_iraf_polynomial(std::string_view text) {
  constexpr std::size_t kLeadingNumbers = 8;
  const auto quoted = split(text, '"');
  if (quoted.size() != 3) return false;
  std::vector<double> numbers;
  for (const std::string_view word : split(quoted[1], ' ')) {
    if (!word.empty()) numbers.push_back(parse_number<double>(word).value_or(NAN));
  }
  const auto is_within = [&](std::size_t at, int least, int most) {
    return numbers[at] >= least && numbers[at] <= most && numbers[at] == std::floor(numbers[at]);
  };
  if (numbers.size() < kLeadingNumbers ||
      !std::ranges::all_of(numbers, [](double each) { return std::isfinite(each); }) ||
      !is_within(0, 1, 3) || !is_within(1, 1, kHighestOrder + 1) ||
      !is_within(2, 1, kHighestOrder + 1) || !is_within(3, 0, 2)) {
    return false;
  }
  std::size_t terms = 0;
  for (int i = 0; i < numbers[1]; ++i) {
    for (int j = 0; j < numbers[2]; ++j) {
      const bool in_half = i + j < std::max(numbers[1], numbers[2]);
      if (i * j != 0 && numbers[3] != 1 && !(numbers[3] == 2 && in_half)) continue;
      if (i + j > kHighestOrder) return false;
      ++terms;
    }
  }
  return numbers.size() == kLeadingNumbers + terms;
}

// wcslib overruns its memory if the coefficients are not as many as it expects.
void check_iraf_polynomials(const WcsCards& cards) {
  for (const std::string_view stem : {"WAT1", "WAT2"}) {
    std::string text;
    for (const std::string& card : cards.records) {
      if (card.starts_with(stem)) text += split(card, '\'').at(1);
    }
    if (!text.empty() && !is_iraf_polynomial(text)) {
      throw DataError(fmt::format(
          "the WCS cannot be used: its {} cards hold no whole polynomial of an order up to {}",
          stem, kHighestOrder));
    }
  }
}

}  // namespace

void settle_distortions(WcsCards& cards, int latitude) {
  const std::string type = cards.text("CTYPE1");
  std::string projection = type.size() >= 8 ? type.substr(5, 3) : "";
  // SCAMP wrote TAN before TPV had a name. Surveys that give both forms name theirs in CTYPE.
  if (projection == "TAN" && has_scamp_terms(cards, latitude)) {
    if (type.ends_with("-SIP") && cards.has_numbers("A_ORDER")) {
      erase_numbers(cards, {"PV"});
    } else {
      projection = "TPV";
    }
  }
  if (projection == "TPV") {
    for (const char* keyword : {"CTYPE1", "CTYPE2"}) {
      cards.texts[keyword] = cards.text(keyword).substr(0, 5) + projection;
    }
    erase_numbers(cards, {"A_", "B_"});
    for (const char* keyword : {"PV1_1", "PV2_1"}) cards.numbers.emplace(keyword, 1);
    cards.use_cd_matrix();  // The polynomial is in degrees, and wcslib applies it before CDELT.
  }
  if (projection != "TNX" && projection != "ZPX") erase_records(cards, "WAT");
  if (!cards.is_plate()) erase_numbers(cards, {"PLT", "AMD", "PPO", "CNPIX", "XPIX", "YPIX"});
  if (!cards.is_plate()) cards.texts.erase("PLTDECSN");
  settle_sip(cards);
  settle_records(cards);
  check_iraf_polynomials(cards);
}

}  // namespace etendue::sky
