#include "rht/bitmap_simd.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rht/bitmap_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using filaments::BitmapBlock;
using filaments::BitmapScratch;
using filaments::kBandRows;
using filaments::kBitmapColumns;
using filaments::Plan;
using filaments::Word;

template <class T>
View<T> take(Image<double>& room, Index width, Index height) {
  if (room.size() < width * height) room = {width, height};
  return {reinterpret_cast<T*>(room.data()), width, height};
}

// The block within a tile that has a halo.
template <class T>
View<const T> inner(View<T> tile, int smr) {
  return {tile.row(smr) + smr, kBitmapColumns, tile.height - 2 * smr, tile.stride};
}

// Copies the block and a halo of `smr`, with `missing` for what is bad or absent.
template <class Pixel>
View<Pixel> gather(const BitmapBlock& block, int smr, Pixel missing, Image<double>& room) {
  const auto pixels = block.pixels.as<const Pixel>();
  const auto tile = take<Pixel>(room, kBitmapColumns + 2 * smr, block.bands * kBandRows + 2 * smr);
  const Index left = block.x - smr;
  const Index first = std::max<Index>(left, 0);
  const Index count = std::min(left + tile.width, pixels.width) - first;
  for (Index row = 0; row < tile.height; ++row) {
    const Index y = block.y - smr + row - block.first_row;
    const bool absent = y < 0 || y >= pixels.height;
    if (absent || count < tile.width) std::fill_n(tile.row(row), tile.width, missing);
    if (absent) continue;
    const Pixel* from = pixels.row(y) + first;
    Pixel* to = tile.row(row) + first - left;
    for (Index i = 0; i < count; ++i) {
      to[i] = std::abs(from[i]) <= std::numeric_limits<Pixel>::max() ? from[i] : missing;
    }
  }
  return tile;
}

// The least and the greatest pixel that is not NaN; zeros if there is none.
template <class Pixel>
std::pair<double, double> range_of(View<Pixel> tile) {
  const Wide<Pixel> d;
  constexpr Index kLanes = hn::MaxLanes(d);
  const Index count = tile.width * tile.height;
  auto lows = hn::Set(d, std::numeric_limits<Pixel>::max());
  auto highs = hn::Neg(lows);
  for (Index i = 0; i < count; i += kLanes) {
    const auto values = hn::LoadU(d, tile.data + std::min(i, count - kLanes));
    lows = hn::IfThenElse(hn::Lt(values, lows), values, lows);
    highs = hn::IfThenElse(hn::Gt(values, highs), values, highs);
  }
  const double low = hn::GetLane(hn::MinOfLanes(d, lows));
  const double high = hn::GetLane(hn::MaxOfLanes(d, highs));
  return low <= high ? std::pair(low, high) : std::pair(0.0, 0.0);
}

template <class Work, class Pixel>
View<const Work> levelled(View<Pixel> tile, Pixel level, int smr, Image<double>& room) {
  const auto moved = take<Work>(room, tile.width, tile.height);
  std::transform(tile.data, tile.row(tile.height), moved.data,
                 [level](Pixel value) { return static_cast<Work>(value - level); });
  return inner(moved, smr);
}

