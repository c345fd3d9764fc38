#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "align/warp.hpp"
#include "core/math.hpp"
#include "gpu/queue.hpp"

namespace etendue {
namespace {

using namespace alignment;

// Sums of square blocks. Interpolating a reference with much finer pixels would skip some of them.
class BinnedSource final : public Source {
 public:
  BinnedSource(const Source& image, int factor) : image_(image), factor_(factor) {}

  Shape shape() const override {
    return {image_.shape().width / factor_, image_.shape().height / factor_};
  }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    RowReader reader(image_, PixelType::float32);
    Image<float> sums(rows.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      const auto block = reader.read(frame, {(first_row + y) * factor_, factor_}).as<const float>();
      std::fill_n(sums.data(), sums.size(), 0.0F);
      for (Index j = 0; j < factor_; ++j) {
        for (Index x = 0; x < rows.width * factor_; ++x)
          sums.data()[x / factor_] += block.row(j)[x];
      }
      convert(sums.view(), rows.rows(y, 1));
    }
  }

 private:
  const Source& image_;
  int factor_;
};

int binning_for(const PixelMap& map, const Shape& shape) {
  const Point centre{static_cast<double>(shape.width) / 2, static_cast<double>(shape.height) / 2};
  const double scale = std::sqrt(std::abs(jacobian_at(map, centre).determinant()));
  return scale >= 1.5 && scale < 1000 ? static_cast<int>(std::lround(scale)) : 1;
}

class Resampler {
 public:
  Resampler(const Job& job, const Source& reference, int binning, const PixelMap& map, Index width,
            Sink& result, Resampling kind, gpu::Context* context)
      : job_(job),
        reference_(reference),
        binning_(binning),
        map_(map),
        width_(width),
        result_(result),
        kind_(kind) {
    if (context) queue_.emplace(*context, job);
  }

  // Rows that need too much of the reference at once are done in halves.
  void run(Rows rows) {
    const Warp warp = make_warp(map_, width_, rows, reference_.shape(), binning_);
    const Index bytes = 4 * (rows.count * width_ + warp.needed.count * reference_.shape().width);
    const Index half = round_up(rows.count / 2, kCell);
    const bool divisible = rows.count > kCell;
    if (bytes <= (queue_ ? queue_->memory() : job_.memory())) {
      try {
        queue_ ? on_gpu(warp, rows) : on_cpu(warp, rows);
        return job_.advance(static_cast<double>(rows.count));
      } catch (const gpu::OutOfMemory&) {
        if (!divisible) throw;
      }
    } else if (!divisible) {
      throw ArgumentError(
          fmt::format("too little memory to resample the reference: allow at least {}M",
                      ceil_div(bytes / 3 * 5 + 5, 1 << 20)));
    }
    run({rows.first, half});
    run({rows.first + half, rows.count - half});
  }

 private:
  void on_cpu(const Warp& warp, Rows rows) {
    RowReader reader(reference_, PixelType::float32);
    const auto pixels = reader.read(job_, 0, warp.needed).as<const float>();
    RowWriter writer(result_, PixelType::float32, width_);
    const auto resampled = writer.begin(0, rows).as<float>();
    for_each_chunk(job_, {0, rows.count}, width_ * 16, [&](Rows part, int /*worker*/) {
      resample_rows(warp, pixels, kind_, part, resampled);
    });
    writer.finish(job_);
  }

  void on_gpu(const Warp& warp, Rows rows) {
    gpu::Queue& queue = *queue_;
    const Index reference_width = reference_.shape().width;
    const gpu::Buffer pixels = queue.allocate<float>(warp.needed.count * reference_width);
    const gpu::Buffer resampled = queue.allocate<float>(rows.count * width_);
    const gpu::Buffer cells = queue.upload(warp.cells);
    const gpu::Buffer weights =
        kind_ == Resampling::flux ? queue.upload(lanczos_weights()) : gpu::Buffer{};
    queue.upload_rows(pixels, reference_, 0, warp.needed, PixelType::float32);
    queue.launch(gpu::Program{"align/kernels/resample.cl"}
                     .define("CELL", kCell)
                     .define("TAPS", kTaps)
                     .define("PHASES", kPhases),
                 "resample", {{warp.columns, ceil_div(rows.count, kCell)}, {kCell, kCell}},
                 {{"reference", pixels},
                  {"reference_width", reference_width},
                  {"reference_rows", warp.needed.count},
                  {"cells", cells},
                  {"weights", weights},
                  {"result", resampled},
                  {"width", width_},
                  {"rows", rows.count}});
    queue.download_rows(result_, 0, rows, resampled, PixelType::float32, width_);
  }

  const Job& job_;
  const Source& reference_;
  int binning_;
  const PixelMap& map_;
  Index width_;
  Sink& result_;
  Resampling kind_;
  std::optional<gpu::Queue> queue_;
};

}  // namespace

Device resample(const Source& reference, const PixelMap& to_reference, const Shape& shape,
                Sink& result, Resampling kind, const Execution& execution) {
  constexpr Index kMostRows = 1 << 19;  // A GPU's grid holds only so many cells.
  if (reference.shape().frames != 1 || shape.frames != 1) {
    throw DataError("only single images can be aligned, not stacks");
  }
  const Job job(execution);
  const auto pixels = static_cast<double>(shape.width * shape.height);
  gpu::Context* context = gpu::choose(job, {pixels * 8e-9, pixels * 8});
  const int binning = binning_for(to_reference, shape);
  const BinnedSource binned(reference, binning);
  Resampler resampler(job, binning > 1 ? binned : reference, binning, to_reference, shape.width,
                      result, kind, context);
  job.expect(static_cast<double>(shape.height));
  for (Index y = 0; y < shape.height; y += kMostRows) {
    resampler.run({y, std::min(kMostRows, shape.height - y)});
  }
  return gpu::device_of(context);
}

}  // namespace etendue
