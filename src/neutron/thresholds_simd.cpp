// The methods with fixed thresholds: a dense pass lists pixels, and only those get medians.
// Sums are in the order of kernels/adaptive.cl and never fused, so every back end agrees.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "neutron/thresholds_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "neutron/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {
namespace {

// Bits of a pixel's class: the thresholds that it passes, and whether a large spot is beside it.
constexpr std::uint8_t kSmall = 1;
constexpr std::uint8_t kMedium = 2;
constexpr std::uint8_t kLarge = 4;
constexpr std::uint8_t kGrown = 8;

void replace_listed(const Window& window, TileList& list, Tile& tile) {
  Floats values[(2 * kHalo - 1) * (2 * kHalo - 1)];
  const std::size_t count = window.offsets.size();
  list.pad();
  for (int first = 0; first < list.count; first += kLanes) {
    const Ints places = hn::LoadU(kInts, &list.places[first]);
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = gather(tile.pixels.at(), places, window.offsets[i]);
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
      if (medians[lane] != tile.pixels.at()[place]) tile.fixes.push_back({place, medians[lane]});
    }
  }
  list.count = 0;
}

// The response, for the tile and `ring` pixels round it: along rows, and then down columns.
void respond(const Plan& plan, int ring, Tile& tile) {
  const std::array<float, 5> smooth = plan.smooth;
  const std::array<float, 5> curve = plan.curve;
  constexpr int kTaps = 9;
  HWY_ALIGN float recent[kTaps][2][kTilePitch];
  const int left = ring > 0 ? -kHalo : 0;
  const int count = tile.width + ring - left;
  const Tile::Span rows = tile.rows(ring);
  for (int y = rows.first - 4; y < rows.end + 4; ++y) {
    float* line = recent[(y + kTaps) % kTaps][0];
    const float* in = tile.pixels.at(left, y);
    for (int x = 0; x < count; x += kLanes) {
      Floats smoothed = load(in + x);  // smooth[0] is 1.
      Floats curved = hn::Mul(all(curve[0]), load(in + x));
      for (int i = 1; i <= 4; ++i) {
        const Floats pair = hn::Add(load(in + x - i), load(in + x + i));
        smoothed = hn::Add(smoothed, hn::Mul(all(smooth[i]), pair));
        curved = hn::Add(curved, hn::Mul(all(curve[i]), pair));
      }
      hn::Store(smoothed, kFloats, line + x);
      hn::Store(curved, kFloats, line + kTilePitch + x);
    }
    if (y < rows.first + 4) continue;

    const float* lines[kTaps];
    for (int i = 0; i < kTaps; ++i) lines[i] = recent[(y + 1 + i) % kTaps][0];
    float* out = tile.response.at(left, y - 4);
    for (int x = 0; x < count; x += kLanes) {
      const int z = x + kTilePitch;
      Floats sum = hn::Add(hn::Mul(all(curve[0]), load(lines[4] + x)), load(lines[4] + z));
      for (int i = 1; i <= 4; ++i) {
        const Floats smoothed = hn::Add(load(lines[4 - i] + x), load(lines[4 + i] + x));
        const Floats curved = hn::Add(load(lines[4 - i] + z), load(lines[4 + i] + z));
        sum = hn::Add(sum,
                      hn::Add(hn::Mul(all(curve[i]), smoothed), hn::Mul(all(smooth[i]), curved)));
      }
      hn::StoreU(sum, kFloats, out + x);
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

HWY_INLINE void store_class(const std::array<float, 3>& thresholds, Floats value,
                            std::uint8_t* to) {
  Ints bits = hn::Zero(kInts);
  for (int i = 0; i < 3; ++i) {
    const auto passes = hn::RebindMask(kInts, hn::Ge(value, all(thresholds[i])));
    bits = hn::Or(bits, hn::IfThenElseZero(passes, hn::Set(kInts, 1 << i)));
  }
  const hn::Rebind<std::uint8_t, IntTag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, bits), bytes, to);
}

// Li's classes, from the response less its 3x3 median. A missing pixel spoils a 9x9 block of the
// response, so it spoils a corner of any 3x3 window that it spoils at all.
void classify_li(const Plan& plan, Tile& tile) {
  const std::array<float, 3> thresholds = plan.thresholds;
  const Tile::Span known = tile.rows(3);
  const Tile::Span ends = tile.columns(3);
  for (int y = known.first; y < known.end; ++y) {
    *tile.response.at(ends.first - 1, y) = *tile.response.at(ends.first, y);
    *tile.response.at(ends.end, y) = *tile.response.at(ends.end - 1, y);
  }
  const Tile::Span rows = tile.rows(2);
  const Tile::Span columns = tile.columns(2);
  for (int x = columns.first; x < columns.end; x += kLanes) {
    Triple a(tile.response.at(x, std::max(rows.first - 1, known.first)));
    Triple b(tile.response.at(x, rows.first));
    for (int y = rows.first; y < rows.end; ++y) {
      const Triple c(tile.response.at(x, std::min(y + 1, known.end - 1)));
      const Floats most = hn::Sub(b.centre, least_median(a, b, c));
      if (!hn::AllFalse(kFloats, hn::Ge(most, all(thresholds[0])))) {
        const Floats excess = hn::Sub(b.centre, median_of(a, b, c));
        store_class(thresholds, hn::Add(excess, hn::Add(a.taint(), c.taint())),
                    tile.classes.at(x, y));
      }
      a = b;
      b = c;
    }
  }
}

void classify_schock(const Plan& plan, int ring, Tile& tile) {
  const std::array<float, 3> thresholds = plan.thresholds;
  const Tile::Span rows = tile.rows(ring);
  const Tile::Span columns = tile.columns(ring);
  for (int y = rows.first; y < rows.end; ++y) {
    for (int x = columns.first; x < columns.end; x += kLanes) {
      const Floats value = load(tile.response.at(x, y));
      store_class(thresholds, hn::Add(value, hn::Mul(value, all(0))), tile.classes.at(x, y));
    }
  }
}

// Calls `visit(x, y)` for the pixels within `ring` of the tile whose class has any of `bits`.
template <class Visit>
HWY_INLINE void for_each_of_class(Tile& tile, int ring, std::uint8_t bits, const Visit& visit) {
  constexpr Wide<std::uint8_t> kBytes;
  const Tile::Span rows = tile.rows(ring);
  const Tile::Span columns = tile.columns(ring);
  for (int y = rows.first; y < rows.end; ++y) {
    for (int x = columns.first; x < columns.end; x += hn::MaxLanes(kBytes)) {
      const auto classes = hn::And(hn::LoadU(kBytes, tile.classes.at(x, y)), hn::Set(kBytes, bits));
      auto found = bits_of(kBytes, hn::Ne(classes, hn::Zero(kBytes)), columns.end - x);
      for (; found != 0; found &= found - 1) visit(x + std::countr_zero(found), y);
    }
  }
}

void grow_large_spots(bool only_in_company, Tile& tile) {
  const Tile::Span rows = tile.rows(2);
  for (int y = rows.first; y < rows.end; ++y) *tile.classes.at(tile.columns(2).end, y) = 0;
  constexpr int kBeside[] = {-kTilePitch - 1, -kTilePitch, 1 - kTilePitch, -1, 1,
                             kTilePitch - 1,  kTilePitch,  kTilePitch + 1};
  for_each_of_class(tile, 1, kLarge, [&](int x, int y) {
    std::uint8_t* centre = tile.classes.at(x, y);
    int company = only_in_company ? 0 : kLarge;
    for (const int step : kBeside) company |= centre[step];
    if ((company & kLarge) == 0) return;
    for (const int step : kBeside) centre[step] |= kGrown;
  });
}

void find_adaptive(const Plan& plan, Tile& tile) {
  const bool li = plan.method == DespeckleMethod::li;
  const int ring = li ? 3 : plan.dilate ? 1 : 0;
  tile.extend(li ? Border::zero : Border::replicate);
  respond(plan, ring, tile);
  tile.classes.cells.fill(0);
  if (li) {
    tile.extend(Border::replicate);
    classify_li(plan, tile);
  } else {
    classify_schock(plan, ring, tile);
  }
  if (ring > 0) grow_large_spots(li, tile);

  for_each_of_class(tile, 0, kSmall | kMedium | kLarge | kGrown, [&](int x, int y) {
    const std::uint8_t bits = *tile.classes.at(x, y);
    int size = (bits >= kMedium ? 1 : 0) + (bits >= kLarge ? 1 : 0);
    const Index column = tile.left + x;
    const Index row = tile.top + y;
    const Index margin = std::min(std::min(column, tile.frame.width - 1 - column),
                                  std::min(row, tile.frame.height - 1 - row));
    // Li's program has no room for its larger windows at the frame's edge.
    if (li && margin <= size && size > 0) {
      if (size == 1 || (bits & kSmall) == 0) return;
      size = 0;
    }
    tile.lists[size].add(y * kTilePitch + x);
  });
  for (int size = 0; size < 3; ++size) replace_listed(plan.windows[size], tile.lists[size], tile);
}

// A pixel is far above the median just if it is far above most of the window.
void find_outliers(const Plan& plan, Tile& tile) {
  tile.extend(plan.border);
  const Window& window = plan.windows[0];
  const Floats dif = all(plan.thresholds[0]);
  const Floats half = all(static_cast<float>(window.offsets.size()) / 2);
  for (int y = 0; y < tile.height; ++y) {
    for (int x = 0; x < tile.width; x += kLanes) {
      const Floats pixel = load(tile.pixels.at(x, y));
      Floats below = all(0);
      for (const Offset offset : window.offsets) {
        const Floats other = load(tile.pixels.at(x + offset.x, y + offset.y));
        below = hn::Add(below, hn::IfThenElseZero(hn::Ge(hn::Sub(pixel, other), dif), all(1)));
      }
      list_flagged(hn::And(hn::Gt(below, half), hn::Lt(pixel, all(kMissing))), tile, x, y,
                   tile.lists[0]);
    }
  }
  replace_listed(window, tile.lists[0], tile);
}

void find_every_median(const Window& window, Tile& tile) {
  tile.extend(Border::mirror);
  for (int y = 0; y < tile.height; ++y) {
    for (int x = 0; x < tile.width; ++x) tile.lists[0].add(y * kTilePitch + x);
  }
  replace_listed(window, tile.lists[0], tile);
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(find_adaptive);
HWY_EXPORT(find_outliers);
HWY_EXPORT(find_every_median);

void find_spots_by_thresholds(const Plan& plan, Tile& tile) {
  if (plan.method == DespeckleMethod::li || plan.method == DespeckleMethod::schock) {
    HWY_DYNAMIC_DISPATCH(find_adaptive)(plan, tile);
  } else {
    HWY_DYNAMIC_DISPATCH(find_outliers)(plan, tile);
  }
}

void find_medians(const Window& window, Tile& tile) {
  HWY_DYNAMIC_DISPATCH(find_every_median)(window, tile);
}

}  // namespace etendue::neutron
#endif
