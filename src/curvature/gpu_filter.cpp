#include "curvature/gpu_filter.hpp"

#include "core/math.hpp"

namespace etendue::surface {
namespace {

constexpr Index kFilterGroup = 128;
constexpr Index kDownBlock = 10;  // Taps for which the first pass loads pixels at once.

// A fused group's lines hold a step and its halo, which about fills shared memory. An odd number of
// quads keeps rows off each other's banks.
constexpr Index kFusedStep = 2 * kFilterGroup;
constexpr Index kMostFusedRadius = 48;
constexpr Index kFusedQuads = (kFusedStep + 2 * kMostFusedRadius) / 4 + 1;

// Columns for each fused group: equal shares that fill the device a whole number of times.
Index share_of(Index columns, const gpu::Properties& device) {
  constexpr Index kLongShare = 4096;  // Beyond it, neighbouring bands no longer meet in the cache.
  constexpr Index kGroupsPerUnit = 16;  // Four at a time, four times over.
  constexpr Index kWarp = 32;
  const Index groups =
      round_up(ceil_div(columns, kLongShare), kGroupsPerUnit * device.compute_units);
  return std::max(round_up(ceil_div(columns, groups), kWarp), kFusedStep);
}

// Room on each side of a line for the second pass's whole blocks of taps.
Index line_margin(Index radius) {
  return round_up(radius + 1, GpuFilter::kRun);
}

Index lines_in_memory(const PaddedSource& source, bool laplacian) {
  return source.margin() <= kMostFusedRadius ? 0 : laplacian ? 2 : 1;
}

}  // namespace

StripCost GpuFilter::cost(const PaddedSource& source, bool laplacian, int planes) {
  const Index row = 4 * (source.pitch() + 3 * kRun);
  const Index per_row = row * (1 + lines_in_memory(source, laplacian) + planes) +
                        (laplacian ? planes * row / kRun : 0);
  return {per_row, row * 2 * (source.margin() + kDownBlock) + per_row * (kRun + 4)};
}

GpuFilter::GpuFilter(gpu::Queue& queue, const PaddedSource& source, Index width, Index rows,
                     Index border, bool laplacian)
    : queue_(queue),
      source_(source),
      border_(border),
      laplacian_(laplacian),
      pitch_(round_up(width + 2 * border, kRun)),
      most_rows_(round_up(rows + 2 * border, kRun)),
      pixels_(queue.allocate<float>((most_rows_ + 2 * (source.margin() + kDownBlock)) *
                                    source.pitch())),
      lines_(queue.allocate<float>(lines_in_memory(source, laplacian) * most_rows_ *
                                   (pitch_ + 2 * line_margin(source.margin())))) {}

GpuFilter::Weights GpuFilter::upload(const Taps& taps) {
  std::vector<Taps::Weights> down = taps.weights;
  down.resize(round_up(taps.radius + 1, kDownBlock));
  std::vector<float> across;
  for (const auto weight : {&Taps::Weights::second, &Taps::Weights::smooth}) {
    if (weight == &Taps::Weights::second && !taps.laplacian) continue;
    for (int t = taps.radius; t >= 0; --t) across.push_back(down[t].*weight);
    across.resize(round_up(std::ssize(across), kRun));
  }
  return {taps.radius, queue_.upload(down), queue_.upload(across)};
}

void GpuFilter::load(Index frame, Rows strip, const Image<float>* copy) {
  rows_ = round_up(strip.count + 2 * border_, kRun);
  const Rows padded = source_.around(strip);
  const Index row_bytes = 4 * source_.pitch();
  const Index offset = kDownBlock * row_bytes;
  if (copy) return queue_.upload(pixels_, copy->data(), padded.count * row_bytes, offset);
  queue_.upload_rows(pixels_, source_, frame, padded, PixelType::float32, offset);
}

void GpuFilter::apply(const Weights& weights, const gpu::Buffer& plane, const gpu::Buffer& sizes) {
  const Index radius = weights.radius;
  const bool fused = radius <= kMostFusedRadius;
  const gpu::Program program = gpu::Program{"curvature/kernels/filter.cl"}
                                   .define("LAPLACIAN", laplacian_ ? 1 : 0)
                                   .define("FUSED", fused ? 1 : 0)
                                   .define("GROUP", kFilterGroup)
                                   .define("RUN", kRun)
                                   .define("DOWN_BLOCK", kDownBlock)
                                   .define("LINE_QUADS", kFusedQuads);
  const auto grid = [&](Index across) {
    return gpu::Grid{{across * rows_ / kRun}, {kFilterGroup}};
  };
  const Index corner = source_.margin() - border_;
  const Index origin = (kDownBlock + corner) * source_.pitch() + corner;
  if (fused) {
    const Index columns = rows_ / kRun * pitch_;
    const Index share = share_of(columns, queue_.context().properties());
    return queue_.launch(program, "filter", {{ceil_div(columns, share)}, {kFilterGroup}},
                         {{"pixels", pixels_},
                          {"origin", origin},
                          {"pitch", source_.pitch()},
                          {"down", weights.down},
                          {"across", weights.across},
                          {"radius", radius},
                          {"all_columns", columns},
                          {"share", share},
                          {"plane", plane},
                          {"plane_pitch", pitch_},
                          {"sizes", sizes}});
  }
  const Index margin = line_margin(radius);
  const Index wide = ceil_div(pitch_ + 2 * margin, kFilterGroup);
  queue_.launch(program, "filter_down", grid(wide),
                {{"pixels", pixels_},
                 {"origin", origin},
                 {"pitch", source_.pitch()},
                 {"down", weights.down},
                 {"radius", radius},
                 {"groups_across", wide},
                 {"lines", lines_},
                 {"margin", margin},
                 {"plane_pitch", pitch_}});
  queue_.launch(program, "filter_across", grid(ceil_div(pitch_, kFilterGroup)),
                {{"lines", lines_},
                 {"margin", margin},
                 {"across", weights.across},
                 {"radius", radius},
                 {"groups_across", ceil_div(pitch_, kFilterGroup)},
                 {"plane", plane},
                 {"plane_pitch", pitch_},
                 {"sizes", sizes}});
}

}  // namespace etendue::surface
