#include "ridges/template.hpp"

#include <cmath>
#include <numbers>
#include <set>

#include "core/math.hpp"
#include "core/simd.hpp"
#include "engine/driver.hpp"
#include "etendue/error.hpp"
#include "filters/level.hpp"

namespace etendue::ridge {
namespace {

using TemplateScales = std::vector<TemplateScale>;  // By increasing sigma.

Index detail_pitch(const TemplateScale& largest, Index width) {
  return width + 2 * largest.halo + kMaxLanes;
}

class TemplatesOnCpu final : public engine::Worker {
 public:
  TemplatesOnCpu(const TemplateScales& scales, const engine::Site& site) : scales_(scales) {
    for (Image<float>& plane : planes_) {
      plane = {detail_pitch(scales.back(), site.width), site.rows + 2 * scales.back().halo};
      std::fill_n(plane.data(), plane.size(), 0.0F);
    }
  }

  void run(engine::Tile& tile) override {
    const View<const float> pixels = tile.input(0);
    const std::array maps = {tile.output(0), tile.output(1), tile.output(2)};
    for (const TemplateScale& scale : scales_) {
      const Index halo = scale.halo;
      const auto part = [&](Image<float>& plane) {
        return plane.view().rows(0, pixels.height + 2 * halo).columns(0, pixels.width + 2 * halo);
      };
      const View<float> detail = part(planes_[0]);
      const View<float> wide = part(planes_[1]);
      const float* corner = pixels.row(-halo) - halo;
      smoother_.apply(scale.wide, corner, pixels.stride, wide);
      smoother_.apply(scale.narrow, corner, pixels.stride, detail);
      for (Index y = 0; y < detail.height; ++y) {
        std::transform(detail.row(y), detail.row(y) + detail.width, wide.row(y), detail.row(y),
                       std::minus());
      }
      match_rows(scale, &scale == scales_.data(),
                 detail.rows(halo, pixels.height).columns(halo, pixels.width), pixels, maps);
    }
  }

 private:
  const TemplateScales& scales_;
  filters::CpuSmoother smoother_;
  std::array<Image<float>, 2> planes_;
};

class TemplatesOnGpu final : public engine::Worker {
 public:
  TemplatesOnGpu(const TemplateScales& scales, const engine::Site& site)
      : scales_(scales),
        queue_(*site.queue),
        width_(site.width),
        smoother_(queue_, scales.back().wide.reach, site.width + 2 * scales.back().halo,
                  site.rows + 2 * scales.back().halo) {
    const Index pitch = detail_pitch(scales.back(), site.width);
    for (engine::GpuView& plane : planes_) {
      plane = {queue_.allocate<float>(pitch * (site.rows + 2 * scales.back().halo)), 0, pitch};
    }
    for (const TemplateScale& scale : scales) {
      tables_.push_back({smoother_.upload(scale.narrow), smoother_.upload(scale.wide),
                         queue_.upload(scale.samples)});
    }
  }

  void run(engine::Tile& tile) override {
    for (std::size_t i = 0; i < scales_.size(); ++i) match(tile, i);
  }

 private:
  static constexpr Index kThreads = 128;

  struct Tables {
    filters::GpuSmoother::Taps narrow;
    filters::GpuSmoother::Taps wide;
    gpu::Buffer samples;
  };

  void match(engine::Tile& tile, std::size_t index) {
    const TemplateScale& scale = scales_[index];
    const Index halo = scale.halo;
    const Index rows = tile.rows().count;
    const engine::GpuView corner = tile.gpu_input(0).from(-halo, -halo);
    smoother_.apply(scale.narrow, tables_[index].narrow, corner, planes_[0], width_ + 2 * halo,
                    rows + 2 * halo);
    smoother_.apply(scale.wide, tables_[index].wide, corner, planes_[1], width_ + 2 * halo,
                    rows + 2 * halo);
    const gpu::Program program = gpu::Program{"ridges/kernels/template.cl"}
                                     .define("GROUP", kThreads)
                                     .define("ANGLES", kTemplateAngles);
    queue_.launch(program, "subtract_wide",
                  {{rows + 2 * halo, ceil_div(width_ + 2 * halo, kThreads)}, {kThreads}},
                  {{"detail", planes_[0].buffer},
                   {"wide", planes_[1].buffer},
                   {"pitch", planes_[0].pitch},
                   {"width", width_ + 2 * halo}});
    std::vector<gpu::Argument> arguments = {{"samples", tables_[index].samples},
                                            {"width", width_},
                                            {"first", index == 0 ? 1 : 0},
                                            {"scale", scale.sigma},
                                            {"rounding", kTemplateRounding}};
    const auto add = [&](const engine::GpuView& map, auto name, auto start, auto pitch) {
      arguments.insert(arguments.end(),
                       {{name, map.buffer}, {start, map.start}, {pitch, map.pitch}});
    };
    add(planes_[0].from(halo, halo), "detail", "detail_start", "pitch");
    add(tile.gpu_input(0), "pixels", "pixels_start", "pixels_pitch");
    add(tile.gpu_output(0), "response", "response_start", "response_pitch");
    add(tile.gpu_output(1), "angle", "angle_start", "angle_pitch");
    add(tile.gpu_output(2), "sigma", "sigma_start", "sigma_pitch");
    queue_.launch(program, "match", {{rows, ceil_div(width_, kThreads)}, {kThreads}}, arguments);
  }

