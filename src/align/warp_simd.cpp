#include <cmath>

#include "align/warp.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "align/warp_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace alignment;

// `corner` is the first of 8 x 8 pixels.
HWY_INLINE float lanczos_sum(const float* corner, Index stride, const float* across,
                             const float* down) {
  const hn::CappedTag<float, kTaps> d;
  auto total = hn::Zero(d);
  for (std::size_t x = 0; x < kTaps; x += hn::Lanes(d)) {
    auto column = hn::Zero(d);
    for (int y = 0; y < kTaps; ++y) {
      column = hn::MulAdd(hn::LoadU(d, corner + y * stride + x), hn::Set(d, down[y]), column);
    }
    total = hn::MulAdd(column, hn::LoadU(d, across + x), total);
  }
  return hn::GetLane(hn::SumOfLanes(d, total));
}

template <Resampling kKind>
void resample_row(const Cell* cells, float j, View<const float> reference, View<float> row) {
  constexpr int kBefore = kKind == Resampling::flux ? 3 : 0;
  const float* weights = lanczos_weights().data();
  for (Index column = 0; column < row.width; ++column) {
    const Cell& cell = cells[column / kCell];
    const auto i = static_cast<float>(column % kCell);
    const float x = cell.x + j * cell.x_per_j + i * (cell.x_per_i + j * cell.x_per_ij);
    const float y = cell.y + j * cell.y_per_j + i * (cell.y_per_i + j * cell.y_per_ij);
    const Index left = cell.origin_x + static_cast<Index>(std::floor(x)) - kBefore;
    const Index top = cell.origin_y + static_cast<Index>(std::floor(y)) - kBefore;
    const float u = x - std::floor(x);
    const float v = y - std::floor(y);
    float value = std::nanf("");
    if (left >= 0 && top >= 0 && left + 2 * kBefore + 1 < reference.width &&
        top + 2 * kBefore + 1 < reference.height) {
      const float* corner = reference.row(top) + left;
      if constexpr (kKind == Resampling::flux) {
        value = lanczos_sum(corner, reference.stride,
                            weights + kTaps * ((static_cast<int>(u * (2 * kPhases)) + 1) / 2),
                            weights + kTaps * ((static_cast<int>(v * (2 * kPhases)) + 1) / 2));
      } else {
        const float* below = corner + reference.stride;
        value = (1 - v) * ((1 - u) * corner[0] + u * corner[1]) +
                v * ((1 - u) * below[0] + u * below[1]);
      }
    }
    row.data[column] = value * cell.gain;
  }
}

void resample_some(const Warp& warp, View<const float> reference, Resampling kind, Rows rows,
                   View<float> result) {
  for (Index y = rows.first; y < rows.end(); ++y) {
    const auto resample = kind == Resampling::flux ? resample_row<Resampling::flux>
                                                   : resample_row<Resampling::variance>;
    resample(&warp.cells[y / kCell * warp.columns], static_cast<float>(y % kCell), reference,
             result.rows(y, 1));
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(resample_some);

void alignment::resample_rows(const Warp& warp, View<const float> reference, Resampling kind,
                              Rows rows, View<float> result) {
  HWY_DYNAMIC_DISPATCH(resample_some)(warp, reference, kind, rows, result);
}

}  // namespace etendue
#endif
