#include "filters/robust.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filters/robust_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace floats;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// For each set of up to 8 lanes, their numbers in order.
constexpr auto kChosenLanes = [] {
  std::array<std::array<std::int32_t, 8>, 256> table{};
  for (std::size_t set = 0; set < table.size(); ++set) {
    for (int lane = 0, count = 0; lane < 8; ++lane) {
      if ((set >> lane & 1) != 0) table[set][count++] = lane;
    }
  }
  return table;
}();

// Highway 1.0's `Compress` copies a table like that to the stack at each call.
HWY_INLINE Floats compressed(Floats values, hn::Mask<Wide<float>> chosen) {
  if constexpr (kLanes == 1 || kLanes > 8) return hn::Compress(values, chosen);
  const auto& lanes = kChosenLanes[bits_of(kFloats, chosen, kLanes)];
  return hn::TableLookupLanes(values, hn::SetTableIndices(kFloats, lanes.data()));
}

// Values that are narrowed down in place. A vector of NaN follows them, and is between nothing.
class Candidates {
 public:
  explicit Candidates(std::vector<float>& values) : count_(std::ssize(values)) {
    values.reserve(count_ + kLanes);  // Or it would double.
    values.resize(count_ + kLanes, kNan);
    values_ = values.data();
    keep_between(-kInfinity, kInfinity);
  }

  Index count() const { return count_; }

  // The values of that rank and of the one before, which is -infinity for the first. This is
  // Hoare's selection, and drops most of the values.
  std::array<float, 2> select(Index rank) {
    constexpr Index kFewest = 24;
    constexpr int kMostRounds = 64;  // Reached only if every pivot is poor.
    float before = -kInfinity;
    for (int round = 0; count_ > kFewest && round < kMostRounds; ++round) {
      const auto [low, high] = std::minmax(values_[count_ / 7], values_[count_ / 2]);
      const float pivot = std::clamp(values_[count_ - 1 - count_ / 5], low, high);
      Index below = 0;
      Index up_to = 0;
      for (Index i = 0; i < count_; i += kLanes) {
        below += hn::CountTrue(kFloats, hn::Lt(load(values_ + i), all(pivot)));
        up_to += hn::CountTrue(kFloats, hn::Le(load(values_ + i), all(pivot)));
      }
      if (rank > below && rank < up_to) return {pivot, pivot};
      if (rank == below && below == 0) return {before, pivot};
      if (rank > below) {
        keep_between(pivot, kInfinity);
        before = pivot;
        rank -= up_to;
        continue;
      }
      keep_between(-kInfinity, pivot);
      if (rank == below) return {*std::max_element(values_, values_ + count_), pivot};
    }
    std::nth_element(values_, values_ + rank, values_ + count_);
    return {rank > 0 ? *std::max_element(values_, values_ + rank) : before, values_[rank]};
  }

  // The root mean square of those up to `limit` times `unit`. Squares in that unit fit a float.
  double rms_up_to(float limit, float unit) const {
    auto sums = all(0);
    Index count = 0;
    for (Index i = 0; i < count_; i += kLanes) {
      const auto ratio = hn::Div(load(values_ + i), all(unit));
      const auto kept = hn::Le(ratio, all(limit));
      sums = hn::Add(sums, hn::IfThenElseZero(kept, hn::Mul(ratio, ratio)));
      count += hn::CountTrue(kFloats, kept);
    }
    return unit *
           std::sqrt(hn::GetLane(hn::SumOfLanes(kFloats, sums)) / static_cast<double>(count));
  }

 private:
  void keep_between(float low, float high) {
    Index kept = 0;
    for (Index i = 0; i < count_; i += kLanes) {
      const auto some = load(values_ + i);
      const auto inside = hn::And(hn::Gt(some, all(low)), hn::Lt(some, all(high)));
      hn::StoreU(compressed(some, inside), kFloats, values_ + kept);
      kept += hn::CountTrue(kFloats, inside);
    }
    count_ = kept;
    hn::StoreU(all(kNan), kFloats, values_ + count_);
  }

  float* values_;
  Index count_;
};

double median_of(std::vector<float>& values) {
  Candidates finite(values);
  const Index count = finite.count();
  if (count == 0) return kNan;
  const auto [before, middle] = finite.select(count / 2);
  return count % 2 == 1 ? middle : (double{before} + middle) / 2;
}

double quantile_of(std::vector<float>& values, double fraction) {
  Candidates finite(values);
  const Index count = finite.count();
  const auto rank = static_cast<Index>(fraction * static_cast<double>(count));
  return count == 0 ? kNan : finite.select(std::min(rank, count - 1))[1];
}

double deviation_of(std::vector<float>& values) {
  constexpr float kClip = 3.5;
  constexpr double kShrinkage = 0.99694;  // Of a Gaussian's deviation by that clip.
  for (float& value : values) value = std::abs(value);
  const Candidates sizes(values);
  if (sizes.count() == 0) return kNan;
  std::vector<float> copy;
  copy.reserve(values.size());
  copy.assign(values.begin(), values.begin() + sizes.count());
  double deviation = Candidates(copy).select(sizes.count() * 68 / 100)[1];
  for (int pass = 0; pass < 2 && deviation > 0; ++pass)
    deviation = sizes.rms_up_to(kClip, static_cast<float>(deviation)) / kShrinkage;
  return deviation;
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(median_of);
HWY_EXPORT(quantile_of);
HWY_EXPORT(deviation_of);

double filters::median(std::vector<float> values) {
  return HWY_DYNAMIC_DISPATCH(median_of)(values);
}

double filters::quantile(std::vector<float> values, double fraction) {
  return HWY_DYNAMIC_DISPATCH(quantile_of)(values, fraction);
}

double filters::clipped_deviation(std::vector<float> values) {
  return HWY_DYNAMIC_DISPATCH(deviation_of)(values);
}

}  // namespace etendue
#endif
