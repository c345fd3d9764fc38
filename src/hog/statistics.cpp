#include "hog/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"

namespace etendue::gradients {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

// Threads on shorter runs would keep taking each other's cache lines.
constexpr Index kPairsPerTask = 512;
constexpr Index kPairsInRun = 32;

struct Values {
  double v, v_w2, v_over_max, significance, v_error, v_uniform, z, z_w2, rvl, meanphi, stdphi, s_zx;
  double vd, zd, rvld, meanphid, pearsonr, crosscor, ngood;
};

enum class Needs { only_v, two_images, orientations, directions, pixel_values };

// What Monte Carlo makes of a statistic.
enum class Average { none, mean, mean_and_deviation, circular };

struct Kind {
  std::string_view name;
  double Values::*value;
  Needs needs;
  Average average = Average::mean_and_deviation;
};

constexpr std::array kKinds = {
    Kind{"V", &Values::v, Needs::only_v},
    Kind{"significance", &Values::significance, Needs::only_v, Average::none},
    Kind{"Verror", &Values::v_error, Needs::only_v, Average::none},
    Kind{"Vuniform", &Values::v_uniform, Needs::two_images, Average::none},
    Kind{"Vw2", &Values::v_w2, Needs::only_v},
    Kind{"VoverVmax", &Values::v_over_max, Needs::only_v},
    Kind{"s_Zx", &Values::s_zx, Needs::orientations, Average::none},
    Kind{"Z", &Values::z, Needs::orientations},
    Kind{"Zw2", &Values::z_w2, Needs::orientations},
    Kind{"RVL", &Values::rvl, Needs::orientations},
    Kind{"meanphi", &Values::meanphi, Needs::orientations, Average::circular},
    Kind{"stdphi", &Values::stdphi, Needs::orientations, Average::none},
    Kind{"Vd", &Values::vd, Needs::directions},
    Kind{"Zd", &Values::zd, Needs::directions},
    Kind{"RVLd", &Values::rvld, Needs::directions},
    Kind{"meanphid", &Values::meanphid, Needs::directions, Average::circular},
    Kind{"pearsonr", &Values::pearsonr, Needs::pixel_values},
    Kind{"crosscor", &Values::crosscor, Needs::pixel_values},
    Kind{"ngood", &Values::ngood, Needs::only_v, Average::mean},
};

bool is_defined(const Kind& kind, const Plan& plan) {
  if (kind.needs == Needs::only_v) return true;
  if (kind.needs == Needs::two_images) return !plan.has_vectors();
  if (plan.options.only_v) return false;
  const bool directed = !plan.sides[0].has(kVectorY) && plan.field == HogField::components;
  return kind.needs == Needs::orientations || !plan.has_vectors() ||
         (kind.needs == Needs::directions && directed);
}

std::string deviation_name(const Kind& kind) {
  return "s_" + std::string(kind.name);
}

std::string flipped_name(Flip flip) {
  return std::string("V_flip_") + (flip.x ? "x" : "") + (flip.y ? "y" : "");
}

Sums sums_of(const Setup& setup, const Totals& totals, Index pair) {
  Sums sums{};
  for (Index slot = 0; slot < setup.slots(); ++slot) {
    sums.at(setup.recipe.products[slot].sum) = totals.sums[slot * totals.pairs + pair];
  }
  if (!setup.plan.weighted()) {
    sums[kWeightSquared] = sums[kCount] = sums[kWeight];
    sums[kPlainCos] = sums[kCos];
    sums[kPlainSin] = sums[kSin];
    sums[kPlainCosDirection] = sums[kCosDirection];
    sums[kPlainSinDirection] = sums[kSinDirection];
  }
  return sums;
}

double projected_rayleigh(const Plan& plan, double cosines, double weights) {
  return weights > 0 ? cosines * std::sqrt(2 * plan.weight / weights) : kUndefined;
}

double length_of(double x, double y) {
  return std::sqrt(x * x + y * y);
}

double circular_deviation(double resultant) {
  return resultant < 1 ? std::sqrt(-2 * std::log(resultant)) : 0;
}

// `first` and `second` are the offsets that were taken from the two channels.
void add_correlations(const Sums& s, double first, double second, Values& values) {
  const double n = s[kCount];
  const double spread_a = s[kAA] - s[kA] * s[kA] / n;
  const double spread_b = s[kBB] - s[kB] * s[kB] / n;
  const bool varies = n > 1 && spread_a > 1e-14 * s[kAA] && spread_b > 1e-14 * s[kBB];
  const double covariance = s[kAB] - s[kA] * s[kB] / n;
  values.pearsonr =
      varies ? std::clamp(covariance / std::sqrt(spread_a * spread_b), -1.0, 1.0) : kUndefined;
  const double ab = s[kAB] + first * s[kB] + second * (s[kA] + n * first);
  const double aa = s[kAA] + first * (2 * s[kA] + n * first);
  const double bb = s[kBB] + second * (2 * s[kB] + n * second);
  values.crosscor = std::clamp(ab / std::sqrt(aa * bb), -1.0, 1.0);
}

// All but those of `Evidence`. `place` is the pair's index in the result.
Values values_of(const Plan& plan, const Sums& s, Index place) {
  Values values{};
  if (s[kWeight] <= 0) {
    for (const Kind& kind : kKinds) values.*kind.value = kUndefined;
    values.ngood = 0;
    return values;
  }
  const double n = s[kCount];
  const double to_v = projected_rayleigh(plan, 1, s[kWeight]);
  const double to_v_w2 = std::sqrt(2 / s[kWeightSquared]);
  values.ngood = n;
  values.v = s[kCos] * to_v;
  values.v_w2 = s[kCos] * to_v_w2;
  values.v_over_max = std::clamp(s[kCos] / s[kWeight], -1.0, 1.0);
  if (plan.options.only_v) return values;

  const double resultant = length_of(s[kCos], s[kSin]);
  values.z = resultant * to_v;
  values.z_w2 = resultant * to_v_w2;
  values.rvl = std::min(resultant / s[kWeight], 1.0);
  values.meanphi = std::atan2(s[kPlainSin], s[kPlainCos]);
  values.stdphi = circular_deviation(length_of(s[kPlainCos], s[kPlainSin]) / n);
  // 2 cos^2(a) = 1 + cos(2a).
  const double variance = (n + s[kCosDoubled] - values.v * values.v) / n;
  values.s_zx = variance > 0 ? std::sqrt(variance) : kUndefined;

  const double directed = length_of(s[kCosDirection], s[kSinDirection]);
  values.vd = s[kCosDirection] * to_v;
  values.zd = directed * to_v;
  values.rvld = std::min(directed / s[kWeight], 1.0);
  values.meanphid = std::atan2(s[kPlainSinDirection], s[kPlainCosDirection]);
  const Index across = plan.sides[1].channels.count();
  add_correlations(s, plan.sides[0].offsets[place / across], plan.sides[1].offsets[place % across],
                   values);
  return values;
}

}  // namespace

