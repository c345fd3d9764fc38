// Statistics through a stack. An exact median needs every frame at once, so a tile has the same
// rows of all of them, and gets thinner as the stack gets longer.
#include <map>
#include <mutex>

#include "core/math.hpp"
#include "core/sinks.hpp"
#include "engine/driver.hpp"
#include "etendue/neutron.hpp"
#include "neutron/launch.hpp"
#include "neutron/rows_simd.hpp"
#include "neutron/slow_strips.hpp"

namespace etendue {
namespace neutron {
namespace {

// More than this in a tile gains little, so it is taken only if the caller names a limit.
constexpr Index kUsualStatsBytes = Index{256} << 20;

// For a pixel of a frame, on one thread.
constexpr double kSecondsWithMedian = 3e-9;
constexpr double kSecondsWithoutMedian = 1e-9;

using RowSum = std::array<double, 2>;  // Of a row's finite pixels, and their number.

// Adds rows from the top down, in whatever order their tiles are finished.
class FrameMeans {
 public:
  explicit FrameMeans(Index frames) : totals_(frames) {}

  Index frames() const { return std::ssize(totals_); }

  // `sums` is [frame][row].
  void add(Index first_row, std::vector<RowSum> sums) {
    const std::lock_guard lock(mutex_);
    waiting_[first_row] = std::move(sums);
    while (auto tile = waiting_.extract(next_row_)) {
      const Index rows = std::ssize(tile.mapped()) / frames();
      for (Index i = 0; i < rows * frames(); ++i) {
        totals_[i / rows][0] += tile.mapped()[i][0];
        totals_[i / rows][1] += tile.mapped()[i][1];
      }
      next_row_ += rows;
    }
  }

  std::vector<double> means() const {
    std::vector<double> means;
    means.reserve(totals_.size());
    for (const RowSum& total : totals_) means.push_back(total[0] / total[1]);
    return means;
  }

 private:
  std::vector<RowSum> totals_;
  std::map<Index, std::vector<RowSum>> waiting_;
  Index next_row_ = 0;
  std::mutex mutex_;
};

class CpuStatistics final : public engine::Worker {
 public:
  CpuStatistics(FrameMeans& means, const engine::Site& site)
      : means_(means), site_(site), frames_(means.frames()), scratch_(site.job.threads()) {}

  void run(engine::Tile& tile) override {
    constexpr Index kColumnsPerTask = 8 * Index{kStatsColumns};
    const Index rows = tile.rows().count;
    std::vector<RowSum> sums(means_.frames() * rows);
    tile.reader(0).on_host({0, means_.frames()}, tile.rows(), [&](Index frame, ConstAnyView view) {
      frames_[frame] = view;
      Image<float> row(site_.width, 1);
      for (Index y = 0; y < rows; ++y) {
        convert(view.rows(y, 1), row.view());
        sums[frame * rows + y] = sum_row(row.data(), site_.width);
      }
    });
    means_.add(tile.rows().first, std::move(sums));
    for (int i = 0; i < kStatistics; ++i) maps_.at(i) = tile.output(i);
    const Index tasks = ceil_div(site_.width, kColumnsPerTask);
    site_.job.parallel_for(rows * tasks, [&](Index task, int worker) {
      scratch_[worker].resize(frames_.size() * kStatsColumns);
      const Index left = task % tasks * kColumnsPerTask;
      for (Index x = left; x < std::min(left + kColumnsPerTask, site_.width); x += kStatsColumns) {
        describe_block(x, task / tasks, scratch_[worker].data());
      }
    });
  }

 private:
  void describe_block(Index x, Index y, float* values) const {
    const Index count = std::min<Index>(kStatsColumns, site_.width - x);
    with_pixel_type(frames_.front().type, [&]<class T>(T) {
      float* to = values;
      for (const ConstAnyView& frame : frames_) {
        const T* from = reinterpret_cast<const T*>(frame.row(y)) + x;
        std::transform(from, from + count, to, [](T value) { return static_cast<float>(value); });
        std::fill(to + count, to + kStatsColumns, 0);
        to += kStatsColumns;
      }
    });
    std::array<float, Index{kStatistics} * kStatsColumns> results{};
    column_statistics(values, std::ssize(frames_), maps_.back().data != nullptr, results.data());
    for (Index i = 0; i < kStatistics; ++i) {
      if (maps_.at(i).data)
        std::copy_n(&results.at(i * kStatsColumns), count, maps_.at(i).row(y) + x);
    }
  }

