#include "neutron/calibration/scatter.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "filters/algebra/cholesky_simd.hpp"
#include "filters/robust.hpp"
#include "neutron/calibration/held_maps.hpp"

namespace etendue::neutron {
namespace {

// A term's part that the earlier terms do not explain, as an RMS over the dots, where the frame
// runs from -1 to 1. Dots in two rows leave less, however untidy the rows.
constexpr double kLeastLeverage = 2e-3;

// Of the frame's mean. Dots that are brighter are not where the mask has them.
constexpr double kBrightestDots = 0.8;

constexpr Index kLeastPixelsPerMarked = 4;  // A mask that marks more is inverted, or no mask.

}  // namespace

Dots find_dots(const Source& mask) {
  const Shape shape = mask.shape();
  std::set<Index> marked;
  for_each_piece_in_turn(shape, {0, shape.height}, [&](Rows rows) {
    const Image<float> values = rows_as<float>(mask, 0, rows);
    for (Index i = 0; i < values.size(); ++i) {
      if (std::abs(values.data()[i]) > 0) marked.insert(marked.end(), rows.first * shape.width + i);
    }
    if (kLeastPixelsPerMarked * std::ssize(marked) > shape.width * shape.height) {
      throw DataError("the scatter mask must be zero everywhere but in the black bodies' cores");
    }
  });
  Dots dots;
  while (!marked.empty()) {
    std::vector<Index>& dot = dots.emplace_back(1, marked.extract(marked.begin()).value());
    for (std::size_t next = 0; next < dot.size(); ++next) {
      const Rows across = Rows{dot[next] % shape.width, 1}.grown(1, shape.width);
      const Rows down = Rows{dot[next] / shape.width, 1}.grown(1, shape.height);
      for (Index y = down.first; y < down.end(); ++y) {
        for (Index x = across.first; x < across.end(); ++x) {
          if (marked.erase(y * shape.width + x) > 0) dot.push_back(y * shape.width + x);
        }
      }
    }
    std::ranges::sort(dot);
  }
  return dots;
}

ScatterSurface::ScatterSurface(const Source& frame, const Dots& dots)
    : shape_{frame.shape().width, frame.shape().height} {
  filters::SymmetricSystem system(kTerms, 1);
  std::vector<double> medians;
  for (const std::vector<Index>& dot : dots) {
    const Index top = dot.front() / shape_.width;
    const Image<float> rows = rows_as<float>(frame, 0, {top, dot.back() / shape_.width - top + 1});
    std::vector<float> values;
    std::array<Index, 2> sums{};
    for (const Index pixel : dot) {
      values.push_back(rows.data()[pixel - top * shape_.width]);
      sums = {sums[0] + pixel % shape_.width, sums[1] + pixel / shape_.width};
    }
    const double value = filters::median(std::move(values));
    if (std::isnan(value)) continue;
    medians.push_back(value);
    const auto count = static_cast<double>(dot.size());
    const auto terms =
        terms_at(static_cast<double>(sums[0]) / count, static_cast<double>(sums[1]) / count);
    for (Index i = 0; i < kTerms; ++i) {
      for (Index j = 0; j <= i; ++j) system.at(i, j) += terms.at(i) * terms.at(j);
      system.at(kTerms, i) += terms.at(i) * value;
    }
  }
  bool determined = std::ssize(medians) >= kTerms && system.factorise();
  for (Index i = 0; i < kTerms && determined; ++i) {
    determined = system.at(i, i) > kLeastLeverage * std::sqrt(static_cast<double>(medians.size()));
  }
  if (!determined) {
    throw DataError(fmt::format(
        "the scatter mask marks {} black bodies, but the fit needs six or more, in at least three "
        "rows and three columns",
        medians.size()));
  }
  const Rectangle whole(
      {0, 0, static_cast<double>(shape_.width), static_cast<double>(shape_.height)});
  if (filters::median(medians) > kBrightestDots * mean_in(whole, frame)) {
    throw DataError("the frames for the scatter correction are not dark where its mask has dots");
  }
  weights_ = system.solve(kTerms);
}

std::array<double, ScatterSurface::kTerms> ScatterSurface::terms_at(double x, double y) const {
  const double u = 2 * x / static_cast<double>(shape_.width) - 1;
  const double v = 2 * y / static_cast<double>(shape_.height) - 1;
  return {1, u, v, u * u, u * v, v * v};
}

void ScatterSurface::read(Index /*frame*/, Index first_row, AnyView rows) const {
  Image<double> row(shape_.width, 1);
  for (Index y = 0; y < rows.height; ++y) {
    for (Index x = 0; x < shape_.width; ++x) {
      const auto terms = terms_at(static_cast<double>(x), static_cast<double>(first_row + y));
      row.data()[x] = std::inner_product(terms.begin(), terms.end(), weights_.begin(), 0.0);
    }
    convert(row.view(), rows.rows(y, 1));
  }
}

}  // namespace etendue::neutron