Cells cells_for_blocks(const Plan& plan) {
  const Index blocks = plan.options.blocks;
  const auto cut = [&](Index size) {
    std::vector<Index> edges;
    for (Index k = 0; k <= blocks; ++k) {
      edges.push_back(plan.cubes ? ceil_div(k * size, blocks) : k * (size - 1) / blocks);
    }
    return edges;
  };
  return {cut(plan.width), cut(plan.height)};
}

Index Tally::bytes_per_pair(const Plan& plan) {
  return plan.monte_carlo() ? Index{kKinds.size() * sizeof(Running)} : 0;
}

Tally::Tally(const Job& job, const Plan& plan, HogResult& result)
    : job_(job), plan_(plan), result_(result) {
  result.channels1 = plan.sides[0].channels.count();
  result.channels2 = plan.sides[1].channels.count();
  const Index pairs = result.channels1 * result.channels2;
  const auto add = [&](std::string_view name) {
    result.statistics.push_back({std::string(name), {}});
  };
  for (int i = 0; i < std::ssize(kKinds); ++i) {
    if (!is_defined(kKinds.at(i), plan)) continue;
    kinds_.push_back(i);
    add(kKinds.at(i).name);
  }
  for (const int i : kinds_) {
    if (plan.monte_carlo() && kKinds.at(i).average > Average::mean)
      add(deviation_name(kKinds.at(i)));
  }
  for (const Flip flip : kFlips) {
    if (plan.options.null_tests) add(flipped_name(flip));
  }
  const Index blocks = Index{plan.options.blocks} * plan.options.blocks;
  const double bytes =
      8 * static_cast<double>(pairs) * static_cast<double>(std::ssize(result.statistics) + blocks);
  if (bytes > static_cast<double>(job.memory()) * 0.8) {
    throw ArgumentError(
        fmt::format("the results for {} x {} channels need more memory: allow {:.0f}M, or take "
                    "fewer channels or blocks",
                    result.channels1, result.channels2, std::ceil(bytes / 0.8 * 5 / 3 / 0x1p20)));
  }
  result_bytes_ = static_cast<Index>(bytes);
  // Touching new pages takes longer than the statistics, so threads share it.
  for (HogStatistic& each : result.statistics) each.values.reserve(pairs);
  job.parallel_for(std::ssize(result.statistics), pairs > kPairsPerTask ? job.threads() : 1,
                   [&](Index i, int /*worker*/) { result.statistics[i].values.resize(pairs); });
  result.blocks.resize(pairs * blocks);
}

