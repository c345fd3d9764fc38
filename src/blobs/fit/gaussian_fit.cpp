#include "blobs/fit/gaussian_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/cancellation.hpp"

namespace etendue::spots {
namespace {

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

  // A part of the model's derivative by one parameter.
  struct Term {
    int parameter;
    std::array<Factor, 3> factors;
  };
  static constexpr int kTermCount = kCount + 1;
  static constexpr std::array<Term, 11> kTerms = {{{kWidth, {kShare, kByWidth, kShare}},
                                                   {kFlux, {kShare, kShare, kShare}},
                                                   {kBackground, {kOne, kOne, kOne}},
                                                   {kSlopeX, {kAway, kOne, kOne}},
                                                   {kSlopeY, {kOne, kAway, kOne}},
                                                   {kX, {kByPlace, kShare, kShare}},
                                                   {kY, {kShare, kByPlace, kShare}},
                                                   {kWidth, {kByWidth, kShare, kShare}},
                                                   {kZ, {kShare, kShare, kByPlace}},
                                                   {kWidthZ, {kShare, kShare, kByWidth}},
                                                   {kSlopeZ, {kOne, kOne, kAway}}}};
  using Terms = std::array<double, kTermCount>;

  Terms coefficients(const Spot& spot) const {
    Terms all{aspect_ * spot.flux};
    for (int i = 1; i < kTermCount; ++i) {
      const int parameter = kTerms[i].parameter;
      all[i] = parameter >= kX && parameter <= kWidthZ ? spot.flux : 1;
    }
    return all;
  }

  // A row of the window, with all that is the same along it.
  struct Line {
    const double* pixels;
    Terms terms;
    double background;
    double slope;
    double flux;

    double residual(Index i, const Factors& x) const {
      return pixels[i] - background - slope * x[kAway] - flux * x[kShare];
    }

    Vector derivatives(const Factors& x) const {
      Vector all = {};
#pragma GCC unroll 11
      for (int i = 0; i < kTermCount; ++i) {
        all[kTerms[i].parameter] += terms[i] * x[kTerms[i].factors[0]];
      }
      return all;
    }
  };

  template <class Use>
  void for_each_line(const Spot& spot, const Use& use) {
    // The background has no part in the profiles.
    if (std::exchange(profiled_, {spot.place, spot.widths}) != std::pair(spot.place, spot.widths)) {
      make_profiles(window_, spot, origin_, profiles_);
    }
    const Terms common = coefficients(spot);
    const double* pixels = window_.pixels.data();
    for (const Factors& z : profiles_[2]) {
      for (const Factors& y : profiles_[1]) {
        Line line{pixels, common,
                  spot.background + spot.slopes[1] * y[kAway] + spot.slopes[2] * z[kAway],
                  spot.slopes[0], spot.flux * y[kShare] * z[kShare]};
#pragma GCC unroll 11
        for (int i = 0; i < kTermCount; ++i) {
          line.terms[i] *= y[kTerms[i].factors[1]] * z[kTerms[i].factors[2]];
        }
        use(line);
        pixels += profiles_[0].size();
      }
      check_cancelled();
    }
  }

  // Gives `use` the place in the window, the model's derivatives and the residual of each pixel.
  template <class Use>
  void for_each_pixel(const Spot& spot, const Use& use) {
    for_each_line(spot, [&](const Line& line) {
      for (Index i = 0; const Factors& x : profiles_[0]) {
        if (std::isfinite(line.pixels[i])) {
          use(line.pixels + i - window_.pixels.data(), line.derivatives(x), line.residual(i, x));
        }
        ++i;
      }
    });
  }

  // Over a whole window, a sum of products is the product of a sum along each axis.
  void add_whole_normal(const Spot& spot, Matrix& normal) const {
    std::array<std::array<Factors, kFactors>, 3> sums = {};
    for (int axis = 0; axis < 3; ++axis) {
      for (const Factors& each : profiles_[axis]) {
        for (int a = 0; a < kFactors; ++a) {
          for (int b = 0; b < kFactors; ++b) sums[axis][a][b] += each[a] * each[b];
        }
      }
    }
    const Terms common = coefficients(spot);
    for (int i = 0; i < kTermCount; ++i) {
      for (int j = 0; j < kTermCount; ++j) {
        const auto& [row, a] = kTerms[i];
        const auto& [column, b] = kTerms[j];
        if (column > row) continue;
        normal[row][column] +=
            common[i] * common[j] * sums[0][a[0]][b[0]] * sums[1][a[1]][b[1]] * sums[2][a[2]][b[2]];
      }
    }
  }

  Sums sums_at(const Spot& spot) {
    Sums sums;
    const auto leave_out = [&](const Vector& derivatives) {
      for (int i = 0; i < kCount; ++i) {
        for (int j = 0; j <= i; ++j) sums.normal[i][j] -= derivatives[i] * derivatives[j];
      }
    };
    for_each_line(spot, [&](const Line& line) {
      Factors along = {};
      double squares = 0;
      for (Index i = 0; const Factors& x : profiles_[0]) {
        if (std::isfinite(line.pixels[i])) {
          const double residual = line.residual(i, x);
          squares += residual * residual;
          for (int a = 0; a < kFactors; ++a) along[a] += residual * x[a];
        } else {
          leave_out(line.derivatives(x));
        }
        ++i;
      }
      sums.squares += squares;
      const Vector gradient = line.derivatives(along);
      for (int i = 0; i < kCount; ++i) sums.gradient[i] += gradient[i];
    });
    add_whole_normal(spot, sums.normal);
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
  std::pair<Offsets, Widths> profiled_ = {};  // The spot that they are of.
};

}  // namespace

std::optional<FittedSpot> fit_spot(const Window& window, const Spot& start) {
  return start.widths[2] > 0 ? SpotFitter<10>(window, start).fit(start)
                             : SpotFitter<7>(window, start).fit(start);
}

}  // namespace etendue::spots
