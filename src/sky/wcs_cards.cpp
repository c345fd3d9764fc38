#include "sky/wcs_cards.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/text.hpp"
#include "sky/units.hpp"

namespace etendue::sky {
namespace {

constexpr std::string_view kDigits = "0123456789";

constexpr std::string_view kAxisNumbers = "CRPIX CRVAL CDELT CROTA CPERR CQERR";
constexpr std::string_view kAxisTexts = "CTYPE CUNIT CPDIS CQDIS";
constexpr std::string_view kAxisRecords = "DP DQ";
constexpr std::string_view kAxisRemarks = "CNAME CRDER CSYER";
constexpr std::string_view kPairedStems = "PC CD PV PS";
// These are followed by any digits and underscores. The second line is a Digitized Sky Survey
// plate's, and the third describes Hubble's detector tables.
constexpr std::string_view kFrameNumbers =
    "LONPOLE LATPOLE PROJP A B A_ORDER B_ORDER"
    " PLTRAH PLTRAM PLTRAS PLTDECD PLTDECM PLTDECS XPIXELSZ YPIXELSZ CNPIX PPO AMDX AMDY"
    " D2IMERR AXISCORR";
constexpr std::string_view kFrameTexts = "PLTDECSN D2IMDIS D2IMEXT NPOLEXT";
constexpr std::string_view kSpectralNumbers = "RESTFRQ RESTFREQ RESTWAV VELREF";

Header alone(const std::string& card) {
  Header header;
  header.append(card);
  return header;
}

void take_number(WcsCards& cards, const std::string& name, const std::string& card) {
  const auto value = alone(card).number(keyword_in(card));
  if (value && std::isfinite(*value)) cards.numbers[name] = *value;
}

void take_text(WcsCards& cards, const std::string& name, const std::string& card) {
  const std::string value(trim(alone(card).text(keyword_in(card)).value_or("")));
  if (value.empty()) return;
  cards.texts[name] = name.starts_with("CUNIT")   ? standard_unit(value)
                      : name.starts_with("CTYPE") ? upper_case(value)
                                                  : value;
}

void take_axis_card(WcsCards& cards, AxisKeyword key, int first, const std::string& card) {
  const auto renumber = [&](int& axis) {
    axis -= first - 1;
    return axis >= 1 && axis <= cards.axes;
  };
  if (key.alternate || !renumber(key.axis)) return;
  if (key.second) {
    if (key.stem == "PS" || (key.is_matrix() && !renumber(*key.second))) return;
    return take_number(cards, fmt::format("{}{}_{}", key.stem, key.axis, *key.second), card);
  }
  const std::string name = fmt::format("{}{}", key.stem, key.axis);
  if (is_among(key.stem, kAxisNumbers)) take_number(cards, name, card);
  if (is_among(key.stem, kAxisTexts)) take_text(cards, name, card);
  if (is_among(key.stem, kAxisRecords) && first == 1) cards.records.push_back(card);
}

}  // namespace

std::string_view keyword_in(std::string_view card) {
  return trim(card.substr(0, 8));
}

std::optional<AxisKeyword> AxisKeyword::parse(std::string_view keyword) {
  const std::size_t start = keyword.find_first_of(kDigits);
  if (start == keyword.npos) return std::nullopt;
  AxisKeyword key;
  key.stem = keyword.substr(0, start);
  std::string_view rest = keyword.substr(start);
  key.alternate = rest.back() >= 'A' && rest.back() <= 'Z';
  if (key.alternate) rest.remove_suffix(1);
  if (is_among(key.stem, kPairedStems)) {
    // Radio packages wrote PC001002 or PC01_02 before the standard settled on PC1_2.
    const std::size_t mark = rest.find('_');
    if (mark == rest.npos && rest.size() != 6) return std::nullopt;
    key.second = parse_number<int>(rest.substr(mark == rest.npos ? 3 : mark + 1));
    if (key.second.value_or(-1) < 0) return std::nullopt;
    rest = rest.substr(0, std::min<std::size_t>(mark, 3));
  } else if (std::ranges::none_of(std::array{kAxisNumbers, kAxisTexts, kAxisRecords, kAxisRemarks},
                                  [&](auto list) { return is_among(key.stem, list); })) {
    return std::nullopt;
  }
  key.axis = parse_number<int>(rest).value_or(0);
  return key.axis > 0 ? std::optional(key) : std::nullopt;
}

WcsCards::WcsCards(const Header& header, int first, int count) : axes(count) {
  for (const std::string& card : header.cards()) {
    if (card[8] != '=') continue;
    const std::string_view keyword = keyword_in(card);
    const std::string_view stem = keyword.substr(0, keyword.find_last_not_of("0123456789_") + 1);
    if (const auto key = AxisKeyword::parse(keyword)) {
      take_axis_card(*this, *key, first, card);
    } else if (is_among(stem, count == 1 ? kSpectralNumbers : kFrameNumbers)) {
      take_number(*this, std::string(keyword), card);
    } else if (count == 1 ? keyword == "SPECSYS" : is_among(stem, kFrameTexts)) {
      take_text(*this, std::string(keyword), card);
    } else if (count > 1 && (keyword.starts_with("WAT1_") || keyword.starts_with("WAT2_"))) {
      records.push_back(card);
    }
  }
}

std::string WcsCards::text(const std::string& keyword) const {
  const auto found = texts.find(keyword);
  return found == texts.end() ? "" : found->second;
}

double WcsCards::number(const std::string& keyword, double otherwise) const {
  const auto found = numbers.find(keyword);
  return found == numbers.end() ? otherwise : found->second;
}

bool WcsCards::has_numbers(std::string_view prefix) const {
  const auto next = numbers.lower_bound(std::string(prefix));
  return next != numbers.end() && next->first.starts_with(prefix);
}

bool WcsCards::is_plate() const {
  return std::ranges::all_of(std::array{"PLTRAH", "AMDX1", "AMDY1", "PPO3", "XPIXELSZ"},
                             [&](const char* keyword) { return numbers.contains(keyword); });
}

bool WcsCards::has_scale() const {
  const bool scaled = has_numbers("CDELT1") || has_numbers("CD1_") || has_numbers("PC1_");
  return is_plate() || (scaled && (texts.contains("CTYPE1") || texts.contains("CUNIT1")));
}

void WcsCards::use_cd_matrix() {
  const bool has_pc = has_numbers("PC");
  if (!has_pc && (has_numbers("CD1_") || has_numbers("CD2_"))) return;
  const double turn = number("CROTA2", 0) * kRadiansPerDegree;
  const auto step = [&](int axis) { return number(fmt::format("CDELT{}", axis), 1); };
  for (const int i : {1, 2}) {
    for (const int j : {1, 2}) {
      numbers[fmt::format("CD{}_{}", i, j)] =
          has_pc ? step(i) * number(fmt::format("PC{}_{}", i, j), i == j ? 1 : 0)
                 : step(j) * (i == j ? std::cos(turn) : (i - j) * std::sin(turn));
    }
  }
  std::erase_if(numbers, [](const auto& card) {
    return card.first.starts_with("PC") || card.first.starts_with("CDELT") ||
           card.first.starts_with("CROTA");
  });
}

void WcsCards::make_linear() {
  if (axes == 2) use_cd_matrix();
  std::erase_if(numbers, [](const auto& card) {
    const auto key = AxisKeyword::parse(card.first);
    return !key || !is_among(key->stem, "CRPIX CRVAL CDELT PC CD");
  });
  texts.clear();
  records.clear();
}

std::string WcsCards::joined() const {
  Header header;
  header.append(fmt::format("WCSAXES = {}", axes));
  for (const auto& [keyword, value] : numbers) {
    header.append(fmt::format("{:<8}= {:.17G}", keyword, value));
  }
  // wcslib 7 needs a blank after a plate's sign, but none after the name of a distortion.
  for (auto [keyword, value] : texts) {
    std::erase(value, '\'');
    header.append(
        fmt::format("{:<8}= '{:.66}{}'", keyword, value, keyword == "PLTDECSN" ? " " : ""));
  }
  for (const std::string& card : records) header.append(card);
  std::string all;
  for (const std::string& card : header.cards()) all += card;
  return all;
}

}  // namespace etendue::sky
