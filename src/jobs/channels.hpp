// A choice of a cube's channels, as a flag gives it.
#pragma once

#include <fmt/format.h>

#include <array>

#include "core/text.hpp"
#include "etendue/error.hpp"
#include "etendue/hog.hpp"

namespace etendue::jobs {

/// "N", "FIRST:LAST" or "FIRST:LAST:STEP". An empty end is the cube's. `name` is for messages.
inline HogChannels parse_channels(std::string_view text, std::string_view name, Index frames) {
  HogChannels channels{0, frames - 1, 1};
  const std::vector<std::string_view> parts = split(text, ':');
  const std::array fields = {&channels.first, &channels.last, &channels.step};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto given = parse_number<Index>(parts[i]);
    if (i >= fields.size() || (!given && !trim(parts[i]).empty())) {
      throw ArgumentError(
          fmt::format("{} must be N, FIRST:LAST or FIRST:LAST:STEP, not '{}'", name, text));
    }
    if (given) *fields.at(i) = *given;
  }
  if (parts.size() == 1) channels.last = channels.first;
  const auto [first, last, step] = channels;
  if (first < 0 || last < first || last >= frames || step < 1) {
    throw ArgumentError(
        fmt::format("{} must go upward within 0 to {}, not from {} to {} in steps of {}", name,
                    frames - 1, first, last, step));
  }
  return channels;
}

}  // namespace etendue::jobs
