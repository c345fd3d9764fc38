#include "neutron/rows_simd.hpp"

#include <cmath>

#include "neutron/spots/along_time.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "neutron/rows_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include "neutron/spots/patch-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {
namespace {

constexpr std::int32_t kLargestKey = std::numeric_limits<std::int32_t>::max();

HWY_INLINE Flags finite(Floats values) {
  return hn::Lt(hn::Abs(values), all(kMissing));
}

// Plain loops, which the compiler turns into this target's vectors.
void convert_known(ConstAnyView from, View<float> to) {
  with_pixel_type(from.type, [&]<class T>(T) HWY_ATTR {
    for (Index y = 0; y < to.height; ++y) {
      const T* in = reinterpret_cast<const T*>(from.row(y));
      float* out = to.row(y);
      for (Index x = 0; x < to.width; ++x) {
        const auto value = static_cast<float>(in[x]);
        out[x] = std::is_integral_v<T> || std::abs(value) < kMissing ? value : kMissing;
      }
    }
  });
}

HWY_INLINE Floats load_pixels(const float* from, Index count) {
  const Floats values = load_some(kFloats, from, count);
  return hn::IfThenElse(finite(values), values, all(kMissing));
}

HWY_INLINE Floats load_pixels(const std::uint16_t* from, Index count) {
  constexpr hn::Rebind<std::uint16_t, IntTag> kCounts;
  return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, load_some(kCounts, from, count)));
}

template <class T>
void list_in_rows(const std::array<ConstAnyView, rule::kNeighbours + 1>& rows, const TimeRule& rule,
                  float sigmas, std::vector<Index>& columns) {
  const Index count = rows[0].width;
  const Floats least = all(sigmas * rule.least_noise);
  for (Index x = 0; x < count; x += kLanes) {
    const auto at = [&](int i) HWY_ATTR {
      return load_pixels(reinterpret_cast<const T*>(rows[i].data) + x, count - x);
    };
    const auto levelled = [&](int i) HWY_ATTR {
      return hn::Add(hn::Mul(at(i + 1), all(rule.gains[i])), all(rule.offsets[i]));
    };
    const Floats pixels = at(0);
    Floats v[rule::kNeighbours] = {levelled(0), levelled(1)};
    if (hn::AllFalse(kFloats, hn::Gt(hn::Sub(pixels, hn::Min(v[0], v[1])), least))) continue;
    v[2] = levelled(2);
    v[3] = levelled(3);
    const Floats a = hn::Max(hn::Min(v[0], v[1]), hn::Min(v[2], v[3]));
    const Floats b = hn::Min(hn::Max(v[0], v[1]), hn::Max(v[2], v[3]));
    const Floats excess = hn::Sub(pixels, hn::Max(a, b));
    if (hn::AllFalse(kFloats, hn::Gt(excess, least))) continue;
    const Floats noise =
        noise_at(rule.noise, hn::Add(hn::Mul(all(0.5F), a), hn::Mul(all(0.5F), b)));
    const Flags above = hn::Gt(excess, hn::Mul(all(sigmas), noise));
    for (auto bits = bits_of(kFloats, above, count - x); bits != 0; bits &= bits - 1) {
      columns.push_back(x + std::countr_zero(bits));
    }
  }
}

void list_outstanding(const std::array<ConstAnyView, rule::kNeighbours + 1>& rows,
                      const TimeRule& rule, float sigmas, std::vector<Index>& columns) {
  if (rows[0].type == PixelType::uint16)
    return list_in_rows<std::uint16_t>(rows, rule, sigmas, columns);
  list_in_rows<float>(rows, rule, sigmas, columns);
}

Index divide_samples(float* samples, const float* dark, const float* open, const float* scatter,
                     Index count, const Division& division) {
  Index undefined = 0;
  for (Index x = 0; x < count; x += kLanes) {
    const Index rest = count - x;
    const Floats sample = load_some(kFloats, samples + x, rest);
    Floats net = hn::Sub(sample, load_some(kFloats, dark + x, rest));
    if (scatter) {
      net = hn::Sub(net, hn::Div(load_some(kFloats, scatter + x, rest), all(division.factor)));
    }
    Flags valid = hn::And(finite(net), hn::Lt(sample, all(division.ceiling)));
    net = hn::Max(net, all(division.floor));
    Floats value = hn::Mul(hn::Div(net, load_some(kFloats, open + x, rest)), all(division.factor));
    valid = hn::And(valid, finite(value));
    if (division.log) {
      valid = hn::And(valid, hn::Gt(value, all(0)));
      value = hn::Sub(all(0), hn::Log(kFloats, hn::IfThenElse(valid, value, all(1))));
    }
    store_some(hn::IfThenElse(valid, value, all(std::nanf(""))), kFloats, samples + x, rest);
    undefined += std::popcount(bits_of(kFloats, hn::Not(valid), rest));
  }
  return undefined;
}

