#include "neutron/calibration/combining.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <numeric>

#include "core/heap.hpp"
#include "filters/robust.hpp"
#include "neutron/calibration/bad_pixels.hpp"
#include "neutron/calibration/screening.hpp"
#include "neutron/spots/noise.hpp"

namespace etendue::neutron {
namespace {

// Bytes a pixel on the way to the result: a median, or the darks' minimum and two maps of medians.
constexpr Index kInterimBytes = 12;

constexpr Index kLeastFramesToClip = 5;
constexpr double kMostClippedShare = 0.5;  // Of the signal. Hits that are more are the signal.

// Stands for a saturated pixel. It sorts above the rest, and survives a mean or a median.
constexpr float kSaturated = 1e36F;

constexpr float kLeastSaturated = kSaturated / 1024;

bool is_saturated(float value) {
  return value > kLeastSaturated;
}

// Frames less a dark, each times a factor.
class NetSource final : public Source {
 public:
  NetSource(const Source& frames, const Batch& batch)
      : factors(batch.scales),
        frames_(frames),
        dark_(batch.dark),
        ceiling_(static_cast<float>(batch.ceiling)) {
    factors.resize(frames.shape().frames, 1);
  }

  Shape shape() const override { return frames_.shape(); }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const float factor = factors[frame];
    const float ceiling = ceiling_;
    for_each_piece_in_turn(shape(), {first_row, rows.height}, [&](Rows piece) {
      Image<float> net = rows_as<float>(frames_, frame, piece);
      const Image<float> dark = dark_ ? rows_as<float>(*dark_, frame, piece) : Image<float>();
      float* values = net.data();
      const float* offsets = dark_ ? dark.data() : nullptr;
      for (Index i = 0, count = net.size(); i < count; ++i) {
        const float value = (values[i] - (offsets ? offsets[i] : 0)) * factor;
        values[i] = values[i] >= ceiling && values[i] < HUGE_VALF ? kSaturated : value;
      }
      convert(net.view(), rows.rows(piece.first - first_row, piece.count));
    });
  }

  std::vector<float> factors;

 private:
  const Source& frames_;
  const Source* dark_;
  float ceiling_;
};

// Frames whose hits and saturated pixels give way to what the median expects there.
class ClippedSource final : public Source {
 public:
  // Frame i is `shares[i]` times as bright as `median`.
  ClippedSource(const Source& frames, const Source& median, std::vector<float> shares,
                const NoiseTable& noise, float sigmas)
      : frames_(frames),
        median_(median),
        shares_(std::move(shares)),
        noise_(noise),
        sigmas_(sigmas) {}

  Shape shape() const override { return frames_.shape(); }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const float share = shares_[frame];
    const float least = sigmas_ * std::ranges::min(noise_.cells) * share;
    for_each_piece_in_turn(shape(), {first_row, rows.height}, [&](Rows piece) {
      Image<float> values = rows_as<float>(frames_, frame, piece);
      const Image<float> usual = rows_as<float>(median_, 0, piece);
      for (Index i = 0; i < values.size(); ++i) {
        float& value = values.data()[i];
        const float expected = usual.data()[i] * share;
        const float excess = value - expected;
        if (is_saturated(value) ||
            (excess > least && excess > sigmas_ * noise_.at(usual.data()[i]) * share)) {
          value = expected;
        }
      }
      convert(values.view(), rows.rows(piece.first - first_row, piece.count));
    });
  }

 private:
  const Source& frames_;
  const Source& median_;
  std::vector<float> shares_;
  const NoiseTable& noise_;
  float sigmas_;
};

// Turns saturated pixels into NaN on their way to one frame of a map.
class FrameOfMap final : public Sink {
 public:
  FrameOfMap(Sink& map, Index frame) : map_(map), frame_(frame) {}

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    for_each_piece_in_turn({rows.width, rows.height}, {0, rows.height}, [&](Rows piece) {
      Image<float> values(rows.width, piece.count);
      convert(rows.rows(piece.first, piece.count), values.view());
      const std::span pixels(values.data(), values.size());
      saturated += std::ranges::count_if(pixels, is_saturated);
      std::ranges::replace_if(pixels, is_saturated, std::nanf(""));
      map_.write(frame_, first_row + piece.first, values.view());
    });
  }

  std::atomic<Index> saturated = 0;

 private:
  Sink& map_;
  Index frame_;
};

