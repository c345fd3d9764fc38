// The methods with fixed thresholds: a dense pass lists pixels, and only those get medians.
// Sums are in the order of kernels/adaptive.cl and always fused, so every back end agrees.
#include <span>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "neutron/spots/thresholds_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "neutron/spots/patch-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {
namespace {

using Taps = decltype(Plan::smooth);

// Bits of a pixel's class: the thresholds that it passes, and whether a large spot is beside it.
constexpr std::uint8_t kSmall = 1;
constexpr std::uint8_t kMedium = 2;
constexpr std::uint8_t kLarge = 4;
constexpr std::uint8_t kGrown = 8;

void replace_listed(const Window& window, PatchList& list, Patch& patch) {
  Floats values[(2 * kHalo - 1) * (2 * kHalo - 1)];
  const std::size_t count = window.offsets.size();
  list.pad();
  for (int first = 0; first < list.count; first += kLanes) {
    const Ints places = hn::LoadU(kInts, &list.places[first]);
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = gather(patch.pixels.at(), places, window.offsets[i]);
    }
    for (const auto& [low, high] : window.network) {
      const Floats a = values[low];
      const Floats b = values[high];
      values[low] = hn::Min(a, b);
      values[high] = hn::Max(a, b);
    }
    float medians[kLanes];
    hn::StoreU(values[count / 2], kFloats, medians);
    for (int lane = 0; lane < std::min<int>(kLanes, list.count - first); ++lane) {
      const std::int32_t place = list.places[first + lane];
      if (medians[lane] != patch.pixels.at()[place]) patch.fixes.push_back({place, medians[lane]});
    }
  }
  list.count = 0;
}

// a * b + c, rounded once on every target. Through double it is so in all but one case in 10^8.
HWY_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  float lanes[3][kLanes];
  hn::StoreU(a, kFloats, lanes[0]);
  hn::StoreU(b, kFloats, lanes[1]);
  hn::StoreU(c, kFloats, lanes[2]);
  for (Index i = 0; i < kLanes; ++i) {
    lanes[2][i] = static_cast<float>(double{lanes[0][i]} * lanes[1][i] + lanes[2][i]);
  }
  return load(lanes[2]);
#endif
}

// Nine values in a line, as the centre and the sums of the pairs round it.
struct Folded {
  template <class At>
  explicit HWY_INLINE Folded(const At& at) : centre(at(0)) {
    for (int i = 0; i < 4; ++i) pairs[i] = hn::Add(at(-1 - i), at(1 + i));
  }

  HWY_INLINE Floats smoothed(const Taps& smooth) const { return plus_pairs(centre, smooth); }
  HWY_INLINE Floats curved(const Taps& curve) const {
    return plus_pairs(hn::Mul(all(curve[0]), centre), curve);
  }

  HWY_INLINE Floats plus_pairs(Floats sum, const Taps& taps) const {
    for (int i = 0; i < 4; ++i) sum = fused(all(taps[i + 1]), pairs[i], sum);
    return sum;
  }

  Floats centre;
  Floats pairs[4];
};

// The response, for the patch and `ring` pixels round it. Each column of vectors is filtered along
// x both ways, and the last nine rows of that stay in registers as far as there are so many.
void respond(const Plan& plan, int ring, Patch& patch) {
  constexpr int kSide = 9;
  constexpr int kRowsPerFetch = kPatchWidth / kLanes * 7 / 8;  // The next patch has a halo too.
  int since_fetch = 0;
  const Taps smooth = plan.smooth;  // smooth[0] is 1.
  const Taps curve = plan.curve;
  const Patch::Span rows = patch.rows(ring);
  for (int x = ring > 0 ? -kHalo : 0; x < patch.width + ring; x += kLanes) {
    Floats smoothed[kSide];
    Floats curved[kSide];
    const float* in = patch.pixels.at(x, rows.first - 4);
    const auto take_row = [&](int slot) HWY_ATTR {
      const Folded row([in](int i) HWY_ATTR { return load(in + i); });
      smoothed[slot] = row.smoothed(smooth);
      curved[slot] = row.curved(curve);
      in += kPatchPitch;
    };
#pragma GCC unroll 8
    for (int slot = 1; slot < kSide; ++slot) take_row(slot);
    for (int y = rows.first; y < rows.end;) {
      // Spread evenly, the fetches hide best behind the arithmetic.
      for (since_fetch += kSide; since_fetch >= kRowsPerFetch; since_fetch -= kRowsPerFetch)
        patch.look_ahead();
#pragma GCC unroll 9
      for (int slot = 0; slot < kSide; ++slot) {
        take_row(slot);
        const Folded first([&](int i) HWY_ATTR { return smoothed[(slot + 5 + i) % kSide]; });
        const Folded second([&](int i) HWY_ATTR { return curved[(slot + 5 + i) % kSide]; });
        hn::StoreU(first.curved(curve) + second.smoothed(smooth), kFloats, patch.response.at(x, y));
        if (++y == rows.end) break;
      }
    }
  }
}

HWY_INLINE Floats middle(Floats a, Floats b, Floats c) {
  return hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), c));
}

