#include "core/math.hpp"
#include "filters/separable/separable_gpu.hpp"
#include "ridges/workers.hpp"

namespace etendue::ridge {
namespace {

using engine::GpuView;

class GpuFinder final : public engine::Worker {
 public:
  GpuFinder(const Pass& pass, const engine::Site& site)
      : pass_(pass),
        queue_(*site.queue),
        width_(site.width),
        filter_(queue_, pass.scales.back().xx, site.width, site.rows),
        largest_(queue_.allocate<float>(1)) {
    for (GpuView& plane : planes_) plane = filter_.allocate_plane();
    for (const filters::Hessian& each : pass.scales) {
      weights_.push_back(
          {filter_.upload(each.xx), filter_.upload(each.xy), filter_.upload(each.yy)});
    }
    program_.define("GROUP", kGroup).define("FRANGI", pass.frangi() ? 1 : 0);
  }

  void run(engine::Tile& tile) override {
    for (std::size_t scale = 0; scale < weights_.size(); ++scale) {
      for (std::size_t i = 0; i < 3; ++i) {
        filter_.apply(weights_[scale].at(i), tile.gpu_input(0), tile.rows().count, planes_.at(i));
      }
      pass_.surveyed ? survey(tile) : respond(tile, scale);
    }
  }

 private:
  static constexpr Index kGroup = 256;

  void survey(const engine::Tile& tile) {
    const Rows rows = pass_.surveyed_in(tile.rows());
    if (rows.count == 0) return;
    queue_.fill(largest_, 0);
    queue_.launch(program_, "survey", {{rows.count}, {kGroup}},
                  {{"xx", planes_[0].buffer},
                   {"xy", planes_[1].buffer},
                   {"yy", planes_[2].buffer},
                   {"start", rows.first * filter_.pitch() + pass_.columns.first},
                   {"pitch", filter_.pitch()},
                   {"width", pass_.columns.count},
                   {"largest", largest_}});
    pass_.surveyed(tile.frame(), queue_.download<float>(largest_, 1).front());
  }

  void respond(engine::Tile& tile, std::size_t scale) {
    std::vector<gpu::Argument> arguments = {{"xx", planes_[0].buffer},
                                            {"xy", planes_[1].buffer},
                                            {"yy", planes_[2].buffer},
                                            {"strongest", planes_[3].buffer},
                                            {"pitch", filter_.pitch()},
                                            {"width", width_},
                                            {"first", scale == 0 ? 1 : 0},
                                            {"scale", pass_.scales[scale].sigma},
                                            {"rounding", kRounding},
                                            {"blob_factor", pass_.blob_factor()},
                                            {"inverse_gamma", pass_.inverse_gamma(tile.frame())}};
    const auto add = [&](const GpuView& map, auto name, auto start, auto pitch) {
      arguments.insert(arguments.end(),
                       {{name, map.buffer}, {start, map.start}, {pitch, map.pitch}});
    };
    add(tile.gpu_input(0), "pixels", "pixels_start", "pixels_pitch");
    add(tile.gpu_output(0), "response", "response_start", "response_pitch");
    add(tile.gpu_output(1), "angle", "angle_start", "angle_pitch");
    add(tile.gpu_output(2), "sigma", "sigma_start", "sigma_pitch");
    queue_.launch(program_, "respond", {{tile.rows().count, ceil_div(width_, kGroup)}, {kGroup}},
                  arguments);
  }

  const Pass& pass_;
  gpu::Queue& queue_;
  Index width_;
  gpu::Program program_{"ridges/kernels/ridges.cl"};
  filters::GpuFilter filter_;
  std::vector<std::array<filters::GpuFilter::Weights, 3>> weights_;
  std::array<GpuView, 4> planes_;  // The Hessian, and the best of Sato's responses so far.
  gpu::Buffer largest_;
};

}  // namespace

engine::Method gpu_method(const Pass& pass, Index width) {
  return {.make = engine::worker<GpuFinder>(pass),
          .scratch = filters::GpuFilter::cost(pass.scales.back().xx, width, 4)};
}

}  // namespace etendue::ridge
