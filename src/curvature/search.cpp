#include "curvature/search.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "curvature/filter_simd.hpp"
#include "curvature/gpu_filter.hpp"

namespace etendue::surface {
namespace {

// Peaks are compared with their neighbours, so planes have a border. At the frame's edge it holds
// the mirror image of the response, which ties with the edge and so changes nothing.
constexpr Index kPlaneBorder = 1;

// Fills plane `scale % 3` for each scale, and searches a scale once the next is there too.
template <class Fill, class Find>
void walk_scales(Index scales, const Fill& fill, const Find& find) {
  fill(0);
  for (Index scale = 0; scale < scales; ++scale) {
    if (scale + 1 < scales) fill(scale + 1);
    find(scale);
  }
}

// A strip with its margins, on the host.
class HostStrip {
 public:
  HostStrip(const SearchSetup& setup, Index rows)
      : setup_(setup), pixels_(setup.padded.allocate(rows)) {}

  static StripCost cost(const PaddedSource& padded) {
    return {4 * padded.pitch(), 4 * padded.pitch() * (2 * padded.margin() + 8)};
  }

  void load(Index frame, Rows strip) {
    first_ = strip.first;
    const Rows around = setup_.padded.around(strip);
    read_rows(setup_.job, setup_.padded, frame, around.first, pixels_.view().rows(0, around.count));
  }

  const Image<float>& pixels() const { return pixels_; }

  PeakOrigin origin(Index x, Index y) const {
    const Index margin = setup_.padded.margin();
    return {x, y, pixels_.row(y - first_ + margin) + x + margin, pixels_.width()};
  }

 private:
  const SearchSetup& setup_;
  Image<float> pixels_;
  Index first_ = 0;
};

// Each tile goes through all the scales on one thread, while it is in cache.
class CpuSearch final : public Search {
 public:
  CpuSearch(const SearchSetup& setup, Index budget)
      : setup_(setup),
        workers_(std::clamp<Index>(budget / 2 / worker_bytes(), 1, setup.job.threads())),
        strips_(plan(budget)),
        strip_(setup, strips_.front().count) {}

  void run(Index frame, Sieve& sieve) override {
    const Index width = setup_.shape.width;
    const Index across = ceil_div(width, kFilterColumns - 2 * kPlaneBorder);
    const Index columns =
        round_up(ceil_div(width, across) + 2 * kPlaneBorder, kFilterStep) - 2 * kPlaneBorder;
    for (const Rows strip : strips_) {
      strip_.load(frame, strip);
      const Index rows =
          strip.count * across >= 2 * kTileRows * std::ssize(workers_) ? kTileRows : kShortTileRows;
      const auto search = [&](Index tile, int worker) {
        const Index x = tile % across * columns;
        const Index y = strip.first + tile / across * rows;
        if (x >= width) return;
        search_tile(strip_.origin(x, y), std::min(columns, width - x),
                    std::min(rows, strip.end() - y), workers_[worker], sieve);
      };
      setup_.job.parallel_for(across * ceil_div(strip.count, rows),
                              static_cast<int>(workers_.size()), search);
    }
  }

 private:
  static constexpr Index kTileRows = 94;       // With its border, whole batches of the filter.
  static constexpr Index kShortTileRows = 30;  // So that a small frame keeps every thread busy.
  static constexpr Index kPlanePitch = kFilterColumns + 16;
  static constexpr Index kPlaneRows = kTileRows + 2 * kPlaneBorder;

  struct Worker {
    Image<float> planes;
    Image<float> scratch;
    std::vector<Peak> peaks;
  };

  Index worker_bytes() const {
    return kPlanePitch * kPlaneRows * 4 * 4 + filter_scratch_bytes(setup_.padded.margin());
  }