// Three neighbours in a row.
struct Triple {
  explicit HWY_INLINE Triple(const float* at)
      : left(load(at - 1)), centre(load(at)), right(load(at + 1)) {}

  HWY_INLINE Floats low() const { return hn::Min(hn::Min(left, right), centre); }
  HWY_INLINE Floats mid() const { return middle(left, right, centre); }
  HWY_INLINE Floats high() const { return hn::Max(hn::Max(left, right), centre); }

  // Zero, or NaN if an end is not finite.
  HWY_INLINE Floats taint() const { return hn::Mul(hn::Add(left, right), all(0)); }

  Floats left;
  Floats centre;
  Floats right;
};

HWY_INLINE Floats median_of(const Triple& a, const Triple& b, const Triple& c) {
  return middle(hn::Max(hn::Max(a.low(), b.low()), c.low()), middle(a.mid(), b.mid(), c.mid()),
                hn::Min(hn::Min(a.high(), b.high()), c.high()));
}

// A median under the centre is no lower than this: the five pixels up to it include opposite ones.
HWY_INLINE Floats least_median(const Triple& a, const Triple& b, const Triple& c) {
  return hn::Min(hn::Min(hn::Max(a.left, c.right), hn::Max(a.right, c.left)),
                 hn::Min(hn::Max(a.centre, c.centre), hn::Max(b.left, b.right)));
}

// Gives the response a border of its own edge's values, for the medians there.
void extend_response(Patch& patch) {
  const Patch::Span rows = patch.rows(3);
  const Patch::Span columns = patch.columns(3);
  PatchPlane<float>& response = patch.response;
  for (int y = rows.first; y < rows.end; ++y) {
    *response.at(columns.first - 1, y) = *response.at(columns.first, y);
    *response.at(columns.end, y) = *response.at(columns.end - 1, y);
  }
  const int left = columns.first - 1;
  const int count = columns.end + 1 - left;
  std::copy_n(response.at(left, rows.first), count, response.at(left, rows.first - 1));
  std::copy_n(response.at(left, rows.end - 1), count, response.at(left, rows.end));
}

// Lists the vectors, within `ring` of the patch, in which a pixel may reach `threshold`. They come
// at random, so a branch would cost more than the test.
template <bool kLi>
void list_hopeful(float threshold, int ring, Patch& patch, PatchList& list) {
  const Patch::Span rows = patch.rows(ring);
  const Patch::Span columns = patch.columns(ring);
  int count = 0;
  for (int x = columns.first; x < columns.end; x += kLanes) {
    Triple a(patch.response.at(x, rows.first - 1));
    Triple b(patch.response.at(x, rows.first));
    for (int y = rows.first; y < rows.end; ++y) {
      const Triple c(patch.response.at(x, y + 1));
      __builtin_prefetch(patch.response.at(x + 2 * kMaxLanes, y + 1));
      const Floats most = kLi ? hn::Sub(b.centre, least_median(a, b, c)) : b.centre;
      list.places[count] = y * kPatchPitch + x;
      count += hn::AllFalse(kFloats, hn::Ge(most, all(threshold))) ? 0 : 1;
      a = b;
      b = c;
    }
  }
  list.count = count;
}

// The response or, for Li, the response less its 3x3 median; NaN near a missing pixel. That spoils
// a 9x9 block of the response, so it spoils a corner of any 3x3 window that it spoils at all.
template <bool kLi>
HWY_INLINE Floats value_to_test(const float* response) {
  if (!kLi) return hn::Add(load(response), hn::Mul(load(response), all(0)));
  const Triple a(response - kPatchPitch);
  const Triple b(response);
  const Triple c(response + kPatchPitch);
  return hn::Add(hn::Sub(b.centre, median_of(a, b, c)), hn::Add(a.taint(), c.taint()));
}

Offset position_of(int place) {
  const int cell = place + kHalo * kPatchPitch + kHalo;
  return {cell % kPatchPitch - kHalo, cell / kPatchPitch - kHalo};
}

// Sets the classes of the pixels within `ring` of the patch, and lists those that have one.
template <bool kLi>
void classify(const Plan& plan, int ring, Patch& patch) {
  const std::array<float, 3> thresholds = plan.thresholds;
  const float least = std::ranges::min(thresholds);
  const int end = patch.columns(ring).end;
  PatchList& vectors = patch.lists[0];
  list_hopeful<kLi>(least, ring, patch, vectors);
  for (const int first : std::span(vectors.places).first(std::exchange(vectors.count, 0))) {
    float values[kLanes];
    const Floats tested = value_to_test<kLi>(patch.response.at() + first);
    hn::StoreU(tested, kFloats, values);
    auto bits = bits_of(kFloats, hn::Ge(tested, all(least)), end - position_of(first).x);
    for (; bits != 0; bits &= bits - 1) {
      const int lane = std::countr_zero(bits);
      const float value = values[lane];
      patch.classes.at()[first + lane] = (value >= thresholds[0] ? kSmall : 0) |
                                         (value >= thresholds[1] ? kMedium : 0) |
                                         (value >= thresholds[2] ? kLarge : 0);
      patch.classified.add(first + lane);
    }
  }
}

