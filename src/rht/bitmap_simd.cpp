#include "rht/bitmap_simd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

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

// Copies the block and a halo of `smr`, with `missing` for what is bad or absent. The view that
// it returns starts at the block's corner.
template <class Pixel, class Work>
View<const Work> gather(const BitmapBlock& block, int smr, Work missing, std::vector<Work>& tile) {
  const auto pixels = block.pixels.as<const Pixel>();
  const Index pitch = kBitmapColumns + 2 * smr;
  const Index height = block.bands * kBandRows + 2 * smr;
  tile.assign(pitch * height, missing);
  const Index left = block.x - smr;
  const Index first = std::max<Index>(left, 0);
  const Index count = std::min(left + pitch, pixels.width) - first;
  for (Index row = 0; row < height; ++row) {
    const Index y = block.y - smr + row - block.first_row;
    if (y < 0 || y >= pixels.height) continue;
    const Pixel* from = pixels.row(y) + first;
    Work* to = &tile[row * pitch + first - left];
    for (Index i = 0; i < count; ++i) {
      const Work value = from[i];
      to[i] = std::abs(value) <= std::numeric_limits<Work>::max() ? value : missing;
    }
  }
  return {&tile[smr * pitch + smr], kBitmapColumns, block.bands * kBandRows, pitch};
}

double largest_magnitude(const std::vector<double>& values) {
  const Wide<double> d;
  auto largest = hn::Zero(d);
  for (Index i = 0; i < std::ssize(values); i += hn::Lanes(d)) {
    const auto magnitude = hn::Abs(load_some(d, &values[i], std::ssize(values) - i));
    largest = hn::IfThenElse(hn::Gt(magnitude, largest), magnitude, largest);
  }
  return hn::GetLane(hn::MaxOfLanes(d, largest));
}

// Each input row's spans are widened once and added to every disc that holds them. Nothing is
// subtracted, so a NaN or a huge pixel reaches only the discs that it is in.
View<const double> sum_discs(const std::vector<int>& disc, View<const double> tile,
                             std::vector<double>& storage) {
  const Wide<double> d;
  constexpr Index kLanes = hn::MaxLanes(d);
  constexpr int kVectors = 8;
  const int smr = disc.front();
  storage.assign((tile.height + 4 * smr) * kBitmapColumns, 0);
  const View<double> sums{&storage[2 * smr * kBitmapColumns], kBitmapColumns, tile.height};

  for (Index y = -smr; y < tile.height + smr; ++y) {
    for (Index x = 0; x < kBitmapColumns; x += kVectors * kLanes) {
      const double* centre = tile.row(y) + x;
      hn::Vec<Wide<double>> span[kVectors];
      for (int v = 0; v < kVectors; ++v) span[v] = hn::LoadU(d, centre + v * kLanes);
      const auto add_to = [&](double* sum) HWY_ATTR {
        for (int v = 0; v < kVectors; ++v, sum += kLanes) {
          hn::StoreU(hn::Add(hn::LoadU(d, sum), span[v]), d, sum);
        }
      };
      for (int dy = smr, half = 0; dy >= 0; --dy) {
        while (half < disc[dy]) {
          ++half;
          for (int v = 0; v < kVectors; ++v) {
            const double* at = centre + v * kLanes;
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

// The definition's own test, for a pixel too near its mean for `sum`, good to `error`, to decide
// at a glance.
template <class Pixel>
bool settle(const Plan& plan, const double* centre, Index pitch, double sum, double error) {
  const auto exceeds = [&](double total) {
    return *centre > static_cast<Pixel>(total) / static_cast<Pixel>(plan.mean_area);
  };
  if (exceeds(sum - error) == exceeds(sum + error)) return exceeds(sum);
  double total = 0;
  for (int dy = -plan.options.smr; dy <= plan.options.smr; ++dy) {
    const int half = plan.mean_disc[std::abs(dy)];
    for (int dx = -half; dx <= half; ++dx) total += centre[dy * pitch + dx];
  }
  return exceeds(total);
}

template <class Pixel>
void clark_block(const Plan& plan, const BitmapBlock& block, BitmapScratch& scratch) {
  using Limits = std::numeric_limits<Pixel>;
  const Wide<double> d;
  const hn::RebindToUnsigned<Wide<double>> d_bits;
  constexpr Index kLanes = hn::MaxLanes(d);
  const auto tile = gather<Pixel>(block, plan.options.smr, std::nan(""), scratch.doubles);
  const auto sums = sum_discs(plan.mean_disc, tile, scratch.sums);
  const double largest = largest_magnitude(scratch.doubles);
  const double error = plan.sum_error * largest;
  const bool may_overflow = largest * plan.mean_area > Limits::max();
  const auto least_margin =
      hn::Set(d, may_overflow ? HUGE_VAL : error + 2.0 * plan.mean_area * Limits::min());

  for (Index band = 0; band < block.bands; ++band) {
    for (Index x = 0; x < kBitmapColumns; x += kLanes) {
      auto on = hn::Zero(d_bits);
      auto smoothed = hn::Zero(d_bits);
      auto close = hn::Zero(d_bits);
      for (int b = 0; b < kBandRows; ++b) {
        const Index y = band * kBandRows + b;
        const auto sum = hn::LoadU(d, sums.row(y) + x);
        const auto lead =
            hn::MulSub(hn::LoadU(d, tile.row(y) + x), hn::Set(d, plan.mean_area), sum);
        const auto margin =
            hn::MulAdd(hn::Abs(sum), hn::Set(d, 4 * Limits::epsilon()), least_margin);
        const auto bit_if = [&](auto mask) HWY_ATTR {
          return hn::IfThenElseZero(hn::RebindMask(d_bits, mask), hn::Set(d_bits, Word{1} << b));
        };
        on = hn::Or(on, bit_if(hn::Gt(lead, margin)));
        close = hn::Or(close, bit_if(hn::Le(hn::Abs(lead), margin)));
        smoothed = hn::Or(smoothed, bit_if(hn::Eq(sum, sum)));
      }
      HWY_ALIGN std::uint64_t lanes[3][kLanes];
      hn::Store(on, d_bits, lanes[0]);
      hn::Store(smoothed, d_bits, lanes[1]);
      hn::Store(close, d_bits, lanes[2]);
      for (Index lane = 0; lane < kLanes; ++lane) {
        for (std::uint64_t left = lanes[2][lane]; left != 0; left &= left - 1) {
          const int b = __builtin_ctzll(left);
          const Index y = band * kBandRows + b;
          if (settle<Pixel>(plan, tile.row(y) + x + lane, tile.stride, sums.row(y)[x + lane],
                            error)) {
            lanes[0][lane] |= Word{1} << b;
          }
        }
        block.on.row(band)[x + lane] = static_cast<Word>(lanes[0][lane]);
        block.smoothed.row(band)[x + lane] = static_cast<Word>(lanes[1][lane]);
      }
    }
  }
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
  const auto tile = gather<float>(block, smr, 0.0F, scratch.floats);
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
