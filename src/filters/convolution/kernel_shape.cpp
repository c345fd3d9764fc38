#include "filters/convolution/kernel_shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filters/exposure/cutout.hpp"

namespace etendue::filters {
namespace {

Index side_of(const VaryingKernel& kernel) {
  return 2 * kernel.radius + 1;
}

// The kernel at the frame's centre and on a ring near its edge.
std::vector<std::vector<double>> samples_of(const VaryingKernel& kernel) {
  constexpr double kNearEdge = 0.8;  // The frame spans -1 to 1.
  std::vector<std::vector<double>> samples;
  for (const double y : {-kNearEdge, 0.0, kNearEdge}) {
    for (const double x : {-kNearEdge, 0.0, kNearEdge})
      samples.push_back(kernel_at(kernel, terms_at(x, y)).coefficients);
  }
  return samples;
}

int radius_of_square(const VaryingKernel& kernel) {
  constexpr double kKept = 0.995;
  int radius = 1;
  for (const std::vector<double>& sample : samples_of(kernel)) {
    std::vector<double> within(kernel.radius + 1);
    const double* tap = sample.data();
    for_square(kernel.radius, [&](Index u, Index v) {
      within[std::max(std::abs(u), std::abs(v))] += *tap * *tap;
      ++tap;
    });
    std::partial_sum(within.begin(), within.end(), within.begin());
    while (within[radius] < kKept * within.back()) ++radius;
  }
  // Each radius is another compilation on a GPU, so only even ones are used.
  return std::min(radius + radius % 2, kernel.radius);
}

}  // namespace

std::vector<double> sum_polynomial(const VaryingKernel& kernel) {
  const Index taps = side_of(kernel) * side_of(kernel);
  std::vector<double> sums(terms_of(kernel.order));
  for (Index term = 0; term < std::ssize(sums); ++term) {
    const double* plane = &kernel.coefficients[term * taps];
    sums[term] = std::accumulate(plane, plane + taps, 0.0);
  }
  return sums;
}

VaryingKernel kernel_at(const VaryingKernel& kernel, const Terms& place) {
  const Index taps = side_of(kernel) * side_of(kernel);
  VaryingKernel local{kernel.radius, 0, std::vector<double>(taps)};
  for (int term = 0; term < terms_of(kernel.order); ++term) {
    for (Index k = 0; k < taps; ++k)
      local.coefficients[k] += place[term] * kernel.coefficients[term * taps + k];
  }
  return local;
}

VaryingKernel turned(VaryingKernel kernel) {
  std::reverse(kernel.coefficients.begin(), kernel.coefficients.end());
  return kernel;
}

VaryingKernel followed_by(const VaryingKernel& kernel, const VaryingKernel& constant) {
  VaryingKernel both = kernel;
  both.radius = std::min(kernel.radius + constant.radius, kMaxRadius);
  const Index side = side_of(both);
  both.coefficients.assign(terms_of(kernel.order) * side * side, 0);
  const double* tap = kernel.coefficients.data();
  for (int term = 0; term < terms_of(kernel.order); ++term) {
    double* middle = &both.coefficients[term * side * side + side * side / 2];
    for_square(kernel.radius, [&](Index u, Index v) {
      const double* other = constant.coefficients.data();
      for_square(constant.radius, [&](Index i, Index j) {
        middle[std::clamp<Index>(v + j, -both.radius, both.radius) * side +
               std::clamp<Index>(u + i, -both.radius, both.radius)] += *tap * *other++;
      });
      ++tap;
    });
  }
  return both;
}

double noise_share(const VaryingKernel& kernel) {
  const std::vector<double>& taps = kernel.coefficients;
  return std::inner_product(taps.begin(), taps.end(), taps.begin(), 0.0);
}

VaryingKernel squared(const VaryingKernel& kernel, double factor) {
  const Index side = side_of(kernel);
  VaryingKernel square{radius_of_square(kernel), 2 * kernel.order, {}};
  const Index small = side_of(square);
  square.coefficients.resize(terms_of(square.order) * small * small);
  for (int a = 0; a < terms_of(kernel.order); ++a) {
    for (int b = 0; b <= a; ++b) {
      double* middle =
          &square.coefficients[term_of_product(a, b) * small * small + small * small / 2];
      const double* first = &kernel.coefficients[a * side * side];
      const double* second = &kernel.coefficients[b * side * side];
      double outer = 0;
      for_square(kernel.radius, [&](Index u, Index v) {
        const double product = (a == b ? 1 : 2) * factor * *first++ * *second++;
        if (std::max(std::abs(u), std::abs(v)) <= square.radius) {
          middle[v * small + u] += product;
        } else {
          outer += product;
        }
      });
      *middle += outer;
    }
  }
  return square;
}

std::vector<Rows> footprint(const VaryingKernel& kernel, double share) {
  constexpr double kMostPeaksInSum = 10;  // Or no tap of a wide kernel would count.
  const Index side = side_of(kernel);
  std::vector<Rows> spans(side);
  spans[kernel.radius] = {0, 1};
  for (const std::vector<double>& sample : samples_of(kernel)) {
    const double sum = std::accumulate(sample.begin(), sample.end(), 0.0);
    const double least =
        share *
        std::min(std::abs(sum), kMostPeaksInSum * *std::max_element(sample.begin(), sample.end()));
    for (Index k = 0; k < side * side; ++k) {
      if (std::abs(sample[k]) <= least) continue;
      const Index u = k % side - kernel.radius;
      Rows& span = spans[k / side];
      if (span.count == 0) span = {u, 1};
      const Index first = std::min(span.first, u);
      span = {first, std::max(span.end(), u + 1) - first};
    }
  }
  return spans;
}

}  // namespace etendue::filters
