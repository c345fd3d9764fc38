#include "neutron/dose.hpp"

#include <fmt/format.h>

#include <cmath>

#include "neutron/calibration/held_maps.hpp"
#include "neutron/rows_simd.hpp"

namespace etendue::neutron {
namespace {

constexpr double kLitSigmas = 4;  // A lower dose may be the noise of a closed shutter.

// Two halves of the rectangle are unlike if they differ by both of these.
constexpr double kShadedShare = 0.04;
constexpr double kShadedSigmas = 6;
constexpr Index kLeastRowsToCompare = 8;

// The noise of one of these ratios, from the steps between them: a shadow makes few.
double noise_of_rows(const std::vector<double>& ratios) {
  double squares = 0;
  double count = 0;
  for (std::size_t i = 1; i < ratios.size(); ++i) {
    const double step = ratios[i] - ratios[i - 1];
    if (!std::isfinite(step)) continue;
    squares += step * step;
    count += 1;
  }
  return std::sqrt(squares / (2 * count));
}

}  // namespace

void Rectangle::require_inside(const Shape& frame, std::string_view name) const {
  if (left + width <= frame.width && rows.end() <= frame.height) return;
  throw ArgumentError(
      fmt::format("{}, which is x,y,width,height, runs outside the frame of {} pixels", name,
                  describe(Shape{frame.width, frame.height})));
}

double mean_in(const Rectangle& area, const Source& source, Index frame) {
  RowReader reader(source, PixelType::float32);
  double sum = 0;
  double count = 0;
  for_each_piece_in_turn(source.shape(), area.rows, [&](Rows piece) {
    const auto rows = reader.read(frame, piece).as<const float>();
    for (Index y = 0; y < rows.height; ++y) {
      const auto sums = sum_row(rows.row(y) + area.left, area.width);
      sum += sums[0];
      count += sums[1];
    }
  });
  return sum / count;
}

Dose dose_of(std::span<const DoseRow> rows) {
  std::array<BeamSums, 2> sides{};  // Left and right.
  std::array<BeamSums, 2> ends{};   // Top and bottom.
  std::vector<double> across;
  std::vector<double> down;
  for (std::size_t y = 0; y < rows.size(); ++y) {
    const auto& [left, right] = rows[y];
    sides = {sides[0] + left, sides[1] + right};
    BeamSums& end = ends.at(2 * y / rows.size());
    end = end + left + right;
    across.push_back(left.ratio() - right.ratio());
    down.push_back((left + right).ratio());
  }
  const BeamSums whole = sides[0] + sides[1];
  const double root = std::sqrt(static_cast<double>(rows.size()));
  if (!(whole.sample > 0) || whole.ratio() < kLitSigmas * noise_of_rows(down) / root)
    return {std::nan("")};
  Dose dose{whole.ratio()};
  if (std::ssize(rows) < kLeastRowsToCompare) return dose;
  const auto compare = [&](const std::array<BeamSums, 2>& halves, double noise) {
    const double gap = std::abs(halves[0].ratio() - halves[1].ratio());
    const double error = noise / root;
    if (!(gap > kShadedShare * whole.ratio() && gap > kShadedSigmas * error)) return;
    dose = {std::max({dose.ratio, halves[0].ratio(), halves[1].ratio()}), true};
  };
  compare(sides, noise_of_rows(across));
  compare(ends, 2 * noise_of_rows(down));
  return dose;
}

}  // namespace etendue::neutron
