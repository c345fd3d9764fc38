#include "filters/separable/separable.hpp"

#include <algorithm>
#include <bit>

#include "core/cancellation.hpp"
#include "core/math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filters/separable/separable_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {
namespace separable {

using namespace filters;
using namespace floats;
// Vectors that are filtered together, down and across: as many as the registers hold.
constexpr int kRunDown = kLanes == 16 ? 8 : std::min<int>(kLanes, 4);
constexpr int kRunAcross = kLanes == 16 ? 12 : 7;
constexpr Index kBatchRows = 3 * kLanes;  // Whole runs and whole vectors.
constexpr Index kLineFloats = 16;

// Sums a run of vectors, `stride` apart, with one or both sets of weights. Two windows slide
// inward. The low one is a ring of registers, which turns once in a run of taps. The high one is
// read from the cache, which leaves registers for enough sums to hide the latency of a
// multiply-add.
template <bool kDown, bool kFirst, bool kSecond, bool kOdd>
HWY_INLINE void slide(const std::vector<Separable::Weights>& taps, const float* first, Index stride,
                      Floats* firsts, Floats* seconds) {
  const Index radius = std::ssize(taps) - 1;
  constexpr int kRun = kDown ? kRunDown : kRunAcross;
  Floats low[kRun];
  const float* before = first - radius * stride;
  const float* after = first + radius * stride;
  for (int i = 0; i < kRun; ++i) {
    if (kFirst) firsts[i] = hn::Zero(kFloats);
    if (kSecond) seconds[i] = hn::Zero(kFloats);
  }
  for (int i = 0; i < kRun - 1; ++i, before += stride) low[i] = hn::Load(kFloats, before);
  const Separable::Weights* weights = taps.data();
  const Separable::Weights* const end = weights + radius + 1;
  while (weights != end) {
#pragma GCC unroll 16
    for (int t = 0; t < kRun; ++t, before += stride, after -= stride) {
      low[(t + kRun - 1) % kRun] = hn::Load(kFloats, before);
      if (kDown) {  // The processor does not foresee the next cache line of so many rows.
        __builtin_prefetch(before + kLineFloats);
        __builtin_prefetch(after + (kRun - 1) * stride + kLineFloats);
      }
      asm("" : "+r"(after));  // Or the compiler keeps this window in registers too, and spills.
#pragma GCC unroll 16
      for (int i = 0; i < kRun; ++i) {
        const Floats high = hn::Load(kFloats, after + i * stride);
        const Floats pair = kOdd ? high - low[(i + t) % kRun] : low[(i + t) % kRun] + high;
        if (kFirst) firsts[i] = hn::MulAdd(pair, all(weights->first), firsts[i]);
        if (kSecond) seconds[i] = hn::MulAdd(pair, all(weights->second), seconds[i]);
      }
      if (++weights == end) break;
    }
  }
}

// AVX2's shuffles are much the quicker within halves, so there the halves are swapped as they load.
constexpr bool kLoadsHalves = HWY_TARGET == HWY_AVX2;
constexpr int kTransposeSteps = std::countr_zero(std::size_t{kLanes}) - (kLoadsHalves ? 1 : 0);

HWY_INLINE Floats load_to_transpose(const Floats* square, int row) {
#if HWY_TARGET == HWY_AVX2
  constexpr hn::Half<Wide<float>> kHalf;
  const float* low = reinterpret_cast<const float*>(square + row % 4) + row / 4 * 4;
  return hn::Combine(kFloats, hn::Load(kHalf, low + 4 * kLanes), hn::Load(kHalf, low));
#else
  return square[row];
#endif
}

// One of the steps that transpose a square of vectors.
HWY_INLINE void transpose_step(Floats (&rows)[kLanes]) {
  Floats next[kLanes];
  for (int i = 0; i < kLanes / 2; ++i) {
#if HWY_TARGET == HWY_AVX2
    const int from = i / 2 * 4 + i % 2;
    next[2 * i] = hn::InterleaveLower(kFloats, rows[from], rows[from + 2]);
    next[2 * i + 1] = hn::InterleaveUpper(kFloats, rows[from], rows[from + 2]);
#elif HWY_TARGET != HWY_SCALAR
    next[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
    next[i + kLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
#endif
  }
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
}

// Stores the first `count` columns of a square of vectors as rows.
HWY_NOINLINE void store_transposed(const Floats* square, float* to, Index stride, Index count) {
  Floats rows[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) rows[i] = load_to_transpose(square, i);
#pragma GCC unroll 4
  for (int step = 0; step < kTransposeSteps; ++step) transpose_step(rows);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) hn::StoreU(rows[i], kFloats, to + i * stride);
  }
}

// Columns of a batch, from `first` on. `lines` gets two rows, one for each term, for each
// `kLanes` rows of the batch, with a vector for each column: the second pass can then slide too.
template <bool kTwoTerms, bool kOdd>
HWY_INLINE void filter_down(const Separable& filter, const float* first, Index pitch, Index rows,
                            View<float> lines) {
  Floats firsts[kBatchRows];
  Floats seconds[kBatchRows];
  for (int i = 0; i < kRunDown; ++i)
    __builtin_prefetch(first + (i - filter.radius) * pitch + kLineFloats);
  Index y = 0;
  for (; y < rows; y += kRunDown) {
    Floats run[2][kRunDown];
    slide<true, true, kTwoTerms, kOdd>(filter.down, first + y * pitch, pitch, run[0], run[1]);
    for (int i = 0; i < kRunDown; ++i) {
      firsts[y + i] = run[0][i];
      if (kTwoTerms) seconds[y + i] = run[1][i];
    }
  }
  for (; y < round_up(rows, kLanes); ++y) firsts[y] = seconds[y] = hn::Zero(kFloats);
  for (Index group = 0; group * kLanes < rows; ++group) {
    store_transposed(firsts + group * kLanes, lines.row(2 * group), kLanes, kLanes);
    if (!kTwoTerms) continue;
    store_transposed(seconds + group * kLanes, lines.row(2 * group + 1), kLanes, kLanes);
  }
}

// Up to `kLanes` rows and `kRunAcross * kLanes` columns, from a pair of `filter_down`'s lines.
template <bool kTwoTerms, bool kOdd>
HWY_INLINE void filter_across(const Separable& filter, const float* first, const float* second,
                              View<float> out) {
  Floats columns[kRunAcross * kLanes];
  for (Index x = 0; x < round_up(out.width, kLanes); x += kRunAcross) {
    Floats run[kRunAcross];
    if (kTwoTerms) {
      slide<false, false, true, kOdd>(filter.across, second + x * kLanes, kLanes, nullptr, run);
      for (int i = 0; i < kRunAcross; ++i) columns[x + i] = run[i];
    }
    slide<false, true, false, kOdd>(filter.across, first + x * kLanes, kLanes, run, nullptr);
    for (int i = 0; i < kRunAcross; ++i) {
      const Floats sum = kTwoTerms ? columns[x + i] + run[i] : run[i];
      columns[x + i] = hn::MulAdd(sum, hn::Zero(kFloats), sum);
    }
  }
  for (Index x = 0; x < out.width; x += kLanes) {
    store_transposed(columns + x, out.data + x, out.stride, out.height);
  }
}

// Going down a narrow block keeps its input in cache.
template <bool kTwoTerms>
void filter_rows(const Separable& filter, const float* corner, Index pitch, View<float> out,
                 View<float> lines) {
  const auto misaligned = reinterpret_cast<std::uintptr_t>(corner - filter.radius) / 4 % kLanes;
  const Index lead = filter.radius + static_cast<Index>(misaligned);
  for (Index top = 0; top < out.height; top += kBatchRows) {
    const Index rows = std::min(kBatchRows, out.height - top);
    for (Index x = 0; x < lead + out.width + filter.radius; x += kLanes) {
      const float* first = corner + top * pitch + x - lead;
      const View<float> to = lines.columns(x * kLanes, kLanes * kLanes);
      if (!kTwoTerms && filter.odd_down) {
        filter_down<false, true>(filter, first, pitch, rows, to);
      } else {
        filter_down<kTwoTerms, false>(filter, first, pitch, rows, to);
      }
    }
    for (Index group = 0; group * kLanes < rows; ++group) {
      const View<float> part =
          out.rows(top + group * kLanes, std::min(kLanes, rows - group * kLanes));
      for (Index x = 0; x < out.width; x += kRunAcross * kLanes) {
        const float* first = lines.row(2 * group) + (lead + x) * kLanes;
        const View<float> to = part.columns(x, std::min(kRunAcross * kLanes, out.width - x));
        if (!kTwoTerms && filter.odd_across) {
          filter_across<false, true>(filter, first, nullptr, to);
        } else {
          filter_across<kTwoTerms, false>(filter, first, first + lines.stride, to);
        }
      }
    }
  }
}

constexpr int kFrameRun = 8;  // Vectors.
constexpr Index kFramePixels = kFrameRun * kLanes;

// `count` pixels from (x, y), which are a whole run if `kWhole`. All the filters take their terms
// from `pairs`: for each distance, a row with the sums of the two frames and then their
// differences.
template <bool kWhole>
HWY_INLINE void filter_frame_run(std::span<const Taps> filters,
                                 std::span<const View<const float>> frames,
                                 std::span<const View<float>> to, Index x, Index y, Index count,
                                 bool any_odd, View<float> pairs) {
  const Index reach = std::ssize(frames) / 2;
  for (Index distance = 0; distance <= reach; ++distance) {
    const float* before = frames[reach - distance].row(y) + x;
    const float* after = frames[reach + distance].row(y) + x;
    float* row = pairs.row(distance);
    for (Index i = 0; i < (kWhole ? kFramePixels : count); i += kLanes) {
      const Floats low = kWhole ? load(before + i) : load_some(kFloats, before + i, count - i);
      const Floats high = kWhole ? load(after + i) : load_some(kFloats, after + i, count - i);
      if (i % kLineFloats == 0) {  // The processor does not follow so many frames by itself.
        __builtin_prefetch(before + i + 2 * kFramePixels, 0, 2);
        __builtin_prefetch(after + i + 2 * kFramePixels, 0, 2);
      }
      hn::StoreU(high + low, kFloats, row + i);
      if (any_odd) hn::StoreU(high - low, kFloats, row + kFramePixels + i);
    }
  }
  for (std::size_t k = 0; k < filters.size(); ++k) {
    const Taps& taps = filters[k];
    Floats sums[kFrameRun];
    for (Floats& sum : sums) sum = hn::Zero(kFloats);
    for (int t = 0; t <= taps.radius; ++t) {
      const float* row = pairs.row(taps.radius - t) + (taps.odd ? kFramePixels : 0);
      for (int i = 0; i < kFrameRun; ++i) {
        sums[i] = hn::MulAdd(load(row + i * kLanes), all(taps.weights[t]), sums[i]);
      }
    }
    float* out = to[k].row(y) + x;
    for (int i = 0; i < kFrameRun; ++i) {
      if (i * kLanes % kLineFloats == 0)
        __builtin_prefetch(out + i * kLanes + 2 * kFramePixels, 1, 2);
      if (kWhole) hn::StoreU(sums[i], kFloats, out + i * kLanes);
      if (!kWhole && i * kLanes < count)
        store_some(sums[i], kFloats, out + i * kLanes, count - i * kLanes);
    }
  }
}

}  // namespace separable

