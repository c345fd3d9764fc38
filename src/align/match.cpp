// Triangles of neighbouring stars keep their shape under a similarity.
// Each pair of like triangles proposes a transform, and the other stars confirm it or not.
#include "align/match.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "filters/robust.hpp"

namespace etendue::align {
namespace {

constexpr Index kFewestForTriangles = 16;
constexpr Index kMostForTriangles = 1024;
constexpr Index kCorners = 5;     // Neighbours that make triangles with a star.
constexpr Index kWitnesses = 12;  // Neighbours that first test a proposal.
constexpr double kShortestSide = 6;
constexpr double kShapeTolerance = 0.01;
constexpr double kReach = 2;  // Pixels within which two stars are the same.
constexpr double kLeastShare = 0.2;
constexpr double kChanceAllowed = 1e-6;
constexpr double kErrorFloor = 0.02;
constexpr double kClip = 4;

struct Triangle {
  double middle;  // Sides, over the longest.
  double shortest;
  std::array<Point, 3> corners;  // Opposite the longest, the middle and the shortest side.
  bool clockwise;
  Index neighbourhood;
};

// The triangles among the brightest 16, 32, ... stars. Two images that differ in depth or in field
// have the same stars at some pair of these levels.
struct Patterns {
  std::vector<Triangle> triangles;
  std::vector<std::vector<Point>> neighbourhoods;
};

void add_triangle(std::array<Point, 3> corners, Patterns& patterns) {
  std::array<std::pair<double, Point>, 3> sides;
  for (int i = 0; i < 3; ++i) {
    sides[i] = {distance(corners[(i + 1) % 3], corners[(i + 2) % 3]), corners[i]};
  }
  std::sort(sides.begin(), sides.end(), [](auto& a, auto& b) { return a.first > b.first; });
  if (sides[2].first < kShortestSide) return;
  const auto [a, b, c] = corners = {sides[0].second, sides[1].second, sides[2].second};
  patterns.triangles.push_back({sides[1].first / sides[0].first, sides[2].first / sides[0].first,
                                corners, (b.x - a.x) * (c.y - a.y) < (b.y - a.y) * (c.x - a.x),
                                std::ssize(patterns.neighbourhoods) - 1});
}

void add_level(std::span<const Landmark> stars, Patterns& patterns) {
  std::vector<std::pair<double, Index>> by_distance(stars.size());
  const Index kept = std::min(kWitnesses + 1, std::ssize(stars));
  for (const Landmark& star : stars) {
    for (Index i = 0; i < std::ssize(stars); ++i)
      by_distance[i] = {distance(stars[i].at, star.at), i};
    std::partial_sort(by_distance.begin(), by_distance.begin() + kept, by_distance.end());
    std::vector<Point> near(kept);
    for (Index i = 0; i < kept; ++i) near[i] = stars[by_distance[i].second].at;
    patterns.neighbourhoods.push_back(near);
    for (Index i = 1; i < std::min(kCorners + 1, kept); ++i) {
      for (Index j = 1; j < i; ++j) add_triangle({star.at, near[i], near[j]}, patterns);
    }
  }
}

// The chance of `count` or more events when `mean` are expected, or a little more than that.
double poisson_tail(double count, double mean) {
  return count <= mean ? 1 : std::exp(count - mean - count * std::log(count / mean));
}

class Matcher {
 public:
  Matcher(std::span<const Landmark> from, std::span<const Landmark> to)
      : from_(from), to_(to), grid_(to) {}

  std::optional<Match> run() {
    Patterns ours;
    Patterns theirs;
    for (Index level = kFewestForTriangles; level <= kMostForTriangles; level *= 2) {
      const bool more_of_ours = level == kFewestForTriangles || level / 2 < std::ssize(from_);
      const bool more_of_theirs = level == kFewestForTriangles || level / 2 < std::ssize(to_);
      if (!more_of_ours && !more_of_theirs) break;
      if (more_of_ours) add_level(from_.first(std::min(level, std::ssize(from_))), ours);
      if (more_of_theirs) add_level(to_.first(std::min(level, std::ssize(to_))), theirs);
      if (auto match = compare(ours, theirs.triangles)) return match;
    }
    return match_in_place();
  }

 private:
  // A narrow overlap has few triangles, but two WCS may have put its stars together already.
  std::optional<Match> match_in_place() {
    proposals_ = 1;
    reach_ = kReach;
    Match match = grow(Transform(), false);
    if (!is_beyond_chance(match, 1)) return std::nullopt;
    return match;
  }

  std::optional<Match> compare(const Patterns& ours, std::vector<Triangle>& theirs) {
    std::sort(theirs.begin(), theirs.end(), [](auto& a, auto& b) { return a.middle < b.middle; });
    for (const Triangle& a : ours.triangles) {
      auto b = std::partition_point(theirs.begin(), theirs.end(), [&](const Triangle& t) {
        return t.middle < a.middle - kShapeTolerance;
      });
      for (; b != theirs.end() && b->middle <= a.middle + kShapeTolerance; ++b) {
        if (std::abs(a.shortest - b->shortest) > kShapeTolerance) continue;
        if (auto match = try_proposal(a, *b, ours.neighbourhoods[a.neighbourhood])) return match;
      }
    }
    return std::nullopt;
  }

