#include "blobs/noise/noise_map.hpp"

#include <algorithm>
#include <cmath>

#include "blobs/noise/noise_sample.hpp"
#include "blobs/noise/wild_pixels.hpp"
#include "core/math.hpp"
#include "engine/reader.hpp"
#include "filters/robust.hpp"

namespace etendue::spots {
namespace {

constexpr Index kCellWindow = kNoiseCell + 2;

// What `measure_noise_cells` gives for Gaussian noise of 1.
constexpr float kSizeInSigma = 0.792F;

// Beside quiet cells, a noisy one keeps this much of its own value.
constexpr float kLeastPartOfOwn = 0.8F;

void measure_on_host(const Job& job, const engine::Input& image, Rows planes, View<float> cells) {
  const Shape shape = image.source->shape();
  const engine::Input input{.source = image.source, .levels = image.levels};
  const Index down = cells.height / planes.count;
  const Index rows = std::min(kCellWindow, shape.height);
  const Index workers =
      std::clamp<Index>(job.memory() / (2 * 8 * kCellWindow * shape.width), 1, job.threads());
  std::vector<std::optional<engine::Reader>> readers(workers);
  job.parallel_apart(
      cells.height, static_cast<int>(workers), cells.height, [&](Index i, int worker) {
        auto& reader = readers[worker];
        if (!reader)
          reader.emplace(input, engine::Site{.job = job, .width = shape.width, .rows = rows});
        const Index top = std::min(i % down * kNoiseCell, shape.height - rows);
        auto pixels = reader->on_host(planes.first + i / down, {top, rows}).as<const float>();
        Image<float> widened;
        if (std::min(shape.width, rows) < kCellWindow) {
          widened = {std::max(shape.width, kCellWindow), kCellWindow};
          std::fill_n(widened.data(), widened.size(), NAN);
          for (Index y = 0; y < rows; ++y) std::copy_n(pixels.row(y), shape.width, widened.row(y));
          pixels = widened.view();
        }
        measure_noise_cells(pixels, {cells.row(i), cells.row(i) + cells.width});
      });
}

void measure_on_gpu(const Job& job, const gpu::ResidentPixels& image, double level, Rows planes,
                    View<float> cells) {
  gpu::Queue queue(image.context, job);
  const gpu::Buffer found = queue.allocate<float>(cells.width * cells.height);
  const Index across = ceil_div(cells.width * kNoiseCell, kNoiseGroup);
  queue.launch(noise_program(image.type), "measure_cells", {{across * cells.height}, {kNoiseGroup}},
               {{"pixels", image.buffer},
                {"start", image.index_of(planes.first)},
                {"pitch", image.pitch},
                {"frame_stride", image.frame_stride},
                {"width", image.shape.width},
                {"height", image.shape.height},
                {"level", level},
                {"groups_across", across},
                {"cut", kNoiseCut},
                {"least_count", kLeastNoisePixels},
                {"cells", found}});
  queue.download(cells.data, found, 4 * cells.width * cells.height);
}

}  // namespace

Index NoiseMap::bytes(const Shape& shape) {
  return 8 * ceil_div(shape.width, kNoiseCell) * ceil_div(shape.height, kNoiseCell) * shape.frames;
}

NoiseMap::NoiseMap(const Job& job, const engine::Input& image, Rows planes)
    : across_(ceil_div(image.source->shape().width, kNoiseCell)),
      down_(ceil_div(image.source->shape().height, kNoiseCell)),
      depth_(planes.count),
      cells_(across_ * down_ * depth_) {
  constexpr Index kCellsForMedian = 2048;
  const View<float> cells{cells_.data(), across_, down_ * depth_};
  if (const gpu::ResidentPixels* resident = gpu::resident_pixels(*image.source)) {
    measure_on_gpu(job, *resident, image.level(planes.first), planes, cells);
  } else {
    measure_on_host(job, image, planes, cells);
  }
  std::vector<float> some;
  const Index step = std::ssize(cells_) / kCellsForMedian | 1;
  for (Index i = 0; i < std::ssize(cells_); i += step) some.push_back(cells_[i]);
  const double middle = filters::median(std::move(some));
  typical_ = std::isnan(middle) ? 0 : static_cast<float>(middle) / kSizeInSigma;
  for (Index z = 0; z < depth_; ++z)
    discount_wild_pixels(job, *image.source, planes.first + z, typical_,
                         cells.rows(z * down_, down_));
  smooth(job);
}

// By [1 2 1] along each axis, over the cells that have a value.
void NoiseMap::smooth(const Job& job) {
  std::vector<float> result(cells_.size());
  constexpr Index kCellsInTask = 4096;
  const Index rows_in_task = ceil_div(kCellsInTask, across_);
  job.parallel_for(ceil_div(down_ * depth_, rows_in_task), [&](Index task, int /*worker*/) {
    std::vector<float> sums(across_ + 2);
    std::vector<float> weights(across_ + 2);
    for (Index i = task * rows_in_task; i < std::min((task + 1) * rows_in_task, down_ * depth_);
         ++i) {
      std::ranges::fill(sums, 0.0F);
      std::ranges::fill(weights, 0.0F);
      const Rows planes = Rows{i / down_, 1}.grown(1, depth_);
      const Rows rows = Rows{i % down_, 1}.grown(1, down_);
      for (Index j = 0; j < planes.count * rows.count; ++j) {
        const Index y = rows.first + j % rows.count;
        const Index z = planes.first + j / rows.count;
        const float weight = (y == i % down_ ? 2.0F : 1.0F) * (z == i / down_ ? 2.0F : 1.0F);
        const float* values = row(y, z);
        for (Index x = 0; x < across_; ++x) {
          sums[x + 1] += std::isnan(values[x]) ? 0 : weight * values[x];
          weights[x + 1] += std::isnan(values[x]) ? 0 : weight;
        }
      }
      for (Index x = 0; x < across_; ++x) {
        const float weight = weights[x] + 2 * weights[x + 1] + weights[x + 2];
        const float mean = (sums[x] + 2 * sums[x + 1] + sums[x + 2]) / weight;
        const float own = kLeastPartOfOwn * cells_[i * across_ + x];
        result[i * across_ + x] = weight > 0 ? (own > mean ? own : mean) / kSizeInSigma : typical_;
      }
    }
  });
  cells_ = std::move(result);
}

float NoiseMap::least_in(Rows columns, Rows rows, Index z) const {
  float least = INFINITY;
  for (Index y = rows.first / kNoiseCell; y * kNoiseCell < rows.end(); ++y) {
    const float* values = row(y, z);
    for (Index x = columns.first / kNoiseCell; x * kNoiseCell < columns.end(); ++x) {
      least = std::min(least, values[x]);
    }
  }
  return least;
}

void NoiseMap::raise_to(float least) {
  for (float& cell : cells_) cell = std::max(cell, least);
  typical_ = std::max(typical_, least);
}

}  // namespace etendue::spots
