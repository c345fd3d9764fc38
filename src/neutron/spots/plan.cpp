#include "neutron/spots/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace etendue::neutron {

Network median_network(int count) {
  const Network sort = filters::sorting_network(count);
  std::vector<bool> needed(count);
  needed[count / 2] = true;
  Network kept;
  for (auto step = sort.rbegin(); step != sort.rend(); ++step) {
    if (!needed[step->first] && !needed[step->second]) continue;
    needed[step->first] = needed[step->second] = true;
    kept.push_back(*step);
  }
  std::reverse(kept.begin(), kept.end());
  return kept;
}

namespace {

void make_kernel(Plan& plan) {
  constexpr double kVariance = 0.8 * 0.8;
  const auto gaussian = [](int i) { return std::exp(-i * i / (2 * kVariance)); };
  double sum = 0;
  for (int i = -4; i <= 4; ++i) sum += gaussian(i);
  const double norm = 2 * std::numbers::pi * std::pow(kVariance, 3) * sum * sum;
  for (int i = 0; i <= 4; ++i) {
    plan.smooth.at(i) = static_cast<float>(gaussian(i));
    plan.curve.at(i) = static_cast<float>((kVariance - i * i) * gaussian(i) / norm);
  }
}

Window imagej_disc(double radius) {
  // ImageJ moves these radii up, so that its usual steps of a half give distinct windows.
  if (radius >= 1.5 && radius < 1.75) radius = 1.75;
  if (radius >= 2.5 && radius < 2.85) radius = 2.85;
  const int square = static_cast<int>(radius * radius) + 1;
  return {static_cast<int>(std::sqrt(square)), square};
}

}  // namespace

Window::Window(int radius, int largest_square_distance) {
  for (int y = -radius; y <= radius; ++y) {
    for (int x = -radius; x <= radius; ++x) {
      if (x * x + y * y <= largest_square_distance) offsets.push_back({x, y});
    }
  }
  network = median_network(static_cast<int>(offsets.size()));
}

Plan::Plan(const DespeckleOptions& options) : method(options.method), dilate(options.dilate) {
  using enum DespeckleMethod;
  const DespeckleOptions full = completed(options);
  const auto threshold = [&](double value) {
    const auto rounded = static_cast<float>(value);
    return method == li || method == imagej ? std::nextafter(rounded, kMissing) : rounded;
  };
  edge = follows_noise() || method == outlier ? engine::Edge::reflect : engine::Edge::nearest;
  sigmas = static_cast<float>(full.sigmas.value_or(0));
  if (full.dif) thresholds[0] = threshold(*full.dif);
  if (full.size) windows[0] = Window::square(*full.size);
  if (full.radius) windows[0] = imagej_disc(*full.radius);
  for (int i = 0; i < std::ssize(full.thresholds); ++i) {
    thresholds.at(i) = threshold(full.thresholds[i]);
    windows.at(i) = Window::square(3 + 2 * i);
  }
  make_kernel(*this);
}

double Plan::seconds_per_pixel() const {
  if (follows_noise()) return 5e-9;
  if (method == DespeckleMethod::li || method == DespeckleMethod::schock) return 3e-9;
  return 1e-9 + 1e-10 * static_cast<double>(windows[0].offsets.size());
}

}  // namespace etendue::neutron