std::vector<double>& Tally::plane(std::string_view name) {
  return std::find_if(result_.statistics.begin(), result_.statistics.end(),
                      [&](const HogStatistic& each) { return each.name == name; })
      ->values;
}

// In the result.
Index Tally::place_of(const Pass& pass, Index pair) const {
  const Rows right = pass.sides[1].channels;
  return (pass.sides[0].channels.first + pair / right.count) * result_.channels2 + right.first +
         pair % right.count;
}

// Calls `task` with runs of up to `kPairsInRun` pairs, which are neighbours in the result too.
void Tally::for_each_run(const Pass& pass, const std::function<void(Rows)>& task) const {
  const Index across = pass.sides[1].channels.count;
  job_.parallel_for(ceil_div(pass.pairs(), kPairsPerTask), [&](Index part, int /*worker*/) {
    const Index end = std::min((part + 1) * kPairsPerTask, pass.pairs());
    for (Index first = part * kPairsPerTask, count = 0; first < end; first += count) {
      count = std::min({kPairsInRun, end - first, across - first % across});
      task({first, count});
    }
  });
}

// Calls `task` with each pair's index in the pass, and its place in the result.
void Tally::for_each_pair(const Pass& pass, const std::function<void(Index, Index)>& task) const {
  for_each_run(pass, [&](Rows pairs) {
    const Index place = place_of(pass, pairs.first);
    for (Index i = 0; i < pairs.count; ++i) task(pairs.first + i, place + i);
  });
}

