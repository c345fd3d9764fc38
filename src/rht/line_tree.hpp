// The order in which the CPU counts lines. Neighbouring lines share most of their pixels, so each
// node of a tree over the angles adds only the taps that all of its lines have and its parent
// lacks.
#pragma once

#include <vector>

#include "rht/plan.hpp"

namespace etendue::filaments {

struct LineTree {
  explicit LineTree(const Plan& plan);

  static constexpr int kLevels = 5;

  /// A node starts from the counter in slot `level` and leaves its own in the next. Slot 0 is zero.
  struct Node {
    int level;
    int steps;  ///< Taken from `taps`.
    int line;   ///< The line that this node completes, or -1.
  };

  std::vector<Node> nodes;  ///< Parents first.
  std::vector<std::int32_t> taps;

  /// `Line::start` as [line][bit]: a word of ones or of zeros.
  std::vector<Word> starts;
};

}  // namespace etendue::filaments
