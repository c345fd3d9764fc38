// Curvature maps: the checks, the choice of device, and the walk over strips.
#include "etendue/curvature.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "core/sinks.hpp"
#include "curvature/filter_simd.hpp"
#include "curvature/gpu_filter.hpp"
#include "curvature/maps_simd.hpp"
#include "curvature/parts.hpp"
#include "gpu/team.hpp"

namespace etendue {
namespace {

using namespace surface;

constexpr Index kStencilReach = 2;

struct MapSetup {
  const Job& job;
  const Source& image;
  const PaddedSource* padded;  // Null without smoothing.
  const Taps& taps;
  Steps steps;
  const CurvatureOutputs& outputs;
  Shape shape = image.shape();

  Rows input_rows(Rows strip) const { return strip.grown(kStencilReach, shape.height); }
};

// What one thread keeps from strip to strip.
class CpuMapper {
 public:
  static StripCost cost(const MapSetup& setup) {
    const Index row = 4 * round_up(setup.shape.width, kFilterStep);
    StripCost cost{row * (std::ssize(setup.outputs) + 1), row * 2 * kStencilReach};
    if (setup.padded) {
      cost.per_row += 4 * setup.padded->pitch();
      cost.fixed += 4 * setup.padded->pitch() * (2 * setup.taps.radius + 12) +
                    filter_scratch_bytes(setup.taps.radius);
    }
    return cost;
  }

  CpuMapper(const MapSetup& setup, Index rows)
      : setup_(setup), reader_(setup.image, PixelType::float32) {
    for (const auto& [kind, sink] : setup.outputs) {
      writers_.try_emplace(kind, *sink, PixelType::float32, setup.shape.width);
    }
    if (!setup.padded) return;
    padded_ = setup.padded->allocate(rows + 2 * kStencilReach);
    smoothed_ = {round_up(setup.shape.width, kFilterStep), rows + 2 * kStencilReach};
  }

  void map(Index frame, Rows strip) {
    const Rows input = setup_.input_rows(strip);
    MapViews maps = {};
    for (auto& [kind, writer] : writers_) {
      maps.at(static_cast<std::size_t>(kind)) = writer.begin(frame, strip).as<float>();
    }
    make_maps({heights(frame, input), input.first, setup_.shape.height}, setup_.steps, strip, maps,
              outgrows_cache(frame));
    for (auto& [kind, writer] : writers_) writer.finish();
  }

 private:
  // Whether the first map is large, and is computed in place and not in a buffer.
  bool outgrows_cache(Index frame) const {
    constexpr Index kCacheBytes = 8 << 20;
    const auto whole = setup_.outputs.begin()->second->in_memory(frame);
    return whole && whole->type == PixelType::float32 &&
           4 * whole->width * whole->height * setup_.shape.frames > kCacheBytes;
  }

  View<const float> heights(Index frame, Rows rows) {
    if (!setup_.padded) return reader_.read(frame, rows).as<const float>();
    const Rows around = setup_.padded->around(rows);
    setup_.padded->read(frame, around.first, padded_.view().rows(0, around.count));
    const View<float> out = smoothed_.view().rows(0, rows.count).columns(0, setup_.shape.width);
    const Index margin = setup_.padded->margin();
    filter_block(setup_.taps, padded_.row(margin) + margin, padded_.width(), out, scratch_);
    return out;
  }