void Tally::add_plain(const Setup& setup, const Pass& pass, const Totals& totals, bool has_pixels) {
  Significance significance(setup, pass, totals);
  const auto store = [&](Rows pairs) {
    const Index place = place_of(pass, pairs.first);
    std::array<Sums, kPairsInRun> sums;
    std::array<Evidence, kPairsInRun> evidence;
    std::array<Values, kPairsInRun> values;
    for (Index i = 0; i < pairs.count; ++i) sums[i] = sums_of(setup, totals, pairs.first + i);
    significance.find(pairs.first, std::span(sums).first(pairs.count), evidence);
    for (Index i = 0; i < pairs.count; ++i) {
      values[i] = values_of(plan_, sums[i], place + i);
      const double to_v = projected_rayleigh(plan_, 1, sums[i][kWeight]);
      values[i].significance = evidence[i].significance;
      values[i].v_error = evidence[i].error * to_v;
      values[i].v_uniform = evidence[i].uniform * to_v;
    }
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      std::ranges::transform(std::span(values).first(pairs.count),
                             &result_.statistics[k].values[place], kKinds.at(kinds_[k]).value);
    }
    const auto with_usable = [&](Index pixels) {
      return std::ranges::count(std::span(values).first(pairs.count), pixels, &Values::ngood);
    };
    if (used_all_ && with_usable(plan_.width * plan_.height) < pairs.count) used_all_ = false;
    return with_usable(0);
  };
  for_each_run(pass, [&](Rows pairs) {
    if (const Index empty = store(pairs); empty > 0) empty_pairs_ += empty;
  });
  if (has_pixels && significance.measure_textures()) {
    for_each_pair(pass, [&](Index pair, Index /*place*/) {
      if (significance.needs_textures(pair)) store({pair, 1});
    });
  }
  if (plan_.monte_carlo()) running_.assign(pass.pairs() * kinds_.size(), {});
}

void Tally::add_flipped(const Setup& setup, const Pass& pass, const Totals& totals) {
  std::vector<double>& values = plane(flipped_name(setup.flip));
  for_each_pair(pass, [&](Index pair, Index place) {
    values[place] = projected_rayleigh(plan_, totals.sums[pair], totals.sums[totals.pairs + pair]);
  });
}

void Tally::add_noisy(const Setup& setup, const Pass& pass, const Totals& totals) {
  for_each_pair(pass, [&](Index pair, Index place) {
    const Values values = values_of(plan_, sums_of(setup, totals, pair), place);
    for (std::size_t i = 0; i < kinds_.size(); ++i) {
      const Kind& kind = kKinds.at(kinds_[i]);
      const double value = values.*kind.value;
      if (std::isnan(value)) continue;
      Running& moments = running_[pair * kinds_.size() + i];
      ++moments.count;
      if (kind.average == Average::circular) {
        moments.first += std::cos(value);
        moments.second += std::sin(value);
      } else {
        const double change = value - moments.first;
        moments.first += change / moments.count;
        moments.second += change * (value - moments.first);
      }
    }
  });
}

void Tally::finish_noisy(const Pass& pass) {
  for (std::size_t i = 0; i < kinds_.size(); ++i) {
    const Kind& kind = kKinds.at(kinds_[i]);
    if (kind.average == Average::none) continue;
    std::vector<double>* deviations =
        kind.average == Average::mean ? nullptr : &plane(deviation_name(kind));
    for_each_pair(pass, [&](Index pair, Index place) {
      const auto [count, first, second] = running_[pair * kinds_.size() + i];
      const bool circular = kind.average == Average::circular;
      const double mean = circular ? std::atan2(second, first) : first;
      const double deviation = circular ? circular_deviation(length_of(first, second) / count)
                                        : std::sqrt(second / count);
      result_.statistics[i].values[place] = count > 0 ? mean : kUndefined;
      if (deviations) (*deviations)[place] = count > 0 ? deviation : kUndefined;
    });
  }
}

void Tally::add_blocks(const Pass& pass, const Totals& totals) {
  const Index cells = Index{plan_.options.blocks} * plan_.options.blocks;
  for_each_pair(pass, [&](Index pair, Index place) {
    for (Index cell = 0; cell < cells; ++cell) {
      result_.blocks[place * cells + cell] = projected_rayleigh(
          plan_, totals.cell(cell, kCos, pair), totals.cell(cell, kWeight, pair));
    }
  });
}

}  // namespace etendue::gradients