// Each frame's brightness over their mean, or ones if they are not all lit.
std::vector<float> shares_of(const Probe& probe) {
  std::vector<double> sums(probe.frames.size());
  for (std::size_t i = 0; i < probe.frames[0].size(); ++i) {
    const auto usable = [i](const auto& frame) { return std::abs(frame[i]) < kLeastSaturated; };
    if (!std::ranges::all_of(probe.frames, usable)) continue;
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += probe.frames[j][i];
  }
  std::vector<float> shares(sums.size(), 1);
  if (!(std::ranges::min(sums) > 0)) return shares;
  const double mean = std::reduce(sums.begin(), sums.end()) / static_cast<double>(sums.size());
  for (std::size_t j = 0; j < sums.size(); ++j) shares[j] = static_cast<float>(sums[j] / mean);
  return shares;
}

// Of one frame, by the median of all. Infinite where nothing is to be clipped.
NoiseTable noise_between(const Probe& probe, const std::vector<float>& shares, float least,
                         float sigmas) {
  const std::size_t count = shares.size();
  std::vector<NoiseSample> samples;
  std::vector<std::vector<float>> columns;
  for (std::size_t i = 0; i < probe.frames[0].size(); ++i) {
    std::vector<float> column;
    for (std::size_t j = 0; j < count; ++j) column.push_back(probe.frames[j][i] / shares[j]);
    if (std::ranges::any_of(column, is_saturated)) continue;
    samples.push_back({static_cast<float>(filters::median(column)),
                       kPairToOne * (column[i % count] - column[(i + 1) % count])});
    columns.push_back(std::move(column));
  }
  NoiseTable noise = fit_noise(samples, least);
  double signal = 0;
  double clipped = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const float limit = samples[i].level + sigmas * noise.at(samples[i].level);
    for (const float value : columns[i]) {
      signal += std::isfinite(value) ? std::abs(value) : 0;
      clipped += value > limit && std::isfinite(value) ? value - samples[i].level : 0;
    }
  }
  if (clipped > kMostClippedShare * signal) noise.cells.fill(HUGE_VALF);
  return noise;
}

// Saturated pixels do not count.
double dose_in(const Rectangle& area, const Source& source, Index frame) {
  double sum = 0;
  double count = 0;
  for_each_piece_in_turn(source.shape(), area.rows, [&](Rows piece) {
    const Image<float> rows = rows_as<float>(source, frame, piece);
    for (Index y = 0; y < piece.count; ++y) {
      for (const float value : std::span(rows.row(y) + area.left, area.width)) {
        if (!std::isfinite(value) || is_saturated(value)) continue;
        sum += value;
        count += 1;
      }
    }
  });
  return sum / count;
}

// Returns the mean dose, to which `flats` then come.
double level_doses(const Job& job, NetSource& flats, const Rectangle& area) {
  const Index count = flats.shape().frames;
  std::vector<double> doses(count);
  job.parallel_for(count, [&](Index i, int) { doses[i] = dose_in(area, flats, i); });
  const double usual = std::reduce(doses.begin(), doses.end()) / static_cast<double>(count);
  for (Index i = 0; i < count; ++i) {
    if (!(doses[i] > 0)) {
      throw DataError(fmt::format("flat {} of {} has no beam in the dose rectangle", i + 1, count));
    }
    flats.factors[i] *= static_cast<float>(usual / doses[i]);
  }
  return usual;
}

}  // namespace

Combiner::Combiner(const NormalizeOptions& options, const Execution& execution, const Shape& frame,
                   Index maps)
    : options_(options), execution_(execution), job_(execution), shape_(frame) {
  // Progress belongs to the samples, but cancelling must still work.
  if (execution.progress) execution_.progress = [&execution](double) { execution.progress(0); };
  const Index pixels = frame.width * frame.height;
  const Index result_bytes = 4 * maps + 1;
  results_fit_ = pixels * result_bytes <= job_.memory() / 2;
  interims_fit_ = pixels * (result_bytes + kInterimBytes) <= job_.memory() / 2;
  map_bytes_ = pixels * ((results_fit_ ? result_bytes : 0) + (interims_fit_ ? kInterimBytes : 0));
}

HeldMap Combiner::new_map(Index frames, PixelType type) const {
  return std::make_shared<engine::Scratch>(
      held_map({shape_.width, shape_.height, frames}, type, results_fit_));
}

