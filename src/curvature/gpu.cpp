#include <algorithm>

#include "core/math.hpp"
#include "curvature/precise.hpp"
#include "engine/ordinary.hpp"
#include "filters/separable/separable_gpu.hpp"

namespace etendue::surface {
namespace {

using engine::GpuView;
using filters::BlockFilter;
using Arguments = std::vector<gpu::Argument>;

// The maps that one launch makes.
class MapBatch {
 public:
  static constexpr Index kMost = 4;

  MapBatch(const Setup& setup, engine::Tile& tile, Index first)
      : count(std::min(kMost, std::ssize(setup.kinds) - first)) {
    for (Index i = 0; i < count; ++i) {
      wanted |= Index{1} << static_cast<int>(setup.kinds[first + i]);
      maps_.at(i) = tile.gpu_output(first + i);
    }
  }

  bool has_aligned_quads() const { return std::ranges::all_of(maps_, &GpuView::has_aligned_quads); }

  // Adds those that every kernel ends with.
  template <class AnySteps>
  Arguments after(const AnySteps& steps, Arguments all) const {
    constexpr std::array<std::array<std::string_view, 4>, kMost> kNames = {
        {{"a", "a_start", "a_pitch", "a_stride"},
         {"b", "b_start", "b_pitch", "b_stride"},
         {"c", "c_start", "c_pitch", "c_stride"},
         {"d", "d_start", "d_pitch", "d_stride"}}};
    all.insert(all.end(), {{"slope_x", steps.slope_x},
                           {"slope_y", steps.slope_y},
                           {"bend_x", steps.bend_x},
                           {"bend_y", steps.bend_y}});
    for (Index i = 0; i < kMost; ++i) {
      const auto& [name, start, pitch, stride] = kNames.at(i);
      const GpuView& map = maps_.at(i);
      all.insert(
          all.end(),
          {{name, map.buffer}, {start, map.start}, {pitch, map.pitch}, {stride, map.frame_stride}});
    }
    return all;
  }

  Index count;
  Index wanted = 0;

 private:
  std::array<GpuView, kMost> maps_;
};

void count_ordinary_rows(const Setup& setup, const engine::Tile& tile,
                         const engine::Voucher& voucher) {
  if (voucher.vouches()) *setup.ordinary_rows += tile.rows().count * tile.frames().count;
}

// Without smoothing, or after a wide filter.
class GpuMapper final : public engine::Worker {
 public:
  GpuMapper(const Setup& setup, const engine::Site& site) : setup_(setup), queue_(*site.queue) {
    if (!setup.smoothing) return;
    filter_.emplace(queue_, *setup.smoothing, site.width, site.rows + 2 * kStencilReach);
    smoothed_ = filter_->allocate_plane();
    weights_ = filter_->upload(*setup.smoothing);
  }

  void run(engine::Tile& tile) override {
    const Rows rows = setup_.with_stencil(tile.rows());
    GpuView heights = tile.gpu_input(0).from(0, rows.first - tile.rows().first);
    if (filter_) {
      filter_->apply(weights_, heights, rows.count, smoothed_);
      heights = smoothed_;
    }
    const engine::Voucher voucher(queue_, setup_.ordinary_rows && !filter_);
    for (Index first = 0; first < std::ssize(setup_.kinds); first += MapBatch::kMost) {
      launch(tile, heights, {setup_, tile, first}, voucher.unusual());
    }
    count_ordinary_rows(setup_, tile, voucher);
  }

 private:
  static constexpr Index kGroup = 256;
  static constexpr Index kGroupBands = 4;  // Blocks above one another share rows in the cache.

