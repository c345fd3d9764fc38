#include "engine/driver.hpp"

#include <algorithm>
#include <numeric>

#include "core/math.hpp"
#include "engine/pacer.hpp"
#include "engine/plan.hpp"

namespace etendue::engine {
namespace {

// A piece for one of several devices is a multiple of so many halos high.
constexpr Index kHalosInPiece = 4;

Index step_between_devices(const Operation& operation) {
  if (operation.in_order) return Team::kUndivided;
  if (operation.cut == Cut::for_one_worker) return operation.shape.height;
  return round_up(std::max<Index>(kHalosInPiece * halo_of(operation), 1),
                  std::lcm(operation.cpu.scratch.step, operation.gpu.scratch.step));
}

Shape shape_of_run(const Operation& operation) {
  require_pixels(operation.shape);
  Shape shape = operation.shape;
  if (operation.frames_per_run > 0) shape.frames = operation.frames_per_run;
  return shape;
}

}  // namespace

// A worker with what it reads, writes and launches through.
class WorkerState {
 public:
  WorkerState(const Operation& operation, const Job& job, gpu::Context* context,
              const Tiling& tiling, gpu::Queue::Stream stream)
      : queue_(context ? std::make_unique<gpu::Queue>(*context, job, stream) : nullptr),
        site_{
            job,         queue_.get(),  operation.shape.width,
            tiling.rows, tiling.frames, static_cast<int>(ceil_div(job.threads(), tiling.workers))},
        tile_(site_, operation.inputs_for(context), operation.outputs),
        worker_(operation.method(context).make(site_)),
        seconds_per_row_(seconds_per_row(operation)) {
    if (queue_) pacer_.emplace(*queue_);
  }

  // Returns the number of rows done.
  double run(Rows frames, std::span<const Rows> strips) {
    tile_.begin(frames, strips);
    worker_->run(tile_);
    tile_.finish();
    const auto rows =
        static_cast<double>(frames.count * (strips.back().end() - strips.front().first));
    if (pacer_) pacer_->add(rows * seconds_per_row_);
    return rows;
  }

  void settle() {
    if (queue_) queue_->finish();
  }

 private:
  std::unique_ptr<gpu::Queue> queue_;
  Site site_;
  Tile tile_;
  std::unique_ptr<Worker> worker_;
  double seconds_per_row_;
  std::optional<Pacer> pacer_;
};

// One device's workers.
class Driver::DeviceWorkers {
 public:
  DeviceWorkers(const Operation& operation, const Job& job, gpu::Context* context,
                const Shape& largest, Index memory)
      : operation_(operation), job_(job), context_(context) {
    const auto attempt = [&](Index budget) {
      workers_.clear();
      tiling_ = plan_tiles(operation, job, context, largest, budget);
      workers_.resize(tiling_.workers);
      // A thread of the CPU makes its own worker, whose memory is then near it.
      for (Index i = 0; context && i < tiling_.workers; ++i) state_of(i);
    };
    if (context) {
      gpu::with_memory_that_fits(std::min(memory, gpu::Queue(*context, job).memory()), attempt);
    } else {
      attempt(memory);
    }
  }

  Index rows() const { return tiling_.rows; }

  void run(const Piece& piece) {
    std::vector<Rows> strips;
    for (Index y = piece.rows.first; y < piece.rows.end(); y += tiling_.rows) {
      strips.push_back({y, std::min(tiling_.rows, piece.rows.end() - y)});
    }
    const Index together = operation_.cut == Cut::for_one_worker ? std::ssize(strips) : 1;
    const Index per_frame = std::ssize(strips) / together;
    const Index tiles = per_frame * ceil_div(piece.frames.count, tiling_.frames);
    const Index gap =
        context_ || operation_.outputs.empty() || operation_.cut == Cut::for_one_worker
            ? 1
            : gap_between_tasks(4 * operation_.shape.width * tiling_.rows);
    job_.parallel_apart(tiles, static_cast<int>(tiling_.workers), gap, [&](Index i, int worker) {
      const Index frame = piece.frames.first + i / per_frame * tiling_.frames;
      const Rows frames{frame, std::min(tiling_.frames, piece.frames.end() - frame)};
      const double rows =
          state_of(worker).run(frames, std::span(strips).subspan(i % per_frame, together));
      job_.advance(rows * operation_.progress_per_row);
    });
  }

  void settle() {
    for (const auto& state : workers_) {
      if (state) state->settle();
    }
  }

 private:
  WorkerState& state_of(Index worker) {
    std::unique_ptr<WorkerState>& state = workers_[worker];
    const auto stream = worker == 0 ? gpu::Queue::Stream::callers : gpu::Queue::Stream::own;
    if (!state) state = std::make_unique<WorkerState>(operation_, job_, context_, tiling_, stream);
    return *state;
  }

  const Operation& operation_;
  const Job& job_;
  gpu::Context* context_;
  Tiling tiling_;
  std::vector<std::unique_ptr<WorkerState>> workers_;
};

void require_pixels(const Shape& shape) {
  if (shape.width * shape.height * shape.frames == 0) {
    throw DataError("the image has no pixels: it is " + describe(shape));
  }
}

Driver::Driver(const Job& job, Operation operation)
    : operation_(std::move(operation)),
      team_(job, operation_.cost, shape_of_run(operation_), step_between_devices(operation_)) {
  set_up();
}

Driver::Driver(const Job& job, Operation operation, gpu::Context* context)
    : operation_(std::move(operation)), team_(job, context, shape_of_run(operation_)) {
  set_up();
}

Driver::~Driver() = default;

void Driver::set_up() {
  const Job& job = team_.job_of_each();
  const Index memory = job.memory() - operation_.reserved_bytes / std::ssize(team_.contexts());
  for (gpu::Context* context : team_.contexts()) {
    devices_.push_back(
        std::make_unique<DeviceWorkers>(operation_, job, context, team_.largest_piece(), memory));
  }
}

void Driver::run(Rows frames) {
  team_.deal(frames, [&](Index member, const Piece& piece) { devices_[member]->run(piece); });
  for (const auto& workers : devices_) workers->settle();
}

Index Driver::tile_rows() const {
  Index rows = operation_.shape.height;
  for (const auto& workers : devices_) rows = std::min(rows, workers->rows());
  return rows;
}

Device run(const Job& job, Operation operation) {
  const Shape shape = operation.shape;
  job.expect(static_cast<double>(shape.height * shape.frames) * operation.progress_per_row);
  Driver driver(job, std::move(operation));
  driver.run();
  return driver.device();
}

}  // namespace etendue::engine
