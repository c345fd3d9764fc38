#include "filters/smoothing/smoothing.hpp"

#include <cmath>

#include "core/math.hpp"
#include "engine/driver.hpp"
#include "filters/separable/gaussian.hpp"

namespace etendue::filters {
namespace {

constexpr Index kSmoothingThreads = 128;

// A sampled Gaussian that is narrower than this has too little variance, and three taps do better.
constexpr double kLeastSampledVariance = 1.0 / 3;

std::vector<double> line_weights(double variance) {
  if (!(variance > 0)) return {1};
  if (variance < kLeastSampledVariance) return {variance / 2, 1 - variance, variance / 2};
  const double sigma = std::sqrt(variance);
  return gaussian_weights(sigma, 0, gaussian_radius(sigma));
}

class SmoothingOnCpu final : public engine::Worker {
 public:
  SmoothingOnCpu(const Smoothing& smoothing, const engine::Site& /*site*/)
      : smoothing_(smoothing) {}

  void run(engine::Tile& tile) override {
    const View<const float> pixels = tile.input(0);
    smoother_.apply(smoothing_, pixels.data, pixels.stride, tile.output(0));
  }

 private:
  const Smoothing& smoothing_;
  CpuSmoother smoother_;
};

class SmoothingOnGpu final : public engine::Worker {
 public:
  SmoothingOnGpu(const Smoothing& smoothing, const engine::Site& site)
      : smoothing_(smoothing),
        width_(site.width),
        smoother_(*site.queue, smoothing.reach, site.width, site.rows),
        taps_(smoother_.upload(smoothing)) {}

  void run(engine::Tile& tile) override {
    smoother_.apply(smoothing_, taps_, tile.gpu_input(0), tile.gpu_output(0), width_,
                    tile.rows().count);
  }

 private:
  const Smoothing& smoothing_;
  Index width_;
  GpuSmoother smoother_;
  GpuSmoother::Taps taps_;
};

}  // namespace

// The first line takes whole steps along the axis of larger variance, and slants to give the
// covariance. The second adds what the other axis still lacks.
Smoothing::Smoothing(const Covariance& covariance) {
  const bool steps_along_x = covariance.xx >= covariance.yy;
  const double larger = std::max(covariance.xx, covariance.yy);
  const double slope = larger > 0 ? std::clamp(covariance.xy / larger, -1.0, 1.0) : 0;
  const auto add = [&](int pass, Index along, Index across, double weight) {
    constexpr double kNegligibleWeight = 1e-9;
    if (weight < kNegligibleWeight) return;
    passes.at(pass).push_back({static_cast<std::int32_t>(steps_along_x ? along : across),
                               static_cast<std::int32_t>(steps_along_x ? across : along),
                               static_cast<float>(weight)});
  };
  const std::vector<double> first = line_weights(larger);
  const Index first_radius = std::ssize(first) / 2;
  double lacking = std::min(covariance.xx, covariance.yy);
  for (Index step = -first_radius; step <= first_radius; ++step) {
    const double across = slope * static_cast<double>(step);
    const double fraction = across - std::floor(across);
    const double weight = first[step + first_radius];
    add(0, step, static_cast<Index>(std::floor(across)), weight * (1 - fraction));
    add(0, step, static_cast<Index>(std::floor(across)) + 1, weight * fraction);
    lacking -= weight * (across * across + fraction * (1 - fraction));
  }
  const std::vector<double> second = line_weights(lacking);
  const Index radius = std::ssize(second) / 2;
  for (Index step = -radius; step <= radius; ++step) add(1, 0, step, second[step + radius]);
  (steps_along_x ? second_y : second_x) = radius;
  for (const Tap& tap : passes[0]) {
    reach = std::max({reach, std::abs(tap.dx) + second_x, std::abs(tap.dy) + second_y});
  }
}

engine::Input smoothing_input(const Source& source, Index halo) {
  return {.source = &source, .halo = halo, .edge = engine::Edge::constant, .outside = NAN};
}

StripCost GpuSmoother::cost(Index reach, Index width, Index more_rows) {
  const Index row = 8 * (width + 2 * reach);
  return {row, row * (2 * reach + more_rows)};
}

GpuSmoother::GpuSmoother(gpu::Queue& queue, Index reach, Index width, Index rows)
    : queue_(queue), sums_(queue.allocate<float>(2 * (width + 2 * reach) * (rows + 2 * reach))) {}

GpuSmoother::Taps GpuSmoother::upload(const Smoothing& smoothing) const {
  return {queue_.upload(smoothing.passes[0]), queue_.upload(smoothing.passes[1])};
}

void GpuSmoother::apply(const Smoothing& smoothing, const Taps& taps, const engine::GpuView& corner,
                        const engine::GpuView& to, Index width, Index rows) {
  const gpu::Program program =
      gpu::Program{"filters/smoothing/kernels/smooth.cl"}.define("GROUP", kSmoothingThreads);
  const Index wider = width + 2 * smoothing.second_x;
  queue_.launch(
      program, "smooth_first",
      {{rows + 2 * smoothing.second_y, ceil_div(wider, kSmoothingThreads)}, {kSmoothingThreads}},
      {{"pixels", corner.buffer},
       {"start", corner.from(-smoothing.second_x, -smoothing.second_y).start},
       {"pitch", corner.pitch},
       {"taps", taps[0]},
       {"count", std::ssize(smoothing.passes[0])},
       {"sums", sums_},
       {"width", wider}});
  queue_.launch(program, "smooth_second",
                {{rows, ceil_div(width, kSmoothingThreads)}, {kSmoothingThreads}},
                {{"sums", sums_},
                 {"sums_start", smoothing.second_y * wider + smoothing.second_x},
                 {"sums_pitch", wider},
                 {"taps", taps[1]},
                 {"count", std::ssize(smoothing.passes[1])},
                 {"pixels", corner.buffer},
                 {"start", corner.start},
                 {"pitch", corner.pitch},
                 {"result", to.buffer},
                 {"result_start", to.start},
                 {"result_pitch", to.pitch},
                 {"width", width}});
}

Device smooth(const Job& job, const Source& image, const Covariance& covariance, Sink& result) {
  constexpr Index kLeastRows = 64;
  constexpr double kSecondsPerTap = 1e-10;
  const Smoothing smoothing(covariance);
  const Shape shape = image.shape();
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  const auto taps = static_cast<double>(smoothing.passes[0].size() + smoothing.passes[1].size());
  const Index fixed = CpuSmoother::bytes(smoothing.reach, 0);
  return engine::run(job,
                     {.shape = shape,
                      .inputs = {smoothing_input(image, smoothing.reach)},
                      .outputs = {{&result}},
                      .cost = {pixels * taps * kSecondsPerTap, pixels * 8},
                      .cpu = {.make = engine::worker<SmoothingOnCpu>(smoothing),
                              .scratch = {CpuSmoother::bytes(smoothing.reach, 1) - fixed, fixed},
                              .best_rows = std::max(kLeastRows, 4 * smoothing.reach)},
                      .gpu = {.make = engine::worker<SmoothingOnGpu>(smoothing),
                              .scratch = GpuSmoother::cost(smoothing.reach, shape.width)}});
}

}  // namespace etendue::filters
