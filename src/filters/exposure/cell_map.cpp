#include "filters/exposure/cell_map.hpp"

#include <array>
#include <cmath>

namespace etendue::filters {
namespace {

// Those rows with `border` cells more on each side, the map's edge repeated and its NaN replaced.
Image<float> padded_cells(const CellMap& map, Rows rows, Index border) {
  Image<float> padded(map.columns + 2 * border, rows.count + 2 * border);
  std::vector<float> line(map.columns + 2);
  const auto row_at = [&](Index y) {
    return &map.values[std::clamp<Index>(y, 0, map.rows - 1) * map.columns];
  };
  for (Index y = 0; y < padded.height(); ++y) {
    const Index row = std::clamp<Index>(rows.first + y - border, 0, map.rows - 1);
    float* to = padded.row(y) + border;
    std::copy_n(row_at(row), map.columns, to);
    std::copy_n(to, map.columns, &line[1]);
    line.front() = line.back() = NAN;
    const auto fill_from = [&](const float* others) {
      std::transform(to, to + map.columns, others, to,
                     [](float own, float other) { return std::isnan(own) ? other : own; });
    };
    for (const float* others : {row_at(row - 1), row_at(row + 1)}) fill_from(others);
    for (const float* others : {&line[0], &line[2]}) fill_from(others);
    std::transform(to, to + map.columns, to, [](float own) { return std::isnan(own) ? 0 : own; });
    std::fill_n(to - border, border, to[0]);
    std::fill_n(to + map.columns, border, to[map.columns - 1]);
  }
  return padded;
}

// Calls `work(around, to)` for each row of a new map. `around` is that row of `map`, padded.
template <class Work>
CellMap filtered_cells(const Job& job, const CellMap& map, Index border, const Work& work) {
  CellMap result = map;
  for_cell_rows(job, map, [&](Rows rows) {
    const Image<float> padded = padded_cells(map, rows, border);
    for (Index y = 0; y < rows.count; ++y)
      work(padded.view().rows(y, 2 * border + 1), &result.values[(rows.first + y) * map.columns]);
  });
  return result;
}

float lower_of(float a, float b) {
  return a < b ? a : b;
}

float upper_of(float a, float b) {
  return a > b ? a : b;
}

float middle_of(float a, float b, float c) {
  return upper_of(lower_of(a, b), lower_of(upper_of(a, b), c));
}

}  // namespace

float CellMap::between(Index x, Index y) const {
  float value = 0;
  add_between(x, y, 1, {&value, 1});
  return value;
}

void CellMap::add_between(Index x, Index y, float factor, std::span<float> pixels) const {
  // The cell whose centre is the last before a pixel, and the pixel's place from that centre.
  const auto before = [](Index pixel) { return std::max<Index>(pixel + kSide / 2, 0) / kSide - 1; };
  const auto share = [](Index pixel, Index of) {
    const Index centre = of * kSide + kSide / 2;
    return (static_cast<float>(pixel - centre) + 0.5F) / kSide;
  };
  const Index row = before(y);
  const float v = share(y, row);
  const auto down = [&](Index column) {
    return factor * (cell(column, row) + v * (cell(column, row + 1) - cell(column, row)));
  };
  for (Index first = 0; first < std::ssize(pixels);) {
    const Index column = before(x + first);
    const Index end = std::min((column + 1) * kSide + kSide / 2 - x, std::ssize(pixels));
    const float left = down(column);
    const float rise = down(column + 1) - left;
    const float start = left + share(x + first, column) * rise;
    for (int i = 0; (left != 0 || rise != 0) && i < end - first; ++i)
      pixels[first + i] += start + static_cast<float>(i) * (rise / kSide);
    first = end;
  }
}

void for_cell_rows(const Job& job, const CellMap& map, const std::function<void(Rows)>& work) {
  constexpr Index kRowsAtOnce = 16;
  job.parallel_for(ceil_div(map.rows, kRowsAtOnce), [&](Index part, int) {
    work(Rows{part * kRowsAtOnce, kRowsAtOnce}.grown(0, map.rows));
  });
}

CellMap median_filtered(const Job& job, const CellMap& map) {
  return filtered_cells(job, map, 1, [](View<const float> around, float* to) {
    const Index width = around.width;
    std::vector<float> sorted(3 * width);
    float* low = sorted.data();
    float* middle = low + width;
    float* high = middle + width;
    const float* a = around.row(0);
    const float* b = around.row(1);
    const float* c = around.row(2);
    for (Index x = 0; x < width; ++x) low[x] = lower_of(lower_of(a[x], b[x]), c[x]);
    for (Index x = 0; x < width; ++x) middle[x] = middle_of(a[x], b[x], c[x]);
    for (Index x = 0; x < width; ++x) high[x] = upper_of(upper_of(a[x], b[x]), c[x]);
    for (Index x = 0; x < width - 2; ++x) {
      to[x] = middle_of(upper_of(upper_of(low[x], low[x + 1]), low[x + 2]),
                        middle_of(middle[x], middle[x + 1], middle[x + 2]),
                        lower_of(lower_of(high[x], high[x + 1]), high[x + 2]));
    }
  });
}

// Each median is averaged with those nearby that are like it, and then drawn to 0 if it is slight.
// Every step is continuous, so rounding cannot tip a cell one way or the other.
CellMap significant_part(const Job& job, const CellMap& map, double scatter, double least) {
  constexpr Index kReach = 3;
  constexpr double kAlike = 2.2;        // Scatters: five times that of a median.
  constexpr double kSignificant = 0.7;  // Scatters: four times that of the average.
  const auto per_step = static_cast<float>(1 / (kAlike * scatter));
  const auto per_threshold = static_cast<float>(1 / std::max(kSignificant * scatter, least));
  return filtered_cells(
      job, median_filtered(job, map), kReach, [&](View<const float> around, float* to) {
        const Index width = map.columns;
        std::vector<float> totals(2 * width);
        float* __restrict sums = totals.data();
        float* __restrict weights = sums + width;
        const float* own = around.row(kReach) + kReach;
        for (Index v = 0; v <= 2 * kReach; ++v) {
          for (Index u = 0; u <= 2 * kReach; ++u) {
            const float* other = around.row(v) + u;
            for (Index x = 0; x < width; ++x) {
              const float step = (other[x] - own[x]) * per_step;
              const float nearness = 1 - step * step;
              const float weight = nearness + std::abs(nearness);
              sums[x] += weight * other[x];
              weights[x] += weight;
            }
          }
        }
        for (Index x = 0; x < width; ++x) {
          const float mean = sums[x] / weights[x];
          to[x] = mean * std::clamp(2 * (std::abs(mean) * per_threshold - 1), 0.0F, 1.0F);
        }
      });
}

bool is_all_zero(const CellMap& map) {
  return std::ranges::all_of(map.values, [](float value) { return value == 0; });
}

}  // namespace etendue::filters
