#include <cmath>

#include "align/warp.hpp"
#include "filters/lanczos.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "align/warp_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace alignment;

constexpr int kTaps = filters::kLanczosTaps;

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

// `near` is the first of 2 x 2 pixels.
HWY_INLINE float bilinear(const float* near, Index stride, float u, float v) {
  return (1 - v) * ((1 - u) * near[0] + u * near[1]) +
         v * ((1 - u) * near[stride] + u * near[stride + 1]);
}

// For a sum that is NaN or high. Missing pixels, if none is of the nearest four, are taken to be
// as those are.
HWY_NOINLINE float mended(float sum, const float* corner, Index stride, float u, float v,
                          float gain, Saturation saturation) {
  const float* near = corner + 3 * stride + 3;
  const float stand_in = bilinear(near, stride, u, v);
  if (!std::isfinite(stand_in)) return NAN;
  if (!std::isfinite(sum)) {
    float pixels[kTaps * kTaps];
    for (int i = 0; i < kTaps * kTaps; ++i) {
      const float pixel = corner[i / kTaps * stride + i % kTaps];
      pixels[i] = std::isfinite(pixel) ? pixel : stand_in;
    }
    const float* weights = filters::lanczos_weights().data();
    sum = lanczos_sum(pixels, kTaps, weights + filters::lanczos_row(u),
                      weights + filters::lanczos_row(v));
  }
  const float highest = std::max({near[0], near[1], near[stride], near[stride + 1]});
  return highest >= saturation.level ? std::max(sum * gain, saturation.result) : sum * gain;
}

// Where each pixel of one row of a cell lies in the reference, from the cell's origin.
struct Places {
  HWY_ALIGN std::int32_t x[kCell];
  HWY_ALIGN std::int32_t y[kCell];
  HWY_ALIGN float u[kCell];
  HWY_ALIGN float v[kCell];
};

HWY_INLINE void locate(float start, float step, std::int32_t* whole, float* fraction) {
  const Wide<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  for (std::size_t i = 0; i < kCell; i += hn::Lanes(d)) {
    const auto place =
        hn::Add(hn::Set(d, start), hn::Mul(hn::Iota(d, static_cast<float>(i)), hn::Set(d, step)));
    hn::Store(hn::ConvertTo(di, hn::Floor(place)), di, whole + i);
    hn::Store(hn::Sub(place, hn::Floor(place)), d, fraction + i);
  }
}

template <Resampling kKind>
void resample_cell(const WarpPass& pass, const Cell cell, View<const float> reference,
                   View<float> result) {
  constexpr int kBefore = kKind == Resampling::flux ? 3 : 0;
  const float* weights = filters::lanczos_weights().data();
  const Index columns = reference.width - 2 * kBefore - 1;
  const Index rows = reference.height - 2 * kBefore - 1;
  const Index origin_y = cell.origin_y - pass.rows.first;
  const Saturation saturation = pass.saturation;
  Places places;
  for (Index row = 0; row < result.height; ++row) {
    float* to = result.row(row);
    if (pass.first) std::fill_n(to, result.width, NAN);
    if (std::isnan(cell.gain)) continue;
    const auto j = static_cast<float>(row);
    locate(cell.x + j * cell.x_per_j, cell.x_per_i + j * cell.x_per_ij, places.x, places.u);
    locate(cell.y + j * cell.y_per_j, cell.y_per_i + j * cell.y_per_ij, places.y, places.v);
    for (Index i = 0; i < result.width; ++i) {
      const Index left = cell.origin_x + places.x[i] - kBefore;
      const Index top = origin_y + places.y[i] - kBefore;
      if (left < 0 || top < 0 || left >= columns || top >= rows) continue;
      const float* corner = reference.row(top) + left;
      const float u = places.u[i];
      const float v = places.v[i];
      if constexpr (kKind == Resampling::flux) {
        const float sum = lanczos_sum(corner, reference.stride, weights + filters::lanczos_row(u),
                                      weights + filters::lanczos_row(v));
        to[i] = std::abs(sum) < saturation.level / 4
                    ? sum * cell.gain
                    : mended(sum, corner, reference.stride, u, v, cell.gain, saturation);
      } else {
        to[i] = bilinear(corner, reference.stride, u, v) * cell.gain;
      }
    }
  }
}

void resample_band(const WarpPass& pass, const Cell* cells, View<const float> reference,
                   View<float> result) {
  const auto resample = pass.kind == Resampling::flux ? resample_cell<Resampling::flux>
                                                      : resample_cell<Resampling::variance>;
  for (Index x = 0; x < result.width; x += kCell) {
    resample(pass, cells[x / kCell], reference,
             result.columns(x, std::min<Index>(kCell, result.width - x)));
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(resample_band);

void alignment::resample_cells(const WarpPass& pass, const Cell* cells, View<const float> reference,
                               View<float> result) {
  HWY_DYNAMIC_DISPATCH(resample_band)(pass, cells, reference, result);
}

}  // namespace etendue
#endif