  std::vector<Rows> plan(Index budget) const {
    StripCost cost = HostStrip::cost(setup_.padded);
    cost.fixed += std::ssize(workers_) * worker_bytes();
    cost.step = 4;
    const Index enough = std::max(Index{256} << 20, 16 * cost.fixed);
    return plan_strips(setup_.shape.height, cost, std::min(budget, enough));
  }

  void search_tile(const PeakOrigin& origin, Index columns, Index rows, Worker& worker,
                   Sieve& sieve) const {
    if (worker.planes.size() == 0) worker.planes = {kPlanePitch, 3 * kPlaneRows};
    const Index scales = std::ssize(setup_.scales);
    const auto plane = [&](Index scale) { return worker.planes.row(scale % 3 * kPlaneRows); };
    const auto inside = [&](Index scale) -> const float* {
      return scale >= 0 && scale < scales ? plane(scale) + kPlanePitch + kPlaneBorder : nullptr;
    };
    const auto fill = [&](Index scale) {
      filter_block(setup_.scales[scale].taps, origin.pixel - origin.pitch - kPlaneBorder,
                   origin.pitch,
                   {plane(scale), columns + 2 * kPlaneBorder, rows + 2 * kPlaneBorder, kPlanePitch},
                   worker.scratch);
    };
    walk_scales(scales, fill, [&](Index scale) {
      worker.peaks.clear();
      find_peaks(sieve.rule(scale), inside(scale - 1), {inside(scale), columns, rows, kPlanePitch},
                 inside(scale + 1), worker.peaks);
      sieve.add(scale, origin, worker.peaks);
      setup_.job.advance(static_cast<double>(columns * rows) / static_cast<double>(scales));
    });
  }

  const SearchSetup& setup_;
  std::vector<Worker> workers_;
  std::vector<Rows> strips_;
  HostStrip strip_;
};

class GpuSearch final : public Search {
 public:
  GpuSearch(const SearchSetup& setup, gpu::Context& context, Index budget)
      : setup_(setup),
        queue_(context, setup.job),
        capacity_(std::max(setup.shape.width, std::min<Index>(budget / 1024, 1 << 18))),
        strips_(plan(budget)),
        filter_(queue_, setup.padded, setup.shape.width, strips_.front().count, kPlaneBorder, true),
        count_(queue_.allocate<std::uint32_t>(1)),
        peaks_(queue_.allocate<Peak>(capacity_)) {
    for (gpu::Buffer& plane : planes_) plane = filter_.allocate_plane();
    for (gpu::Buffer& sizes : sizes_) sizes = filter_.allocate_sizes();
    for (const Scale& scale : setup.scales) weights_.push_back(filter_.upload(scale.taps));
    if (setup.needs_pixels) host_.emplace(setup, strips_.front().count);
  }

  void run(Index frame, Sieve& sieve) override {
    const Index scales = std::ssize(setup_.scales);
    for (const Rows strip : strips_) {
      if (host_) host_->load(frame, strip);
      filter_.load(frame, strip, host_ ? &host_->pixels() : nullptr);
      const PeakOrigin origin = host_ ? host_->origin(0, strip.first) : PeakOrigin{0, strip.first};
      const auto fill = [&](Index scale) {
        filter_.apply(weights_[scale], planes_.at(scale % 3), sizes_.at(scale % 3));
      };
      walk_scales(scales, fill, [&](Index scale) {
        gather(scale, {0, strip.count}, origin, sieve);
        setup_.job.advance(static_cast<double>(setup_.shape.width * strip.count) /
                           static_cast<double>(scales));
      });
    }
  }

 private:
  static constexpr Index kGroup = 128;
  static constexpr Index kSpan = 4;                     // Runs for each thread.
  static constexpr Index kMostPixels = Index{1} << 31;  // The count of peaks is one word.
  static constexpr Index kPeaksPerTask = 64;
  static_assert(sizeof(Peak) == 14 * sizeof(float));

