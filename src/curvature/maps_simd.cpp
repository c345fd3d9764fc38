#include "curvature/maps_simd.hpp"

#include <hwy/cache_control.h>

#include <algorithm>

#include "engine/checked_source.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "curvature/maps_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "curvature/formulas-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace monge {
namespace {

// The two places whose difference is the derivative at one, and 2 over their distance.
struct Span {
  Span(Index at, Index size)
      : before(std::max<Index>(at - 1, 0)),
        after(std::min(at + 1, size - 1)),
        gain(after - before == 2 ? 1 : 2) {}

  Index before;
  Index after;
  float gain;
};

// Where a vector of pixels lies in its row: at one end, or two or more pixels from both.
enum class Place { left, inside, right };

// The first and second differences along x, each over two pixels, for the vector of pixels at `f`.
// They are one-sided at the end of a row.
struct Along {
  Floats first, second;
};

template <Place kPlace>
HWY_INLINE Along along_row(const float* f) {
  const auto central = [&](int dx) HWY_ATTR { return load(f + dx + 1) - load(f + dx - 1); };
  if constexpr (kPlace == Place::inside) {
    return {central(0), central(1) - central(-1)};
  } else {
    // The outward neighbour of each lane. The end pixel stands for its own, at half the distance.
    constexpr int kInward = kPlace == Place::left ? 1 : -1;
    constexpr Wide<std::int32_t> kInts;
    const auto lanes = hn::Iota(kInts, -kInward);
    const auto within = hn::Min(hn::Max(lanes, hn::Zero(kInts)), hn::Set(kInts, kLanes - 1));
    const Floats gain =
        hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(lanes, within)), all(1), all(2));
    const auto difference = [&](Floats inward, Floats here) HWY_ATTR {
      const Floats outward = hn::TableLookupLanes(here, hn::IndicesFromVec(kFloats, within));
      return (kInward > 0 ? inward - outward : outward - inward) * gain;
    };
    const Floats first = difference(load(f + kInward), load(f));
    return {first, difference(central(kInward), first)};
  }
}

// From the differences along x and y in the rows before, at and after the pixels' own.
template <class AlongX, class AlongY>
HWY_INLINE Derivatives derivatives_of(const AlongX& x, const AlongY& y, const Steps& steps) {
  return {x(0).first * all(steps.slope_x), y(0) * all(steps.slope_y), x(0).second * all(steps.xx()),
          (x(1).first - x(-1).first) * all(steps.xy()), (y(1) - y(-1)) * all(steps.yy())};
}

constexpr Index kLeastWidth = kLanes + 4;

// Calls `put<place>(x)` for vectors that cover a row of `kLeastWidth` or more. They may overlap, so
// that most are aligned in `row`.
template <class Put>
HWY_INLINE void cover_row(const float* row, Index width, const Put& put) {
  put.template operator()<Place::left>(0);
  const Index aligned = kLanes - reinterpret_cast<std::intptr_t>(row) / 4 % kLanes;
  const Index last = width - 2 - kLanes;
  Index x = aligned < 2 ? aligned + kLanes : aligned;
  if (aligned < 2) put.template operator()<Place::inside>(2);
  for (; x <= last; x += kLanes) put.template operator()<Place::inside>(x);
  if (x == last + 1) put.template operator()<Place::inside>(last);
  put.template operator()<Place::right>(width - kLanes);
}

// The rows that the derivatives along one row need.
class Stencil {
 public:
  Stencil(const Heights& heights, const Steps& steps, Index y) : steps_(steps) {
    const Span span(y, heights.frame_height);
    const std::array places = {span.before, y, span.after};
    for (int i = 0; i < 3; ++i) {
      const Span about(places[i], heights.frame_height);
      const auto row = [&](Index at) { return heights.pixels.row(at - heights.top); };
      lines_[i] = {row(about.before), row(places[i]), row(about.after), about.gain};
    }
    steps_.bend_y *= span.gain;
  }

  template <Place kPlace>
  HWY_INLINE Derivatives vector(Index x) const {
    const auto across = [&](int dy) HWY_ATTR { return along_row<kPlace>(lines_[1 + dy].row + x); };
    const auto down = [&](int dy) HWY_ATTR {
      const Line& line = lines_[1 + dy];
      return (load(line.below + x) - load(line.above + x)) * all(line.gain);
    };
    return derivatives_of(across, down, steps_);
  }

  // For any pixel, in the order of `Derivatives`.
  std::array<float, 5> anywhere(Index x, Index width) const {
    const auto p = [&](int line, Index at) {
      const Span span(at, width);
      const float* row = lines_[line].row;
      return (row[span.after] - row[span.before]) * span.gain;
    };
    const auto q = [&](int line) {
      return (lines_[line].below[x] - lines_[line].above[x]) * lines_[line].gain;
    };
    const Span span(x, width);
    return {p(1, x) * steps_.slope_x, q(1) * steps_.slope_y,
            (p(1, span.after) - p(1, span.before)) * span.gain * steps_.xx(),
            (p(2, x) - p(0, x)) * steps_.xy(), (q(2) - q(0)) * steps_.yy()};
  }

