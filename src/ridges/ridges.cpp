// Ridges: the parameters, and what the engine is told.
#include <mutex>
#include <set>

#include "core/sinks.hpp"
#include "engine/driver.hpp"
#include "filters/level.hpp"
#include "filters/missing/mended.hpp"
#include "filters/separable/gaussian.hpp"
#include "ridges/parts.hpp"
#include "ridges/template.hpp"
#include "ridges/tubes.hpp"

namespace etendue {
namespace {

Device run_pass(const Job& job, const Source& image, const ridge::Pass& pass) {
  const Shape shape = image.shape();
  engine::require_pixels(shape);
  if (pass.options.volume) return ridge::run_on_volume(job, image, pass);
  engine::Input input =
      filters::filter_input(image, pass.scales.back().xx.radius, engine::Edge::reflect);
  input.factor = pass.options.polarity == RidgePolarity::bright ? 1 : -1;
  std::vector<double> levels;
  if (!fits_float(image.type())) input.levels = levels = filters::levels_of(job, image);

  double seconds = 0;
  for (const auto& scale : pass.scales) seconds += 4 * filters::filter_seconds(scale.xx);
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  const auto& [response, angle, sigma, tilt] = pass.outputs;
  return engine::run(job, {.shape = shape,
                           .inputs = {input},
                           .outputs = {{response}, {angle}, {sigma}},
                           .cost = {pixels * seconds, pixels * (angle ? 16 : 8)},
                           .cpu = ridge::cpu_method(pass, shape.width),
                           .gpu = ridge::gpu_method(pass, shape.width),
                           .progress_per_row = pass.surveyed ? 0.0 : 1.0});
}

}  // namespace

Parameters parameters_of(RidgeOptions& options) {
  return {
      {options.method,
       {.name = "method",
        .keyword = "METHOD",
        .help =
            "Curvature across the ridge, a score that shuns blobs, or one that ignores contrast",
        .choices = {"sato", "frangi", "template"}}},
      {options.sigmas, {"sigmas", 0, "SIGMAS", "Scales in pixels", 0.5, filters::kLargestSigma}},
      {options.polarity,
       {.name = "polarity",
        .keyword = "POLARITY",
        .help = "Ridges above or below their surroundings",
        .choices = {"bright", "dark"}}},
      {options.beta, {"beta", 0, "BETA", "Frangi's tolerance of blobs", 1e-3, 1e3}},
      {options.gamma,
       {"gamma", 0, "GAMMA", "Frangi's scale of curvature; by default half the frame's largest",
        1e-35, 1e35}},
      {options.alpha,
       {"alpha", 0, "ALPHA", "Frangi's tolerance of sheets, in a volume", 1e-3, 1e3}},
      {options.volume, {"volume", 0, "VOLUME", "Take the frames as the planes of a volume"}},
      {options.aspect,
       {"aspect", 0, "ASPECT", "Sigma over that along x: for y; in a volume for z, or y,z", 1e-3,
        1e3}},
      filters::missing_parameter(options.missing),
      filters::fill_parameter(options.fill),
  };
}

Index ridge::reach_of(const RidgeOptions& options) {
  check_ranges(options);
  if (options.sigmas.empty()) throw ArgumentError("sigmas must list at least one scale");
  if (options.method == RidgeMethod::template_matching) return template_reach(options);
  const double largest = std::ranges::max(options.sigmas);
  const filters::Aspect aspect = aspect_of(options);
  aspect.check(largest);
  return filters::Hessian(largest, aspect.y).xx.radius;
}

// Smoothing never raises the largest norm, so the smallest scale has it.
std::vector<double> ridge::default_gammas(const Job& job, const Source& image,
                                          const RidgeOptions& options, Rows rows, Rows columns) {
  std::vector<double> gammas(image.shape().frames);
  std::mutex mutex;
  run_pass(job, image,
           {.options = options,
            .scales = {filters::Hessian(std::ranges::min(options.sigmas), aspect_of(options).y)},
            .surveyed =
                [&](Index frame, float norm) {
                  const std::lock_guard lock(mutex);
                  gammas[frame] = std::max(gammas[frame], norm / 2.0);
                },
            .rows = rows,
            .columns = columns});
  if (options.volume) std::ranges::fill(gammas, std::ranges::max(gammas));
  return gammas;
}

Device ridge::map_frames(const Job& job, const Source& image, const RidgeOutputs& outputs,
                         const RidgeOptions& options, const std::vector<double>& gammas) {
  if (options.method == RidgeMethod::template_matching) {
    return match_templates(job, image, outputs, options);
  }
  Pass pass{options, outputs, {}, gammas};
  for (const double sigma : std::set(options.sigmas.begin(), options.sigmas.end())) {
    pass.scales.emplace_back(sigma, aspect_of(options).y);
  }
  return run_pass(job, image, pass);
}

RidgeSummary ridges(const Source& image, const RidgeOutputs& outputs, const RidgeOptions& options,
                    const Execution& execution) {
  ridge::reach_of(options);
  if (!outputs.response) throw ArgumentError("give a sink for the response");
  if (outputs.tilt && !options.volume) throw ArgumentError("only a volume's ridges have a tilt");
  const std::vector sinks = {outputs.response, outputs.angle, outputs.sigma, outputs.tilt};
  const Shape shape = image.shape();
  check_sinks(shape, sinks, {&image});
  const Job job(execution);
  RidgeSummary summary;
  filters::with_mended(job, image, {options.missing, options.fill}, sinks, [&](const Source& own) {
    std::vector<double> gammas;
    if (options.method == RidgeMethod::frangi && !options.gamma) {
      gammas = ridge::default_gammas(job, own, options, {0, shape.height}, {0, shape.width});
    }
    summary.device = ridge::map_frames(job, own, outputs, options, gammas);
    return false;
  });
  return summary;
}

}  // namespace etendue
