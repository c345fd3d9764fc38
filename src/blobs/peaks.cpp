#include "blobs/peaks.hpp"

#include <algorithm>
#include <cmath>

namespace etendue::spots {
namespace {

float masked_at(const float* pixel, Index pitch) {
  const auto along = [](const float* at) { return (at[-1] + at[1]) - 2 * at[0]; };
  return ((along(pixel - pitch) + along(pixel + pitch)) - 2 * along(pixel)) / 6;
}

}  // namespace

bool complete_peak(const PeakRule& rule, float noise, const Surroundings& about, Peak& peak) {
  const Index at = peak.y * about.stride + peak.x;
  const auto near = [&](const float* plane, int i) {
    return peak.sign * plane[at + (i / 3 - 1) * about.stride + i % 3 - 1];
  };
  const auto& [finer, own, coarser] = about.planes;
  const float value = near(own[1], 4);
  if (!(value > rule.levels[1].at(noise))) return false;
  for (const int scale : {0, 2, 1}) {
    const float bar = std::max(value, rule.levels[scale].at(noise));
    for (const float* plane : about.planes[scale]) {
      for (int i = 0; plane && plane != own[1] && i < 9; ++i) {
        if (scale == 1 ? !(near(plane, i) <= value) : near(plane, i) > bar) return false;
      }
    }
  }
  for (int i = 0; i < 9; ++i) peak.box[i] = near(own[1], i);
  peak.finer = finer[1] ? near(finer[1], 4) : NAN;
  peak.coarser = coarser[1] ? near(coarser[1], 4) : NAN;
  peak.before = own[0] ? near(own[0], 4) : value;
  peak.after = own[2] ? near(own[2], 4) : value;
  return true;
}

Form measure_form(const Scale& scale, const std::function<const float*(Index)>& pixel_in,
                  Index pitch) {
  // For the members of `Form`, which of `Scale::derivatives` along x, y and z.
  constexpr std::array<std::array<int, 3>, 13> kOrders = {{{2, 0, 0},
                                                           {0, 2, 0},
                                                           {0, 0, 2},
                                                           {1, 1, 0},
                                                           {1, 0, 1},
                                                           {0, 1, 1},
                                                           {1, 0, 0},
                                                           {0, 1, 0},
                                                           {3, 0, 0},
                                                           {4, 0, 0},
                                                           {0, 3, 0},
                                                           {0, 4, 0},
                                                           {5, 5, 2}}};
  constexpr Index kTables = 6;
  const Index radius = scale.filter.radius;
  const Index side = 2 * radius + 1;
  const Index planes = 2 * scale.radius_z() + 1;
  const auto& [along_x, along_y, along_z] = scale.derivatives;
  thread_local std::vector<float> sums;
  std::array<double, kOrders.size()> totals = {};
  for (Index z = 0; z < planes; ++z) {
    const float* corner = pixel_in(z - scale.radius_z()) - radius * pitch - radius;
    sums.assign(kTables * side, 0);
    for (Index table = 0; table < kTables; ++table) {
      float* sum = &sums[table * side];
      for (Index y = 0; y < side; ++y) {
        const float* row = corner + y * pitch;
        const float weight = along_y[table * side + y];
        for (Index x = 0; weight != 0 && x < side; ++x) sum[x] += weight * row[x];
      }
    }
    std::array<double, kOrders.size()> own = {};
    for (Index x = 0; x < side; ++x) {
      for (std::size_t i = 0; i < kOrders.size(); ++i) {
        own[i] += double{sums[kOrders[i][1] * side + x]} * along_x[kOrders[i][0] * side + x];
      }
    }
    for (std::size_t i = 0; i < kOrders.size(); ++i) {
      totals[i] += own[i] * along_z[kOrders[i][2] * planes + z];
    }
  }
  const float* pixel = pixel_in(0);
  double roughness = 0;
  double grain = 0;
  for (Index y = -Form::kRoughRadius; y <= Form::kRoughRadius; ++y) {
    for (Index x = -Form::kRoughRadius; x <= Form::kRoughRadius; ++x) {
      const double masked = masked_at(pixel + y * pitch + x, pitch);
      const bool is_own = std::max(std::abs(x), std::abs(y)) <= Form::kOwnRadius;
      (is_own ? grain : roughness) += masked * masked;
    }
  }
  const auto total = [&](int i) { return static_cast<float>(totals[i]); };
  return {total(0),
          total(1),
          total(2),
          total(3),
          total(4),
          total(5),
          total(6),
          total(7),
          total(8),
          total(9),
          total(10),
          total(11),
          total(12),
          masked_at(pixel, pitch),
          static_cast<float>(std::sqrt(roughness / Form::kRoughPixels)),
          static_cast<float>(std::sqrt(grain) / Form::kOwnSide)};
}

}  // namespace etendue::spots
