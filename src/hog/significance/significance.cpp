#include "hog/significance/significance.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace etendue::gradients {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// The scatter of so many cells is as good as textures. Where those would be slow, fewer will do.
constexpr double kAmpleCells = 32;
constexpr double kFewestCells = 8;
constexpr double kMostQuickPixels = 1 << 18;

// Small cells must also hold so many independent angles.
constexpr double kSmallCellArea = 48 * 48;
constexpr double kLeastAnglesInCell = 50;

// Neighbouring cells share this part of their variance along each axis, times the length over which
// angles are alike, in cells. It is that of a Gaussian correlation.
constexpr double kSharedAcrossEdges = 0.28;

// The normal deviate that is as rare as Student's t (Wallace's approximation). Far out, where no
// chance matters any more, it goes on in proportion to t, and does not level off.
double as_normal(double t, double freedom) {
  constexpr double kLastExact = 6;
  const double z = std::sqrt((freedom - 0.5) * std::log1p(t * t / freedom));
  if (z <= kLastExact) return std::copysign(z, t);
  return t * kLastExact /
         std::sqrt(freedom * std::expm1(kLastExact * kLastExact / (freedom - 0.5)));
}

double upper_tail(double z) {
  return std::erfc(z / std::numbers::sqrt2) / 2;
}

// The z, of at most `largest`, that has this upper tail.
double deviate_of(double tail, double largest) {
  constexpr double kLowest = -8;  // Its tail is 1 to rounding.
  double low = std::min(kLowest, largest);
  for (int step = 0; step < 60; ++step) {
    const double middle = (low + largest) / 2;
    (upper_tail(middle) > tail ? low : largest) = middle;
  }
  return largest;
}

}  // namespace

Cells cells_for_significance(const Plan& plan) {
  constexpr Index kMostCells = 8;
  constexpr Index kStep = 32;
  constexpr double kLeastSideInSigmas = 6;
  const auto cut = [&](Index size) {
    const Index rim = std::min(static_cast<Index>(std::ceil(2 * plan.sigma)) + 1, size / 4);
    const auto least = static_cast<Index>(std::ceil(kLeastSideInSigmas * plan.sigma));
    const Index side = round_up(std::max(ceil_div(size, kMostCells), least), kStep);
    std::vector<Index> edges = {0, rim};
    for (Index edge = side; edge + side / 2 <= size - rim; edge += side) edges.push_back(edge);
    edges.insert(edges.end(), {size - rim, size});
    return edges;
  };
  return {cut(plan.width), cut(plan.height), true};
}

Significance::Significance(const Setup& setup, const Pass& pass, const Totals& totals)
    : setup_(setup),
      pass_(pass),
      totals_(totals),
      counts_{pass.sides[0].channels.count, pass.sides[1].channels.count},
      needs_textures_(pass.pairs()) {
  for (Index cell = 0; cell < setup.cells.count(); ++cell) {
    if (!setup.cells.is_inner(cell)) continue;
    inner_.push_back(cell);
    cell_area_ += setup.cells.area_of(cell);
  }
  cell_area_ /= static_cast<double>(inner_.size());
  if (!totals.scatter.empty()) return;
  own_scatter_.resize(kScatters * totals.pairs);
  setup.job.parallel_for(counts_[0], [&](Index first, int /*worker*/) { find_scatter(first); });
}

// Of one channel of the first input with each of the second. kernels/products.cl does the same.
void Significance::find_scatter(Index first) {
  const bool centred = !setup_.plan.has_vectors();
  const Index row = first * counts_[1];
  std::vector<Scatters> all(counts_[1]);
  std::vector<double> products(counts_[1]);
  for (const Index cell : inner_) {
    for (Index i = 0; i < counts_[1]; ++i) {
      const double cosine = totals_.cell(cell, kCos, row + i);
      const double weight = totals_.cell(cell, kWeight, row + i);
      const double agreement = centred ? moments(0, cell, first).agreement(moments(1, cell, i)) : 0;
      const double excess = cosine - weight * agreement;
      Scatters& s = all[i];
      s[kInnerCos] += cosine;
      s[kInnerWeight] += weight;
      s[kExcess] += excess;
      s[kResidualSquares] += excess * excess;
      s[kWeightSquares] += weight * weight;
      products[i] += excess * weight;
    }
  }
  for (Index i = 0; i < counts_[1]; ++i) {
    Scatters& s = all[i];
    const double mean = s[kExcess] / s[kInnerWeight];
    s[kResidualSquares] -= mean * (2 * products[i] - mean * s[kWeightSquares]);
    for (int k = 0; k < kScatters; ++k) own_scatter_[k * totals_.pairs + row + i] = s.at(k);
  }
}

Significance::Scatters Significance::scatter_of(Index pair) const {
  const std::vector<double>& planes = own_scatter_.empty() ? totals_.scatter : own_scatter_;
  Scatters s{};
  for (int k = 0; k < kScatters; ++k) s.at(k) = planes[k * totals_.pairs + pair];
  return s;
}

