// The order in which the CPU counts lines. Neighbouring lines share most of their pixels, so each
// node of a tree over the angles adds only the taps that all of its lines have and its parent
// lacks. A group of lines starts from one value, and taps of ones make up what each needs beyond.
#pragma once

#include <vector>

#include "rht/plan.hpp"

namespace etendue::filaments {

struct LineTree {
  explicit LineTree(const Plan& plan);

  static constexpr int kLevels = 5;
  static constexpr int kHalfStep = kTapsPerStep / 2;

  /// A node starts from the counter in slot `level` and leaves its own in the next.
  struct Node {
    int level;
    int half_steps;  ///< Taken from `taps`.
    int line;        ///< The line that this node completes, or -1.
  };

  struct Group {
    int start;                ///< The value in slot 0.
    std::vector<Node> nodes;  ///< Parents first.
  };

  std::vector<Group> groups;

  /// Bytes into a tile, which has `kTileWidth` words of ones after those of `Plan::tile_words`.
  std::vector<std::int32_t> taps;
};

}  // namespace etendue::filaments
