#include "io/observation/filter_names.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "io/card.hpp"

namespace etendue::io {
namespace {

// Each line has the cards of one kind of instrument's wheels. The first that a header has counts.
constexpr std::array<std::string_view, 9> kFilterWheels = {
    "FILTER,PUPIL",
    "FILTNAM",
    "FILTNAME",
    "FPA.FILTER",
    "BAND",
    "FILTNAM1,FILTNAM2",
    "FILTER1,FILTER2,FILTER3",
    "FILTER01,FILTER02,FILTER03",
    "ESO INS FILT NAME,ESO INS FILT1 NAME,ESO INS FILT2 NAME,ESO INS FILT3 NAME"};

bool is_empty_slot(const std::string& name) {
  const std::string word = lower_case(name);
  return word.starts_with("clear") || word.starts_with("open") ||
         is_among(word, "air empty free none n/a");
}

}  // namespace

std::string filter_of(const Header& header) {
  for (const std::string_view wheels : kFilterWheels) {
    std::string first;
    std::string all;
    for (const std::string_view keyword : split(wheels, ',')) {
      const std::string name = text_under(header, keyword);
      // Webb's pupil wheels hold filters, such as F470N.
      if (name.empty() || (keyword == "PUPIL" && !name.starts_with('F'))) continue;
      if (first.empty()) first = name;
      if (is_empty_slot(name) || std::ranges::count(split(all, '+'), name) > 0) continue;
      all += (all.empty() ? "" : "+") + name;
    }
    if (!first.empty()) return all.empty() ? first : all;
  }
  return {};
}

void set_filter(Header& header, const std::string& name) {
  if (filter_of(header) != name) {
    for (const std::string_view wheels : kFilterWheels) {
      for (const std::string_view keyword : split(wheels, ',')) header.erase(keyword);
    }
  }
  header.set("FILTER", name);
}

std::string band_of(std::string filter) {
  std::ranges::replace_if(
      filter, [](unsigned char c) { return std::isalnum(c) == 0; }, ' ');
  std::string band = filter;
  for (std::string_view word : split(filter, ' ')) {
    if (is_among(word, "zg zr zi")) word.remove_prefix(1);
    if (word.size() == 2 && is_among(word.substr(1), "p s c 2")) word.remove_suffix(1);
    if (is_among(lower_case(word), "u b g v r i z y j h k")) band = word;
  }
  return band;
}

}  // namespace etendue::io