// Each step is a long chain of divisions. In a short loop, the processor overlaps several pairs'.
void Significance::find(Index first, std::span<const Sums> sums, std::span<Evidence> found) {
  std::vector<double> freedoms(sums.size());
  for (Index i = 0; i < std::ssize(sums); ++i) found[i] = of(first + i, sums[i], freedoms[i]);
  for (Index i = 0; i < std::ssize(sums); ++i) {
    if (freedoms[i] > 0) found[i].significance = as_normal(found[i].significance, freedoms[i]);
  }
}

inline Evidence Significance::of(Index pair, const Sums& sums, double& freedom) {
  const Scatters s = scatter_of(pair);
  if (!(sums[kWeight] > 0 && s[kInnerWeight] > 0)) return {kUnknown, kUnknown, kUnknown};
  if (needs_textures(pair)) return by_textures(pair, sums, s);

  const double inside = s[kInnerWeight] / sums[kWeight];
  const double independent = inside * sums[kWeightSquared] / 2;  // The variance, if pixels were.
  const double cells = s[kInnerWeight] * s[kInnerWeight] / s[kWeightSquares];
  // Taking out the mean took one cell's share of the scatter with it.
  const double pixels_per_angle =
      std::max(s[kResidualSquares], 0.0) * cells / ((cells - 1) * independent);
  const double angles_in_cell = cell_area_ / pixels_per_angle;
  if (cells < (sums[kCount] <= kMostQuickPixels ? kAmpleCells : kFewestCells) ||
      (cell_area_ < kSmallCellArea && angles_in_cell < kLeastAnglesInCell)) {
    needs_textures_[pair] = 1;
    return {kUnknown, kUnknown, kUnknown};
  }
  const double kept = 1 - kSharedAcrossEdges / std::sqrt(std::max(angles_in_cell, 1.0));
  const double error = std::sqrt(independent * std::max(pixels_per_angle / (kept * kept), 1.0));
  freedom = cells - 1;
  return {s[kExcess] / error, error / std::sqrt(inside), (s[kInnerCos] - s[kExcess]) / inside};
}

Evidence Significance::by_textures(Index pair, const Sums& sums, const Scatters& s) const {
  const Texture& a = textures_[0][pair / counts_[1]];
  const Texture& b = textures_[1][pair % counts_[1]];
  const double inside = s[kInnerWeight] / sums[kWeight];
  const bool centred = !setup_.plan.has_vectors();
  const Overlap overlap{inside * sums[kCount],
                        inside * sums[kWeight] * sums[kWeight] / sums[kWeightSquared], centred,
                        s[kInnerCos] / s[kInnerWeight] - a.whole.agreement(b.whole)};
  const double error = std::sqrt(inside * sums[kWeightSquared] / 2 *
                                 std::max(pixels_per_angle(setup_.cells, a, b, overlap), 1.0));
  const double agreement = centred ? a.whole.agreement(b.whole) : 0;
  return {(s[kInnerCos] - s[kInnerWeight] * agreement) / error, error / std::sqrt(inside),
          sums[kWeight] * agreement};
}

bool Significance::measure_textures() {
  if (std::ranges::count(needs_textures_, 1) == 0) return false;
  // A large map is looked at only where a pair that needs it may have pixels.
  const bool everywhere = cell_area_ * static_cast<double>(inner_.size()) <= kMostQuickPixels;
  std::array<std::vector<TextureRequest>, 2> requests;
  for (const int side : {0, 1}) requests.at(side).resize(counts_.at(side));
  for (Index pair = 0; pair < totals_.pairs; ++pair) {
    if (!needs_textures(pair)) continue;
    const Block channels = {pair / counts_[1], pair % counts_[1]};
    for (const int side : {0, 1}) {
      const Index channel = channels.at(side);
      TextureRequest& request = requests.at(side)[channel];
      if (everywhere && !request.cells.empty()) continue;
      request.channel = pass_.sides.at(side).channels.first + channel;
      request.cells.resize(setup_.cells.count());
      for (const Index cell : inner_) {
        if (everywhere || moments(1 - side, cell, channels.at(1 - side)).count > 0)
          request.cells[cell] = moments(side, cell, channel);
      }
    }
  }
  for (const int side : {0, 1}) textures_.at(side) = textures_of(setup_, side, requests.at(side));
  return true;
}

HogPeak find_peak(std::span<const double> significances, Index channels2, bool either_sign) {
  const auto size = [&](double z) { return either_sign ? std::abs(z) : z; };
  Index count = 0;
  Index best = 0;
  double z = -HUGE_VAL;
  for (Index i = 0; i < std::ssize(significances); ++i) {
    count += std::isnan(significances[i]) ? 0 : 1;
    if (!(size(significances[i]) > z)) continue;
    z = size(significances[i]);
    best = i;
  }
  if (count == 0) return {0, 0, kUnknown, kUnknown};
  const auto pairs = static_cast<double>(count);
  const double tails = either_sign ? 2 : 1;
  const double p = -std::expm1(pairs * std::log1p(-tails * upper_tail(z)));
  double overall = z;
  if (pairs > 1) {
    constexpr double kLeastExactChance = 1e-290;
    overall =
        p > kLeastExactChance ? deviate_of(p / tails, z) : std::sqrt(z * z - 2 * std::log(pairs));
  }
  return {best / channels2, best % channels2, p,
          either_sign ? std::copysign(overall, significances[best]) : overall};
}

}  // namespace etendue::gradients