 private:
  struct Line {
    const float* above;
    const float* row;
    const float* below;
    float gain;
  };

  Steps steps_;
  std::array<Line, 3> lines_ = {};
};

// The pixels of narrow frames, which are taken one at a time until they fill a vector.
class Strays {
 public:
  explicit Strays(const MapViews& maps) : maps_(maps) {}

  void add_row(const Stencil& stencil, Index row, Index width) {
    for (Index x = 0; x < width; ++x) {
      const std::array<float, 5> values = stencil.anywhere(x, width);
      for (int i = 0; i < 5; ++i) derivatives_[i][count_] = values[i];
      places_[count_++] = {x, row};
      if (count_ == kLanes) flush();
    }
  }

  HWY_NOINLINE void flush() {
    float results[std::tuple_size_v<MapViews>][kLanes];
    Outputs staged;
    for (std::size_t k = 0; k < maps_.size(); ++k) {
      staged.rows[k] = maps_[k].data ? results[k] : nullptr;
    }
    const auto& d = derivatives_;
    put_all({load(d[0]), load(d[1]), load(d[2]), load(d[3]), load(d[4])}, staged);
    for (std::size_t k = 0; k < maps_.size(); ++k) {
      if (!maps_[k].data) continue;
      for (Index i = 0; i < count_; ++i)
        maps_[k].row(places_[i].second)[places_[i].first] = results[k][i];
    }
    count_ = 0;
  }

 private:
  const MapViews& maps_;
  float derivatives_[5][kLanes] = {};
  std::array<std::pair<Index, Index>, kLanes> places_;
  Index count_ = 0;
};

// AVX-512 has registers for more. Elsewhere, the rows that two read and write just fit the eight
// ways of a cache, even if they are a power of two apart.
constexpr int kPlainRows = kLanes == 16 ? 4 : 2;

// The rows that come next are fetched so many columns ahead, into other sets of that cache.
constexpr Index kStagger = 160;

// Of finite pixels: the least, the greatest, and the least in size.
struct Seen {
  Floats least;
  Floats most;
  Floats smallest;
};

// Mean curvature alone in a vector of each of `kPlainRows`, which share most of their slopes,
// without the care that the top, the bottom and extreme or missing values need. Writes nothing and
// returns false if it meets such a value.
template <Place kPlace>
HWY_INLINE bool put_plain_means(const float* f, Index stride, const Steps& steps, float* out,
                                Index out_stride, bool stream, Seen& seen) {
  MeanParts parts[kPlainRows];
  Floats witness = all(0);
#pragma GCC unroll 8
  for (int y = 0; y < kPlainRows; ++y) {
    const auto row = [&](int dy) { return f + (y + dy) * stride; };
    const Derivatives d = derivatives_of(
        [&](int dy) HWY_ATTR { return along_row<kPlace>(row(dy)); },
        [&](int dy) HWY_ATTR { return load(row(dy + 1)) - load(row(dy - 1)); }, steps);
    parts[y] = mean_parts(d.p, d.q, all(1), d);
    seen.least = hn::Min(seen.least, load(f + y * stride));
    seen.most = hn::Max(seen.most, load(f + y * stride));
    seen.smallest = hn::Min(seen.smallest, hn::Abs(load(f + y * stride)));
    witness = if_finite(parts[y].numerator, y == 0 ? parts[y].w : witness + parts[y].w);
  }
  if (HWY_UNLIKELY(!hn::AllTrue(kFloats, hn::Lt(witness, all(1e20F))))) return false;
#pragma GCC unroll 8
  for (int y = 0; y < kPlainRows; ++y) {
    constexpr bool kStreams = kLanes == 16;  // Narrower vectors leave the memory time to spare.
    float* const to = out + y * out_stride;
    const Floats means = mean_of(parts[y]);
    __builtin_prefetch(f + (y + 2 + kPlainRows) * stride + kStagger, 0, 2);
    if (kStreams && stream) {
      hn::Stream(means, kFloats, to);
    } else {
      hn::StoreU(means, kFloats, to);
      __builtin_prefetch(to + kPlainRows * out_stride + 2 * kStagger, 0, 2);
    }
  }
  return true;
}

// The rows of some maps, from row `first` of the frame on.
class Mapper {
 public:
  Mapper(const Heights& heights, const Steps& steps, Index first, const MapViews& maps)
      : heights_(heights),
        steps_(steps),
        first_(first),
        maps_(maps),
        width_(heights.pixels.width) {}

  void put_row(Index y) const {
    const Stencil stencil(heights_, steps_, y);
    Outputs out = outputs(y);
    cover_row(out.rows[static_cast<int>(mean)], width_, [&]<Place kPlace>(Index x) HWY_ATTR {
      out.x = x;
      put_all(stencil.vector<kPlace>(x), out);
    });
  }

