#include "engine/pacer.hpp"
#include "filters/separable/separable_gpu.hpp"
#include "filters/separable/volume.hpp"
#include "ridges/tubes.hpp"

namespace etendue::ridge {
namespace {

// A slab's planes are filtered as one tall image.
class GpuTubeFinder final : public engine::Worker {
 public:
  static constexpr int kParts = TubeScale::kOrdersAlongZ.size();
  static constexpr int kMaps = 5;  // The last is the best of Sato's responses so far.

  GpuTubeFinder(const TubePass& tubes, Index planes, const engine::Site& site)
      : tubes_(tubes),
        planes_(planes),
        queue_(*site.queue),
        pacer_(queue_),
        slab_(tubes.input, site, planes),
        filter_(queue_, tubes.scales.back().filters[0], site.width,
                planes * (site.rows + 2 * tubes.input.halo)),
        largest_(queue_.allocate<float>(1)) {
    for (engine::GpuView& part : parts_) part = filter_.allocate_plane();
    for (int i = 0; i < kMaps && !tubes.pass.surveyed; ++i) {
      if (i < kMaps - 1 && !tubes.sinks().at(i)) continue;
      maps_.at(i) = queue_.allocate<float>(planes * site.rows * site.width);
    }
    for (const TubeScale& scale : tubes.scales) {
      for (const filters::Taps& taps : scale.across_planes)
        taps_.push_back(queue_.upload(taps.weights));
      for (const filters::Separable& each : scale.filters) weights_.push_back(filter_.upload(each));
    }
  }

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    const Index width = tubes_.shape.width;
    for (Index z = 0; z < tubes_.shape.frames; z += planes_) {
      const Index planes = std::min(planes_, tubes_.shape.frames - z);
      slab_.load(tile, {z, planes}, tubes_.reach_z());
      for (Index scale = 0; scale < std::ssize(tubes_.scales); ++scale) {
        differentiate(scale);
        tubes_.pass.surveyed ? survey(rows, planes) : respond(scale, rows, planes);
      }
      if (tubes_.pass.surveyed) continue;
      for (Index i = 0; i < (kMaps - 1) * planes; ++i) {
        if (Sink* sink = tubes_.sinks().at(i / planes)) {
          queue_.download_rows(*sink, z + i % planes, rows, maps_.at(i / planes),
                               PixelType::float32, width, 4 * (i % planes) * rows.count * width);
        }
      }
      queue_.job().advance(static_cast<double>(rows.count * planes));
    }
  }

 private:
  static constexpr Index kGroup = 128;

  void differentiate(Index scale) {
    const TubeScale& own = tubes_.scales[scale];
    for (int order = 0; order < 3; ++order) {
      const engine::GpuView flat = slab_.filter(own.across_planes[order], taps_[3 * scale + order]);
      for (int i = 0; i < kParts; ++i) {
        if (TubeScale::kOrdersAlongZ.at(i) != order) continue;
        filter_.apply(weights_[kParts * scale + i], flat, slab_.tall_rows(), parts_.at(i));
        pacer_.add(static_cast<double>(slab_.tall_rows() * tubes_.shape.width) *
                   filters::filter_seconds(own.filters[i]));
      }
    }
  }

  void launch(const char* kernel, Index rows, Index planes, std::vector<gpu::Argument> arguments) {
    constexpr std::array<std::string_view, kParts> kNames = {"xx", "xy", "yy", "xz", "yz", "zz"};
    for (int i = 0; i < kParts; ++i) arguments.emplace_back(kNames.at(i), parts_.at(i).buffer);
    arguments.insert(arguments.end(),
                     {{"pitch", filter_.pitch()}, {"rows_apart", slab_.rows_apart()}});
    queue_.launch(gpu::Program{"ridges/kernels/tubes.cl"}.define("GROUP", kGroup), kernel,
                  {{rows, planes}, {kGroup}}, arguments);
  }

  void survey(Rows tile_rows, Index planes) {
    const Pass& pass = tubes_.pass;
    const Rows rows = pass.surveyed_in(tile_rows);
    if (rows.count == 0) return;
    queue_.fill(largest_, 0);
    launch("survey_tubes", rows.count, planes,
           {{"start", rows.first * filter_.pitch() + pass.columns.first},
            {"width", pass.columns.count},
            {"largest", largest_}});
    pass.surveyed(0, queue_.download<float>(largest_, 1).front());
  }

  void respond(Index scale, Rows rows, Index planes) {
    const Pass& pass = tubes_.pass;
    launch("respond_to_tubes", rows.count, planes,
           {{"pixels", slab_.pixels().buffer},
            {"pixels_start", slab_.pixels().start},
            {"pixels_pitch", slab_.pixels().pitch},
            {"width", tubes_.shape.width},
            {"first", scale == 0 ? 1 : 0},
            {"frangi", pass.frangi() ? 1 : 0},
            {"scale", tubes_.scales[scale].sigma},
            {"rounding", kRounding},
            {"blob_factor", pass.blob_factor()},
            {"sheet_factor", tubes_.sheet_factor()},
            {"inverse_gamma", pass.inverse_gamma(0)},
            {"response", maps_[0]},
            {"angle", maps_[1]},
            {"sigma", maps_[2]},
            {"tilt", maps_[3]},
            {"strongest", maps_[4]}});
  }

  const TubePass& tubes_;
  Index planes_;
  gpu::Queue& queue_;
  engine::Pacer pacer_;
  filters::PlaneSlab slab_;
  filters::GpuFilter filter_;
  gpu::Buffer largest_;
  std::array<engine::GpuView, kParts> parts_;
  std::array<gpu::Buffer, kMaps> maps_;
  std::vector<gpu::Buffer> taps_;
  std::vector<filters::GpuFilter::Weights> weights_;
};

}  // namespace

engine::Method gpu_tube_method(const TubePass& tubes, const Job& job) {
  constexpr int kCopies = GpuTubeFinder::kParts + GpuTubeFinder::kMaps;
  const Index halo = tubes.input.halo;
  const Index planes = filters::PlaneSlab::planes_for(job, tubes.shape, halo, kCopies + 2);
  const StripCost tall =
      filters::GpuFilter::cost(tubes.scales.back().filters[0], tubes.shape.width, kCopies);
  engine::Method method{
      .make = [&tubes, planes](const engine::Site& site) -> std::unique_ptr<engine::Worker> {
        return std::make_unique<GpuTubeFinder>(tubes, planes, site);
      },
      .scratch = filters::PlaneSlab::cost(tubes.input, planes),
      .inputs = {tubes.input}};
  method.scratch.per_row += planes * tall.per_row;
  method.scratch.fixed += tall.fixed + planes * 2 * halo * tall.per_row;
  method.inputs[0].frames = std::min(planes + 2 * tubes.reach_z(), tubes.shape.frames);
  return method;
}

}  // namespace etendue::ridge
