#include "neutron/stripes/stripes.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstring>

#include "core/math.hpp"
#include "core/rows.hpp"
#include "neutron/rows_simd.hpp"

namespace etendue::neutron {
namespace {

constexpr Index kLeastFramesForStripes = 8;
constexpr Index kSinogramBytes = 20;  // For each pixel of one that is worked on.

// One detector row through all the frames. Missing pixels are `kMissing` meanwhile, and so sort
// last.
class Sinogram {
 public:
  Sinogram(const Shape& scan, const NormalizeOptions& options, const Network& sorter)
      : options_(options),
        sorter_(sorter),
        size_(options.stripe_size.value_or(1)),
        width_(scan.width),
        frames_(scan.frames),
        pitch_(round_up(width_, kStripeColumns)),
        given_(width_, frames_),
        values_(pitch_, frames_),
        work_(pitch_, frames_),
        block_(kStripeColumns, frames_),
        turned_(kStripeColumns, width_ + size_ - 1) {}

  void clean(const Source& scan, Sink& result, Index row) {
    for (Index frame = 0; frame < frames_; ++frame) {
      scan.read(frame, row, given_.view().rows(frame, 1));
      float* values = values_.row(frame);
      std::copy_n(given_.row(frame), width_, values);
      if (!options_.log) take_logarithms(values, width_);
      convert_for_filters(View<const float>{values, width_, 1}, {values, width_, 1});
      std::fill(values + width_, values + pitch_, kMissing);
    }
    options_.stripes == Stripes::offset ? take_offsets_off() : even_out_ranks();
    for (Index frame = 0; frame < frames_; ++frame) {
      result.write(frame, row, given_.view().rows(frame, 1));
    }
  }

 private:
  // Along each row of `values_`, into `work_`. The edges are reflected.
  void take_medians() {
    const Index half = size_ / 2;
    for (Index top = 0; top < frames_; top += kStripeColumns) {
      std::array<Index, kStripeColumns> starts{};
      for (Index i = 0; i < kStripeColumns; ++i)
        starts[i] = std::min(top + i, frames_ - 1) * pitch_;
      for (Index x = -half; x < width_ + half; ++x) {
        const float* column = values_.data() + (x >= 0 && x < width_ ? x : reflected(x, width_));
        for (Index i = 0; i < kStripeColumns; ++i) turned_.row(half + x)[i] = column[starts[i]];
      }
      running_medians(turned_.data(), width_, size_);
      for (Index y = top; y < std::min(top + kStripeColumns, frames_); ++y) {
        float* row = work_.row(y);
        for (Index x = 0; x < width_; ++x) row[x] = turned_.data()[x * kStripeColumns + y - top];
        std::fill(row + width_, row + pitch_, kMissing);
      }
    }
  }

  void sort_block(const Image<float>& from, Index left, std::int32_t* tags) {
    for (Index frame = 0; frame < frames_; ++frame) {
      std::memcpy(block_.row(frame), from.row(frame) + left, sizeof(float) * kStripeColumns);
    }
    sort_columns(sorter_, block_.data(), tags);
  }

  // The mean of the middle half of a sorted column's known values.
  float middle_mean(Index column) const {
    Index known = frames_;
    while (known > 0 && block_.row(known - 1)[column] == kMissing) --known;
    const Index dropped = known / 4;
    double sum = 0;
    for (Index i = dropped; i < known - dropped; ++i) sum += block_.row(i)[column];
    return known == 0 ? 0 : static_cast<float>(sum / static_cast<double>(known - 2 * dropped));
  }

  void take_offsets_off() {
    take_medians();
    for (Index frame = 0; frame < frames_; ++frame) {
      const float* values = values_.row(frame);
      float* excess = work_.row(frame);
      for (Index x = 0; x < pitch_; ++x) excess[x] = values[x] - excess[x];
      convert_for_filters(View<const float>{excess, pitch_, 1}, {excess, pitch_, 1});
    }
    std::vector<float> changes(pitch_);
    for (Index left = 0; left < pitch_; left += kStripeColumns) {
      sort_block(work_, left, nullptr);
      for (Index x = 0; x < kStripeColumns; ++x) {
        changes[left + x] = options_.log ? middle_mean(x) : std::exp(middle_mean(x));
      }
    }
    for (Index frame = 0; frame < frames_; ++frame) {
      float* row = given_.row(frame);
      if (options_.log) {
        std::transform(row, row + width_, changes.begin(), row, std::minus());
      } else {
        std::transform(row, row + width_, changes.begin(), row, std::multiplies());
      }
    }
  }

  void even_out_ranks() {
    const Index block_size = frames_ * kStripeColumns;
    frames_by_rank_.resize(frames_ * pitch_);
    for (Index left = 0; left < pitch_; left += kStripeColumns) {
      std::int32_t* tags = &frames_by_rank_[left * frames_];
      for (Index i = 0; i < block_size; ++i)
        tags[i] = static_cast<std::int32_t>(i / kStripeColumns);
      sort_block(values_, left, tags);
      for (Index rank = 0; rank < frames_; ++rank) {
        std::memcpy(values_.row(rank) + left, block_.row(rank), sizeof(float) * kStripeColumns);
      }
    }
    take_medians();
    for (Index left = 0; left < width_; left += kStripeColumns) {
      const std::int32_t* tags = &frames_by_rank_[left * frames_];
      for (Index rank = 0; rank < frames_; ++rank, tags += kStripeColumns) {
        for (Index x = left; x < std::min(left + kStripeColumns, width_); ++x) {
          const float even = work_.row(rank)[x];
          if (even == kMissing || values_.row(rank)[x] == kMissing) continue;
          given_.row(tags[x - left])[x] = options_.log ? even : std::exp(-even);
        }
      }
    }
  }

  const NormalizeOptions& options_;
  const Network& sorter_;
  int size_;
  Index width_;
  Index frames_;
  Index pitch_;
  Image<float> given_;   // And then the result.
  Image<float> values_;  // Attenuation.
  Image<float> work_;
  Image<float> block_;
  Image<float> turned_;                       // Some rows as columns.
  std::vector<std::int32_t> frames_by_rank_;  // Block after block.
};

}  // namespace

void require_frames_for_stripes(Index frames) {
  if (frames >= kLeastFramesForStripes) return;
  throw DataError(fmt::format("removing stripes needs a scan of {} frames or more, and not {}",
                              kLeastFramesForStripes, frames));
}

void remove_stripes(const Job& job, const Source& scan, Sink& result,
                    const NormalizeOptions& options) {
  const Shape shape = scan.shape();
  require_frames_for_stripes(shape.frames);
  const Network sorter = filters::sorting_network(static_cast<int>(shape.frames));
  const Index bytes = kSinogramBytes * round_up(shape.width, kStripeColumns) * shape.frames;
  // Too little memory for one is an `ArgumentError` that says how much it takes.
  const Index half = job.memory() / 2;
  const Index fitting = plan_strips(job.threads(), {bytes}, half, half).front().count;
  std::vector<std::unique_ptr<Sinogram>> sinograms(fitting);
  job.parallel_for(shape.height, static_cast<int>(fitting), [&](Index row, int worker) {
    auto& sinogram = sinograms[worker];
    if (!sinogram) sinogram = std::make_unique<Sinogram>(shape, options, sorter);
    sinogram->clean(scan, result, row);
  });
}

}  // namespace etendue::neutron
