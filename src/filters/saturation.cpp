#include "filters/saturation.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "core/rows.hpp"

namespace etendue::filters {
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

  // Few pieces of a frame have any so high, which vector units quickly see.
  void add(std::span<const float> piece) {
    std::uint32_t bits = 0;
    int high = 0;
    for (const float value : piece) {
      bits += std::bit_cast<std::uint32_t>(value);
      high += value >= values[1] ? 1 : 0;
    }
    fingerprint += bits;
    if (high == 0) return;
    for (const float value : piece) {
      if (value >= values[1] && value < HUGE_VALF) add(value, 1);
    }
  }

  std::array<float, 2> values{-HUGE_VALF, -HUGE_VALF};
  std::array<Index, 2> counts{};
  std::uint32_t fingerprint = 0;  // Frames that are copies have the same.
};

TopValues top_values_of(const Source& stack, Index frame) {
  constexpr Index kPixelsAtOnce = 1 << 15;
  constexpr Index kPixelsInPiece = 512;
  const Shape shape = stack.shape();
  const Index step = std::max<Index>(kPixelsAtOnce / shape.width, 1);
  RowReader reader(stack, PixelType::float32);
  TopValues found;
  for (Index first = 0; first < shape.height; first += step) {
    const auto rows =
        reader.read(frame, Rows{first, step}.grown(0, shape.height)).as<const float>();
    for (Index y = 0; y < rows.height; ++y) {
      for (Index x = 0; x < rows.width; x += kPixelsInPiece)
        found.add({rows.row(y) + x, rows.row(y) + std::min(x + kPixelsInPiece, rows.width)});
    }
  }
  return found;
}

}  // namespace

bool is_full_scale(double value) {
  const auto is_top_of = [value](int bits, int shift) {
    return value == static_cast<float>(std::ldexp(1.0, bits) - std::ldexp(1.0, shift));
  };
  return std::ranges::any_of(std::array{8, 10, 12, 14, 15, 16, 20, 24, 32},
                             [&](int bits) { return is_top_of(bits, 0); }) ||
         std::ranges::any_of(std::array{2, 4, 6}, [&](int shift) { return is_top_of(16, shift); });
}

Summit find_summit(const Job& job, const Source& stack) {
  constexpr Index kLeastPile = 8;
  constexpr Index kPileFactor = 4;  // Over the count at the next value.
  constexpr float kNearlyAsHigh = 0.99F;
  const Shape shape = stack.shape();
  std::vector<TopValues> tops(shape.frames);
  job.parallel_for(shape.frames,
                   [&](Index frame, int /*worker*/) { tops[frame] = top_values_of(stack, frame); });
  TopValues all;
  for (const TopValues& each : tops) {
    for (const int i : {0, 1}) all.add(each.values.at(i), each.counts.at(i));
  }
  const bool piled = all.counts[0] >= kLeastPile && all.counts[0] > kPileFactor * all.counts[1];
  // A picture without noise has a plateau too, but no values that creep up to it from frame to
  // frame.
  const bool noisy =
      std::ranges::count(tops, tops[0].fingerprint, &TopValues::fingerprint) < shape.frames &&
      all.values[1] > kNearlyAsHigh * all.values[0];
  return {all.values[0], piled && (noisy || is_full_scale(all.values[0]))};
}

}  // namespace etendue::filters
