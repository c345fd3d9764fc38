#include "filters/separable/separable.hpp"

#include "filters/separable/gaussian.hpp"

namespace etendue::filters {

Taps::Taps(std::span<const double> all, int least_radius)
    : radius(std::max(static_cast<int>(all.size() / 2), least_radius)),
      weights(radius - all.size() / 2) {
  for (std::size_t t = 0; t <= all.size() / 2; ++t) {
    const double after = all[all.size() - 1 - t];
    odd = odd || (after != 0 && all[t] == -after);
    weights.push_back(static_cast<float>(after));
  }
  weights.back() /= 2;
}

Separable::Separable(std::span<const double> along_x, std::span<const double> along_y)
    : radius(static_cast<int>(std::max(along_x.size(), along_y.size()) / 2)) {
  const Taps x(along_x, radius);
  const Taps y(along_y, radius);
  odd_across = x.odd;
  odd_down = y.odd;
  for (int t = 0; t <= radius; ++t) {
    across.push_back({x.weights[t]});
    down.push_back({y.weights[t]});
  }
}

Separable Separable::gaussian(double sigma, int order_x, int order_y) {
  const int radius = gaussian_radius(sigma);
  return {gaussian_weights(sigma, order_x, radius), gaussian_weights(sigma, order_y, radius)};
}

Separable Separable::sum(Separable first, const Separable& second) {
  first.terms = 2;
  for (int t = 0; t <= first.radius; ++t) {
    first.down[t].second = second.down.at(t).first;
    first.across[t].second = second.across.at(t).first;
  }
  return first;
}

engine::Input filter_input(const Source& source, Index reach, engine::Edge edge) {
  // Both back ends take rows, columns and taps in whole blocks.
  constexpr Index kSpareRows = 26;
  return {.source = &source, .halo = reach, .edge = edge, .spare_rows = kSpareRows};
}

}  // namespace etendue::filters
