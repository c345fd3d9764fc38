#include "blobs/noise/noise_map.hpp"

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "blobs/noise/noise_map_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace floats;
using spots::kNoiseCell;

// Sums go down the columns and then across, as in kernels/noise.cl.
float measure_cell(const float* corner, Index pitch, float& largest) {
  HWY_ALIGN float sizes[kNoiseCell][kNoiseCell];
  HWY_ALIGN float sums[kNoiseCell];
  HWY_ALIGN float counts[kNoiseCell];
  Floats most = all(0);
  for (Index x = 0; x < kNoiseCell; x += kLanes) {
    const auto along = [&](Index y) HWY_ATTR {
      const float* at = corner + y * pitch + x;
      return (load(at) + load(at + 2)) - (load(at + 1) + load(at + 1));
    };
    Floats above = along(0);
    Floats own = along(1);
    Floats sum = all(0);
    Floats count = all(0);
    for (Index y = 0; y < kNoiseCell; ++y) {
      const Floats below = along(y + 2);
      // The cell below, if these rows lie where the image does.
      if (x == 0) __builtin_prefetch(corner + (y + 2 + kNoiseCell) * pitch, 0, 2);
      const Floats size = hn::Abs((above + below) - (own + own));
      const auto counted =
          hn::And(hn::Lt(size, all(INFINITY)), hn::Gt(size + hn::Abs(own), all(0)));
      hn::Store(hn::IfThenElseZero(counted, size), kFloats, &sizes[y][x]);
      sum = sum + hn::IfThenElseZero(counted, size);
      most = hn::Max(most, hn::IfThenElseZero(counted, size));
      count = count + hn::IfThenElseZero(counted, all(1));
      above = own;
      own = below;
    }
    hn::Store(sum, kFloats, sums + x);
    hn::Store(count, kFloats, counts + x);
  }
  largest = hn::GetLane(hn::MaxOfLanes(kFloats, most)) / 6;
  const float count = std::accumulate(counts, counts + kNoiseCell, 0.0F);
  if (count < spots::kLeastNoisePixels) return NAN;
  const auto mean = [&] { return std::accumulate(sums, sums + kNoiseCell, 0.0F) / count; };
  for (int round = 0; round < 2; ++round) {
    const Floats cut = all(spots::kNoiseCut * mean());
    for (Index x = 0; x < kNoiseCell; x += kLanes) {
      Floats sum = all(0);
      for (const auto& row : sizes) sum = sum + hn::Min(hn::Load(kFloats, row + x), cut);
      hn::Store(sum, kFloats, sums + x);
    }
  }
  return mean() / 6;
}

void measure_cell_row(View<const float> rows, float* means, std::span<float> largest) {
  for (Index i = 0; i < std::ssize(largest); ++i) {
    const Index left = std::min(i * kNoiseCell, rows.width - 2 - kNoiseCell);
    means[i] = measure_cell(rows.data + left, rows.stride, largest[i]);
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(measure_cell_row);

void spots::measure_noise_cells(View<const float> rows, float* means, std::span<float> largest) {
  HWY_DYNAMIC_DISPATCH(measure_cell_row)(rows, means, largest);
}

}  // namespace etendue
#endif