// Each input row's spans are widened once and added to every disc that holds them. Nothing is
// subtracted, so a NaN or a huge pixel reaches only the discs that it is in.
template <class Work>
View<const Work> sum_discs(const std::vector<int>& disc, View<const Work> tile,
                           Image<double>& room) {
  const Wide<Work> d;
  constexpr Index kLanes = hn::MaxLanes(d);
  constexpr int kVectors = std::min<int>(8, kBitmapColumns / kLanes);
  const int smr = disc.front();
  const auto all = take<Work>(room, kBitmapColumns, tile.height + 4 * smr);
  std::fill(all.data, all.row(all.height), 0);
  const View<Work> sums = all.rows(2 * smr, tile.height);

  for (Index y = -smr; y < tile.height + smr; ++y) {
    for (Index x = 0; x < kBitmapColumns; x += kVectors * kLanes) {
      const Work* centre = tile.row(y) + x;
      hn::Vec<Wide<Work>> span[kVectors];
      for (int v = 0; v < kVectors; ++v) span[v] = hn::LoadU(d, centre + v * kLanes);
      const auto add_to = [&](Work* sum) HWY_ATTR {
        for (int v = 0; v < kVectors; ++v, sum += kLanes) {
          hn::Store(hn::Add(hn::Load(d, sum), span[v]), d, sum);
        }
      };
      for (int dy = smr, half = 0; dy >= 0; --dy) {
        while (half < disc[dy]) {
          ++half;
          for (int v = 0; v < kVectors; ++v) {
            const Work* at = centre + v * kLanes;
            span[v] = hn::Add(span[v], hn::Add(hn::LoadU(d, at - half), hn::LoadU(d, at + half)));
          }
        }
        add_to(sums.row(y - dy) + x);
        if (dy > 0) add_to(sums.row(y + dy) + x);
      }
    }
  }
  return sums;
}

// The definition's own test, given the sum of a pixel's disc.
template <class Pixel>
bool exceeds(const Plan& plan, Pixel value, double sum) {
  return value > static_cast<Pixel>(sum) / static_cast<Pixel>(plan.mean_area);
}

template <class Pixel>
bool exceeds_by_definition(const Plan& plan, const Pixel* centre, Index pitch) {
  double sum = 0;
  for (int dy = -plan.options.smr; dy <= plan.options.smr; ++dy) {
    const int half = plan.mean_disc[std::abs(dy)];
    for (int dx = -half; dx <= half; ++dx) sum += centre[dy * pitch + dx];
  }
  return exceeds(plan, *centre, sum);
}

// A pixel whose lead over its mean, times the area, is within `least + relative * |sum|` is close.
struct Margin {
  double least;
  double relative;
  Index most_close;
};

// Makes the block's words, and leaves close pixels to `settle(y, x)`. Gives up if there are too
// many.
template <class Work, class Settle>
bool compare(const Plan& plan, const BitmapBlock& block, View<const Work> tile,
             View<const Work> sums, Margin margin, const Settle& settle) {
  const Wide<Work> d;
  const hn::RebindToUnsigned<Wide<Work>> d_bits;
  constexpr Index kLanes = hn::MaxLanes(d);
  const auto set = [&](double value) HWY_ATTR { return hn::Set(d, static_cast<Work>(value)); };
  for (Index band = 0; band < block.bands; ++band) {
    for (Index x = 0; x < kBitmapColumns; x += kLanes) {
      auto on = hn::Zero(d_bits);
      auto smoothed = hn::Zero(d_bits);
      auto close = hn::Zero(d_bits);
      for (int b = 0; b < kBandRows; ++b) {
        const Index y = band * kBandRows + b;
        const auto sum = hn::LoadU(d, sums.row(y) + x);
        const auto lead = hn::MulSub(hn::LoadU(d, tile.row(y) + x), set(plan.mean_area), sum);
        const auto leeway = hn::MulAdd(hn::Abs(sum), set(margin.relative), set(margin.least));
        const auto bit_if = [&](auto mask) HWY_ATTR {
          return hn::IfThenElseZero(hn::RebindMask(d_bits, mask), hn::Set(d_bits, Word{1} << b));
        };
        on = hn::Or(on, bit_if(hn::Gt(lead, leeway)));
        close = hn::Or(close, bit_if(hn::Le(hn::Abs(lead), leeway)));
        smoothed = hn::Or(smoothed, bit_if(hn::Eq(sum, sum)));
      }
      HWY_ALIGN hwy::MakeUnsigned<Work> lanes[3][kLanes];
      hn::Store(on, d_bits, lanes[0]);
      hn::Store(smoothed, d_bits, lanes[1]);
      hn::Store(close, d_bits, lanes[2]);
      for (Index lane = 0; lane < kLanes; ++lane) {
        for (auto left = lanes[2][lane]; left != 0; left &= left - 1) {
          if (--margin.most_close < 0) return false;
          const int b = std::countr_zero(left);
          if (settle(band * kBandRows + b, x + lane)) lanes[0][lane] |= Word{1} << b;
        }
        block.on.row(band)[x + lane] = static_cast<Word>(lanes[0][lane]);
        block.smoothed.row(band)[x + lane] = static_cast<Word>(lanes[1][lane]);
      }
    }
  }
  return true;
}

