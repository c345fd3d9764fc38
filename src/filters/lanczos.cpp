#include "filters/lanczos.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace etendue::filters {
namespace {

double sinc(double t) {
  return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t);
}

// Plain Lanczos weights do not quite sum to one, and move a star by up to a hundredth of a pixel,
// which a bright star's residual shows. A multiple of the window and of its first moment mends
// both.
std::array<double, kLanczosTaps> balanced_lanczos(double place) {
  std::array<double, kLanczosTaps> weights{};
  std::array<double, kLanczosTaps> window{};
  std::array<double, 3> moments{};
  double sum_error = 1;
  double centre_error = 0;
  const auto offset = [&](int tap) { return tap - 3 - place; };
  for (int tap = 0; tap < kLanczosTaps; ++tap) {
    const double t = offset(tap);
    window[tap] = sinc(t / 4);
    weights[tap] = sinc(t) * window[tap];
    sum_error -= weights[tap];
    centre_error -= weights[tap] * t;
    moments = {moments[0] + window[tap], moments[1] + window[tap] * t,
               moments[2] + window[tap] * t * t};
  }
  const double determinant = moments[0] * moments[2] - moments[1] * moments[1];
  const double level = (sum_error * moments[2] - centre_error * moments[1]) / determinant;
  const double slope = (centre_error * moments[0] - sum_error * moments[1]) / determinant;
  for (int tap = 0; tap < kLanczosTaps; ++tap)
    weights[tap] += (level + slope * offset(tap)) * window[tap];
  return weights;
}

}  // namespace

const std::vector<float>& lanczos_weights() {
  static const std::vector<float> table = [] {
    std::vector<float> weights;
    for (int phase = 0; phase <= kLanczosPhases; ++phase) {
      for (const double weight : balanced_lanczos(static_cast<double>(phase) / kLanczosPhases)) {
        weights.push_back(static_cast<float>(weight));
      }
    }
    return weights;
  }();
  return table;
}

}  // namespace etendue::filters
