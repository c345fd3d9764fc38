// Sorting without branches, as vector lanes can.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace etendue::filters {

/// Compare-exchanges, each of which puts the lesser value first.
using Network = std::vector<std::pair<std::int32_t, std::int32_t>>;

/// Batcher's odd-even merge sort, for any count.
inline Network sorting_network(int count) {
  Network network;
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap >= 1; gap /= 2) {
      for (int start = gap % run; start + gap < count; start += 2 * gap) {
        for (int i = start; i < std::min(start + gap, count - gap); ++i) {
          if (i / (2 * run) == (i + gap) / (2 * run)) network.emplace_back(i, i + gap);
        }
      }
    }
  }
  return network;
}

}  // namespace etendue::filters
