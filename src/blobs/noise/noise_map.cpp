#include "blobs/noise/noise_map.hpp"

#include <algorithm>
#include <cmath>

#include "blobs/noise/noise_sample.hpp"
#include "core/math.hpp"
#include "engine/reader.hpp"
#include "filters/robust.hpp"

namespace etendue::spots {
namespace {

constexpr Index kCellWindow = kNoiseCell + 2;

// What `measure_noise_cells` gives for Gaussian noise of 1.
constexpr float kSizeInSigma = 0.792F;

// A cell is searched for lone pixels if the mask somewhere has so many times its mean size. Noise
// gives that in one cell of 5000.
constexpr float kSuspectSize = 6.3F;

// Beside quiet cells, a noisy one keeps this much of its own value.
constexpr float kLeastPartOfOwn = 0.8F;

std::vector<LonePixel> measure_on_host(const Job& job, const engine::Input& input, Rows planes,
                                       View<float> cells) {
  const Shape shape = input.source->shape();
  const Index down = cells.height / planes.count;
  const Index rows = std::min(kCellWindow, shape.height);
  const Index workers =
      std::clamp<Index>(job.memory() / (2 * 8 * kCellWindow * shape.width), 1, job.threads());
  std::vector<std::optional<engine::Reader>> readers(workers);
  std::vector<std::vector<LonePixel>> found(workers);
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
        std::vector<float> largest(cells.width);
        measure_noise_cells(pixels, cells.row(i), largest);
        for (Index x = 0; x < cells.width; ++x) {
          const float size = cells.row(i)[x];
          if (!(largest[x] > kSuspectSize * size)) continue;
          const Rows columns{std::min(x * kNoiseCell, pixels.width - kCellWindow), kCellWindow};
          find_lone_pixels(pixels, columns, {top, rows}, i / down, shape, size / kSizeInSigma,
                           found[worker]);
        }
      });
  for (Index i = 1; i < workers; ++i) std::ranges::copy(found[i], std::back_inserter(found[0]));
  return std::move(found[0]);
}

// It is done again if there are more lone pixels than `room`.
std::vector<LonePixel> measure_on_gpu(const Job& job, const gpu::ResidentPixels& image,
                                      double level, Rows planes, View<float> cells, Index room) {
  gpu::Queue queue(image.context, job);
  const gpu::Buffer found = queue.allocate<float>(cells.width * cells.height);
  const gpu::Buffer lone = queue.allocate<LonePixel>(room);
  const gpu::Buffer lone_count = queue.allocate<std::uint32_t>(1);
  queue.fill(lone_count, 0);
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
                {"suspect", kSuspectSize},
                {"size_in_sigma", kSizeInSigma},
                {"cells", found},
                {"room", room},
                {"lone_count", lone_count},
                {"lone", lone}});
  const Index count = queue.download<std::uint32_t>(lone_count, 1)[0];
  if (count > room) return measure_on_gpu(job, image, level, planes, cells, count);
  queue.download(cells.data, found, 4 * cells.width * cells.height);
  return count > 0 ? queue.download<LonePixel>(lone, count) : std::vector<LonePixel>();
}

// Fills `cells` with the mask's mean size, and returns their lone pixels.
std::vector<LonePixel> measure(const Job& job, const engine::Input& image, Rows planes,
                               View<float> cells) {
  const gpu::ResidentPixels* resident = gpu::resident_pixels(*image.source);
  if (!resident) return measure_on_host(job, image, planes, cells);
  return measure_on_gpu(job, *resident, image.level(planes.first), planes, cells,
                        cells.width * cells.height);
}

}  // namespace

Index NoiseMap::bytes(const Shape& shape) {
  return 8 * ceil_div(shape.width, kNoiseCell) * ceil_div(shape.height, kNoiseCell) * shape.frames;
}

NoiseMap::NoiseMap(const Job& job, PatchedImage& image, std::span<const double> levels, Rows planes)
    : across_(ceil_div(image.shape().width, kNoiseCell)),
      down_(ceil_div(image.shape().height, kNoiseCell)),
      depth_(planes.count),
      cells_(across_ * down_ * depth_) {
  constexpr Index kCellsForMedian = 2048;
  constexpr int kMostRounds = 4;  // The hottest pixels raise the noise, and so hide the next.
  const View<float> cells{cells_.data(), across_, down_ * depth_};
  const engine::Input input{.source = &image, .levels = levels};
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<LonePixel> lone = measure(job, input, planes, cells);
    if (lone.empty()) break;
    lone_ += std::ssize(lone);
    image.patch(planes, input.level(planes.first), std::move(lone));
  }
  std::vector<float> some;
  const Index step = std::ssize(cells_) / kCellsForMedian | 1;
  for (Index i = 0; i < std::ssize(cells_); i += step) some.push_back(cells_[i]);
  const double middle = filters::median(std::move(some));
  typical_ = std::isnan(middle) ? 0 : static_cast<float>(middle) / kSizeInSigma;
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