  FrameMeans& means_;
  const engine::Site& site_;
  std::vector<ConstAnyView> frames_;
  std::array<View<float>, kStatistics> maps_;
  std::vector<std::vector<float>> scratch_;
};

class GpuStatistics final : public engine::Worker {
 public:
  GpuStatistics(FrameMeans& means, PixelType type, const engine::Site& site)
      : means_(means),
        site_(site),
        program_(typed_program("stats", type, site.queue->context())),
        sums_(site.queue->allocate<RowSum>(site.rows * means.frames())) {}

  void run(engine::Tile& tile) override {
    gpu::Queue& queue = *site_.queue;
    const Index rows = tile.rows().count;
    const Index frames = means_.frames();
    const engine::GpuView pixels = tile.reader(0).on_gpu({0, frames}, tile.rows());
    launch(queue, program_, "describe_pixels", {{ceil_div(rows * site_.width, kGroup)}, {kGroup}},
           {{"pixels", pixels},
            {"means", tile.gpu_output(0)},
            {"deviations", tile.gpu_output(1)},
            {"minima", tile.gpu_output(2)},
            {"maxima", tile.gpu_output(3)},
            {"medians", tile.gpu_output(4)}},
           {{"width", site_.width}, {"rows", rows}, {"frames", frames}});
    launch(queue, program_, "sum_rows", {{rows * frames}, {kGroup}}, {{"pixels", pixels}},
           {{"width", site_.width}, {"rows", rows}, {"sums", sums_}});
    means_.add(tile.rows().first, queue.download<RowSum>(sums_, rows * frames));
  }

 private:
  FrameMeans& means_;
  const engine::Site& site_;
  gpu::Program program_;
  gpu::Buffer sums_;
};

// In which a stack is copied.
PixelType compact_type(const Source& stack) {
  return stack.type() == PixelType::uint8 || stack.type() == PixelType::uint16 ? PixelType::uint16
                                                                               : PixelType::float32;
}

engine::Operation statistics_of(const Source& stack, const std::vector<Sink*>& sinks,
                                FrameMeans& means, const Job& job, bool limited) {
  const Shape shape = stack.shape();
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  const PixelType compact = compact_type(stack);
  const PixelType on_host = stack.in_memory(0) ? stack.type() : compact;
  const PixelType on_gpu = gpu::resident_pixels(stack) ? stack.type() : compact;
  const StripCost sums{.per_row = Index{sizeof(RowSum)} * shape.frames};
  const Index row_bytes = shape.width * shape.frames * size_of(compact) + sums.per_row;
  const Index rows = (limited ? job.memory() : kUsualStatsBytes) / row_bytes;
  engine::Operation operation{
      .shape = {shape.width, shape.height},
      .inputs = {{.source = &stack, .type = on_host, .frames = shape.frames}},
      .cost = {pixels * (sinks.back() ? kSecondsWithMedian : kSecondsWithoutMedian),
               pixels * static_cast<double>(size_of(stack.type()))},
      .cpu = {.make = engine::worker<CpuStatistics>(means),
              .scratch = sums,
              .shared_bytes = job.threads() * shape.frames * kStatsColumns * 4,
              .most_rows = rows},
      .gpu = {.make =
                  [&means, on_gpu](const engine::Site& site) {
                    return std::make_unique<GpuStatistics>(means, on_gpu, site);
                  },
              .scratch = sums,
              .most_rows = rows,
              .inputs = {{.source = &stack, .type = on_gpu, .frames = shape.frames}}},
      .cut = engine::Cut::reluctantly};
  for (Sink* sink : sinks) operation.outputs.push_back({sink});
  return operation;
}

}  // namespace
}  // namespace neutron

StatsSummary stats(const Source& frames, const StatsOutputs& outputs, const Execution& execution) {
  using namespace neutron;
  const Job job(execution);
  const Shape shape = frames.shape();
  if (shape.width * shape.height * shape.frames == 0) throw DataError("the stack has no pixels");
  const std::vector sinks = {outputs.mean, outputs.deviation, outputs.minimum, outputs.maximum,
                             outputs.median};
  check_sinks({shape.width, shape.height}, sinks, {&frames});
  FrameMeans means(shape.frames);
  const auto operation = [&](const Source& stack) {
    return statistics_of(stack, sinks, means, job, execution.memory > 0);
  };
  job.expect(static_cast<double>(shape.height));
  std::unique_ptr<Source> copy;
  std::optional<engine::Driver> driver(std::in_place, job, operation(frames));
  copy = copy_if_slow_in_strips(job, frames, driver->tile_rows(), compact_type(frames));
  if (copy) driver.emplace(job, operation(*copy));
  driver->run();
  return {means.means(), driver->device()};
}

}  // namespace etendue
