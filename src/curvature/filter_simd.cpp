#include "curvature/filter_simd.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "curvature/filter_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {
namespace separable {

using namespace surface;
using Floats = hn::Vec<Wide<float>>;
constexpr Wide<float> kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);
// Vectors that are filtered together, down and across: as many as the registers hold.
constexpr int kRun = kLanes == 16 ? 6 : 3;
constexpr int kVectors = kLanes == 8 ? 8 : 4;
constexpr Index kBlock = kVectors * kLanes;

HWY_INLINE Floats pair_sum(const float* before, const float* after, int vector) {
  return hn::Add(hn::LoadU(kFloats, before + vector * kLanes),
                 hn::LoadU(kFloats, after + vector * kLanes));
}

// One vector of `kRun` rows. Two windows slide inward, so a tap loads only two new vectors. They
// are rings, which turn once in `kRun` taps.
template <bool kLaplacian>
HWY_INLINE void filter_down(const Taps& taps, const float* top, Index pitch, View<float> out) {
  Floats smooth[kRun];
  Floats second[kRun];
  Floats low[kRun];
  Floats high[kRun];
  const float* before = top - taps.radius * pitch;
  const float* after = top + taps.radius * pitch;
  for (int i = 0; i < kRun; ++i) smooth[i] = second[i] = hn::Zero(kFloats);
  for (int i = 0; i < kRun - 1; ++i, before += pitch) {
    low[i] = hn::Load(kFloats, before);
    high[i + 1] = hn::Load(kFloats, after + (i + 1) * pitch);
  }
  const Taps::Weights* weights = taps.weights.data();
  const Taps::Weights* const end = weights + taps.radius + 1;
  for (Index offset = 0; weights != end;) {
#pragma GCC unroll 8
    for (int t = 0; t < kRun; ++t) {
      low[(t + kRun - 1) % kRun] = hn::Load(kFloats, before + offset);
      high[(kRun - t) % kRun] = hn::Load(kFloats, after - offset);
      offset += pitch;
#pragma GCC unroll 8
      for (int i = 0; i < kRun; ++i) {
        const Floats pair = hn::Add(low[(i + t) % kRun], high[(i + kRun - t) % kRun]);
        smooth[i] = hn::MulAdd(pair, hn::Set(kFloats, weights->smooth), smooth[i]);
        if (kLaplacian) second[i] = hn::MulAdd(pair, hn::Set(kFloats, weights->second), second[i]);
      }
      if (++weights == end) break;
    }
  }
  for (int i = 0; i < kRun; ++i) {
    hn::Store(smooth[i], kFloats, out.row(2 * i));
    if (kLaplacian) hn::Store(second[i], kFloats, out.row(2 * i + 1));
  }
}

template <bool kLaplacian>
HWY_INLINE void filter_across(const Taps& taps, const float* smooth, const float* second,
                              float* out) {
  Floats sum[kVectors];
  for (Floats& each : sum) each = hn::Zero(kFloats);
  Index reach = taps.radius;
  for (const Taps::Weights& weights : taps.weights) {
    for (int i = 0; i < kVectors; ++i) {
      sum[i] = hn::MulAdd(pair_sum(smooth - reach, smooth + reach, i),
                          hn::Set(kFloats, kLaplacian ? weights.second : weights.smooth), sum[i]);
      if (!kLaplacian) continue;
      sum[i] = hn::MulAdd(pair_sum(second - reach, second + reach, i),
                          hn::Set(kFloats, weights.smooth), sum[i]);
    }
    --reach;
  }
  for (int i = 0; i < kVectors; ++i) {
    hn::StoreU(hn::MulAdd(sum[i], hn::Zero(kFloats), sum[i]), kFloats, out + i * kLanes);
  }
}

// `scratch` has two rows for each of `out`. Going down a narrow block keeps its input in cache.
template <bool kLaplacian>
void filter_batch(const Taps& taps, const float* corner, Index pitch, View<float> out,
                  View<float> scratch) {
  const auto misaligned = reinterpret_cast<std::uintptr_t>(corner - taps.radius) / 4 % kMaxLanes;
  const Index lead = taps.radius + static_cast<Index>(misaligned);
  for (Index x = 0; x < lead + out.width + taps.radius; x += kLanes) {
    for (Index y = 0; y < out.height; y += kRun) {
      filter_down<kLaplacian>(taps, corner + y * pitch + x - lead, pitch,
                              scratch.rows(2 * y, 2 * kRun).columns(x, kLanes));
    }
  }
  for (Index y = 0; y < out.height; ++y) {
    for (Index x = 0; x < out.width; x += kBlock) {
      filter_across<kLaplacian>(taps, scratch.row(2 * y) + lead + x,
                                scratch.row(2 * y + 1) + lead + x, out.row(y) + x);
    }
  }
}