Combined Combiner::combine(const Batch& batch, engine::Scratch& map, Index frame) const {
  const HeldMap held = options_.despeckle ? cleaned(batch.frames) : nullptr;
  NetSource net(held ? *held : batch.frames, batch);
  FrameOfMap result(map, frame);
  if (batch.how == Combine::median) {
    const double usual = batch.area.empty() ? 0 : level_doses(job_, net, batch.area);
    stats(net, {.median = &result}, beside(held.get()));
    return {batch.area.empty() ? 1 : usual / mean_in(batch.area, map, frame), result.saturated};
  }
  const Index count = net.shape().frames;
  const bool clips = batch.clips && options_.clip > 0 && count >= kLeastFramesToClip;
  if (count == 1 || (!clips && batch.ceiling == HUGE_VAL)) {
    stats(net, {.mean = &result}, beside(held.get()));
    return {1, result.saturated};
  }

  const Probe probe(job_, net);
  // Darks do not flicker, and the little that is left of them less their offset would seem to.
  const std::vector<float> shares = batch.dark ? shares_of(probe) : std::vector<float>(count, 1);
  const auto sigmas = static_cast<float>(clips ? options_.clip : 1);
  NoiseTable noise;
  noise.cells.fill(HUGE_VALF);
  if (clips) noise = noise_between(probe, shares, least_noise(batch.frames.type()), sigmas);
  NetSource levelled = net;
  for (Index i = 0; i < count; ++i) levelled.factors[i] /= shares[i];
  engine::Scratch median = held_map(shape_, PixelType::float32, interims_fit_);
  stats(levelled, {.median = &median}, beside(held.get()));
  stats(ClippedSource(net, median, shares, noise, sigmas), {.mean = &result}, beside(held.get()));
  return {1, result.saturated};
}

Index Combiner::take_each(const Batch& batch, engine::Scratch& map) const {
  const HeldMap held = options_.despeckle ? cleaned(batch.frames) : nullptr;
  const NetSource net(held ? *held : batch.frames, batch);
  std::atomic<Index> saturated = 0;
  job_.parallel_for(net.shape().frames, [&](Index frame, int /*worker*/) {
    FrameOfMap result(map, frame);
    for_each_piece_in_turn(shape_, {0, shape_.height}, [&](Rows rows) {
      result.write(0, rows.first, rows_as<float>(net, frame, rows).view());
    });
    saturated += result.saturated;
  });
  return saturated;
}

// A gamma spot is in one dark, and a hot pixel in all: so it is their minimum that counts.
HeldMap Combiner::find_bad(const Source& open, const Source* darks) const {
  const auto interim = [&] { return held_map(shape_, PixelType::float32, interims_fit_); };
  std::optional<engine::Scratch> least;
  if (darks) stats(*darks, {.minimum = &least.emplace(interim())}, beside(nullptr));
  std::optional<engine::Scratch> mean;
  if (open.shape().frames > 1) stats(open, {.mean = &mean.emplace(interim())}, beside(nullptr));
  return_freed_memory(execution_);
  HeldMap bad = new_map(1, PixelType::uint8);
  find_bad_pixels(job_, mean ? *mean : open, least ? &*least : nullptr, *bad, !options_.floor,
                  {interims_fit_, map_bytes_});
  return bad;
}

Index Combiner::bytes_in(const Source& frames) const {
  return frames.shape().frames * shape_.width * shape_.height * size_of(frames.type());
}

Execution Combiner::beside(const Source* frames) const {
  const Index bytes = map_bytes_ + (frames && frames->in_memory(0) ? bytes_in(*frames) : 0);
  return_freed_memory(execution_);
  Execution rest = execution_;
  if (rest.memory > 0) rest.memory -= bytes / 3 * 5;  // A job uses three fifths of its limit.
  return rest;
}

HeldMap Combiner::cleaned(const Source& frames) const {
  HeldMap held = std::make_shared<engine::Scratch>(
      held_map(frames.shape(), frames.type(), bytes_in(frames) <= job_.memory() / 8));
  Execution quiet = beside(held.get());
  quiet.warn = [](const std::string&) {};  // The samples give the same warnings.
  despeckle(frames, {held.get(), nullptr, {}}, options_.spots, quiet);
  return held;
}

}  // namespace etendue::neutron
