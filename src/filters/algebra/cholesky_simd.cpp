#include "filters/algebra/cholesky_simd.hpp"

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filters/algebra/cholesky_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE {
namespace {

using filters::SymmetricSystem;

constexpr Wide<double> kDoubles;
constexpr Index kRowsInVector = hn::MaxLanes(kDoubles);
constexpr Index kStep = SymmetricSystem::kStep;

// So many columns of three vectors of rows fill the registers.
constexpr int kPanel = kRowsInVector == 8 ? 8 : 4;

// Takes what the finished columns contribute off the panel that starts at column `first`.
template <int kVectors>
HWY_NOINLINE void update_panel(SymmetricSystem& system, Index row, Index first) {
  double* rows[kVectors];
  for (int v = 0; v < kVectors; ++v) rows[v] = &system.at(row + v * kRowsInVector, 0);
  const double* pivots = &system.at(first, 0);
  hn::Vec<Wide<double>> sums[kVectors * kPanel];
#pragma GCC unroll 24
  for (int n = 0; n < kVectors * kPanel; ++n)
    sums[n] = hn::LoadU(kDoubles, rows[n % kVectors] + (first + n / kVectors) * kStep);
  for (Index k = 0; k < first * kStep; k += kStep) {
#pragma GCC unroll 24
    for (int n = 0; n < kVectors * kPanel; ++n) {
      sums[n] = hn::NegMulAdd(hn::LoadU(kDoubles, rows[n % kVectors] + k),
                              hn::Set(kDoubles, pivots[k + n / kVectors]), sums[n]);
    }
  }
#pragma GCC unroll 24
  for (int n = 0; n < kVectors * kPanel; ++n)
    hn::StoreU(sums[n], kDoubles, rows[n % kVectors] + (first + n / kVectors) * kStep);
}

// The panel's own triangle, and one over its diagonal. Columns past the last stay zero.
struct Pivots {
  double lower[kPanel][kPanel] = {};
  double inverses[kPanel] = {};
};

bool find_pivots(const SymmetricSystem& system, Index first, Pivots& pivots) {
  for (Index i = 0; i < std::min<Index>(kPanel, system.size() - first); ++i) {
    const double* row = &system.at(first + i, first);
    for (Index j = 0; j <= i; ++j) {
      double value = row[j * kStep];
      for (Index k = 0; k < j; ++k) value -= pivots.lower[i][k] * pivots.lower[j][k];
      if (j == i) {
        if (!(value > 0)) return false;
        pivots.inverses[i] = 1 / std::sqrt(value);
      }
      pivots.lower[i][j] = value * pivots.inverses[j];
    }
  }
  return true;
}

HWY_INLINE void divide_panel(const Pivots& pivots, double* rows) {
  hn::Vec<Wide<double>> done[kPanel];
#pragma GCC unroll 8
  for (int j = 0; j < kPanel; ++j) {
    auto value = hn::LoadU(kDoubles, rows + j * kStep);
#pragma GCC unroll 8
    for (int k = 0; k < j; ++k)
      value = hn::NegMulAdd(done[k], hn::Set(kDoubles, pivots.lower[j][k]), value);
    done[j] = hn::Mul(value, hn::Set(kDoubles, pivots.inverses[j]));
    hn::StoreU(done[j], kDoubles, rows + j * kStep);
  }
}

bool factorise_system(SymmetricSystem& system) {
  for (Index first = 0; first < system.size(); first += kPanel) {
    Index row = first;
    for (; row + 2 * kRowsInVector < system.rows(); row += 3 * kRowsInVector)
      update_panel<3>(system, row, first);
    for (; row < system.rows(); row += kRowsInVector) update_panel<1>(system, row, first);
    Pivots pivots;
    if (!find_pivots(system, first, pivots)) return false;
    for (row = first; row < system.rows(); row += kRowsInVector)
      divide_panel(pivots, &system.at(row, first));
  }
  return true;
}

// From the last block of rows to the first. What the solved rows take off each unknown is kept
// for each lane apart until that unknown's turn.
void substitute_back(const SymmetricSystem& system, Index count, double* solution) {
  std::vector<double> taken(count * kStep);
  for (Index first = round_up(count, kStep) - kStep; first >= 0; first -= kStep) {
    const double* block = &system.at(first, 0);
    const Index end = std::min(first + kStep, count);
    for (Index j = end - 1; j >= first; --j) {
      const double* column = block + j * kStep;
      double value = system.at(system.size(), j) -
                     std::accumulate(&taken[j * kStep], &taken[j * kStep] + kStep, 0.0);
      for (Index i = j + 1; i < end; ++i) value -= column[i - first] * solution[i];
      solution[j] = value / column[j - first];
    }
    for (Index lane = 0; lane < kStep; lane += kRowsInVector) {
      const auto solved = hn::LoadU(kDoubles, solution + first + lane);
      for (Index k = lane; k < first * kStep; k += kStep) {
        hn::StoreU(
            hn::MulAdd(hn::LoadU(kDoubles, block + k), solved, hn::LoadU(kDoubles, &taken[k])),
            kDoubles, &taken[k]);
      }
    }
  }
}

}  // namespace
}  // namespace etendue::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue {

HWY_EXPORT(factorise_system);
HWY_EXPORT(substitute_back);

filters::SymmetricSystem::SymmetricSystem(Index size, Index sides)
    : size_(size), rows_(size + sides), values_(place_of(round_up(rows_, kStep), 0), 1) {
  std::fill_n(values_.data(), values_.size(), 0.0);
}

bool filters::SymmetricSystem::factorise() {
  return HWY_DYNAMIC_DISPATCH(factorise_system)(*this);
}

std::vector<double> filters::SymmetricSystem::solve(Index count) const {
  std::vector<double> solution(round_up(count, kStep));
  HWY_DYNAMIC_DISPATCH(substitute_back)(*this, count, solution.data());
  solution.resize(count);
  return solution;
}

}  // namespace etendue
#endif