void grow_large_spots(bool only_in_company, Patch& patch) {
  constexpr int kBeside[] = {-kPatchPitch - 1, -kPatchPitch, 1 - kPatchPitch, -1, 1,
                             kPatchPitch - 1,  kPatchPitch,  kPatchPitch + 1};
  PatchList& list = patch.classified;
  for (const int place : std::span(list.places).first(list.count)) {
    std::uint8_t* centre = patch.classes.at() + place;
    int company = only_in_company ? 0 : kLarge;
    for (const int step : kBeside) company |= centre[step];
    if ((*centre & company & kLarge) == 0) continue;
    for (const int step : kBeside) {
      list.places[list.count] = place + step;
      list.count += centre[step] == 0 ? 1 : 0;
      centre[step] |= kGrown;
    }
  }
}

// Deals the patch's own classified pixels to the list of each window, and clears the classes.
void sort_by_window(bool li, Patch& patch) {
  PatchList& list = patch.classified;
  for (const int place : std::span(list.places).first(std::exchange(list.count, 0))) {
    const std::uint8_t bits = std::exchange(patch.classes.at()[place], 0);
    const auto [x, y] = position_of(place);
    if (x < 0 || x >= patch.width || y < 0 || y >= patch.height) continue;
    int size = (bits >= kMedium ? 1 : 0) + (bits >= kLarge ? 1 : 0);
    const Index column = patch.left + x;
    const Index row = patch.top + y;
    const Index margin = std::min(std::min(column, patch.frame.width - 1 - column),
                                  std::min(row, patch.frame.height - 1 - row));
    // Li's program has no room for its larger windows at the frame's edge.
    if (li && margin <= size && size > 0) {
      if (size == 1 || (bits & kSmall) == 0) continue;
      size = 0;
    }
    patch.lists[size].add(place);
  }
}

void find_adaptive(const Plan& plan, Patch& patch) {
  const bool li = plan.method == DespeckleMethod::li;
  const int ring = li ? 3 : plan.dilate ? 1 : 0;
  patch.extend(li ? engine::Edge::constant : engine::Edge::nearest);
  respond(plan, ring, patch);
  if (li) {
    patch.extend(engine::Edge::nearest);
    extend_response(patch);
    classify<true>(plan, ring - 1, patch);
  } else {
    classify<false>(plan, ring, patch);
  }
  if (ring > 0) grow_large_spots(li, patch);
  sort_by_window(li, patch);
  for (int size = 0; size < 3; ++size) replace_listed(plan.windows[size], patch.lists[size], patch);
}

// A pixel is far above the median just if it is far above most of the window.
void find_outliers(const Plan& plan, Patch& patch) {
  constexpr int kVectors = 4;
  patch.extend(plan.edge);
  const Window& window = plan.windows[0];
  const Floats dif = all(plan.thresholds[0]);
  const Ints half = hn::Set(kInts, static_cast<int>(window.offsets.size() / 2));
  for (int y = 0; y < patch.height; ++y) {
    patch.look_ahead();
    for (int x = 0; x < patch.width; x += kVectors * kLanes) {
      const float* own = patch.pixels.at(x, y);
      Ints below[kVectors];
      for (Ints& count : below) count = hn::Zero(kInts);
      for (const Offset offset : window.offsets) {
        const float* other = own + (offset.y * kPatchPitch + offset.x);
        for (Index v = 0; v < kVectors; ++v) {
          const Flags far = hn::Ge(hn::Sub(load(own + v * kLanes), load(other + v * kLanes)), dif);
          below[v] = hn::Sub(below[v], hn::VecFromMask(kInts, hn::RebindMask(kInts, far)));
        }
      }
      for (Index v = 0; v < kVectors && x + v * kLanes < patch.width; ++v) {
        const Flags known = hn::Lt(load(own + v * kLanes), all(kMissing));
        list_flagged(hn::And(hn::RebindMask(kFloats, hn::Gt(below[v], half)), known), patch,
                     static_cast<int>(x + v * kLanes), y, patch.lists[0]);
      }
    }
  }
  replace_listed(window, patch.lists[0], patch);
}

void find_every_median(const Window& window, Patch& patch) {
  patch.extend(engine::Edge::reflect);
  for (int y = 0; y < patch.height; ++y) {
    for (int x = 0; x < patch.width; ++x) patch.lists[0].add(y * kPatchPitch + x);
  }
  replace_listed(window, patch.lists[0], patch);
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(find_adaptive);
HWY_EXPORT(find_outliers);
HWY_EXPORT(find_every_median);

void find_spots_by_thresholds(const Plan& plan, Patch& patch) {
  if (plan.method == DespeckleMethod::li || plan.method == DespeckleMethod::schock) {
    HWY_DYNAMIC_DISPATCH(find_adaptive)(plan, patch);
  } else {
    HWY_DYNAMIC_DISPATCH(find_outliers)(plan, patch);
  }
}

void find_medians(const Window& window, Patch& patch) {
  HWY_DYNAMIC_DISPATCH(find_every_median)(window, patch);
}

}  // namespace etendue::neutron
#endif
