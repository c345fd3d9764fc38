// What the numbers in the names of a stack's files say.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace etendue::io {

/// Runs of digits compare as numbers, so that 2 comes before 10.
bool natural_less(std::string_view a, std::string_view b);

/// In that order, and each once. Names that differ only in one signed or decimal number go by its
/// value.
void sort_by_numbers(std::vector<std::string>& names);

/// Whether `b`, which follows `a` in natural order, comes first if the number in which they differ
/// is read with its decimal point or its sign: 0.25 after 0.5, or _-10 after _-5.
bool is_smaller_as_a_real(std::string_view a, std::string_view b);

/// What the paths of one series share: all but their numbers.
std::string series_of(std::string_view path);

/// The paths between which a series skips a number, where most of its steps are the same.
std::vector<std::pair<std::string, std::string>> numbering_gaps(std::span<const std::string> paths);

/// The first path that is not named like the series which most of them belong to, nor like several
/// others. Empty if there is none.
std::string odd_name(std::span<const std::string> paths);

/// Each path's place by the counter that ends the names of one series. Empty if they have none, or
/// are in its order already.
std::vector<std::size_t> places_by_counter(std::span<const std::string> paths);

/// Whether one of the numbers in the names is each one's value, but for its sign and decimals.
bool names_give(std::span<const std::string> paths, std::span<const double> values);

}  // namespace etendue::io
