#include "filters/exposure/rounding.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "etendue/error.hpp"
#include "filters/exposure/shot_noise.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

// With less of the sky at one value, a flux is biased by under its error.
constexpr double kLeastPile = 0.2;

double share_at(const Cutout& patch, float value) {
  int count = 0;
  for (const float pixel : patch.pixels) count += pixel == value ? 1 : 0;
  return count / static_cast<double>(patch.pixels.size());
}

// Noise leaves the other pixels scattered among those of the pile. Padding and the wings of
// noise-free stars do not.
bool is_strewn_about(const Cutout& patch, float pile) {
  constexpr double kOfChance = 0.7;
  double others = 0;
  double beside = 0;
  for (std::size_t k = 1; k < patch.pixels.size(); ++k) {
    others += patch.pixels[k] != pile ? 1 : 0;
    beside += patch.pixels[k] != pile && patch.pixels[k - 1] == pile ? 1 : 0;
  }
  return beside > kOfChance * share_at(patch, pile) * others;
}

// In a crowd the pile lies only between the stars, but noise still frays its edges.
bool is_frayed(const Cutout& patch, float pile) {
  constexpr double kFewestLone = 12;
  constexpr double kFewestRaised = 4;    // Resampled counts have none, but only lone gaps.
  constexpr double kLoneInEdges = 0.18;  // Noise gives 0.2 to 0.4, and noise-free stars up to 0.15.
  const auto is_edge = [&](std::size_t k) {
    return (patch.pixels[k] == pile) != (patch.pixels[k - 1] == pile);
  };
  double edges = 0;
  double lone = 0;
  double raised = 0;
  for (std::size_t k = 2; k < patch.pixels.size(); ++k) {
    edges += is_edge(k) ? 1 : 0;
    if (!is_edge(k) || !is_edge(k - 1)) continue;
    ++lone;
    raised += patch.pixels[k] == pile ? 1 : 0;
  }
  return raised >= kFewestRaised && lone > std::max(kFewestLone, kLoneInEdges * edges);
}

// Most patches have few equal neighbours, and that is quickly seen. NaN equals nothing.
bool may_have_pile(const Cutout& patch) {
  int ties = 0;
  for (std::size_t k = 1; k < patch.pixels.size(); ++k)
    ties += patch.pixels[k] == patch.pixels[k - 1] ? 1 : 0;
  return ties > kLeastPile * kLeastPile * static_cast<double>(patch.pixels.size());
}

// Counts pile up at zero too, but then Poisson's law says how many are one step higher.
bool is_clipped(const Cutout& patch, float floor) {
  constexpr double kLowest = 0.1;
  constexpr double kWithinStep = 1.5;
  constexpr double kOfPoisson = 0.65;
  std::vector<float> above = patch.pixels;
  std::erase_if(above, [floor](float pixel) { return !(pixel > floor); });
  const double step = quantile(above, kLowest) - floor;
  const auto single = static_cast<double>(std::ranges::count_if(
      above, [&](float pixel) { return pixel - floor < kWithinStep * step; }));
  const auto none = static_cast<double>(std::ranges::count(patch.pixels, floor));
  return single < kOfPoisson * none * std::log1p(static_cast<double>(above.size()) / none);
}

// A luminance is at its floor only where all three colours are, but is crowded just above it.
bool is_crowded_at(const Cutout& patch, float floor) {
  constexpr double kLeastShare = 0.04;
  constexpr double kMostGrowth = 0.7;  // Of each quarter of the values, over the next one's range.
  if (share_at(patch, floor) < kLeastShare || !is_strewn_about(patch, floor)) return false;
  const double lower = quantile(patch.pixels, 0.25);
  const double middle = quantile(patch.pixels, 0.5);
  return lower - floor < kMostGrowth * (middle - lower) &&
         middle - lower < kMostGrowth * (quantile(patch.pixels, 0.75) - middle);
}

// Noise that reaches only one more level, in lone pixels, as it also does in sparse counts.
struct TwoLevels {
  bool on_offset;
  double doubles;           // Pixels two steps away, less those further off, which may be hot.
  double expected_doubles;  // Of counts.
};

