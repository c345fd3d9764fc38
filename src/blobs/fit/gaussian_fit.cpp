#include "blobs/fit/gaussian_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/cancellation.hpp"

namespace etendue::spots {
namespace {

// A pixel's share of a Gaussian along one axis, and its derivatives by the centre and the width.
struct Share {
  double value = 1;
  double by_place = 0;
  double by_width = 0;
};

using Profiles = std::array<std::vector<Share>, 3>;

void make_profiles(const Window& window, const Spot& spot, Profiles& profiles) {
  constexpr double kPeakOfNormal = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  for (int axis = 0; axis < 3; ++axis) {
    const Rows extent = window.extent[axis];
    const double width = spot.widths[axis];
    profiles[axis].assign(extent.count, {});
    Share last;
    for (Index i = 0; width > 0 && i <= extent.count; ++i) {
      const double edge = (static_cast<double>(extent.first + i) - 0.5 - spot.place[axis]) / width;
      const double density = kPeakOfNormal * std::exp(-edge * edge / 2) / width;
      const Share below{std::erf(edge / std::numbers::sqrt2) / 2, -density, -density * edge};
      if (i > 0) {
        profiles[axis][i - 1] = {below.value - last.value, below.by_place - last.by_place,
                                 below.by_width - last.by_width};
      }
      last = below;
    }
  }
}

// Multiplies vectors, one for each pixel of the window, by the noise's matrix of correlations.
template <class Vector>
std::vector<Vector> correlated(const Window& window, std::vector<Vector> values) {
  constexpr double kNegligible = 1e-3;
  Index step = 1;
  for (int axis = 0; axis < 3; step *= window.extent[axis++].count) {
    const Index size = window.extent[axis].count;
    const std::vector<Vector> before = values;
    for (Index lag = 1; lag < size; ++lag) {
      const double weight = std::pow(window.likeness[axis], lag * lag);
      if (weight < kNegligible) break;
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (i / step % size + lag >= size) continue;
        for (std::size_t k = 0; k < values[i].size(); ++k) {
          values[i][k] += weight * before[i + lag * step][k];
          values[i + lag * step][k] += weight * before[i][k];
        }
      }
    }
  }
  return values;
}

// For a variance: the sum over all lags of the squared correlation.
double pixels_per_sample(const Window& window) {
  double pixels = 1;
  for (const double likeness : window.likeness) {
    if (likeness > 0)
      pixels *= std::max(std::sqrt(std::numbers::pi / (-2 * std::log(likeness))), 1.0);
  }
  return pixels;
}

// Levenberg and Marquardt's method, for 7 parameters in an image and 10 in a volume.
template <int kCount>
class SpotFitter {
 public:
  SpotFitter(const Window& window, const Spot& start)
      : window_(window), origin_(start.place), aspect_(start.widths[1] / start.widths[0]) {}

  std::optional<FittedSpot> fit(Spot spot) {
    constexpr int kMostSteps = 60;
    constexpr double kSettled = 1e-4;  // Of a width.
    constexpr double kFirstDamping = 1e-3;
    // The background that suits the first guess.
    spot.background = 0;
    spot.slopes = {};
    Sums sums = sums_at(spot);
    if (sums.normal[kBackground][kBackground] <= 2 * kCount) return {};
    spot.background = sums.gradient[kBackground] / sums.normal[kBackground][kBackground];
    sums = sums_at(spot);
    double damping = kFirstDamping;
    for (int step = 0; step < kMostSteps; ++step) {
      const std::optional<Matrix> inverse = inverse_of(sums.normal, damping);
      if (!inverse) return {};
      const Vector change = times(*inverse, sums.gradient);
      const bool settled =
          damping <= 1 && std::abs(change[kFlux]) < kSettled * std::abs(spot.flux) &&
          std::all_of(change.begin() + kX, change.begin() + std::min<int>(kCount, kSlopeZ),
                      [&](double each) { return std::abs(each) < kSettled * spot.widths[0]; });
      const Spot next = moved(spot, change);
      if (settled) return with_errors(is_possible(next, spot) ? next : spot, sums.normal);
      const std::optional<Sums> there =
          is_possible(next, spot) ? std::optional(sums_at(next)) : std::nullopt;
      if (there && there->squares <= sums.squares) {
        spot = next;
        sums = *there;
        damping /= 10;
      } else {
        damping = std::max(10 * damping, 0.1);
      }
    }
    return {};
  }

 private:
  enum { kFlux, kBackground, kSlopeX, kSlopeY, kX, kY, kWidth, kZ, kWidthZ, kSlopeZ };
  using Vector = std::array<double, kCount>;
  using Matrix = std::array<Vector, kCount>;