  const TemplateScales& scales_;
  gpu::Queue& queue_;
  Index width_;
  filters::GpuSmoother smoother_;
  std::array<engine::GpuView, 2> planes_;
  std::vector<Tables> tables_;
};

}  // namespace

TemplateScale::TemplateScale(double deviation)
    : sigma(static_cast<float>(deviation)),
      narrow({deviation * deviation, deviation * deviation}),
      wide({4 * deviation * deviation, 4 * deviation * deviation}) {
  const double step = deviation * filters::kFwhmPerSigma;
  halo = static_cast<Index>(step * std::numbers::sqrt2) + 2;
  for (int k = 0; k < kTemplateAngles; ++k) {
    const double angle = ((k + 0.5) / kTemplateAngles - 0.5) * std::numbers::pi;
    for (const int across : {0, -1, 1}) {
      for (const int along : {-1, 0, 1}) {
        const double x = step * (across * std::cos(angle) - along * std::sin(angle));
        const double y = step * (across * std::sin(angle) + along * std::cos(angle));
        samples.push_back(
            {static_cast<std::int32_t>(std::floor(x)), static_cast<std::int32_t>(std::floor(y)),
             static_cast<float>(x - std::floor(x)), static_cast<float>(y - std::floor(y))});
      }
    }
  }
}

Index template_reach(const RidgeOptions& options) {
  if (options.volume) {
    throw ArgumentError("the method template is for images: give --planes to take each on its own");
  }
  if (!options.aspect.empty() && options.aspect != std::vector{1.0}) {
    throw ArgumentError(
        "the method template needs square pixels: resample the image, or give an aspect of 1 to "
        "take them as square");
  }
  return TemplateScale(std::ranges::max(options.sigmas)).reach();
}

Device match_templates(const Job& job, const Source& image, const RidgeOutputs& outputs,
                       const RidgeOptions& options) {
  constexpr Index kLeastRows = 64;
  constexpr double kSecondsPerScale = 5e-8;
  const Shape shape = image.shape();
  engine::require_pixels(shape);
  const std::set sigmas(options.sigmas.begin(), options.sigmas.end());
  const TemplateScales scales(sigmas.begin(), sigmas.end());
  const TemplateScale& largest = scales.back();
  engine::Input input = filters::smoothing_input(image, largest.reach());
  input.factor = options.polarity == RidgePolarity::bright ? 1 : -1;
  std::vector<double> levels;
  if (!fits_float(image.type())) input.levels = levels = filters::levels_of(job, image);

  const Index planes = 8 * detail_pitch(largest, shape.width);
  const Index more_rows = 2 * largest.halo;
  const auto on_cpu = [&](Index rows) {
    return filters::CpuSmoother::bytes(largest.wide.reach, rows);
  };
  const StripCost on_gpu =
      filters::GpuSmoother::cost(largest.wide.reach, shape.width + more_rows, more_rows);
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  return engine::run(
      job,
      {.shape = shape,
       .inputs = {input},
       .outputs = {{outputs.response}, {outputs.angle}, {outputs.sigma}},
       .cost = {pixels * kSecondsPerScale * static_cast<double>(scales.size()), pixels * 16},
       .cpu = {.make = engine::worker<TemplatesOnCpu>(scales),
               .scratch = {planes + on_cpu(1) - on_cpu(0), planes * more_rows + on_cpu(more_rows)},
               .best_rows = std::max(kLeastRows, 2 * largest.reach())},
       .gpu = {.make = engine::worker<TemplatesOnGpu>(scales),
               .scratch = {planes + on_gpu.per_row, planes * more_rows + on_gpu.fixed}}});
}

}  // namespace etendue::ridge