bool beaten_by(const float* rival, Index stride, float sign, float bar) {
  for (int i = 0; i < 9; ++i) {
    if (sign * rival[(i / 3 - 1) * stride + i % 3 - 1] > bar) return true;
  }
  return false;
}

// Adds a peak of its own scale unless another scale beats it.
HWY_NOINLINE void consider(const PeakRule& rule, const float* finer, View<const float> plane,
                           const float* coarser, Peak peak, std::vector<Peak>& peaks) {
  const Index at = peak.y * plane.stride + peak.x;
  const float value = peak.sign * plane.data[at];
  const auto beats = [&](const float* other, float level) {
    return other && beaten_by(other + at, plane.stride, peak.sign, std::max(value, level));
  };
  if (beats(finer, rule.finer_level) || beats(coarser, rule.coarser_level)) return;
  for (int i = 0; i < 9; ++i) {
    peak.box[i] = peak.sign * plane.data[at + (i / 3 - 1) * plane.stride + i % 3 - 1];
  }
  peak.finer = finer ? peak.sign * finer[at] : NAN;
  peak.coarser = coarser ? peak.sign * coarser[at] : NAN;
  peaks.push_back(peak);
}

}  // namespace separable

void filter_any_batch(const surface::Taps& taps, const float* corner, Index pitch, View<float> out,
                      View<float> scratch) {
  if (taps.laplacian) return separable::filter_batch<true>(taps, corner, pitch, out, scratch);
  separable::filter_batch<false>(taps, corner, pitch, out, scratch);
}

void find_signed_peaks(const surface::PeakRule& rule, float sign, const float* finer,
                       View<const float> plane, const float* coarser,
                       std::vector<surface::Peak>& peaks) {
  const Wide<float> d;
  const auto signs = hn::Set(d, sign);
  const auto level = hn::Set(d, rule.level);
  for (int y = 0; y < plane.height; ++y) {
    for (int x = 0; x < plane.width; x += separable::kLanes) {
      const float* at = plane.row(y) + x;
      const auto value = hn::Mul(signs, hn::LoadU(d, at));
      auto highest = hn::Gt(value, level);
      if (hn::AllFalse(d, highest)) continue;
      for (int i = 0; i < 9; ++i) {
        const auto other = hn::LoadU(d, at + (i / 3 - 1) * plane.stride + i % 3 - 1);
        highest = hn::And(highest, hn::Ge(value, hn::Mul(signs, other)));
      }
      if (hn::AllFalse(d, highest)) continue;
      HWY_ALIGN float flags[separable::kLanes];
      hn::Store(hn::IfThenElseZero(highest, signs), d, flags);
      for (int lane = 0; lane < separable::kLanes && x + lane < plane.width; ++lane) {
        if (flags[lane] == 0) continue;
        separable::consider(rule, finer, plane, coarser, {x + lane, y, sign}, peaks);
      }
    }
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {
namespace {

constexpr Index kFilterBatchRows = 24;  // Whole runs, on every target.

Index filter_scratch_width(Index radius) {
  return surface::kFilterColumns + round_up(2 * radius + kMaxLanes, surface::kFilterStep) +
         kMaxLanes;
}

}  // namespace

HWY_EXPORT(filter_any_batch);
HWY_EXPORT(find_signed_peaks);

Index surface::filter_scratch_bytes(Index radius) {
  return filter_scratch_width(radius) * 2 * kFilterBatchRows * 4;
}

void surface::filter_block(const Taps& taps, const float* corner, Index pitch, View<float> out,
                           Image<float>& scratch) {
  if (scratch.width() < filter_scratch_width(taps.radius)) {
    scratch = {filter_scratch_width(taps.radius), 2 * kFilterBatchRows};
    std::fill_n(scratch.data(), scratch.size(), 0.0F);
  }
  for (Index x = 0; x < out.width; x += kFilterColumns) {
    const View<float> part = out.columns(x, std::min(kFilterColumns, out.width - x));
    for (Index y = 0; y < out.height; y += kFilterBatchRows) {
      const View<float> batch = part.rows(y, std::min(kFilterBatchRows, out.height - y));
      const float* from = corner + y * pitch + x;
      HWY_DYNAMIC_DISPATCH(filter_any_batch)(taps, from, pitch, batch, scratch.view());
    }
  }
}

void surface::find_peaks(const PeakRule& rule, const float* finer, View<const float> plane,
                         const float* coarser, std::vector<Peak>& peaks) {
  if (rule.bright) HWY_DYNAMIC_DISPATCH(find_signed_peaks)(rule, 1, finer, plane, coarser, peaks);
  if (rule.dark) HWY_DYNAMIC_DISPATCH(find_signed_peaks)(rule, -1, finer, plane, coarser, peaks);
}

}  // namespace etendue
#endif
