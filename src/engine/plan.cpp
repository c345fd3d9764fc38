#include "engine/plan.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "engine/pacer.hpp"

namespace etendue::engine {
namespace {

constexpr Index kOverlappingWorkers = 3;           // One each to upload, compute and download.
constexpr Index kOverlappingBytes = 64 << 20;      // Moved for a tile: enough to fill the bus.
constexpr Index kHalosInOverlappingTile = 32;      // Or the halos cost more than the overlap gains.
constexpr Index kBatchPixels = 32 << 20;           // Enough that a launch fills a large GPU.
constexpr Index kResidentBatchPixels = 128 << 20;  // With no transfers to overlap, fewer waits.
constexpr Index kLeastRowsForThread = 8;           // Rather than less, fewer threads work.

StripCost operator+(StripCost a, const StripCost& b) {
  return {a.per_row + b.per_row, a.fixed + b.fixed, a.step};
}

Index bytes_for(const StripCost& cost, Index rows) {
  return std::max<Index>(cost.fixed + cost.per_row * rows, 1);
}

StripCost cost_of_tile(const Operation& operation, const gpu::Context* context) {
  StripCost cost = operation.method(context).scratch;
  for (const Input& input : operation.inputs_for(context)) {
    cost = cost + Reader::cost(input, context);
  }
  for (const Output& output : operation.outputs) {
    cost = cost + Writer::cost(output, operation.shape.width, context);
  }
  return cost;
}

// Over the bus, for each row of a tile.
Index bytes_moved_per_row(const Operation& operation, const gpu::Context& context) {
  Index bytes = 0;
  for (const Input& input : operation.inputs_for(true)) {
    if (!input.source || gpu::resident_pixels(*input.source, context)) continue;
    bytes += Reader::cost(input, &context).per_row;
  }
  for (const Output& output : operation.outputs) {
    if (!output.sink || gpu::resident_pixels(*output.sink, context)) continue;
    bytes += Writer::cost(output, operation.shape.width, &context).per_row;
  }
  return bytes;
}

// What would be fastest, and the fewest rows with which a further worker is worth having.
struct Wish {
  Index workers;
  Index rows;
  Index least_rows;
};

Wish wish_on_cpu(const Operation& operation, const Job& job, Index height) {
  if (operation.cut == Cut::for_one_worker) return {job.threads(), height, height};
  const Index rows = operation.cpu.best_rows;
  if (rows == 0) return {1, height, height};
  return {job.threads(), rows, std::min(kLeastRowsForThread, rows)};
}

Wish wish_on_gpu(const Operation& operation, const Job& job, const gpu::Context& context,
                 Index height) {
  const Index moved = bytes_moved_per_row(operation, context);
  // In OpenCL only one queue at a time may write to a buffer.
  const bool one_writer = context.properties().device.backend == Backend::opencl &&
                          std::ranges::any_of(operation.outputs, [&](const Output& output) {
                            return output.sink && gpu::resident_pixels(*output.sink, context);
                          });
  const Index workers =
      moved > 0 && !one_writer ? std::min<Index>(kOverlappingWorkers, job.threads()) : 1;
  if (operation.cut != Cut::freely) return {workers, height, height};
  Index rows = height;
  if (workers > 1 && !operation.in_order) {
    rows = std::max(kOverlappingBytes / moved, kHalosInOverlappingTile * halo_of(operation));
  }
  const double in_time = Pacer::longest_launch(context) / seconds_per_row(operation);
  if (in_time < static_cast<double>(rows)) rows = static_cast<Index>(in_time);
  rows = std::clamp<Index>(rows, 1, height);
  return {workers, rows, rows};
}

}  // namespace

double seconds_per_row(const Operation& operation) {
  return operation.cost.cpu_seconds /
         static_cast<double>(operation.shape.height * operation.shape.frames);
}

Index halo_of(const Operation& operation) {
  Index halo = 0;
  for (const Input& input : operation.inputs) halo = std::max(halo, input.halo);
  return halo;
}

Tiling plan_tiles(const Operation& operation, const Job& job, const gpu::Context* context,
                  const Shape& largest, Index budget) {
  const Method& method = operation.method(context);
  const Index height = largest.height;
  const StripCost cost = cost_of_tile(operation, context);
  const Wish wish =
      context ? wish_on_gpu(operation, job, *context, height) : wish_on_cpu(operation, job, height);
  const Index most_rows = std::max(method.most_rows / cost.step, Index{1}) * cost.step;
  const Index rows = std::min(round_up(std::min(wish.rows, height), cost.step), most_rows);
  const Index room = budget - method.shared_bytes;

  Tiling tiling;
  const Index least = round_up(std::min(wish.least_rows, rows), cost.step);
  const Index tiles = largest.frames * ceil_div(height, rows);
  tiling.workers = std::clamp<Index>(room / bytes_for(cost, least), 1,
                                     operation.in_order ? 1 : std::min(wish.workers, tiles));
  const StripCost with_shared{std::max<Index>(cost.per_row, 1), cost.fixed + method.shared_bytes,
                              cost.step};
  const Index allowed =
      std::min(room / tiling.workers + method.shared_bytes, bytes_for(with_shared, rows));
  tiling.rows = plan_strips(height, with_shared, allowed, job.memory() - budget).front().count;
  if (!context || tiling.rows < height) return tiling;

  const Index batch =
      bytes_moved_per_row(operation, *context) > 0 ? kBatchPixels : kResidentBatchPixels;
  tiling.frames = std::max<Index>(
      std::min({method.most_frames, room / tiling.workers / bytes_for(cost, height),
                ceil_div(largest.frames, tiling.workers), batch / (largest.width * height)}),
      1);
  const Index batches = ceil_div(largest.frames, tiling.frames);
  tiling.workers = std::min(tiling.workers, batches);
  // No worker is left alone with a last batch.
  tiling.frames = ceil_div(largest.frames, round_up(batches, tiling.workers));
  return tiling;
}

}  // namespace etendue::engine