  // For `kPlainRows` that are two or more from the top and the bottom. Returns whether their
  // heights are ordinary.
  HWY_NOINLINE HWY_FLATTEN bool put_means(Index y, bool past_cache) const {
    // Copies, which the compiler knows that no store changes.
    const View<const float> in = heights_.pixels.rows(y - heights_.top, kPlainRows);
    const View<float> out = maps_[static_cast<int>(mean)].rows(y - first_, kPlainRows);
    const Steps steps = steps_;
    // Only aligned vectors can be streamed, and they must not share a cache line with the ends.
    const Index last_streamed = past_cache && out.stride % kLanes == 0 ? width_ - 2 * kLanes : 0;
    Seen seen{all(1), all(1), all(1)};
    bool plain = true;
    cover_row(out.data, width_, [&]<Place kPlace>(Index x) HWY_ATTR {
      const bool stream = x >= kLanes && x <= last_streamed;
      if (!put_plain_means<kPlace>(in.data + x, in.stride, steps, out.data + x, out.stride, stream,
                                   seen)) {
        put_with_care<kPlace>(x, y);
        plain = false;
      }
    });
    const auto within = hn::And(hn::Ge(seen.least, all(engine::kLeastOrdinary)),
                                hn::Lt(seen.most, all(engine::kMostOrdinary)));
    return plain && hn::AllTrue(kFloats, hn::And(within, hn::Gt(seen.smallest, all(0))));
  }

 private:
  Outputs outputs(Index y) const {
    Outputs out;
    for (std::size_t k = 0; k < maps_.size(); ++k) {
      if (maps_[k].data) out.rows[k] = maps_[k].row(y - first_);
    }
    return out;
  }

  template <Place kPlace>
  HWY_NOINLINE void put_with_care(Index x, Index top) const {
    for (Index y = top; y < top + kPlainRows; ++y) {
      Outputs out = outputs(y);
      out.x = x;
      put_all(Stencil(heights_, steps_, y).vector<kPlace>(x), out);
    }
  }

  const Heights& heights_;
  const Steps& steps_;
  Index first_;
  const MapViews& maps_;
  Index width_;
};

void put_narrow(const Heights& heights, const Steps& steps, Rows rows, const MapViews& maps) {
  Strays strays(maps);
  for (Index y = rows.first; y < rows.end(); ++y) {
    strays.add_row({heights, steps, y}, y - rows.first, heights.pixels.width);
  }
  strays.flush();
}

}  // namespace
}  // namespace monge

namespace {

Rows make_map_rows(const surface::Heights& heights, const surface::Steps& steps, Rows rows,
                   const surface::MapViews& maps, bool past_cache) {
  if (floats::kLanes == 1 || heights.pixels.width < monge::kLeastWidth) {
    monge::put_narrow(heights, steps, rows, maps);
    return {};
  }
  const monge::Mapper mapper(heights, steps, rows.first, maps);
  using monge::kPlainRows;
  const bool mean_only = std::none_of(maps.begin() + 1, maps.end(),
                                      [](const View<float>& map) { return map.data != nullptr; });
  const Index first = std::max<Index>(rows.first, 2);
  const Index end = std::min(rows.end(), heights.frame_height - 2);
  const bool plain = mean_only && end - first >= kPlainRows;
  bool ordinary = plain;
  for (Index y = first; plain && y < end; y += kPlainRows) {
    ordinary &= mapper.put_means(std::min(y, end - kPlainRows), past_cache);
  }
  for (Index y = rows.first; y < rows.end(); ++y) {
    if (!plain || y < first || y >= end) mapper.put_row(y);
  }
  if (past_cache) hwy::FlushStream();
  return ordinary ? Rows{first, end - first} : Rows{};
}

void map_derivatives(View<const float> derivatives, const surface::MapViews& maps, Index y) {
  using namespace floats;
  const auto put = [&](Index x, const monge::Outputs& out) HWY_ATTR {
    const auto at = [&](int i) HWY_ATTR { return load(derivatives.row(i) + x); };
    monge::put_all({at(0), at(1), at(2), at(3), at(4)}, out);
  };
  float last[std::tuple_size_v<surface::MapViews>][kLanes];
  monge::Outputs out;
  monge::Outputs staged;
  for (std::size_t k = 0; k < maps.size(); ++k) {
    out.rows[k] = maps[k].data ? maps[k].row(y) : nullptr;
    staged.rows[k] = maps[k].data ? last[k] : nullptr;
  }
  for (; out.x + kLanes <= derivatives.width; out.x += kLanes) put(out.x, out);
  if (out.x == derivatives.width) return;
  put(out.x, staged);
  for (std::size_t k = 0; k < maps.size(); ++k) {
    if (out.rows[k]) std::copy_n(last[k], derivatives.width - out.x, out.rows[k] + out.x);
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(make_map_rows);
HWY_EXPORT(map_derivatives);

void surface::make_map_row(View<const float> derivatives, const MapViews& maps, Index y) {
  HWY_DYNAMIC_DISPATCH(map_derivatives)(derivatives, maps, y);
}

Rows surface::make_maps(const Heights& heights, const Steps& steps, Rows rows, const MapViews& maps,
                        bool past_cache) {
  return HWY_DYNAMIC_DISPATCH(make_map_rows)(heights, steps, rows, maps, past_cache);
}

}  // namespace etendue
#endif
