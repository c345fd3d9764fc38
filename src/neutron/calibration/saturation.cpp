#include "neutron/calibration/saturation.hpp"

#include <cmath>

#include "neutron/calibration/held_maps.hpp"
#include "neutron/rows_simd.hpp"

namespace etendue::neutron {
namespace {

// The two largest values, and how many pixels have each.
struct TopValues {
  void add(float value, Index count) {
    if (value > values[0]) {
      values = {value, values[0]};
      counts = {count, counts[0]};
    } else if (value == values[0]) {
      counts[0] += count;
    } else if (value > values[1]) {
      values[1] = value;
      counts[1] = count;
    } else if (value == values[1]) {
      counts[1] += count;
    }
  }

  std::array<float, 2> values{-HUGE_VALF, -HUGE_VALF};
  std::array<Index, 2> counts{};
  double sum = 0;
};

}  // namespace

bool is_full_scale(double value) {
  for (const int bits : {8, 10, 12, 14, 16, 20, 24, 32}) {
    for (const int shift : {0, 2, 4, 6}) {
      const double top = std::ldexp(1.0, bits) - std::ldexp(1.0, shift);
      if (value == static_cast<float>(top) && (shift == 0 || bits == 16)) return true;
    }
  }
  return false;
}

double declared_ceiling(PixelType type, const Scan& scan) {
  const double largest = with_pixel_type(type, []<class T>(T) {
    return std::is_integral_v<T> ? static_cast<double>(std::numeric_limits<T>::max()) : HUGE_VAL;
  });
  return std::min(largest, scan.saturation.value_or(HUGE_VAL));
}

Summit find_summit(const Job& job, const Source& stack) {
  constexpr Index kLeastPile = 8;
  constexpr Index kPileFactor = 4;  // Over the count at the next value.
  constexpr float kNearlyAsHigh = 0.99F;
  const Shape shape = stack.shape();
  std::vector<TopValues> tops(shape.frames);
  job.parallel_for(shape.frames, [&](Index frame, int /*worker*/) {
    RowReader reader(stack, PixelType::float32);
    TopValues found;
    for_each_piece_in_turn(shape, {0, shape.height}, [&](Rows piece) {
      const auto rows = reader.read(frame, piece).as<const float>();
      for (Index y = 0; y < rows.height; ++y) {
        found.sum += sum_row(rows.row(y), rows.width)[0];
        for (const float value : std::span(rows.row(y), rows.width)) {
          if (value >= found.values[1] && value < HUGE_VALF) found.add(value, 1);
        }
      }
    });
    tops[frame] = found;
  });
  TopValues all;
  for (const TopValues& each : tops) {
    for (const int i : {0, 1}) all.add(each.values.at(i), each.counts.at(i));
  }
  const bool piled = all.counts[0] >= kLeastPile && all.counts[0] > kPileFactor * all.counts[1];
  // A picture without noise has a plateau too, but no values that creep up to it from frame to
  // frame.
  const bool noisy = std::ranges::count(tops, tops[0].sum, &TopValues::sum) < shape.frames &&
                     all.values[1] > kNearlyAsHigh * all.values[0];
  return {all.values[0], piled && (noisy || is_full_scale(all.values[0]))};
}

}  // namespace etendue::neutron