  struct Sums {
    Matrix normal = {};  // Its lower half.
    Vector gradient = {};
    double squares = 0;
  };

  Spot moved(Spot spot, const Vector& change) const {
    spot.flux += change[kFlux];
    spot.background += change[kBackground];
    spot.slopes[0] += change[kSlopeX];
    spot.slopes[1] += change[kSlopeY];
    spot.place[0] += change[kX];
    spot.place[1] += change[kY];
    spot.widths[0] += change[kWidth];
    spot.widths[1] += change[kWidth] * aspect_;
    if constexpr (kCount > kZ) {
      spot.place[2] += change[kZ];
      spot.widths[2] += change[kWidthZ];
      spot.slopes[2] += change[kSlopeZ];
    }
    return spot;
  }

  bool is_possible(const Spot& spot, const Spot& before) const {
    constexpr double kNarrowest = 0.1;
    constexpr double kBeyondEdge = 1.5;
    for (int axis = 0; axis < (kCount > kZ ? 3 : 2); ++axis) {
      const auto first = static_cast<double>(window_.extent[axis].first);
      const auto count = static_cast<double>(window_.extent[axis].count);
      const double inside = spot.place[axis] - first;
      if (!(spot.widths[axis] > kNarrowest && spot.widths[axis] < count)) return false;
      if (!(inside > -kBeyondEdge && inside < count - 1 + kBeyondEdge)) return false;
    }
    return std::signbit(spot.flux) == std::signbit(before.flux);
  }

  // Gives `use` the place in the window, the model's derivatives and the residual of each pixel.
  template <class Use>
  void for_each_pixel(const Spot& spot, const Use& use) {
    make_profiles(window_, spot, profiles_);
    const auto away = [&](int axis, const Share& share) {
      const Index place = window_.extent[axis].first + (&share - profiles_[axis].data());
      return static_cast<double>(place) - origin_[axis];
    };
    const double* pixel = window_.pixels.data();
    for (const Share& z : profiles_[2]) {
      const double in_plane = spot.flux * z.value;
      for (const Share& y : profiles_[1]) {
        const double under_row =
            spot.background + spot.slopes[1] * away(1, y) + spot.slopes[2] * away(2, z);
        for (const Share& x : profiles_[0]) {
          const double value = *pixel++;
          if (!std::isfinite(value)) continue;
          Vector derivatives = {x.value * y.value * z.value,
                                1,
                                away(0, x),
                                away(1, y),
                                in_plane * x.by_place * y.value,
                                in_plane * x.value * y.by_place,
                                in_plane * (x.by_width * y.value + aspect_ * x.value * y.by_width)};
          if constexpr (kCount > kZ) {
            derivatives[kZ] = spot.flux * x.value * y.value * z.by_place;
            derivatives[kWidthZ] = spot.flux * x.value * y.value * z.by_width;
            derivatives[kSlopeZ] = away(2, z);
          }
          use(pixel - 1 - window_.pixels.data(), derivatives,
              value - under_row - spot.slopes[0] * away(0, x) - spot.flux * derivatives[kFlux]);
        }
      }
      check_cancelled();
    }
  }

  Sums sums_at(const Spot& spot) {
    Sums sums;
    for_each_pixel(spot, [&](Index /*place*/, const Vector& derivatives, double residual) {
      sums.squares += residual * residual;
#pragma GCC unroll 10
      for (int i = 0; i < kCount; ++i) {
        sums.gradient[i] += derivatives[i] * residual;
#pragma GCC unroll 10
        for (int j = 0; j <= i; ++j) sums.normal[i][j] += derivatives[i] * derivatives[j];
      }
    });
    return sums;
  }

  // What noise of unit variance, correlated as the window says, does to a fit.
  struct Response {
    Matrix covariance = {};     // Of the parameters.
    std::vector<Vector> pulls;  // Their covariance with each pixel.
  };

  Response response_to_noise(const Spot& spot, const Matrix& inverse) {
    std::vector<Vector> pulls(window_.pixels.size());
    for_each_pixel(spot, [&](Index place, const Vector& derivatives, double /*residual*/) {
      pulls[place] = times(inverse, derivatives);
    });
    Response response{{}, correlated(window_, pulls)};
    for (std::size_t place = 0; place < pulls.size(); ++place) {
      for (int i = 0; i < kCount; ++i) {
        for (int j = 0; j < kCount; ++j) {
          response.covariance[i][j] += pulls[place][i] * response.pulls[place][j];
        }
      }
    }
    return response;
  }