  void launch(const engine::Tile& tile, const GpuView& heights, const MapBatch& maps,
              const gpu::Buffer& unusual) {
    const Index width = setup_.shape.width;
    // Wide loads save time while the maps are few enough for the registers.
    const bool wide = width % 4 == 0 && maps.count <= 2 && heights.has_aligned_quads() &&
                      maps.has_aligned_quads();
    const Index span = wide ? 4 : 1;
    const Index side = std::max(span, kStencilReach);
    const Index block_rows = wide || maps.count > 2 ? 4 : 8;
    const gpu::Program program = engine::seeing_ordinary({"curvature/kernels/maps.cl"})
                                     .define("WANTED", maps.wanted)
                                     .define("GROUP", kGroup)
                                     .define("BANDS", kGroupBands)
                                     .define("SPAN", span)
                                     .define("SIDE", side)
                                     .define("ROWS", block_rows);
    const Rows strip = tile.rows();
    const Rows input = setup_.with_stencil(strip);
    const Index bands =
        width < 2 * side ? 0 : std::max<Index>(input.count - 2 * kStencilReach, 0) / block_rows;
    const Index rim = strip.count * width - bands * block_rows * (width - 2 * side);
    const Index across = ceil_div(width, kGroup / kGroupBands * span);
    const Index groups = ceil_div(rim, kGroup) + across * ceil_div(bands, kGroupBands);
    queue_.launch(program, "curvature_maps", {{groups, tile.frames().count}, {kGroup}},
                  maps.after(setup_.steps, {{"heights", heights.buffer},
                                            {"start", heights.start},
                                            {"pitch", heights.pitch},
                                            {"frame_stride", heights.frame_stride},
                                            {"width", width},
                                            {"rows", strip.count},
                                            {"above", strip.first - input.first},
                                            {"below", input.end() - strip.end()},
                                            {"inner_rows", bands * block_rows},
                                            {"rim_groups", ceil_div(rim, kGroup)},
                                            {"unusual", unusual},
                                            {"groups_across", across}}));
  }

  const Setup& setup_;
  gpu::Queue& queue_;
  std::optional<filters::GpuFilter> filter_;
  filters::GpuFilter::Weights weights_;
  GpuView smoothed_;
};

// With a narrow filter, one kernel goes from the image as it lies to its maps.
class SmoothingMapper final : public engine::Worker {
 public:
  SmoothingMapper(const Setup& setup, const engine::Site& site)
      : setup_(setup),
        queue_(*site.queue),
        filter_(queue_, *setup.smoothing, setup.heights.source->type()),
        levels_(engine::upload_levels(queue_, setup.heights)) {}

  void run(engine::Tile& tile) override {
    constexpr Index kSector = 8;  // Groups that share no sector of memory write faster.
    const Index columns = (filter_.columns - 2 * kStencilReach) / kSector * kSector;
    const Index across = ceil_div(setup_.shape.width, columns);
    const Index down = ceil_div(tile.rows().count, BlockFilter::kRows - 2 * kStencilReach);
    const GpuView pixels = tile.gpu_input(0);
    const engine::Voucher voucher(queue_, setup_.ordinary_rows != nullptr);
    for (Index first = 0; first < std::ssize(setup_.kinds); first += MapBatch::kMost) {
      const MapBatch maps(setup_, tile, first);
      queue_.launch(engine::seeing_ordinary({"curvature/kernels/smoothed_maps.cl", filter_.macros})
                        .define("WANTED", maps.wanted),
                    "smoothed_maps",
                    {{across * down, tile.frames().count}, {BlockFilter::kThreads}},
                    maps.after(setup_.steps, {{"pixels", pixels.buffer},
                                              {"start", pixels.start},
                                              {"pitch", pixels.pitch},
                                              {"frame_stride", pixels.frame_stride},
                                              {"width", setup_.shape.width},
                                              {"height", setup_.shape.height},
                                              {"edge", static_cast<int>(setup_.heights.edge)},
                                              {"levels", levels_},
                                              {"first_frame", tile.frame()},
                                              {"first_row", tile.rows().first},
                                              {"rows", tile.rows().count},
                                              {"weights", filter_.weights},
                                              {"radius", setup_.smoothing->radius},
                                              {"columns", columns},
                                              {"groups_across", across},
                                              {"unusual", voucher.unusual()}}));
    }
    count_ordinary_rows(setup_, tile, voucher);
  }

 private:
  const Setup& setup_;
  gpu::Queue& queue_;
  BlockFilter filter_;
  gpu::Buffer levels_;
};

class PreciseMapper final : public engine::Worker {
 public:
  static constexpr Index kGroup = 128;

  // Doubles for each row between the kernels.
  static Index scratch(const PreciseFilter& filter, Index width) {
    return filter.radius == 0 ? 0 : std::max(filter.orders, 2) * (width + 2 * filter.radius);
  }