  const MapSetup& setup_;
  RowReader reader_;
  std::map<CurvatureKind, RowWriter> writers_;
  Image<float> padded_;
  Image<float> smoothed_;
  Image<float> scratch_;
};

// Each thread reads, maps and writes strips of its own, which are small enough to stay in cache.
void map_on_cpu(const MapSetup& setup) {
  const Job& job = setup.job;
  const StripCost cost = CpuMapper::cost(setup);
  const Index best_rows =
      std::max({Index{44}, Index{2} * setup.taps.radius, (Index{1} << 16) / setup.shape.width});
  const Index workers =
      std::clamp<Index>(job.memory() / (cost.fixed + 8 * cost.per_row), 1, job.threads());
  const std::vector<Rows> strips =
      plan_strips(setup.shape.height, cost,
                  std::min(job.memory() / workers, cost.fixed + best_rows * cost.per_row));
  const Index count = std::ssize(strips);
  const Index gap = gap_between_tasks(4 * setup.shape.width * strips.front().count);
  std::vector<std::optional<CpuMapper>> mappers(workers);
  const Index total = count * setup.shape.frames;
  job.parallel_apart(total, static_cast<int>(workers), gap, [&](Index i, int worker) {
    std::optional<CpuMapper>& slot = mappers[worker];
    CpuMapper& mapper = slot ? *slot : slot.emplace(setup, strips.front().count);
    mapper.map(i / count, strips[i % count]);
    job.advance(static_cast<double>(strips[i % count].count));
  });
}

class GpuMapper {
 public:
  GpuMapper(const MapSetup& setup, gpu::Queue& queue, Index budget) : setup_(setup), queue_(queue) {
    const Index width = setup.shape.width;
    StripCost cost = setup.padded ? GpuFilter::cost(*setup.padded, false, 1)
                                  : StripCost{4 * width, 4 * width * 2 * kStencilReach};
    cost.per_row += 4 * width * std::ssize(setup.outputs);
    strips_ = plan_strips(setup.shape.height, cost,
                          std::min(budget, cost.fixed + cost.per_row * kMostRows));
    const Index rows = strips_.front().count;
    map_size_ = rows * width;
    maps_ = queue.allocate<float>(map_size_ * std::ssize(setup.outputs));
    if (setup.padded) {
      heights_ = filter_.emplace(queue, *setup.padded, width, rows + 2 * kStencilReach, 0, false)
                     .allocate_plane();
      weights_ = filter_->upload(setup.taps);
    } else {
      heights_ = queue.allocate<float>((rows + 2 * kStencilReach) * width);
    }
  }

  void run() {
    for (Index frame = 0; frame < setup_.shape.frames; ++frame) {
      for (const Rows strip : strips_) {
        load(frame, setup_.input_rows(strip));
        launch(strip);
        Index offset = 0;
        for (const auto& [kind, sink] : setup_.outputs) {
          queue_.download_rows(*sink, frame, strip, maps_, PixelType::float32, setup_.shape.width,
                               offset);
          offset += 4 * map_size_;
        }
        setup_.job.advance(static_cast<double>(strip.count));
      }
    }
  }

 private:
  static constexpr Index kMostRows = 1 << 24;
  static constexpr Index kGroup = 256;
  static constexpr Index kGroupBands = 4;  // Blocks above one another share rows in the cache.

  void load(Index frame, Rows input) {
    if (!filter_)
      return queue_.upload_rows(heights_, setup_.image, frame, input, PixelType::float32);
    filter_->load(frame, input);
    filter_->apply(weights_, heights_);
  }

  void launch(Rows strip) {
    Index wanted = 0;
    for (const auto& [kind, sink] : setup_.outputs) wanted |= Index{1} << static_cast<int>(kind);
    const Index width = setup_.shape.width;
    // Wide loads save time while the maps are few enough for the registers.
    const bool wide = width % 4 == 0 && setup_.outputs.size() <= 2;
    const Index span = wide ? 4 : 1;
    const Index side = std::max(span, kStencilReach);
    const Index block_rows = wide || setup_.outputs.size() > 2 ? 4 : 8;
    const gpu::Program program = gpu::Program{"curvature/kernels/maps.cl"}
                                     .define("WANTED", wanted)
                                     .define("GROUP", kGroup)
                                     .define("BANDS", kGroupBands)
                                     .define("SPAN", span)
                                     .define("SIDE", side)
                                     .define("ROWS", block_rows);
    const Rows input = setup_.input_rows(strip);
    const Index bands =
        width < 2 * side ? 0 : std::max<Index>(input.count - 2 * kStencilReach, 0) / block_rows;
    const Index rim = strip.count * width - bands * block_rows * (width - 2 * side);
    const Index across = ceil_div(width, kGroup / kGroupBands * span);
    queue_.launch(program, "curvature_maps",
                  {{ceil_div(rim, kGroup) + across * ceil_div(bands, kGroupBands)}, {kGroup}},
                  {{"heights", heights_},
                   {"pitch", filter_ ? filter_->pitch() : width},
                   {"width", width},
                   {"rows", strip.count},
                   {"above", strip.first - input.first},
                   {"below", input.end() - strip.end()},
                   {"inner_rows", bands * block_rows},
                   {"rim_groups", ceil_div(rim, kGroup)},
                   {"groups_across", across},
                   {"slope_x", setup_.steps.slope_x},
                   {"slope_y", setup_.steps.slope_y},
                   {"bend_x", setup_.steps.bend_x},
                   {"bend_y", setup_.steps.bend_y},
                   {"maps", maps_},
                   {"map_size", map_size_}});
  }