  std::optional<FittedSpot> with_errors(const Spot& spot, const Matrix& normal) {
    constexpr double kLeastKept = 0.05;
    const std::optional<Matrix> inverse = inverse_of(normal, 0);
    if (!inverse) return {};
    std::optional<Response> response;
    if (std::ranges::max(window_.likeness) > 0) response = response_to_noise(spot, *inverse);
    Vector errors = {};
    Vector weights = {};
    Vector weight_squares = {};
    for_each_pixel(spot, [&](Index place, const Vector& derivatives, double residual) {
      const Vector pulls = times(*inverse, derivatives);
      const double white = std::max(1 - dot(pulls, derivatives), kLeastKept);
      // The part of the noise's variance that the fit leaves in this pixel's residual.
      const double kept = !response
                              ? white
                              : 1 - 2 * dot(derivatives, response->pulls[place]) +
                                    dot(derivatives, times(response->covariance, derivatives));
      const double variance = residual * residual / (white * std::max(kept, kLeastKept));
      const Vector& shared = response ? response->pulls[place] : pulls;
      for (int i = 0; i < kCount; ++i) {
        const double weight = std::abs(pulls[i] * shared[i]);
        errors[i] += weight * variance;
        weights[i] += weight;
        weight_squares[i] += weight * weight;
      }
    });
    // Correlated residuals are few samples, which makes a pull follow Student's law. HC3 already
    // allows for that of independent ones.
    for (int i = 0; i < kCount; ++i) {
      const double freedom = weights[i] * weights[i] / weight_squares[i];
      errors[i] = std::sqrt(errors[i] * (1 + 2 * (pixels_per_sample(window_) - 1) / freedom));
    }
    return FittedSpot{spot, moved({}, errors)};
  }

  static double dot(const Vector& a, const Vector& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  static Vector times(const Matrix& matrix, const Vector& vector) {
    Vector product = {};
    for (int i = 0; i < kCount; ++i) {
      for (int j = 0; j < kCount; ++j) product[j] += matrix[i][j] * vector[i];
    }
    return product;
  }

  // By Gauss and Jordan. A positive definite matrix needs no search for pivots.
  static std::optional<Matrix> inverse_of(const Matrix& lower, double damping) {
    constexpr double kSingular = 1e-12;
    Matrix m;
    for (int i = 0; i < kCount; ++i) {
      for (int j = 0; j <= i; ++j) m[i][j] = m[j][i] = lower[i][j];
      m[i][i] *= 1 + damping;
    }
    for (int k = 0; k < kCount; ++k) {
      if (!(m[k][k] > kSingular * lower[k][k])) return {};
      const double reciprocal = 1 / std::exchange(m[k][k], 1);
      for (double& each : m[k]) each *= reciprocal;
      for (int i = 0; i < kCount; ++i) {
        if (i == k) continue;
        const double factor = std::exchange(m[i][k], 0);
        for (int j = 0; j < kCount; ++j) m[i][j] -= factor * m[k][j];
      }
    }
    return m;
  }

  const Window& window_;
  Offsets origin_;
  double aspect_;
  Profiles profiles_;
};

}  // namespace

void Window::subtract(const Spot& spot) {
  Profiles profiles;
  make_profiles(*this, spot, profiles);
  double* pixel = pixels.data();
  for (const Share& z : profiles[2]) {
    for (const Share& y : profiles[1]) {
      const double in_row = spot.flux * z.value * y.value;
      for (const Share& x : profiles[0]) *pixel++ -= in_row * x.value;
    }
  }
}

std::array<double, 3> Window::roughness() const {
  std::array<double, 3> ratios = {};
  Index step = 1;
  for (int axis = 0; axis < 3; step *= extent[axis++].count) {
    double count = 0;
    double rises = 0;
    double rise_squares = 0;
    double bend_squares = 0;
    for (Index i = 0; i < std::ssize(pixels); ++i) {
      if (i / step % extent[axis].count + 2 >= extent[axis].count) continue;
      const double first = pixels[i + step] - pixels[i];
      const double second = pixels[i + 2 * step] - pixels[i + step];
      if (!std::isfinite(second - first)) continue;
      ++count;
      rises += (first + second) / 2;
      rise_squares += (first * first + second * second) / 2;
      bend_squares += (second - first) * (second - first);
    }
    ratios[axis] = bend_squares / (rise_squares - rises * rises / count);
  }
  return ratios;
}

std::optional<FittedSpot> fit_spot(const Window& window, const Spot& start) {
  return start.widths[2] > 0 ? SpotFitter<10>(window, start).fit(start)
                             : SpotFitter<7>(window, start).fit(start);
}

}  // namespace etendue::spots
