// Statistics that outliers do not move.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace etendue::filters {

/// The median of the finite values; NaN if there are none.
template <class T>
double median(std::vector<T> values) {
  std::erase_if(values, [](T value) { return !std::isfinite(value); });
  if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  const double upper = *middle;
  return values.size() % 2 == 1 ? upper : (*std::max_element(values.begin(), middle) + upper) / 2;
}

/// The same, on vector units.
double median(std::vector<float> values);

/// The finite value below which `fraction` of them lie; NaN if there are none.
template <class T>
double quantile(std::vector<T> values, double fraction) {
  std::erase_if(values, [](T value) { return !std::isfinite(value); });
  if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
  const auto rank = static_cast<std::size_t>(fraction * static_cast<double>(values.size()));
  const auto place = values.begin() + std::min(rank, values.size() - 1);
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

/// The same, on vector units.
double quantile(std::vector<float> values, double fraction);

/// The median absolute deviation from `centre`, scaled to be a Gaussian's sigma.
template <class T>
double robust_sigma(std::vector<T> values, double centre) {
  for (T& value : values) value = static_cast<T>(std::abs(value - centre));
  return 1.482602218505602 * median(std::move(values));
}

/// The standard deviation of the finite `values` about zero, without outliers. Unlike a median, it
/// is right for small whole numbers too.
double clipped_deviation(std::vector<float> values);

}  // namespace etendue::filters
