#include "hog/true_angles.hpp"

#include <cmath>

#include "engine/driver.hpp"
#include "filters/level.hpp"
#include "filters/separable/gaussian.hpp"
#include "filters/separable/separable.hpp"
#include "hog/plan.hpp"

namespace etendue::gradients {
namespace {

constexpr Index kRowsOfOneKernel = 16;

// A pixel's height over its width.
double aspect_along(const sky::Bearings& bearings, Index y) {
  constexpr double kMostStretch = 0.8;
  const std::vector<sky::Bearing> row = bearings.row(y);
  const double stretch = row[row.size() / 2].stretch().real();
  if (std::isnan(stretch)) return 1;
  const double bounded = std::clamp(stretch, -kMostStretch, kMostStretch);
  return (1 + bounded) / (1 - bounded);
}

// Exact on a ramp, or else the two axes would not agree on a gradient's direction.
std::vector<double> weights_along(double sigma, int order) {
  const int radius = filters::gaussian_radius(sigma);
  std::vector<double> weights = filters::gaussian_weights(sigma, order, radius);
  if (order == 0) return weights;
  double on_ramp = 0;
  for (int u = -radius; u <= radius; ++u) on_ramp += u * weights[u + radius];
  for (double& weight : weights) weight /= on_ramp;
  return weights;
}

struct TrueAngles {
  const sky::Bearings& bearings;
  double threshold;
  double sigma_y;
  std::vector<double> sigmas_x;  // For each block of rows.
};

class TrueAngleFinder final : public engine::Worker {
 public:
  TrueAngleFinder(const TrueAngles& work, const engine::Site& site)
      : work_(work),
        along_x_(round_up(site.width, filters::kFilterStep), kRowsOfOneKernel),
        along_y_(along_x_.width(), kRowsOfOneKernel) {}

  void run(engine::Tile& tile) override {
    const View<const float> pixels = tile.input(0);
    const View<float> angles = tile.output(0);
    for (Index top = 0; top < pixels.height; top += kRowsOfOneKernel) {
      const Index count = std::min(kRowsOfOneKernel, pixels.height - top);
      const Index first = tile.rows().first + top;
      for (const int order_x : {0, 1}) {
        const filters::Separable filter(
            weights_along(work_.sigmas_x[first / kRowsOfOneKernel], order_x),
            weights_along(work_.sigma_y, 1 - order_x));
        const View<float> plane = (order_x == 1 ? along_x_ : along_y_).view();
        filter_.apply(filter, pixels.row(top), pixels.stride,
                      plane.rows(0, count).columns(0, pixels.width));
      }
      for (Index y = 0; y < count; ++y) {
        const std::vector<sky::Bearing> bearings = work_.bearings.row(first + y);
        for (Index x = 0; x < pixels.width; ++x) {
          const sky::Bearing::Complex g(along_y_.row(y)[x], -along_x_.row(y)[x]);
          angles.row(top + y)[x] =
              std::norm(g) > work_.threshold * work_.threshold
                  ? static_cast<float>(std::arg(g - bearings[x].stretch() * std::conj(g)))
                  : NAN;
        }
      }
    }
  }

 private:
  const TrueAngles& work_;
  filters::CpuFilter filter_;
  Image<float> along_x_;
  Image<float> along_y_;
};

}  // namespace

void true_gradient_angles(const Job& job, const Source& image, const sky::Bearings& bearings,
                          double sigma, HogEdge mode, double threshold, Sink& angles) {
  constexpr double kLeastSigma = 0.3;
  const auto bounded = [&](double value) {
    return std::clamp(value, kLeastSigma, kLargestRadius / 4.0);
  };
  const Shape shape = image.shape();
  const double sigma_y = sigma / std::sqrt(aspect_along(bearings, shape.height / 2));
  TrueAngles work{bearings, threshold, bounded(sigma_y), {}};
  for (Index y = 0; y < shape.height; y += kRowsOfOneKernel) {
    const Index middle = std::min(y + kRowsOfOneKernel / 2, shape.height - 1);
    work.sigmas_x.push_back(bounded(sigma_y * aspect_along(bearings, middle)));
  }
  const Index radius =
      filters::gaussian_radius(std::max(work.sigma_y, std::ranges::max(work.sigmas_x)));
  engine::Input input = filters::filter_input(image, radius, edge_of(mode));
  std::vector<double> levels;
  if (!fits_float(image.type())) input.levels = levels = filters::levels_of(job, image);
  const Index bytes = 8 * kRowsOfOneKernel * round_up(shape.width, filters::kFilterStep) +
                      Index{sizeof(sky::Bearing)} * shape.width + filters::CpuFilter::bytes(radius);
  job.expect(static_cast<double>(shape.height * shape.frames));
  engine::Driver(job,
                 {.shape = shape,
                  .inputs = {input},
                  .outputs = {{&angles}},
                  .cpu = {.make = engine::worker<TrueAngleFinder>(work),
                          .scratch = {.fixed = bytes, .step = kRowsOfOneKernel},
                          .best_rows = 4 * kRowsOfOneKernel}},
                 nullptr)
      .run();
}

}  // namespace etendue::gradients
