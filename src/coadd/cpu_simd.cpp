// The same as kernels/combine.cl, with the median from a sorting network.
#include <cmath>

#include "coadd/combine.hpp"
#include "core/math.hpp"
#include "filters/sorting_network.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "coadd/cpu_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace floats;
using coaddition::Combination;
using coaddition::kPeakReach;
using coaddition::Term;

constexpr float kNoMedian = -3e38F;
static_assert(filters::CellMap::kSide % kLanes == 0, "a vector lies within one cell");

// One row of one frame.
struct FrameRow {
  const Term* term;
  const float* stored;
  float level;
  float slope;

  HWY_INLINE Floats above_sky(Floats value, Floats u) const {
    return (value - (all(level) + u * (all(slope) + u * all(term->sky[3])))) * all(term->factor);
  }
};

class CpuCombiner final : public engine::Worker {
 public:
  CpuCombiner(const Combination& work, const engine::Site& site)
      : work_(work),
        width_(site.width),
        network_(filters::sorting_network(static_cast<std::int32_t>(work.terms.size()))),
        frames_(work.terms.size()),
        rows_(work.terms.size()),
        sorted_(kLanes, std::ssize(work.terms)),
        places_(round_up(width_, kLanes)),
        highest_(places_.size() + 2 * kPeakReach, kNoMedian),
        middles_(std::ssize(places_), kKeptRows),
        spreads_(std::ssize(places_), kKeptRows) {
    for (Index x = 0; x < std::ssize(places_); ++x) places_[x] = unit_place(x, width_);
  }

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    for (std::size_t i = 0; i < frames_.size(); ++i) {
      const Index slot = work_.terms[i].slot;
      frames_[i] = tile.reader(0).on_host(slot, rows, slot).as<const float>();
    }
    const View<float> mean = tile.output(0);
    const View<float> variance = tile.output(1);
    const View<std::int16_t> kept = tile.output<std::int16_t>(2);
    Index next = rows.grown(kPeakReach, work_.shape.height).first;
    for (Index y = 0; y < rows.count; ++y) {
      const Rows near = Rows{rows.first + y, 1}.grown(kPeakReach, work_.shape.height);
      for (; next < near.end(); ++next) {
        go_to(next, rows.first);
        find_medians(middles_.row(next % kKeptRows), spreads_.row(next % kKeptRows));
      }
      find_highest(near);
      go_to(rows.first + y, rows.first);
      combine((rows.first + y) % kKeptRows, mean.row(y), variance.data ? variance.row(y) : nullptr,
              kept.data ? kept.row(y) : nullptr);
    }
  }

 private:
  static constexpr Index kKeptRows = 2 * kPeakReach + 1;

  static float unit_place(Index pixel, Index size) {
    const float centre = 0.5F * static_cast<float>(size - 1);
    return size > 1 ? (static_cast<float>(pixel) - centre) * (1 / centre) : 0;
  }

  void go_to(Index y, Index top) {
    y_ = y;
    const float v = unit_place(y, work_.shape.height);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const auto& sky = work_.terms[i].sky;
      rows_[i] = {&work_.terms[i], frames_[i].row(y - top), sky[0] + v * (sky[2] + v * sky[5]),
                  sky[1] + v * sky[4]};
    }
  }

  void find_medians(float* middles, float* spreads) {
    const Index count = std::ssize(rows_);
    float* sorted = sorted_.data();
    for (Index x = 0; x < width_; x += kLanes) {
      const Floats u = load(&places_[x]);
      Floats present = all(0);
      for (Index i = 0; i < count; ++i) {
        const FrameRow& row = rows_[i];
        const Floats value = row.above_sky(load_some(kFloats, row.stored + x, width_ - x), u);
        const auto usable = hn::Lt(hn::Abs(value), all(-kNoMedian));
        present = present + hn::IfThenElseZero(usable, all(1));
        hn::StoreU(hn::IfThenElse(usable, value, all(-kNoMedian)), kFloats, sorted + i * kLanes);
      }
      for (const auto& [i, j] : network_) {
        const Floats a = load(sorted + i * kLanes);
        const Floats b = load(sorted + j * kLanes);
        hn::StoreU(hn::Min(a, b), kFloats, sorted + i * kLanes);
        hn::StoreU(hn::Max(a, b), kFloats, sorted + j * kLanes);
      }
      Floats lower = all(kNoMedian);
      Floats upper = lower;
      for (Index i = 0; i <= count / 2; ++i) {
        const Floats value = load(sorted + i * kLanes);
        const Floats twice = all(static_cast<float>(2 * i));
        lower = hn::IfThenElse(hn::Gt(present, twice), value, lower);
        upper = hn::IfThenElse(hn::Ge(present, twice), value, upper);
      }
      hn::StoreU(hn::IfThenElse(hn::Lt(hn::Abs(upper), hn::Abs(lower)), upper, lower), kFloats,
                 middles + x);
      const Floats share = hn::IfThenElse(hn::Lt(present, all(3)), all(1), all(1.57F) / present);
      hn::StoreU(all(work_.variances_at(x, y_)[count]) * share, kFloats, spreads + x);
    }
    std::fill(middles + width_, middles + places_.size(), kNoMedian);
  }

  void find_highest(Rows near) {
    for (Index x = 0; x < width_; x += kLanes) {
      Floats highest = all(kNoMedian);
      for (Index y = near.first; y < near.end(); ++y) {
        highest = hn::Max(highest, load(middles_.row(y % kKeptRows) + x));
      }
      hn::StoreU(highest, kFloats, &highest_[kPeakReach + x]);
    }
  }

  void combine(Index kept_row, float* mean, float* variance, std::int16_t* kept) const {
    for (Index x = 0; x < width_; x += kLanes) {
      Floats peak = all(kNoMedian);
      for (Index i = 0; i < kKeptRows; ++i) peak = hn::Max(peak, load(&highest_[x + i]));
      const Floats median = load(middles_.row(kept_row) + x);
      const Floats spread = load(spreads_.row(kept_row) + x);
      const Floats star = hn::Max(peak - all(2) * hn::Sqrt(spread), all(0));
      const Floats u = load(&places_[x]);
      Floats weights = all(0);
      Floats sum = all(0);
      Floats of_sky = all(0);
      Floats of_light = all(0);
      Floats frames = all(0);
      auto saturated = hn::Lt(all(0), all(0));
      const float* variances = work_.variances_at(x, y_);
      for (const FrameRow& row : rows_) {
        const float sky_variance = *variances++;
        const Term& term = *row.term;
        const Floats stored = load_some(kFloats, row.stored + x, width_ - x);
        const Floats value = row.above_sky(stored, u);
        const Floats excess = hn::Max(hn::Abs(value - median) - all(term.tolerance) * star, all(0));
        const Floats expected =
            all(sky_variance) + spread + hn::Max(median, all(0)) * all(term.light);
        const auto keep = hn::And(hn::Lt(hn::Abs(value), all(-kNoMedian)),
                                  hn::Le(excess * excess, all(work_.clip_squared) * expected));
        const float square = term.weight * term.weight;
        weights = weights + hn::IfThenElseZero(keep, all(term.weight));
        sum = sum + hn::IfThenElseZero(keep, all(term.weight) * value);
        of_sky = of_sky + hn::IfThenElseZero(keep, all(square * sky_variance));
        of_light = of_light + hn::IfThenElseZero(keep, all(square * term.light) * value);
        frames = frames + hn::IfThenElseZero(keep, all(1));
        saturated = hn::Or(saturated, hn::And(keep, hn::Ge(stored, all(term.saturation))));
      }
      const Floats result = sum / weights * all(work_.unit);
      store_some(hn::IfThenElse(saturated, hn::Max(result, all(work_.saturation)), result), kFloats,
                 mean + x, width_ - x);
      if (variance) {
        const Floats whole = (of_sky + hn::Max(of_light, all(0))) / (weights * weights);
        store_some(whole * all(work_.variance_unit), kFloats, variance + x, width_ - x);
      }
      if (kept) {
        constexpr hn::Rebind<std::int16_t, Wide<float>> kCounts;
        store_some(hn::DemoteTo(kCounts, hn::ConvertTo(Wide<std::int32_t>{}, frames)), kCounts,
                   kept + x, width_ - x);
      }
    }
  }

  const Combination& work_;
  Index width_;
  Index y_ = 0;
  filters::Network network_;
  std::vector<View<const float>> frames_;
  std::vector<FrameRow> rows_;
  Image<float> sorted_;
  std::vector<float> places_;   // Of each column, from -1 to 1.
  std::vector<float> highest_;  // Of each column's medians near a row, with a margin.
  Image<float> middles_;        // Of the last few rows.
  Image<float> spreads_;
};

std::unique_ptr<engine::Worker> make_combiner(const Combination& work, const engine::Site& site) {
  return std::make_unique<CpuCombiner>(work, site);
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(make_combiner);

engine::Method coaddition::cpu_method(const Combination& combination) {
  constexpr Index kRows = 32;  // Against the 4 of the halo, whose medians are found twice.
  constexpr Index kScratchRows = 4 * kPeakReach + 4;
  return {.make =
              [&](const engine::Site& site) {
                return HWY_DYNAMIC_DISPATCH(make_combiner)(combination, site);
              },
          .scratch = {0, kScratchRows * combination.shape.width * Index{sizeof(float)}},
          .best_rows = kRows};
}

}  // namespace etendue
#endif