  PreciseMapper(const Setup& setup, const PreciseFilter& filter, const engine::Site& site)
      : setup_(setup), filter_(filter), queue_(*site.queue), line_(site.width + 2 * filter.radius) {
    if (filter.radius == 0) return;
    const Index rows = site.rows + 2 * kStencilReach;
    weights_ = queue_.upload(filter.weights);
    lines_ = queue_.allocate<double>(rows * filter.orders * line_);
    if (!filter.differentiates()) smoothed_ = queue_.allocate<double>(rows * site.width);
  }

  void run(engine::Tile& tile) override {
    const Rows own = tile.rows();
    const Rows around = filter_.differentiates() ? own : setup_.with_stencil(own);
    const Index above = own.first - around.first;
    GpuView heights = tile.gpu_input(0);
    if (filter_.radius > 0) heights = filter(heights.from(0, -above), around.count).from(0, above);
    const Index across = ceil_div(setup_.shape.width, kGroup);
    for (Index first = 0; first < std::ssize(setup_.kinds); first += MapBatch::kMost) {
      const MapBatch maps(setup_, tile, first);
      queue_.launch(
          program_, "precise_maps", {{across * own.count, tile.frames().count}, {kGroup}},
          maps.after(filter_, {{"heights", heights.buffer},
                               {"start", heights.start},
                               {"pitch", heights.pitch},
                               {"frame_stride", heights.frame_stride},
                               {"width", setup_.shape.width},
                               {"rows", own.count},
                               {"above", above},
                               {"below", around.end() - own.end()},
                               {"groups_across", across},
                               {"weights", filter_.differentiates() ? weights_ : gpu::Buffer{}},
                               {"radius", filter_.radius},
                               {"wanted", maps.wanted}}));
    }
  }

 private:
  GpuView filter(const GpuView& pixels, Index rows) {
    const Index width = setup_.shape.width;
    queue_.launch(program_, "precise_down", {{ceil_div(line_, kGroup) * rows}, {kGroup}},
                  {{"pixels", pixels.buffer},
                   {"start", pixels.start},
                   {"pitch", pixels.pitch},
                   {"width", width},
                   {"groups_across", ceil_div(line_, kGroup)},
                   {"weights", weights_},
                   {"radius", filter_.radius},
                   {"orders", filter_.orders},
                   {"lines", lines_}});
    if (filter_.differentiates()) return {lines_, filter_.radius, filter_.orders * line_};
    queue_.launch(program_, "precise_across", {{ceil_div(width, kGroup) * rows}, {kGroup}},
                  {{"lines", lines_},
                   {"width", width},
                   {"groups_across", ceil_div(width, kGroup)},
                   {"weights", weights_},
                   {"radius", filter_.radius},
                   {"smoothed", smoothed_}});
    return {smoothed_, 0, width};
  }

  const Setup& setup_;
  const PreciseFilter& filter_;
  gpu::Queue& queue_;
  Index line_;
  gpu::Program program_ = gpu::Program{"curvature/kernels/precise.cl"}.define("GROUP", kGroup);
  gpu::Buffer weights_;
  gpu::Buffer lines_;
  gpu::Buffer smoothed_;
};

constexpr Index kMostFrames = 65535;  // A grid's second dimension.

}  // namespace

engine::Method precise_gpu_method(const Setup& setup, const PreciseFilter& filter) {
  constexpr Index kMostGroups = 1 << 24;
  const Index row = 8 * PreciseMapper::scratch(filter, setup.shape.width);
  return {.make = engine::worker<PreciseMapper>(setup, filter),
          .scratch = {row, 2 * kStencilReach * row},
          .most_rows = kMostGroups / ceil_div(setup.shape.width, PreciseMapper::kGroup),
          .most_frames = filter.radius == 0 ? kMostFrames : 1};
}

engine::Method gpu_method(const Setup& setup) {
  constexpr Index kMostRows = 1 << 24;
  engine::Method method{
      .make = engine::worker<GpuMapper>(setup), .most_rows = kMostRows, .most_frames = kMostFrames};
  if (!setup.smoothing) return method;
  if (BlockFilter::suits(*setup.smoothing)) {
    const Source* image = setup.heights.source;
    method.make = engine::worker<SmoothingMapper>(setup);
    method.inputs = {{.source = image, .halo = setup.heights.halo, .type = image->type()}};
  } else {
    method.scratch = filters::GpuFilter::cost(*setup.smoothing, setup.shape.width, 1);
    method.most_frames = 1;
  }
  return method;
}

}  // namespace etendue::surface
