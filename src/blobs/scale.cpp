#include "blobs/scale.hpp"

#include <cmath>
#include <numeric>

#include "filters/separable/gaussian.hpp"

namespace etendue::spots {
namespace {

std::vector<double> weights_of(double sigma, int order) {
  if (sigma == 0) return {order == 0 ? 1.0 : 0.0};
  return filters::gaussian_weights(sigma, order, filters::gaussian_radius(sigma));
}

// -G'' times `factor`. Cut off and sampled as SciPy does it, it does not quite sum to zero.
std::vector<double> second_weights(double sigma, double factor, bool zero_sum) {
  const std::vector<double> smooth = weights_of(sigma, 0);
  std::vector<double> second = weights_of(sigma, 2);
  const double excess = zero_sum ? std::accumulate(second.begin(), second.end(), 0.0) : 0;
  for (std::size_t i = 0; i < second.size(); ++i) {
    second[i] = factor * (excess * smooth[i] - second[i]);
  }
  return second;
}

template <class Make>
auto for_each_axis(const Make& make) {
  return std::array{make(0), make(1), make(2)};
}

// The slope of a line that is fitted to the first pixels, which a spot in the middle hardly
// reaches.
std::vector<double> outer_slope_weights(double sigma, Index radius) {
  constexpr double kBeyondSpot = 2.5;
  std::vector<double> weights(2 * radius + 1);
  if (radius == 0) return weights;
  const auto count =
      std::max(static_cast<double>(radius + 1) - std::ceil(kBeyondSpot * sigma), 2.0);
  for (int i = 0; i < count; ++i) {
    weights[i] = 12 * (i - (count - 1) / 2) / (count * (count * count - 1));
  }
  return weights;
}

// The mean of the pixels at both ends.
std::vector<double> outer_mean_weights(double sigma, Index radius) {
  constexpr double kBeyondCore = 2;
  std::vector<double> weights(2 * radius + 1);
  const double count =
      std::max(static_cast<double>(radius + 1) - std::ceil(kBeyondCore * sigma), 1.0);
  for (int i = 0; i < count; ++i) {
    weights[i] += 0.5 / count;
    weights[2 * radius - i] += 0.5 / count;
  }
  return weights;
}

}  // namespace

Scale::Scale(const Widths& sizes, bool as_scikit_image)
    : widths(sizes),
      factors(for_each_axis([&](int axis) {
        const double mean = (sizes[0] + sizes[1] + sizes[2]) / axes();
        return as_scikit_image && axis < axes() ? mean * mean : sizes[axis] * sizes[axis];
      })),
      smooth(for_each_axis([&](int axis) { return weights_of(sizes[axis], 0); })),
      second(for_each_axis(
          [&](int axis) { return second_weights(sizes[axis], factors[axis], !as_scikit_image); })),
      filter(filters::Separable::sum({second[0], smooth[1]}, {smooth[0], second[1]})) {
  if (axes() == 3) {
    across_planes = {filters::Taps(smooth[2]), filters::Taps(second[2])};
    blur.emplace(smooth[0], smooth[1]);
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Index padding = axis == 2 ? 0 : filter.radius - std::ssize(smooth[axis]) / 2;
    std::vector<float>& tables = derivatives[axis];
    const auto add = [&](const std::vector<double>& weights, double factor) {
      tables.resize(tables.size() + padding);
      for (const double weight : weights) tables.push_back(static_cast<float>(weight * factor));
      tables.resize(tables.size() + padding);
    };
    add(smooth[axis], 1);
    add(weights_of(sizes[axis], 1), sizes[axis]);
    add(second[axis], -1);
    std::vector<double> outer = outer_slope_weights(sizes[axis], std::ssize(smooth[axis]) / 2);
    add(outer, sizes[axis]);
    std::ranges::reverse(outer);
    add(outer, -sizes[axis]);
    add(outer_mean_weights(sizes[axis], std::ssize(smooth[axis]) / 2), 1);
  }
}

double Scale::weight_at(Index x, Index y) const {
  const auto at = [away = std::array<Index, 3>{x, y, 0}](const auto& tables, int axis) {
    const Index place = std::ssize(tables[axis]) / 2 + away[axis];
    return place < std::ssize(tables[axis]) ? tables[axis][place] : 0.0;
  };
  double sum = 0;
  for (int axis = 0; axis < 3; ++axis) {
    sum += at(second, axis) * at(smooth, (axis + 1) % 3) * at(smooth, (axis + 2) % 3);
  }
  return sum;
}

}  // namespace etendue::spots
