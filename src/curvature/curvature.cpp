// Curvature maps: the checks, and what the engine is told.
#include "etendue/curvature.hpp"

#include <algorithm>
#include <cmath>

#include "core/sinks.hpp"
#include "curvature/parts.hpp"
#include "curvature/precise.hpp"
#include "engine/driver.hpp"
#include "filters/level.hpp"
#include "filters/missing/mended.hpp"
#include "filters/separable/gaussian.hpp"
#include "filters/separable/hessian.hpp"
#include "gpu/resident.hpp"

namespace etendue {
namespace {

using namespace surface;

Steps steps_of(const CurvatureOptions& options) {
  const double bend_x = 0.5 / options.spacing.front();
  const double bend_y = 0.5 / options.spacing.back();
  return {static_cast<float>(options.height_scale * bend_x),
          static_cast<float>(options.height_scale * bend_y), static_cast<float>(bend_x),
          static_cast<float>(bend_y)};
}

bool fit_float(const Steps& steps) {
  return std::isnormal(steps.xx()) && std::isnormal(2 * steps.xy()) &&
         std::isnormal(2 * steps.yy());
}

// Along x or y: a Gaussian that is round in length, or its derivative in pixels.
std::vector<double> weights_along(double spacing, int order, const CurvatureOptions& options) {
  const double sigma = options.sigma * (std::ranges::min(options.spacing) / spacing);
  if (options.derivatives == CurvatureDerivatives::gaussian) {
    return filters::exact_weights(sigma, order);
  }
  const int radius = filters::gaussian_radius(sigma);
  return radius == 0 ? std::vector{1.0} : filters::gaussian_weights(sigma, 0, radius);
}

engine::Edge edge_of(CurvatureEdge edge) {
  if (edge == CurvatureEdge::zero) return engine::Edge::constant;
  return edge == CurvatureEdge::slope ? engine::Edge::slope : engine::Edge::reflect;
}

bool outgrows_cache(Sink& map, const Shape& shape) {
  constexpr Index kCacheBytes = 8 << 20;
  const auto whole = map.in_memory(0);
  return whole && whole->type == PixelType::float32 &&
         4 * shape.width * shape.height * shape.frames > kCacheBytes;
}

gpu::Cost cost_of(const Setup& setup) {
  const auto pixels =
      static_cast<double>(setup.shape.width * setup.shape.height * setup.shape.frames);
  const auto maps = static_cast<double>(setup.kinds.size());
  const bool mean_alone = setup.kinds == std::vector{CurvatureKind::mean};
  const double seconds = (mean_alone ? 1.2e-9 : 2e-9 * maps) +
                         (setup.smoothing ? filters::filter_seconds(*setup.smoothing) : 0);
  return {pixels * seconds, pixels * 4 * (1 + maps)};
}

CurvatureSummary map_precisely(const Job& job, const Setup& setup, engine::Operation& operation,
                               const CurvatureOptions& options) {
  constexpr double kSecondsForTap = 3e-10;
  const PreciseFilter filter(options);
  engine::Input heights = setup.heights;
  heights.type = PixelType::float64;
  if (filter.radius > 0) heights.edge = edge_of(options.edge);
  const auto pixels =
      static_cast<double>(setup.shape.width * setup.shape.height * setup.shape.frames);
  operation.inputs = {heights};
  operation.cost = {cost_of(setup).cpu_seconds +
                        pixels * kSecondsForTap * static_cast<double>(filter.weights.size()),
                    pixels * static_cast<double>(8 + 4 * setup.kinds.size())};
  operation.cpu = precise_cpu_method(setup, filter);
  operation.gpu = precise_gpu_method(setup, filter);
  return {engine::run(job, operation)};
}

CurvatureSummary map_frames(const Job& job, const Source& image, const Source* sample,
                            const CurvatureOutputs& outputs, const CurvatureOptions& options,
                            std::atomic<Index>* ordinary_rows = nullptr) {
  const Index reach = reach_of(options);
  engine::require_pixels(image.shape());
  Setup setup{image.shape(), steps_of(options), {&image, reach}};
  setup.ordinary_rows = ordinary_rows;
  engine::Operation operation{setup.shape};
  for (const auto& [kind, sink] : outputs) {
    if (!sink) continue;
    setup.kinds.push_back(kind);
    operation.outputs.push_back({sink});
  }
  if (setup.kinds.empty()) {
    throw ArgumentError("no map was asked for: give a sink for at least one kind");
  }
  setup.past_cache = outgrows_cache(*operation.outputs.front().sink, setup.shape);

  if (options.derivatives == CurvatureDerivatives::gaussian || !fits_float(image.type()) ||
      !fit_float(setup.steps)) {
    return map_precisely(job, setup, operation, options);
  }
  std::vector<double> levels;
  if (reach > kStencilReach) {
    setup.smoothing.emplace(weights_along(options.spacing.front(), 0, options),
                            weights_along(options.spacing.back(), 0, options));
    setup.heights = filters::filter_input(image, reach, edge_of(options.edge));
    if (options.edge != CurvatureEdge::zero) {
      setup.heights.levels = levels = filters::levels_of(job, sample ? *sample : image);
    }
  }
  operation.inputs = {setup.heights};
  operation.cost = cost_of(setup);
  operation.cpu = cpu_method(setup);
  operation.gpu = gpu_method(setup);
  return {engine::run(job, operation)};
}

}  // namespace

surface::PreciseFilter::PreciseFilter(const CurvatureOptions& options)
    : orders(options.derivatives == CurvatureDerivatives::gaussian ? 3 : 1),
      radius(std::ssize(weights_along(std::ranges::min(options.spacing), 0, options)) / 2),
      slope_x(options.height_scale * (0.5 / options.spacing.front())),
      slope_y(options.height_scale * (0.5 / options.spacing.back())),
      bend_x(0.5 / options.spacing.front()),
      bend_y(0.5 / options.spacing.back()) {
  double height = differentiates() ? options.height_scale : 1;
  for (const double spacing : {options.spacing.front(), options.spacing.back()}) {
    for (int order = 0; order < orders; ++order) {
      const std::vector<double> all = weights_along(spacing, order, options);
      const Index own = std::ssize(all) / 2;
      const double unit = height / std::pow(spacing, order);
      weights.resize(weights.size() + radius - own);
      for (Index t = 0; t <= own; ++t) weights.push_back(all[2 * own - t] * unit);
      weights.back() /= 2;
    }
    height = 1;
  }
}

Index surface::reach_of(const CurvatureOptions& options) {
  validate(options);
  return PreciseFilter(options).reach();
}

CurvatureSummary surface::map_part(const Source& image, const Source* sample,
                                   const CurvatureOutputs& outputs, const CurvatureOptions& options,
                                   const Execution& execution) {
  return map_frames(Job(execution), image, sample, outputs, options);
}

CurvatureSummary curvature(const Source& image, const CurvatureOutputs& outputs,
                           const CurvatureOptions& options, const Execution& execution) {
  std::vector<Sink*> sinks;
  for (const auto& [kind, sink] : outputs) sinks.push_back(sink);
  check_sinks(image.shape(), sinks, {&image});
  validate(options);
  const Job job(execution);
  CurvatureSummary summary;
  filters::with_mended(job, image, {options.missing, options.fill}, sinks,
                       [&](const Source& mended) {
                         std::atomic<Index> ordinary_rows = 0;
                         const bool unsearched = &mended == &image && gpu::resident_pixels(image);
                         summary = map_frames(job, mended, nullptr, outputs, options,
                                              unsearched ? &ordinary_rows : nullptr);
                         return ordinary_rows == image.shape().height * image.shape().frames;
                       });
  return summary;
}

Image<float> curvature(ConstAnyView image, CurvatureKind kind, const CurvatureOptions& options,
                       const Execution& execution) {
  Image<float> map(image.width, image.height);
  MemorySink sink(map.view());
  curvature(MemorySource(image), {{kind, &sink}}, options, execution);
  return map;
}

}  // namespace etendue
