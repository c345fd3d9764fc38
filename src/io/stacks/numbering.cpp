#include "io/stacks/numbering.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace etendue::io {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

// Removes the number at the front of `text`, and returns it without leading zeros.
std::string_view take_number(std::string_view& text) {
  std::string_view number = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(number.size());
  number.remove_prefix(std::min(number.find_first_not_of('0'), number.size()));
  return number;
}

std::vector<std::int64_t> numbers_in(std::string_view text) {
  std::vector<std::int64_t> numbers;
  for (std::size_t at = 0; (at = text.find_first_of(kDecimalDigits)) != text.npos;) {
    text.remove_prefix(at);
    const std::string_view digits = take_number(text);
    std::from_chars(digits.data(), digits.data() + digits.size(), numbers.emplace_back());
  }
  return numbers;
}

// By the last of their numbers that differs in all. Empty if none does.
std::map<std::int64_t, std::string> by_counter(const std::vector<std::string>& series) {
  std::vector<std::vector<std::int64_t>> numbers;
  numbers.reserve(series.size());
  for (const std::string& path : series) numbers.push_back(numbers_in(path));
  for (std::size_t place = numbers.front().size(); place-- > 0;) {
    std::map<std::int64_t, std::string> counted;
    for (std::size_t i = 0; i < series.size(); ++i) counted[numbers[i].at(place)] = series[i];
    if (counted.size() == series.size()) return counted;
  }
  return {};
}

// Of names that differ only in one number: that number's text in each, with any sign and decimals.
// Empty if they differ otherwise.
std::vector<std::string_view> varying_numbers(const std::vector<std::string>& names) {
  constexpr std::string_view kOfNumbers = "0123456789.";
  std::string_view before = names.front();
  std::string_view after = names.front();
  for (const std::string_view name : names) {
    before = {before.begin(), std::ranges::mismatch(before, name).in1};
    after = {std::mismatch(after.rbegin(), after.rend(), name.rbegin(), name.rend()).first.base(),
             after.end()};
  }
  before = before.substr(0, before.find_last_not_of(kOfNumbers) + 1);
  after.remove_prefix(std::min(after.find_first_not_of(kOfNumbers), after.size()));
  std::vector<std::string_view> numbers;
  for (const std::string_view name : names) {
    if (name.size() <= before.size() + after.size()) return {};
    std::string_view number =
        name.substr(before.size(), name.size() - before.size() - after.size());
    if (number.ends_with('.')) number.remove_suffix(1);  // It starts the extension.
    const std::string_view size = number.substr(number.find_first_of("+-") == 0 ? 1 : 0);
    if (size.find_first_of(kDecimalDigits) != 0 || size.find_first_not_of(kOfNumbers) != size.npos)
      return {};
    numbers.push_back(number);
  }
  return numbers;
}

// Whether decimals of varying length may be a counter after a run's number, as in 3.9, 3.10, 3.11.
// True decimals would not end in a zero, and a counter would not start with one.
bool count_after_point(std::span<const std::string_view> numbers) {
  std::set<std::string_view> wholes;
  std::set<std::size_t> lengths;
  bool ends_in_zero = false;
  bool starts_with_zero = false;
  for (const std::string_view number : numbers) {
    const std::vector<std::string_view> parts = split(number, '.');
    const std::string_view decimals = parts.size() > 1 ? parts[1] : "";
    wholes.insert(parts[0]);
    lengths.insert(decimals.size());
    ends_in_zero |= decimals.size() > 1 && decimals.ends_with('0');
    starts_with_zero |= decimals.size() > 1 && decimals.starts_with('0');
  }
  const bool one_run = wholes.size() == 1 && !wholes.contains("0");
  return lengths.size() > 1 && !starts_with_zero && (ends_in_zero || one_run);
}

}  // namespace

void sort_by_numbers(std::vector<std::string>& names) {
  std::ranges::sort(names, natural_less);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (names.size() < 2) return;
  const std::vector<std::string_view> numbers = varying_numbers(names);
  if (count_after_point(numbers)) return;
  std::map<double, std::string> by_value;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (const auto value = parse_number<double>(numbers[i])) by_value.emplace(*value, names[i]);
  }
  if (by_value.size() != names.size()) return;
  std::ranges::transform(by_value, names.begin(), [](const auto& each) { return each.second; });
}