// Sums in float32 decide nearly every pixel of most blocks. Taken from the least pixel, they have
// no negative term, so their error is a fraction of themselves. Flat blocks need sums in double.
template <class Pixel>
void clark_block(const Plan& plan, const BitmapBlock& block, BitmapScratch& scratch) {
  using Limits = std::numeric_limits<Pixel>;
  using FloatLimits = std::numeric_limits<float>;
  constexpr Index kMostClosePerBand = 4;
  const int smr = plan.options.smr;
  const double area = plan.mean_area;
  const auto with_halo = gather(block, smr, Limits::quiet_NaN(), scratch[0]);
  const auto pixels = inner(with_halo, smr);
  const auto [low, high] = range_of(with_halo);
  const double largest = std::max(-low, high);
  const double error = plan.sum_error * largest;
  const double rounding = 4 * Limits::epsilon();
  const auto by_definition = [&](Index y, Index x) {
    return exceeds_by_definition(plan, pixels.row(y) + x, pixels.stride);
  };

  if (4 * largest * area < FloatLimits::max()) {
    const auto tile = levelled<float>(with_halo, static_cast<Pixel>(low), smr, scratch[1]);
    // A pixel passes through 3 smr + 2 additions at most, each good to half of epsilon.
    const Margin margin{error + area * (rounding * std::abs(low) + 4 * FloatLimits::min()),
                        rounding + (2 * smr + 8) * FloatLimits::epsilon(),
                        kMostClosePerBand * block.bands};
    const auto sums = sum_discs(plan.mean_disc, tile, scratch[2]);
    if (compare(plan, block, tile, sums, margin, by_definition)) return;
  }
  const auto tile = levelled<double>(with_halo, Pixel{0}, smr, scratch[1]);
  const auto sums = sum_discs(plan.mean_disc, tile, scratch[2]);
  const Margin margin{largest * area > Limits::max() ? HUGE_VAL : error + 2 * area * Limits::min(),
                      rounding, tile.width * tile.height};
  compare(plan, block, tile, sums, margin, [&](Index y, Index x) {
    const bool above = exceeds(plan, pixels.row(y)[x], sums.row(y)[x] + error);
    const bool sure = exceeds(plan, pixels.row(y)[x], sums.row(y)[x] - error) == above;
    return sure ? above : by_definition(y, x);
  });
}