void filter_any_rows(const filters::Separable& filter, const float* corner, Index pitch,
                     View<float> out, View<float> lines) {
  if (filter.terms == 2) return separable::filter_rows<true>(filter, corner, pitch, out, lines);
  separable::filter_rows<false>(filter, corner, pitch, out, lines);
}

void filter_frame_rows(std::span<const filters::Taps> taps,
                       std::span<const View<const float>> frames, std::span<const View<float>> to) {
  using namespace separable;
  const Index width = frames.front().width;
  const bool any_odd = std::ranges::any_of(taps, &Taps::odd);
  Image<float> pairs(2 * kFramePixels, std::ssize(frames) / 2 + 1);
  std::fill_n(pairs.data(), pairs.size(), 0.0F);
  for (Index y = 0; y < frames.front().height; ++y) {
    if (width < kFramePixels) {
      filter_frame_run<false>(taps, frames, to, 0, y, width, any_odd, pairs.view());
      continue;
    }
    for (Index x = 0; x < width; x += kFramePixels) {
      filter_frame_run<true>(taps, frames, to, std::min(x, width - kFramePixels), y, kFramePixels,
                             any_odd, pairs.view());
    }
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {
namespace {

constexpr Index kFilterLines = 6;  // Two for each vector's height of a batch.

// With room for a misaligned start and for whole vectors and runs at the end.
Index filter_scratch_width(Index radius) {
  return (filters::kFilterColumns + 2 * radius + 3 * Index{kMaxLanes} + 1) * kMaxLanes;
}

}  // namespace

HWY_EXPORT(filter_any_rows);
HWY_EXPORT(filter_frame_rows);

Index filters::CpuFilter::bytes(Index radius) {
  return filter_scratch_width(radius) * kFilterLines * 4;
}

void filters::CpuFilter::apply(const Separable& filter, const float* corner, Index pitch,
                               View<float> to) {
  constexpr Index kRowsAtOnce = 6 * Index{kMaxLanes};  // Whole batches; then the caller may cancel.
  if (lines_.width() < filter_scratch_width(filter.radius)) {
    lines_ = {filter_scratch_width(filter.radius), kFilterLines};
    std::fill_n(lines_.data(), lines_.size(), 0.0F);
  }
  for (Index x = 0; x < to.width; x += kFilterColumns) {
    const View<float> block = to.columns(x, std::min(kFilterColumns, to.width - x));
    for (Index y = 0; y < to.height; y += kRowsAtOnce) {
      const View<float> part = block.rows(y, std::min(kRowsAtOnce, to.height - y));
      HWY_DYNAMIC_DISPATCH(filter_any_rows)
      (filter, corner + y * pitch + x, pitch, part, lines_.view());
      check_cancelled();
    }
  }
}

void filters::filter_frames(std::span<const Taps> taps, std::span<const View<const float>> frames,
                            std::span<const View<float>> to) {
  HWY_DYNAMIC_DISPATCH(filter_frame_rows)(taps, frames, to);
}

}  // namespace etendue
#endif