std::optional<TwoLevels> two_levels_of(const Cutout& patch) {
  constexpr double kNearlyAll = 0.97;  // Two levels hold that if a step is over 2.5 deviations.
  constexpr Index kFewestLone = 2;
  const auto usual = static_cast<float>(quantile(patch.pixels, 0.5));
  std::map<float, double> levels;  // Of the pixels between two of the usual one, so not of stars.
  double all = 0;
  Index lone = 0;
  for_square(patch.half() - 1, [&](Index x, Index y) {
    if (patch.about(x - 1, y) != usual || patch.about(x + 1, y) != usual ||
        std::isnan(patch.about(x, y)))
      return;
    ++levels[patch.about(x, y)];
    ++all;
    lone += patch.about(x, y) != usual && patch.about(x, y - 1) == usual &&
                    patch.about(x, y + 1) == usual
                ? 1
                : 0;
  });
  if (lone < kFewestLone) return std::nullopt;
  const double at_usual = std::exchange(levels[usual], 0);
  const auto [next, at_next] =
      *std::ranges::max_element(levels, {}, [](const auto& level) { return level.second; });
  if (at_usual + at_next <= kNearlyAll * all) return std::nullopt;
  TwoLevels found{usual > std::abs(next - usual) / 2, 0, at_next * at_next / (2 * at_usual)};
  for (const auto& [level, count] : levels) {
    if (level != next)
      found.doubles += std::round((level - usual) / (next - usual)) == 2 ? count : -count;
  }
  return found;
}

// What the values of patches suggest.
struct SkyVotes {
  void add(const Cutout& patch) {
    ++judged;
    const auto floor = static_cast<float>(quantile(patch.pixels, 0));
    const bool pile = share_at(patch, floor) >= kLeastPile;
    if (!pile && is_crowded_at(patch, floor)) {
      piled.push_back(patch);
      ++clipped;
      return;
    }
    if (!may_have_pile(patch)) return;
    const bool strewn = pile && is_strewn_about(patch, floor);
    const std::optional<TwoLevels> two = two_levels_of(patch);
    if (strewn || (pile && (two || is_frayed(patch, floor)))) piled.push_back(patch);
    clipped += strewn && is_clipped(patch, floor) ? 1 : 0;
    if (!two) return;
    rounded += !pile || two->on_offset ? 1 : 0;
    doubles += two->doubles;
    expected_doubles += two->expected_doubles;
  }

  // Counts put two in a pixel now and then, where rounded noise never goes so far.
  Index coarse() const {
    constexpr double kFewestDoubles = 3;
    return doubles > std::max(kFewestDoubles, expected_doubles / 2) ? 0 : rounded;
  }

  // Stars hide a sign in many patches.
  bool is_many(Index count) const { return 4 * count > judged; }

  Index judged = 0;
  Index clipped = 0;
  Index rounded = 0;
  double doubles = 0;
  double expected_doubles = 0;
  std::vector<Cutout> piled;  // At their least value.
};

}  // namespace

void require_linear_sky(const Job& job, const Exposure& exposure, std::span<const Cutout> patches,
                        std::optional<double> skewed_noise, std::string_view name) {
  constexpr std::size_t kMostJudged = 24;
  SkyVotes votes;
  for (std::size_t i = 0; i < patches.size(); i += patches.size() / kMostJudged + 1)
    votes.add(patches[i]);
  // Where the stars tell, they overrule the sky's values.
  const auto counts = votes.is_many(std::ssize(votes.piled))
                          ? has_shot_noise(job, exposure, votes.piled)
                          : std::nullopt;
  const bool is_spoiled =
      counts ? !*counts
             : votes.is_many(std::max(votes.clipped, votes.coarse())) ||
                   (skewed_noise && was_clipped(job, exposure, patches, *skewed_noise));
  if (!is_spoiled) return;
  throw DataError(fmt::format(
      "the {} image's sky is {}, which makes fluxes wrong: use the image from before that, or give "
      "--missing none to go on{}",
      name,
      votes.rounded > votes.clipped ? "rounded to steps of over twice its noise"
                                    : "clipped from below",
      counts ? "" : ", as is right if it holds sparse counts"));
}

}  // namespace etendue::filters