// Juvela's mean is a float32 sum in a set order. Its rounding is too coarse for a shortcut to
// decide most pixels, so this is the plain sum. As published, a zero is left out of every mean
// but is itself compared with one.
void juvela_block(const Plan& plan, const BitmapBlock& block, BitmapScratch& scratch) {
  const Wide<float> d;
  const hn::RebindToUnsigned<Wide<float>> d_bits;
  constexpr Index kLanes = hn::MaxLanes(d);
  constexpr int kVectors = 4;
  const int smr = plan.options.smr;
  const auto tile = inner(gather(block, smr, 0.0F, scratch[0]), smr);
  const auto pixels = block.pixels.as<const float>();
  const auto zero = hn::Zero(d);

  for (Index y = 0; y < tile.height; ++y) {
    Word* on = block.on.row(y / kBandRows);
    Word* smoothed = block.smoothed.row(y / kBandRows);
    const Word bit = Word{1} << (y % kBandRows);
    if (bit == 1) {
      std::fill_n(on, kBitmapColumns, 0);
      std::fill_n(smoothed, kBitmapColumns, 0);
    }
    const Index row = block.y + y - block.first_row;
    if (row < 0 || row >= pixels.height) continue;
    for (Index x = 0; x < kBitmapColumns; x += kVectors * kLanes) {
      hn::Vec<Wide<float>> sum[kVectors] = {zero, zero, zero, zero};
      hn::Vec<Wide<float>> count[kVectors] = {zero, zero, zero, zero};
      for (int dx = -smr; dx <= smr; ++dx) {
        const int half = plan.mean_disc[std::abs(dx)];
        for (int dy = -half; dy <= half; ++dy) {
          for (int v = 0; v < kVectors; ++v) {
            const auto value = hn::LoadU(d, tile.row(y + dy) + x + dx + v * kLanes);
            sum[v] = hn::Add(sum[v], value);
            count[v] = hn::Add(count[v], hn::IfThenZeroElse(hn::Eq(value, zero), hn::Set(d, 1)));
          }
        }
      }
      for (int v = 0; v < kVectors; ++v) {
        const Index at = x + v * kLanes;
        const Index columns = pixels.width - block.x - at;
        if (columns <= 0) break;
        const auto value = load_some(d, pixels.row(row) + block.x + at, columns);
        const auto present = hn::And(hn::FirstN(d, std::min(columns, kLanes)), hn::IsFinite(value));
        const auto above = hn::And(present, hn::Gt(value, hn::Div(sum[v], count[v])));
        const auto bits = hn::IfThenElseZero(hn::RebindMask(d_bits, above), hn::Set(d_bits, bit));
        hn::StoreU(hn::Or(hn::LoadU(d_bits, on + at), bits), d_bits, on + at);
      }
    }
    // This method's frame, as published: a row more at the top than its mirror image has.
    if (block.y + y <= plan.radius || block.y + y >= block.image_height - plan.radius) continue;
    for (Index x = 0; x < kBitmapColumns; ++x) {
      const Index column = block.x + x;
      if (column > plan.radius && column < block.pixels.width - plan.radius - 1) smoothed[x] |= bit;
    }
  }
}

void bitmap_block(const Plan& plan, const BitmapBlock& block, BitmapScratch& scratch) {
  if (plan.options.method == RhtMethod::juvela) return juvela_block(plan, block, scratch);
  if (plan.pixel == PixelType::float32) return clark_block<float>(plan, block, scratch);
  clark_block<double>(plan, block, scratch);
}

// Goes from the disc's top and bottom rows to its middle, widening the spans of the bands above
// and below as it goes. The compiler vectorises the loops over x.
void erode(const std::vector<int>& disc, const Word* smoothed, Index pitch, Word* usable) {
  using filaments::kTileWidth;
  const int radius = disc.front();
  const auto reach = static_cast<int>(ceil_div(radius, kBandRows));
  std::array<Word, kTileWidth> bad{};
  for (int band = -reach; band <= reach; ++band) {
    const Word* words = smoothed + band * pitch;
    std::array<Word, kTileWidth> span{};
    for (int dy = radius, half = -1; dy >= 0; --dy) {
      while (half < disc[dy]) {
        ++half;
        for (int x = 0; x < kTileWidth; ++x) span[x] |= ~(words[x - half] & words[x + half]);
      }
      for (const int shift : {band * kBandRows - dy, band * kBandRows + dy}) {
        if (std::abs(shift) >= kBandRows) continue;
        const int up = std::max(shift, 0);
        const int down = std::max(-shift, 0);
        for (int x = 0; x < kTileWidth; ++x) bad[x] |= span[x] << up >> down;
      }
    }
  }
  for (int x = 0; x < kTileWidth; ++x) usable[x] = ~bad[x];
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(bitmap_block);
HWY_EXPORT(erode);

void filaments::make_bitmap_block(const Plan& plan, const BitmapBlock& block,
                                  BitmapScratch& scratch) {
  HWY_DYNAMIC_DISPATCH(bitmap_block)(plan, block, scratch);
}

void filaments::erode_tile(const std::vector<int>& disc, const Word* smoothed, Index pitch,
                           Word* usable) {
  HWY_DYNAMIC_DISPATCH(erode)(disc, smoothed, pitch, usable);
}

}  // namespace etendue
#endif