  std::optional<Match> try_proposal(const Triangle& a, const Triangle& b,
                                    const std::vector<Point>& witnesses) {
    constexpr double kMostScale = 10;  // Either way.
    ++proposals_;
    const double scale =
        distance(b.corners[1], b.corners[2]) / distance(a.corners[1], a.corners[2]);
    if (scale < 1 / kMostScale || scale > kMostScale) return std::nullopt;
    std::array<Pair, 3> corners;
    for (int i = 0; i < 3; ++i) corners[i] = {a.corners[i], b.corners[i]};
    const bool mirrored = a.clockwise != b.clockwise;
    const Transform proposal = Transform::similarity(corners, mirrored);
    reach_ = kReach * std::max(scale, 1.0);

    std::vector<Pair> pairs;
    Index in_view = 0;
    for (const Point witness : witnesses) {
      in_view += grid_.covers(proposal(witness)) ? 1 : 0;
      const Index found = grid_.nearest(proposal(witness), reach_);
      if (found >= 0) pairs.push_back({witness, to_[found].at, 1});
    }
    if (std::ssize(pairs) < std::max<Index>(4, in_view / 2)) return std::nullopt;
    Match match = grow(Transform::similarity(pairs, mirrored), mirrored);
    if (!is_beyond_chance(match, scale)) return std::nullopt;
    return match;
  }

  // Each fit reaches stars further from the first triangle than the one before.
  Match grow(const Transform& start, bool mirrored) const {
    constexpr int kMostRounds = 12;
    Match match{start, {}};
    std::size_t found_before = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      match.pairs = pair_up(match.transform);
      const std::size_t found = match.pairs.size();
      if (found < 4) break;
      fit(match, mirrored);
      if (found <= found_before) break;
      found_before = found;
    }
    return match;
  }

  std::vector<Pair> pair_up(const Transform& transform) const {
    std::vector<Pair> pairs;
    std::vector<bool> taken(to_.size());
    for (const Landmark& star : from_) {
      const Index found = grid_.nearest(transform(star.at), reach_);
      if (found < 0 || taken[found]) continue;
      taken[found] = true;
      pairs.push_back(
          {star.at, to_[found].at, std::hypot(star.error, to_[found].error, kErrorFloor)});
    }
    return pairs;
  }

  static std::vector<double> misses(const std::vector<Pair>& pairs, const Transform& transform) {
    std::vector<double> in_errors(pairs.size());
    std::transform(pairs.begin(), pairs.end(), in_errors.begin(),
                   [&](const Pair& p) { return distance(transform(p.from), p.to) / p.error; });
    return in_errors;
  }

  // The simplest transform that the pairs need, by the Bayesian information criterion.
  static Transform simplest_fit(const std::vector<Pair>& pairs, bool mirrored) {
    const auto values = 2 * static_cast<double>(pairs.size());
    const auto cost = [&](const Transform& transform, int parameters) {
      const std::vector<double> miss = misses(pairs, transform);
      const double squares = std::inner_product(miss.begin(), miss.end(), miss.begin(), 0.0);
      return values * std::log(squares + 1e-6 * values) + 2 * parameters * std::log(values);
    };
    Transform best = Transform::similarity(pairs, mirrored);
    double least = cost(best, 4);
    for (int order = 1; order <= 3 && std::ssize(pairs) >= 4 * Transform::terms(order); ++order) {
      const Transform candidate = Transform::polynomial(pairs, order);
      const double its_cost = cost(candidate, 2 * Transform::terms(order));
      if (its_cost < least) {
        least = its_cost;
        best = candidate;
      }
    }
    return best;
  }

  // Blends, moving stars and chance neighbours are clipped.
  static void fit(Match& match, bool mirrored) {
    constexpr double kMedianOfRayleigh = 1.1774;
    for (int round = 0; round < 3; ++round) {
      match.transform = simplest_fit(match.pairs, mirrored);
      const double sigma =
          filters::median(misses(match.pairs, match.transform)) / kMedianOfRayleigh;
      std::vector<Pair> kept = match.pairs;
      std::erase_if(kept, [&](const Pair& p) {
        return distance(match.transform(p.from), p.to) > kClip * std::max(sigma, 1.0) * p.error;
      });
      if (round == 2 || kept.size() == match.pairs.size() || kept.size() < 4) break;
      match.pairs = std::move(kept);
    }
    double squares = 0;
    double weights = 0;
    for (const auto& [from, to, error] : match.pairs) {
      squares += std::pow(distance(match.transform(from), to) / error, 2);
      weights += 1 / (error * error);
    }
    match.rms = std::sqrt(squares / weights);
  }

  bool is_beyond_chance(const Match& match, double scale) const {
    if (match.pairs.size() < 4) return false;
    const auto inside =
        static_cast<double>(std::count_if(from_.begin(), from_.end(), [&](const Landmark& s) {
          return grid_.covers(match.transform(s.at));
        }));
    // Where the lists overlap, the sparser one limits how many can agree.
    const double sparser =
        std::min(1.0, grid_.density() * scale * scale / PointGrid(from_).density());
    const auto agreed = static_cast<double>(match.pairs.size());
    const double radius = std::clamp(3 * match.rms, 0.25 * reach_, reach_);
    const double by_chance = inside * grid_.density() * std::numbers::pi * radius * radius;
    return agreed >= kLeastShare * inside * sparser &&
           proposals_ * poisson_tail(agreed - 3, by_chance) < kChanceAllowed;
  }

  std::span<const Landmark> from_;
  std::span<const Landmark> to_;
  PointGrid grid_;
  double proposals_ = 0;
  double reach_ = kReach;
};

}  // namespace

std::optional<Match> match_stars(std::span<const Landmark> from, std::span<const Landmark> to) {
  return Matcher(from, to).run();
}

}  // namespace etendue::align
