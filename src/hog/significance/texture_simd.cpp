#include "hog/significance/texture_simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hog/significance/texture_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using namespace gradients;
using namespace floats;

// The mixed products are what (cos + sin) (cos + sin) has beyond the other two.
template <int kLags>
HWY_INLINE void sum_some_lags(const OrientationPlanes& planes, Rows columns, Rows rows, Index step,
                              const Lag* lags, LagSums* totals) {
  const auto last = hn::FirstN(kFloats, static_cast<std::size_t>(columns.count % kLanes));
  Floats sums[kLags][4];
  for (auto& each : sums) each[0] = each[1] = each[2] = each[3] = all(0);
  for (Index y = rows.first; y < rows.end(); y += step) {
    Index offsets[kLags];
    for (int i = 0; i < kLags; ++i) {
      offsets[i] = std::min(lags[i].y, planes[0].height - 1 - y) * planes[0].stride + lags[i].x;
    }
    const float* cos = planes[0].row(y);
    const float* sin = planes[1].row(y);
    const float* w = planes[2].row(y);
    const auto add = [&](Index x, const auto& own) HWY_ATTR {
      const Floats cos_here = own(load(cos + x));
      const Floats sin_here = own(load(sin + x));
      const Floats w_here = own(load(w + x));
#pragma GCC unroll 4
      for (int i = 0; i < kLags; ++i) {
        const Floats cos_there = load(cos + x + offsets[i]);
        const Floats sin_there = load(sin + x + offsets[i]);
        sums[i][0] = hn::MulAdd(cos_here, cos_there, sums[i][0]);
        sums[i][1] = hn::MulAdd(sin_here, sin_there, sums[i][1]);
        sums[i][2] = hn::MulAdd(cos_here + sin_here, cos_there + sin_there, sums[i][2]);
        sums[i][3] = hn::MulAdd(w_here, load(w + x + offsets[i]), sums[i][3]);
      }
    };
    Index x = columns.first;
    for (; x + kLanes <= columns.end(); x += kLanes)
      add(x, [](Floats each) HWY_ATTR { return each; });
    if (x < columns.end())
      add(x, [&](Floats each) HWY_ATTR { return hn::IfThenElseZero(last, each); });
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLags; ++i) {
    sums[i][2] -= sums[i][0] + sums[i][1];
    store_totals(kFloats, sums[i], false, totals[i].data(), 4);
  }
}

void sum_lag_products(const OrientationPlanes& planes, Rows columns, Rows rows, Index step,
                      std::span<const Lag> lags, LagSums* sums) {
  constexpr int kAtOnce = kLanes > 8 ? 4 : 2;  // AVX-512 has 32 registers.
  std::size_t i = 0;
  for (; i + kAtOnce <= lags.size(); i += kAtOnce) {
    sum_some_lags<kAtOnce>(planes, columns, rows, step, &lags[i], sums + i);
  }
  for (; i < lags.size(); ++i) sum_some_lags<1>(planes, columns, rows, step, &lags[i], sums + i);
}

double sum_ring_products(std::span<const RingPair> pairs, const Pairing& pairing) {
  constexpr hn::CappedTag<float, kRingLags> kLags;
  const auto set = [kLags](float value) HWY_ATTR { return hn::Set(kLags, value); };
  auto sum = set(0);
  for (const auto& [a, b, share] : pairs) {
    for (std::size_t i = 0; i < kRingLags; i += hn::Lanes(kLags)) {
      const auto at = [&](const Ring::Lags& lags) HWY_ATTR { return hn::LoadU(kLags, &lags[i]); };
      const auto term = [&](const Ring::Lags& of_a, const Ring::Lags& of_b, std::size_t k)
                            HWY_ATTR {
                              return hn::MulAdd(at(of_a), at(of_b) + set(pairing.mean_b[k]),
                                                at(of_b) * set(pairing.mean_a[k]));
                            };
      const auto unrelated = at(a->overlap) * at(b->overlap);
      const auto overlap = hn::MulAdd(
          set(pairing.nested), hn::Min(at(a->overlap), at(b->overlap)) - unrelated, unrelated);
      const auto product =
          term(a->cos, b->cos, 0) + term(a->sin, b->sin, 1) + term(a->mixed, b->mixed, 2);
      sum = hn::MulAdd(product, overlap * set(share), sum);
    }
  }
  return hn::GetLane(hn::SumOfLanes(kLags, sum));
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(sum_lag_products);
HWY_EXPORT(sum_ring_products);

void gradients::sum_at_lags(const OrientationPlanes& planes, Rows columns, Rows rows, Index step,
                            std::span<const Lag> lags, LagSums* sums) {
  HWY_DYNAMIC_DISPATCH(sum_lag_products)(planes, columns, rows, step, lags, sums);
}

double gradients::multiply_rings(std::span<const RingPair> pairs, const Pairing& pairing) {
  return HWY_DYNAMIC_DISPATCH(sum_ring_products)(pairs, pairing);
}

}  // namespace etendue
#endif
