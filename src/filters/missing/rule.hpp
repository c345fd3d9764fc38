// Which pixels are missing, and which of those are filled. docs/usage.md gives the rule.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "core/parameters.hpp"
#include "engine/checked_source.hpp"
#include "etendue/missing.hpp"
#include "etendue/stream.hpp"

namespace etendue::filters {

/// So many equal pixels along a row or a column make an area: chance gives none in noise.
inline constexpr int kAreaRun = 6;

/// Others of its value this near to such a run are part of its area.
inline constexpr int kAreaReach = 3;

/// Fill values lie below `floor` or above `ceiling`. By default none does.
struct DataRange {
  bool excludes(double value) const { return value < floor || value > ceiling; }

  double floor = -std::numeric_limits<double>::infinity();
  double ceiling = std::numeric_limits<double>::infinity();
};

/// The fill values that programs use, such as -99, -32768 and 1e20, lie outside this.
inline constexpr DataRange kOrdinaryRange{engine::kLeastOrdinary, engine::kMostOrdinary};

/// Whether a pixel of the judged rows is equal in so many of them in turn as make an area.
bool is_on_stripe(View<const double> lines, Index x, Index y);

struct MissingRule {
  std::optional<double> missing = {};  ///< As the operations' option.
  int fill = 0;

  /// A hole stays if the pixels around it differ by more.
  double range = std::numeric_limits<double>::infinity();

  /// There can be padding about small islands of data too, which others take for a sparse image.
  bool wary = false;

  bool any_value = false;  ///< Can be padding, beside the usual ones.

  bool seeks_value() const { return any_value && !missing; }
  bool seeks_areas() const { return !missing; }
  bool seeks_blanks() const { return !missing || !std::isnan(*missing); }
  bool changes_ordinary_pixels() const {
    return missing && !std::isnan(*missing) && !kOrdinaryRange.excludes(*missing) && *missing != 0;
  }
  bool does_nothing() const { return !seeks_blanks() && fill == 0; }

  /// The value that was named, as pixels of `type` hold it, or else NaN.
  double named(PixelType type) const;

  /// How far from a pixel the rule looks.
  Index reach() const {
    return (fill > 0 ? fill + 1 : 0) + (seeks_areas() ? kAreaReach + kAreaRun - 1 : 0);
  }
};

/// For maps whose gradients are compared. Holes are dropped, not filled, and the rim of an island
/// that two maps share would pass for agreement, however small it is.
inline MissingRule rule_for_comparing(const std::optional<double>& missing) {
  return {.missing = missing, .wary = true, .any_value = true};
}

/// The entries for a family's table.
Parameter missing_parameter(std::optional<double>& missing);
Parameter fill_parameter(int& fill);

inline Parameters parameters_of(MissingRule& rule) {
  return {missing_parameter(rule.missing), fill_parameter(rule.fill)};
}

inline constexpr Index kJudgedRows = 15;

/// The rows by which a frame's padding is judged. Those of such a sample are all its own.
std::vector<Index> judged_rows(Index height);

/// An order in which the first few of any rows are evenly spread, and can be found chunk by chunk.
std::uint32_t rank_of_row(Index y);

/// Where those show too little: the first by rank whose flag says that they are not of one value.
std::vector<Index> judged_rows(std::span<const std::uint32_t> varied);

/// Which areas of one value would be padding in a frame.
struct Padding {
  bool zeros = false;  ///< The frame is noisy and seldom zero, and is neither sparse nor clipped.

  /// Those outside this, which reaches far beyond the data.
  DataRange range = {};

  bool needs_other_rows = false;  ///< These were nearly all blank.
  bool noisy = false;
};

/// By these `rows`. `type` is that in which the frame's pixels were stored.
Padding padding_of(const Source& image, Index frame, std::span<const Index> rows, PixelType type,
                   const MissingRule& rule);

Image<double> rows_of(const Source& image, Index frame, std::span<const Index> rows);

/// Calls `visit(run)` for each run of equal pixels.
template <class T, class Visit>
void for_each_run(std::span<T> row, const Visit& visit) {
  for (auto first = row.begin(); first != row.end();) {
    const double value = *first;
    const auto end = std::find_if(first + 1, row.end(), [&](double each) { return each != value; });
    visit(std::span(first, end));
    first = end;
  }
}

}  // namespace etendue::filters