  std::vector<Rows> plan(Index budget) const {
    StripCost cost = GpuFilter::cost(setup_.padded, true, 3);
    const StripCost host = setup_.needs_pixels ? HostStrip::cost(setup_.padded) : StripCost{};
    cost.per_row += host.per_row;
    cost.fixed += host.fixed + 2 * capacity_ * Index{sizeof(Peak)};
    const Index most_rows = kMostPixels / setup_.padded.pitch();
    return plan_strips(setup_.shape.height, cost,
                       std::min(budget, cost.fixed + cost.per_row * most_rows));
  }

  Index find(Index scale, Rows rows, const PeakRule& rule) {
    const auto plane = [&](Index i) {
      return i >= 0 && i < std::ssize(setup_.scales) ? planes_.at(i % 3) : gpu::Buffer{};
    };
    constexpr Index kRun = GpuFilter::kRun;
    const gpu::Program program = gpu::Program{"curvature/kernels/peaks.cl"}
                                     .define("GROUP", kGroup)
                                     .define("RUN", kRun)
                                     .define("SPAN", kSpan);
    const Index bands =
        ceil_div(rows.end() + kPlaneBorder, kRun) - (rows.first + kPlaneBorder) / kRun;
    queue_.fill(count_, 0);
    queue_.launch(program, "find_peaks",
                  {{ceil_div(bands * filter_.pitch(), kGroup * kSpan)}, {kGroup}},
                  {{"finer", plane(scale - 1)},
                   {"plane", plane(scale)},
                   {"coarser", plane(scale + 1)},
                   {"sizes", sizes_.at(scale % 3)},
                   {"pitch", filter_.pitch()},
                   {"width", setup_.shape.width},
                   {"first_row", rows.first},
                   {"end_row", rows.end()},
                   {"finer_level", rule.finer_level},
                   {"coarser_level", rule.coarser_level},
                   {"bright_level", rule.bright ? rule.level : INFINITY},
                   {"dark_level", rule.dark ? rule.level : INFINITY},
                   {"count", count_},
                   {"capacity", capacity_},
                   {"peaks", peaks_}});
    return queue_.download<std::uint32_t>(count_, 1).front();
  }

  // Rows with more peaks than the buffer holds are searched again in halves. One row always fits.
  void gather(Index scale, Rows rows, const PeakOrigin& origin, Sieve& sieve) {
    const Index count = find(scale, rows, sieve.rule(scale));
    if (count > capacity_) {
      gather(scale, {rows.first, rows.count / 2}, origin, sieve);
      return gather(scale, {rows.first + rows.count / 2, (rows.count + 1) / 2}, origin, sieve);
    }
    const std::vector<Peak> peaks = queue_.download<Peak>(peaks_, count);
    setup_.job.parallel_for(ceil_div(count, kPeaksPerTask), [&](Index task, int /*worker*/) {
      const Index first = task * kPeaksPerTask;
      sieve.add(scale, origin,
                std::span(peaks).subspan(first, std::min(kPeaksPerTask, count - first)));
    });
  }

  const SearchSetup& setup_;
  gpu::Queue queue_;
  Index capacity_;
  std::vector<Rows> strips_;
  GpuFilter filter_;
  gpu::Buffer count_;
  gpu::Buffer peaks_;
  std::array<gpu::Buffer, 3> planes_;
  std::array<gpu::Buffer, 3> sizes_;
  std::vector<GpuFilter::Weights> weights_;
  std::optional<HostStrip> host_;
};

}  // namespace

std::unique_ptr<Search> make_search(const SearchSetup& setup, gpu::Context* context, Index budget) {
  if (!context) return std::make_unique<CpuSearch>(setup, budget);
  const auto attempt = [&](Index bytes) {
    return std::make_unique<GpuSearch>(setup, *context, bytes);
  };
  return gpu::with_memory_that_fits(std::min(budget, gpu::Queue(*context, setup.job).memory()),
                                    attempt);
}

}  // namespace etendue::surface
