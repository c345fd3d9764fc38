#include "rht/line_tree.hpp"

#include <algorithm>
#include <iterator>
#include <span>

#include "core/math.hpp"

namespace etendue::filaments {
namespace {

using Taps = std::vector<std::int32_t>;  // Sorted, and perhaps with repeats.

void add_nodes(LineTree& tree, std::span<Taps> lines, int first, int level, int zeros) {
  Taps shared = lines.front();
  for (const Taps& line : lines) {
    Taps both;
    std::set_intersection(shared.begin(), shared.end(), line.begin(), line.end(),
                          std::back_inserter(both));
    shared = std::move(both);
  }
  const bool leaf = lines.size() == 1;
  const int halves = static_cast<int>(leaf ? ceil_div(std::ssize(shared), LineTree::kHalfStep)
                                           : std::ssize(shared) / LineTree::kHalfStep);
  shared.resize(std::size_t{LineTree::kHalfStep} * halves, zeros);
  if (leaf || halves > 0) tree.groups.back().nodes.push_back({level++, halves, leaf ? first : -1});
  tree.taps.insert(tree.taps.end(), shared.begin(), shared.end());
  if (leaf) return;

  for (Taps& line : lines) {
    Taps rest;
    std::set_difference(line.begin(), line.end(), shared.begin(), shared.end(),
                        std::back_inserter(rest));
    line = std::move(rest);
  }
  const std::size_t half = lines.size() / 2;
  add_nodes(tree, lines.first(half), first, level, zeros);
  add_nodes(tree, lines.subspan(half), first + static_cast<int>(half), level, zeros);
}

}  // namespace

LineTree::LineTree(const Plan& plan) {
  const int zeros = plan.taps.back();
  const int ones = 4 * plan.tile_words();
  std::vector<Taps> lines;
  auto next = plan.taps.begin();
  for (const Line& line : plan.lines) {
    Taps& own = lines.emplace_back(next, next + line.steps * kTapsPerStep);
    next += std::ssize(own);
    std::erase(own, zeros);
    std::sort(own.begin(), own.end());
  }
  constexpr int kGroup = 1 << (kLevels - 1);
  for (int first = 0; first < plan.angles(); first += kGroup) {
    const int count = std::min(kGroup, plan.angles() - first);
    const int start =
        std::ranges::min(std::span(plan.lines).subspan(first, count), {}, &Line::start).start;
    for (int k = first; k < first + count; ++k) {
      lines[k].insert(lines[k].end(), plan.lines[k].start - start, ones);
    }
    groups.push_back({start, {}});
    add_nodes(*this, std::span(lines).subspan(first, count), first, 0, zeros);
  }
}

}  // namespace etendue::filaments