bool natural_less(std::string_view a, std::string_view b) {
  const bool if_tied = a < b;
  const auto digit = [](char c) { return c >= '0' && c <= '9'; };
  while (!a.empty() && !b.empty()) {
    if (digit(a.front()) && digit(b.front())) {
      const std::string_view m = take_number(a);
      const std::string_view n = take_number(b);
      if (m != n) return m.size() != n.size() ? m.size() < n.size() : m < n;
    } else {
      if (a.front() != b.front()) return a < b;
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? if_tied : a.empty();
}

bool is_smaller_as_a_real(std::string_view a, std::string_view b) {
  const std::string_view common(a.begin(), std::ranges::mismatch(a, b).in1);
  std::size_t start = common.find_last_not_of("0123456789") + 1;
  if (start > 1 && common[start - 1] == '.' &&
      std::isdigit(static_cast<unsigned char>(common[start - 2])) != 0) {
    start = common.find_last_not_of("0123456789", start - 2) + 1;
  }
  if (common.substr(0, start).ends_with("_-")) --start;
  const auto real = [&](std::string_view name) {
    double value = NAN;
    std::from_chars(name.data() + start, name.data() + name.size(), value,
                    std::chars_format::fixed);
    return value;
  };
  return real(b) < real(a);
}

std::string series_of(std::string_view path) {
  std::string rest;
  for (std::size_t at = 0; (at = path.find_first_of(kDecimalDigits)) != path.npos;) {
    rest.append(path.substr(0, at)) += '0';
    path.remove_prefix(at);
    take_number(path);
  }
  return rest.append(path);
}

std::vector<std::pair<std::string, std::string>> numbering_gaps(
    std::span<const std::string> paths) {
  std::map<std::string, std::vector<std::string>> all;
  for (const std::string& path : paths) all[series_of(path)].push_back(path);
  std::vector<std::pair<std::string, std::string>> gaps;
  for (const auto& [name, series] : all) {
    const auto counted = by_counter(series);
    if (counted.size() < 2) continue;
    std::map<std::int64_t, std::size_t> steps;
    for (auto a = counted.begin(), b = std::next(a); b != counted.end(); a = b++) {
      ++steps[b->first - a->first];
    }
    const auto [least, times] = *steps.begin();
    if (2 * times < counted.size() - 1) continue;
    for (auto a = counted.begin(), b = std::next(a); b != counted.end(); a = b++) {
      if (b->first - a->first > least) gaps.emplace_back(a->second, b->second);
    }
  }
  return gaps;
}

std::string odd_name(std::span<const std::string> paths) {
  constexpr std::size_t kLeastSeries = 4;
  const auto kind_of = [](const std::string& path) {
    std::string kind = series_of(path);  // Signs and decimals make no other series.
    std::erase_if(kind, [](char c) { return c == '-' || c == '+' || c == '.'; });
    kind.erase(std::unique(kind.begin(), kind.end()), kind.end());
    return kind;
  };
  std::map<std::string, std::size_t> counts;
  std::size_t most = 0;
  for (const std::string& path : paths) most = std::max(most, ++counts[kind_of(path)]);
  if (most < kLeastSeries || 2 * most <= paths.size()) return {};
  const auto odd = std::ranges::find_if(
      paths, [&](const std::string& path) { return counts[kind_of(path)] < kLeastSeries; });
  return odd == paths.end() ? "" : *odd;
}

std::vector<std::size_t> places_by_counter(std::span<const std::string> paths) {
  constexpr double kMostSpread = 1.2;  // A counter skips few numbers.
  std::map<std::int64_t, std::size_t> counted;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    // Some extensions have a digit.
    const auto numbers = numbers_in(std::string_view(paths[i]).substr(0, paths[i].rfind('.')));
    if (numbers.empty() || series_of(paths[i]) != series_of(paths[0])) return {};
    if (!counted.emplace(numbers.back(), i).second) return {};
  }
  if (paths.empty() || static_cast<double>(counted.rbegin()->first - counted.begin()->first) >
                           kMostSpread * static_cast<double>(paths.size())) {
    return {};
  }
  std::vector<std::size_t> places(paths.size());
  std::size_t next = 0;
  for (const auto& [number, i] : counted) places[i] = next++;
  return std::ranges::is_sorted(places) ? std::vector<std::size_t>() : places;
}

bool names_give(std::span<const std::string> paths, std::span<const double> values) {
  std::map<std::size_t, std::size_t> matches;  // By the number's place in a name.
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto numbers = numbers_in(paths[i]);
    for (std::size_t place = 0; place < numbers.size(); ++place) {
      const bool near = std::abs(static_cast<double>(numbers[place]) - std::abs(values[i])) < 1;
      if (near && ++matches[place] == paths.size()) return true;
    }
  }
  return false;
}

}  // namespace etendue::io
