#include "filters/separable/separable_gpu.hpp"

#include <bit>

#include "core/math.hpp"

namespace etendue::filters {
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

bool is_fused(const Separable& filter, Index shared_bytes) {
  const Index quads = filter.terms * GpuFilter::kRun * kFusedQuads + GpuFilter::kRun / 2;
  return filter.radius <= kMostFusedRadius && 16 * quads <= shared_bytes;
}

Index lines_in_memory(const Separable& filter, Index shared_bytes) {
  return is_fused(filter, shared_bytes) ? 0 : filter.terms;
}

}  // namespace

StripCost GpuFilter::cost(const Separable& largest, Index width, int planes) {
  const Index row = 4 * round_up(width, kRun);
  const Index per_row =
      planes * (row + row / kRun) +
      lines_in_memory(largest, gpu::kLeastSharedBytes) * (row + 8 * line_margin(largest.radius));
  return {per_row, per_row * (kRun + 4)};
}

GpuFilter::GpuFilter(gpu::Queue& queue, const Separable& largest, Index width, Index rows)
    : queue_(queue),
      pitch_(round_up(width, kRun)),
      most_rows_(round_up(rows, kRun)),
      lines_(queue.allocate<float>(
          lines_in_memory(largest, queue.context().properties().shared_bytes) * most_rows_ *
          (pitch_ + 2 * line_margin(largest.radius)))) {}

GpuFilter::Weights GpuFilter::upload(const Separable& filter, bool in_bands) {
  std::vector<Separable::Weights> down = filter.down;
  down.resize(round_up(filter.radius + 1, kDownBlock));
  std::vector<float> across;
  for (int term = 0; term < filter.terms; ++term) {
    for (int t = filter.radius; t >= 0; --t) {
      across.push_back(term == 0 ? filter.across[t].first : filter.across[t].second);
    }
    across.resize(round_up(std::ssize(across), kRun));
  }
  const bool fused = is_fused(filter, queue_.context().properties().shared_bytes);
  return {filter.radius, fused,
          gpu::Program{"filters/kernels/separable.cl"}
              .define("LINES", filter.terms)
              .define("ODD_DOWN", filter.odd_down ? 1 : 0)
              .define("ODD_ACROSS", filter.odd_across ? 1 : 0)
              .define("IN_BANDS", in_bands ? 1 : 0)
              .define("FUSED", fused ? 1 : 0)
              .define("GROUP", kFilterGroup)
              .define("RUN", kRun)
              .define("DOWN_BLOCK", kDownBlock)
              .define("LINE_QUADS", kFusedQuads),
          queue_.upload(down), queue_.upload(across)};
}

void GpuFilter::apply(const Weights& weights, const engine::GpuView& corner, Index rows,
                      const engine::GpuView& plane, const gpu::Buffer& sizes) {
  const Index radius = weights.radius;
  const gpu::Program& program = weights.program;
  const Index bands = ceil_div(rows, kRun);
  const auto grid = [&](Index across) { return gpu::Grid{{across * bands}, {kFilterGroup}}; };
  if (weights.fused) {
    const Index columns = bands * pitch_;
    const Index share = share_of(columns, queue_.context().properties());
    return queue_.launch(program, "filter", {{ceil_div(columns, share)}, {kFilterGroup}},
                         {{"pixels", corner.buffer},
                          {"origin", corner.start},
                          {"pitch", corner.pitch},
                          {"down", weights.down},
                          {"across", weights.across},
                          {"radius", radius},
                          {"all_columns", columns},
                          {"share", share},
                          {"plane", plane.buffer},
                          {"plane_pitch", pitch_},
                          {"sizes", sizes}});
  }
  const Index margin = line_margin(radius);
  const Index wide = ceil_div(pitch_ + 2 * margin, kFilterGroup);
  queue_.launch(program, "filter_down", grid(wide),
                {{"pixels", corner.buffer},
                 {"origin", corner.start},
                 {"pitch", corner.pitch},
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
                 {"plane", plane.buffer},
                 {"plane_pitch", pitch_},
                 {"sizes", sizes}});
}

BlockFilter::BlockFilter(gpu::Queue& queue, const Separable& filter, PixelType type) {
  const Index reach = std::bit_ceil<unsigned>(std::max(filter.radius, 4));
  columns = kThreads - 2 * reach;
  std::vector<float> both;
  for (const auto* taps : {&filter.down, &filter.across}) {
    for (const Separable::Weights& tap : *taps) both.push_back(tap.first);
  }
  weights = queue.upload(both);
  macros = gpu::Program{}
               .define("FROM", gpu::type_in_kernels(type))
               .define("TO", "float")
               .define("REACH", reach)
               .define("ODD_DOWN", filter.odd_down ? 1 : 0)
               .define("ODD_ACROSS", filter.odd_across ? 1 : 0)
               .define("BLOCK_THREADS", kThreads)
               .define("BLOCK_ROWS", kRows)
               .macros;
}

void filter_frames(gpu::Queue& queue, const Taps& taps, const gpu::Buffer& weights,
                   const engine::GpuView& middle, Index count, const engine::GpuView& to,
                   Rows planes, Index depth) {
  constexpr Index kSpan = 4;
  queue.launch(
      gpu::Program{"filters/kernels/frames.cl"}.define("GROUP", kFilterGroup).define("SPAN", kSpan),
      "filter_frames", {{ceil_div(count, kFilterGroup * kSpan) * planes.count}, {kFilterGroup}},
      {{"pixels", middle.buffer},
       {"start", middle.start},
       {"frame_stride", middle.frame_stride},
       {"first_plane", planes.first},
       {"planes", planes.count},
       {"depth", depth},
       {"weights", weights},
       {"radius", taps.radius},
       {"sign", taps.odd ? -1.0 : 1.0},
       {"count", count},
       {"to", to.buffer},
       {"to_start", to.start}});
}

}  // namespace etendue::filters
