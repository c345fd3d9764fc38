// Padding of a value that is not special, such as a chip's gap that was filled with the median.
#pragma once

#include "core/job.hpp"
#include "filters/missing/rule.hpp"

namespace etendue::filters {

/// A frame's `judged_rows`, and likewise its columns, which stand as rows.
struct JudgedLines {
  Image<double> rows;
  Image<double> columns;
};

/// Of the middle frame.
JudgedLines judged_lines(const Job& job, const Source& image);

/// Of the values that the rule does not know, that which most of the lines' areas have, unless it
/// is data. `type` is that in which the pixels were stored.
std::optional<double> padding_value(const JudgedLines& lines, PixelType type);

}  // namespace etendue::filters
