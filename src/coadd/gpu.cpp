#include "coadd/combine.hpp"
#include "core/math.hpp"

namespace etendue::coaddition {
namespace {

class GpuCombiner final : public engine::Worker {
 public:
  GpuCombiner(const Combination& work, const engine::Site& site)
      : work_(work),
        queue_(*site.queue),
        terms_(queue_.upload(work.terms)),
        variances_(queue_.upload(work.variances)),
        middles_(queue_.allocate<float>((site.rows + 2 * kPeakReach) * site.width)),
        spreads_(queue_.allocate<float>((site.rows + 2 * kPeakReach) * site.width)) {
    program_.define("GROUP", kGroup)
        .define("REACH", kPeakReach)
        .define("CELL", filters::CellMap::kSide);
  }

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    const Rows around = rows.grown(kPeakReach, work_.shape.height);
    const engine::GpuView stack = tile.reader(0).on_gpu({0, work_.slots}, rows);
    std::vector<gpu::Argument> arguments = {{"stack", stack.buffer},
                                            {"start", stack.start},
                                            {"pitch", stack.pitch},
                                            {"frame_stride", stack.frame_stride},
                                            {"terms", terms_},
                                            {"variances", variances_},
                                            {"count", std::ssize(work_.terms)},
                                            {"width", work_.shape.width},
                                            {"height", work_.shape.height},
                                            {"top", rows.first},
                                            {"first_row", around.first - rows.first},
                                            {"middles", middles_},
                                            {"spreads", spreads_}};
    const Index groups = ceil_div(work_.shape.width, kGroup);
    queue_.launch(program_, "medians", {{around.count, groups}, {kGroup}}, arguments);

    arguments.insert(arguments.end(), {{"end_row", around.end() - rows.first},
                                       {"clip_squared", work_.clip_squared},
                                       {"saturation", work_.saturation},
                                       {"unit", work_.unit},
                                       {"variance_unit", work_.variance_unit}});
    const auto add = [&](const engine::GpuView& map, auto name, auto start, auto pitch) {
      arguments.insert(arguments.end(),
                       {{name, map.buffer}, {start, map.start}, {pitch, map.pitch}});
    };
    add(tile.gpu_output(0), "mean", "mean_start", "mean_pitch");
    add(tile.gpu_output(1), "variance", "variance_start", "variance_pitch");
    add(tile.gpu_output(2), "kept", "kept_start", "kept_pitch");
    queue_.launch(program_, "combine", {{rows.count, groups}, {kGroup}}, arguments);
  }

 private:
  static constexpr Index kGroup = 256;

  const Combination& work_;
  gpu::Queue& queue_;
  gpu::Program program_{"coadd/kernels/combine.cl"};
  gpu::Buffer terms_;
  gpu::Buffer variances_;
  gpu::Buffer middles_;
  gpu::Buffer spreads_;
};

}  // namespace

engine::Method gpu_method(const Combination& combination) {
  const Index row = 2 * combination.shape.width * Index{sizeof(float)};
  return {.make = engine::worker<GpuCombiner>(combination), .scratch = {row, 2 * kPeakReach * row}};
}

}  // namespace etendue::coaddition