void negative_logs(float* row, Index count) {
  for (Index x = 0; x < count; x += kLanes) {
    const Floats value = load_some(kFloats, row + x, count - x);
    const Flags valid = hn::Gt(value, all(0));
    const Floats result = hn::Sub(all(0), hn::Log(kFloats, hn::IfThenElse(valid, value, all(1))));
    store_some(hn::IfThenElse(valid, result, all(std::nanf(""))), kFloats, row + x, count - x);
  }
}

std::array<double, 2> sum_finite(const float* row, Index count) {
  constexpr int kSums = 16;  // Separate sums let the compiler use vectors.
  double sums[kSums] = {};
  Index known = 0;
  for (Index x = 0; x < count; x += kSums) {
    float block[kSums];
    for (int i = 0; i < kSums; i += kLanes) {
      const Floats values = load_some(kFloats, row + std::min(x + i, count), count - x - i);
      hn::StoreU(hn::IfThenElseZero(finite(values), values), kFloats, block + i);
      known -= static_cast<Index>(hn::CountTrue(kFloats, hn::Not(finite(values))));
    }
    for (int i = 0; i < kSums; ++i) sums[i] += block[i];
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return {total, static_cast<double>(known + count)};
}

// Between a float's bits and an integer that sorts as the float does, either way.
HWY_INLINE Ints reorder(Ints bits) {
  return hn::Xor(bits, hn::And(hn::ShiftRight<31>(bits), hn::Set(kInts, kLargestKey)));
}

// The median is built a bit at a time by counting keys, which takes no sorting and no branches.
// Bits in which all of a column's keys agree cost nothing.
Floats column_medians(float* values, Index frames, Ints count) {
  const Ints sign = hn::Set(kInts, ~kLargestKey);
  const Ints largest = hn::Set(kInts, kLargestKey);
  const auto key_at = [values](Index frame) HWY_ATTR {
    return hn::BitCast(kInts, load(values + frame * kStatsColumns));
  };
  Ints in_all = hn::Set(kInts, -1);
  Ints in_any = hn::Zero(kInts);
  for (Index frame = 0; frame < frames; ++frame) {
    const auto known = hn::RebindMask(kInts, finite(hn::BitCast(kFloats, key_at(frame))));
    const Ints key = reorder(key_at(frame));
    const Ints stored = hn::IfThenElse(known, key, largest);
    in_all = hn::And(in_all, hn::Xor(stored, sign));
    in_any = hn::Or(in_any, hn::IfThenElseZero(known, hn::Xor(key, sign)));
    hn::StoreU(hn::BitCast(kFloats, stored), kFloats, values + frame * kStatsColumns);
  }
  const auto count_below = [&](Ints limit) HWY_ATTR {
    Ints below = hn::Zero(kInts);
    for (Index frame = 0; frame < frames; ++frame) {
      below = hn::Sub(below, hn::VecFromMask(kInts, hn::Lt(key_at(frame), limit)));
    }
    return below;
  };
  const Ints one = hn::Set(kInts, 1);
  const Ints rank = hn::ShiftRight<1>(hn::Sub(count, one));
  const Ints varying = hn::AndNot(in_all, in_any);
  Ints found = in_all;
  for (int bit = 31; bit >= 0; --bit) {
    const Ints step = hn::And(varying, hn::Set(kInts, static_cast<std::int32_t>(1U << bit)));
    if (hn::AllTrue(kInts, hn::Eq(step, hn::Zero(kInts)))) continue;
    const Ints trial = hn::Or(found, step);
    found = hn::IfThenElse(hn::Gt(count_below(hn::Xor(trial, sign)), rank), found, trial);
  }
  const Ints lower = hn::Xor(found, sign);
  Ints next = largest;
  Ints above = hn::Zero(kInts);
  for (Index frame = 0; frame < frames; ++frame) {
    const auto higher = hn::Gt(key_at(frame), lower);
    next = hn::Min(next, hn::IfThenElse(higher, key_at(frame), largest));
    above = hn::Sub(above, hn::VecFromMask(kInts, higher));
  }
  const Ints at_most = hn::Sub(hn::Set(kInts, static_cast<std::int32_t>(frames)), above);
  const Ints upper = hn::IfThenElse(hn::Gt(at_most, hn::ShiftRight<1>(count)), lower, next);
  return hn::Add(hn::Mul(hn::BitCast(kFloats, reorder(lower)), all(0.5F)),
                 hn::Mul(hn::BitCast(kFloats, reorder(upper)), all(0.5F)));
}

void describe_columns(float* values, Index frames, bool median, float* results) {
  constexpr Index kColumns = kStatsColumns;
  for (Index x = 0; x < kColumns; x += kLanes) {
    // Sums are of differences from the first known value, which keeps their squares exact enough.
    Floats origin = all(0);
    Floats least = all(kMissing);
    Floats most = all(-kMissing);
    Ints count = hn::Zero(kInts);
    for (Index frame = frames - 1; frame >= 0; --frame) {
      const Floats value = load(values + frame * kColumns + x);
      const Flags known = finite(value);
      origin = hn::IfThenElse(known, value, origin);
      least = hn::IfThenElse(known, hn::Min(least, value), least);
      most = hn::IfThenElse(known, hn::Max(most, value), most);
      count = hn::Sub(count, hn::VecFromMask(kInts, hn::RebindMask(kInts, known)));
    }
    float origins[kLanes];
    std::int32_t counts[kLanes];
    hn::StoreU(origin, kFloats, origins);
    hn::StoreU(count, kInts, counts);
    double sums[kLanes] = {};
    double squares[kLanes] = {};
    for (Index frame = 0; frame < frames; ++frame) {
      const Floats value = load(values + frame * kColumns + x);
      float lanes[kLanes];
      hn::StoreU(hn::IfThenElse(finite(value), value, origin), kFloats, lanes);
#pragma GCC unroll 1  // Left whole, the loop becomes vectors of doubles.
      for (int i = 0; i < kLanes; ++i) {
        const double difference = double{lanes[i]} - origins[i];
        sums[i] += difference;
        squares[i] += difference * difference;
      }
    }
    hn::StoreU(least, kFloats, results + 2 * kColumns + x);
    hn::StoreU(most, kFloats, results + 3 * kColumns + x);
    hn::StoreU(median ? column_medians(values + x, frames, count) : least, kFloats,
               results + 4 * kColumns + x);
    for (int i = 0; i < kLanes; ++i) {
      const double mean = sums[i] / counts[i];
      results[x + i] = static_cast<float>(origins[i] + mean);
      results[kColumns + x + i] =
          static_cast<float>(std::sqrt(std::max(squares[i] / counts[i] - mean * mean, 0.0)));
      if (counts[i] > 0) continue;
      for (int row = 0; row < kStatistics; ++row) results[row * kColumns + x + i] = std::nanf("");
    }
  }
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(convert_known);
HWY_EXPORT(list_outstanding);
HWY_EXPORT(divide_samples);
HWY_EXPORT(negative_logs);
HWY_EXPORT(sum_finite);
HWY_EXPORT(describe_columns);

void convert_for_filters(ConstAnyView from, View<float> to) {
  HWY_DYNAMIC_DISPATCH(convert_known)(from, to);
}

void list_standing_out(const std::array<ConstAnyView, rule::kNeighbours + 1>& rows,
                       const TimeRule& rule, float sigmas, std::vector<Index>& columns) {
  HWY_DYNAMIC_DISPATCH(list_outstanding)(rows, rule, sigmas, columns);
}

Index divide_row(float* samples, const float* dark, const float* open, const float* scatter,
                 Index count, const Division& division) {
  return HWY_DYNAMIC_DISPATCH(divide_samples)(samples, dark, open, scatter, count, division);
}

void take_logarithms(float* row, Index count) {
  HWY_DYNAMIC_DISPATCH(negative_logs)(row, count);
}

std::array<double, 2> sum_row(const float* row, Index count) {
  return HWY_DYNAMIC_DISPATCH(sum_finite)(row, count);
}

void column_statistics(float* values, Index frames, bool median, float* results) {
  HWY_DYNAMIC_DISPATCH(describe_columns)(values, frames, median, results);
}

}  // namespace etendue::neutron
#endif
