#include "filters/level.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "gpu/resident.hpp"

namespace etendue::filters {
namespace {

constexpr Index kLevelRows = 3;
constexpr Index kLevelColumns = 64;
constexpr Index kLevelSamples = kLevelRows * kLevelColumns;

double level_of(std::vector<double> sample, double least_ratio) {
  std::erase_if(sample, [](double value) { return !std::isfinite(value); });
  if (sample.empty()) return 0;
  std::sort(sample.begin(), sample.end());
  const std::size_t tail = sample.size() / 20;
  const double relief = sample[sample.size() - 1 - tail] - sample[tail];
  const double middle = sample[sample.size() / 2];
  // A flat sample may be a fill value, such as -1e30, that says nothing of the data.
  return relief > 0 && std::abs(middle) > least_ratio * relief ? middle : 0;
}

std::vector<double> level_sample(const Source& image, Index frame) {
  const Shape shape = image.shape();
  std::vector<double> row(shape.width);
  std::vector<double> sample;
  for (Index i = 0; i < kLevelRows; ++i) {
    const Index y = shape.height * (2 * i + 1) / (2 * kLevelRows);
    image.read(frame, y, View<double>{row.data(), shape.width, 1});
    for (Index x = 0; x < shape.width; x += ceil_div(shape.width, kLevelColumns)) {
      sample.push_back(row[x]);
    }
  }
  return sample;
}

std::vector<double> levels_on_gpu(const Job& job, const gpu::ResidentPixels& image,
                                  double least_ratio) {
  gpu::Queue queue(image.context, job);
  const Shape shape = image.shape;
  const gpu::Buffer levels = queue.allocate<double>(shape.frames);
  queue.launch(gpu::Program{"filters/kernels/level.cl"}
                   .define("FROM", gpu::type_in_kernels(image.type))
                   .define("ROWS", kLevelRows)
                   .define("COLUMNS", kLevelColumns),
               "find_levels", {{shape.frames}, {kLevelSamples}},
               {{"pixels", image.buffer},
                {"start", image.start},
                {"pitch", image.pitch},
                {"frame_stride", image.frame_stride},
                {"width", shape.width},
                {"height", shape.height},
                {"least_ratio", least_ratio},
                {"levels", levels}});
  return queue.download<double>(levels, shape.frames);
}

}  // namespace

std::vector<double> levels_of(const Job& job, const Source& image, double least_ratio) {
  if (const auto* pixels = gpu::resident_pixels(image))
    return levels_on_gpu(job, *pixels, least_ratio);
  std::vector<double> levels(image.shape().frames);
  job.parallel_for(std::ssize(levels), [&](Index frame, int /*worker*/) {
    levels[frame] = level_of(level_sample(image, frame), least_ratio);
  });
  return levels;
}

}  // namespace etendue::filters