  const MapSetup& setup_;
  gpu::Queue& queue_;
  std::vector<Rows> strips_;
  Index map_size_ = 0;
  std::optional<GpuFilter> filter_;
  GpuFilter::Weights weights_;
  gpu::Buffer heights_;
  gpu::Buffer maps_;
};

Steps steps_of(const CurvatureOptions& options) {
  const double bend_x = 0.5 / options.spacing.front();
  const double bend_y = 0.5 / options.spacing.back();
  return {static_cast<float>(options.height_scale * bend_x),
          static_cast<float>(options.height_scale * bend_y), static_cast<float>(bend_x),
          static_cast<float>(bend_y)};
}

void map_on(gpu::Context* context, const MapSetup& setup) {
  if (!context) return map_on_cpu(setup);
  gpu::Queue queue(*context, setup.job);
  gpu::with_memory_that_fits(queue.memory(), [&](Index budget) {
    return std::make_unique<GpuMapper>(setup, queue, budget);
  })->run();
}

}  // namespace

Index surface::reach_of(const CurvatureOptions& options) {
  validate(options);
  return filters::gaussian_radius(options.sigma) + kStencilReach;
}

CurvatureSummary surface::map_part(const Source& image, const Source* sample,
                                   const CurvatureOutputs& outputs, const CurvatureOptions& options,
                                   const Execution& execution) {
  const Index reach = reach_of(options);
  const Job job(execution);
  const Shape shape = image.shape();
  require_pixels(shape);
  CurvatureOutputs wanted = outputs;
  std::erase_if(wanted, [](const auto& output) { return output.second == nullptr; });
  if (wanted.empty())
    throw ArgumentError("no map was asked for: give a sink for at least one kind");

  const bool smooths = filters::gaussian_radius(options.sigma) > 0;
  const Taps taps = smooths ? gaussian_taps(options.sigma) : Taps{};
  const LevelledSource levelled(
      job, image, smooths ? options.edge != CurvatureEdge::zero : !fits_float(image.type()),
      sample);

  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  const auto maps = static_cast<double>(wanted.size());
  const bool mean_alone = wanted.size() == 1 && wanted.contains(CurvatureKind::mean);
  const double seconds =
      (mean_alone ? 1.2e-9 : 2e-9 * maps) + (smooths ? 1e-10 * (taps.radius + 4) : 0);
  const gpu::Team team(job, {pixels * seconds, pixels * 4 * (1 + maps)}, shape, 8 * reach);
  job.expect(static_cast<double>(shape.frames * shape.height));
  team.share([&](const Job& part, gpu::Context* context, const gpu::Piece& piece) {
    gpu::Window window(shape, piece, reach);
    const Source& heights = window.onto(levelled);
    const PaddedSource padded(heights, taps.radius, options.edge);
    CurvatureOutputs sinks;
    for (const auto& [kind, sink] : wanted) sinks[kind] = &window.into(*sink);
    map_on(context, {part, heights, smooths ? &padded : nullptr, taps, steps_of(options), sinks});
  });
  return {team.device()};
}

CurvatureSummary curvature(const Source& image, const CurvatureOutputs& outputs,
                           const CurvatureOptions& options, const Execution& execution) {
  std::vector<Sink*> sinks;
  for (const auto& [kind, sink] : outputs) sinks.push_back(sink);
  check_sinks(image.shape(), sinks, {&image});
  return map_part(image, nullptr, outputs, options, execution);
}

Image<float> curvature(ConstAnyView image, CurvatureKind kind, const CurvatureOptions& options,
                       const Execution& execution) {
  Image<float> map(image.width, image.height);
  MemorySink sink(map.view());
  curvature(MemorySource(image), {{kind, &sink}}, options, execution);
  return map;
}

}  // namespace etendue
