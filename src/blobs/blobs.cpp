// Blobs: the thresholds, and the way from each frame's candidates to its list.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "blobs/fit/fit.hpp"
#include "blobs/prune.hpp"
#include "blobs/search.hpp"
#include "engine/driver.hpp"
#include "filters/level.hpp"
#include "filters/missing/mended.hpp"
#include "filters/separable/volume.hpp"

namespace etendue {
namespace {

using namespace spots;

// A candidate, its place in a vector that grows, and its part in the pruning.
constexpr Index kBytesPerCandidate = 240;

void warn_of_limits(const Job& job, Index frames, Index noiseless_frames, bool has_missing) {
  if (has_missing) {
    job.warn(
        "some pixels are missing and were not filled, and each hides the blobs within 4 sigma of "
        "it: raise fill if they lie among the blobs");
  }
  if (noiseless_frames == 0) return;
  job.warn(fmt::format(
      "{} no noise to set a threshold by, so even the faintest peaks count: give a threshold",
      frames == 1 ? "the image shows"
                  : fmt::format("{} of {} frames show", noiseless_frames, frames)));
}

double full_scale_of(PixelType type) {
  if (is_float(type)) return 1;
  return with_pixel_type(
      type, []<class T>(T) { return static_cast<double>(std::numeric_limits<T>::max()); });
}

gpu::Cost search_cost(const Shape& shape, std::span<const Scale> scales) {
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  double seconds = 0;
  for (const Scale& scale : scales) seconds += pixels * seconds_of(scale);
  return {seconds, 4 * pixels};
}

// Frames that are searched together, so that devices and transfers have enough to share. Each has
// room for more candidates than an image can reasonably have.
Index frames_at_once(const Shape& shape, Index candidates) {
  constexpr Index kMostFrames = 32;
  constexpr Index kPixelsPerCandidate = 4;
  return std::clamp<Index>(candidates * kPixelsPerCandidate / (shape.width * shape.height), 1,
                           std::min(shape.frames, kMostFrames));
}

std::vector<Scale> scales_for(const BlobOptions& options, Index depth) {
  constexpr double kDiameter = 3.5;  // Of a ball, in sigma.
  std::vector<Scale> scales;
  for (Widths widths : scale_widths(options)) {
    if (options.volume && has_automatic_threshold(options)) {
      // Planes are mostly far apart, and a microscope's spots long: narrower filters would see a
      // spot in each plane. Wider ones would see little but the volume's mirror images.
      const double least = std::min(options.min_sigma, 1.0);
      widths[2] =
          std::clamp(widths[2], least, std::max(static_cast<double>(depth) / kDiameter, least));
    }
    scales.emplace_back(widths, !tests_shape(options));
  }
  return scales;
}

// From candidates to blobs, in pixel values. `noise` is null unless it sets the threshold.
void thin_out(std::vector<Blob>& list, const Noise* noise, const BlobOptions& options,
              const Shape& shape) {
  constexpr double kDrawnOut = 2;  // So that one long spot is not two.
  sort_blobs(list);
  const BlobKeep keep = options.keep.value_or(noise ? BlobKeep::stronger : BlobKeep::larger);
  if (!noise) return prune_blobs(list, {options.overlap, keep});
  const auto threshold = [&](const Blob& blob) {
    return noise->threshold(blob, noise->map().at(blob.x, blob.y, blob.z), options.snr);
  };
  const bool nests = keep == BlobKeep::stronger;
  if (options.polarity == BlobPolarity::both) drop_gaps(list, shape, threshold);
  prune_blobs(list, {options.overlap, keep, nests, kDrawnOut});
  if (nests && options.overlap < 1) drop_groups(list, shape, threshold);
}

// One call: each frame in turn, or the one volume.
class BlobFinder {
 public:
  BlobFinder(const Job& job, const Source& image, const BlobOptions& options)
      : job_(job),
        image_(image),
        options_(options),
        full_scale_(options.full_scale.value_or(full_scale_of(image.type()))),
        mended_(job, image, {options.missing, options.fill}),
        patched_(job, mended_.source()),
        search_{options, image.shape()} {
    if (!options.volume) search_.shape.frames = 1;
    search_.scales = scales_for(options, search_.shape.frames);
    const Source& source = mended_.source();
    // Only scikit-image's own case keeps its filter's slight response to the background's level.
    if (tests_shape(options)) {
      levels_ =
          options.volume ? filters::volume_levels(job, source) : filters::levels_of(job, source);
    }
    // The planes about one that is filtered, and about the one before, which is then searched.
    search_.input = options.volume
                        ? filters::volume_input(source, search_.reach(), 2 * search_.reach_z() + 2)
                        : filters::filter_input(source, search_.reach(), engine::Edge::reflect);
    search_.input.levels = levels_;
    if (drops_hot_pixels(options)) search_.input.source = &patched_;
    if (options.fit) unfilled_.emplace(job, image, filters::MissingRule{options.missing, 0});
  }

  BlobSummary run(const std::function<void(const BlobFrame&)>& found) {
    const Shape all = image_.shape();
    const Shape shape{all.width, all.height, all.frames / search_.shape.frames};
    const Index room = job_.memory() / 3 / kBytesPerCandidate;
    const Index batch = frames_at_once(shape, room);
    engine::Driver driver(
        job_, {.shape = shape,
               .inputs = {search_.input},
               .cost = search_cost(all, search_.scales),
               .cpu = cpu_search(search_, job_),
               .gpu = gpu_search(search_, job_),
               .cut = options_.volume ? engine::Cut::reluctantly : engine::Cut::freely,
               .frames_per_run = batch,
               .reserved_bytes = room * kBytesPerCandidate + batch * NoiseMap::bytes(search_.shape),
               .progress_per_row = 0});
    job_.expect(static_cast<double>(all.width * all.height * all.frames));
    summary_.device = driver.device();
    for (Index first = 0; first < shape.frames; first += batch) {
      const Rows frames{first, std::min(batch, shape.frames - first)};
      search_.first_frame = first;
      search_.sieves.clear();
      std::vector<std::optional<Noise>> noises(frames.count);
      if (automatic()) {
        job_.parallel_for(frames.count, [&](Index i, int /*worker*/) {
          noises[i] = noise_of(first + i, Noise::Use::threshold);
        });
      }
      for (const std::optional<Noise>& noise : noises) {
        search_.sieves.emplace_back(options_, search_.scales, search_.shape,
                                    options_.threshold.value_or(0) * full_scale_,
                                    noise ? &*noise : nullptr, room / batch);
      }
      driver.run(frames);
      for (Index i = 0; i < frames.count; ++i)
        finish(first + i, noises[i] ? &*noises[i] : nullptr, found);
    }
    warn(shape.frames);
    return summary_;
  }

 private:
  bool automatic() const { return has_automatic_threshold(options_); }
  Rows planes_of(Index frame) const { return {frame, search_.shape.frames}; }

  Noise noise_of(Index frame, Noise::Use use) {
    const Rows planes = planes_of(frame);
    NoiseMap map(job_, patched_, levels_, planes);
    const bool has_many = drops_hot_pixels(options_) && map.has_many_lone_pixels();
    Noise noise(job_, search_.input, std::move(map), image_.type(), planes, search_.scales, use);
    if (has_many) {
      engine::Input unpatched = search_.input;
      unpatched.source = &mended_.source();
      noise.allow_for_clumps(job_, unpatched, planes);
    }
    return noise;
  }

  void finish(Index frame, const Noise* noise, const std::function<void(const BlobFrame&)>& found) {
    Sieve& sieve = search_.sieve(frame);
    std::vector<Blob> list = sieve.finish();
    summary_.candidates += std::ssize(list);
    std::optional<Noise> late;
    job_.parallel_for(noise || list.empty() ? 1 : 2, [&](Index step, int /*worker*/) {
      if (step == 0) return thin_out(list, noise, options_, search_.shape);
      late = noise_of(frame, unfilled_ ? Noise::Use::threshold : Noise::Use::report);
    });
    summary_.count += std::ssize(list);
    noiseless_frames_ += noise && !noise->measured() ? 1 : 0;
    has_hot_pixels_ |= noise && noise->is_ruled_by_hot_pixels();
    if (late) {
      for (Blob& blob : list) blob.snr = late->snr(blob, late->map().at(blob.x, blob.y, blob.z));
    }
    std::vector<BlobFit> fits;
    if (unfilled_ && !list.empty()) {
      const double largest = is_float(image_.type()) ? INFINITY : full_scale_of(image_.type());
      fits = fit_blobs(
          job_,
          {unfilled_->source(), planes_of(frame), options_.saturation.value_or(largest),
           (noise ? *noise : *late).blurred(), drops_hot_pixels(options_) ? &patched_ : nullptr},
          list);
    }
    patched_.forget(planes_of(frame));
    for (Blob& blob : list) blob.response /= full_scale_;
    std::vector<double> levels(search_.scales.size());
    for (Index i = 0; i < std::ssize(levels); ++i) levels[i] = sieve.level(i) / full_scale_;
    if (found) found({frame, list, levels, fits});
  }

  void warn(Index frames) const {
    const bool padded = mended_.report();
    if (summary_.count == 0 && options_.threshold > 0.0 && !options_.full_scale &&
        full_scale_ > 65535) {
      job_.warn(fmt::format(
          "nothing passed the threshold, which for {} is a fraction of {:.3g}: a full scale of 1 "
          "makes it counts",
          name_of(image_.type()), full_scale_));
    }
    if (has_hot_pixels_) {
      job_.warn(
          "many lone pixels stand far above the noise, and the threshold is raised over them: if "
          "they are hot pixels, make them NaN");
    }
    warn_of_limits(job_, frames, noiseless_frames_, search_.met_missing && !padded);
  }

  const Job& job_;
  const Source& image_;
  const BlobOptions& options_;
  double full_scale_;
  filters::Mended mended_;
  PatchedImage patched_;
  std::optional<filters::Mended> unfilled_;  // A fit does better without a pixel than with a guess.
  std::vector<double> levels_;
  Search search_;
  BlobSummary summary_;
  Index noiseless_frames_ = 0;
  bool has_hot_pixels_ = false;
};

}  // namespace

BlobSummary blobs(const Source& image, const std::function<void(const BlobFrame&)>& found,
                  const BlobOptions& options, const Execution& execution) {
  scale_widths(options);
  const Job job(execution);
  engine::require_pixels(image.shape());
  if (options.volume && image.shape().frames == 1) {
    throw ArgumentError("a volume needs several planes, and the image has one");
  }
  return BlobFinder(job, image, options).run(found);
}

std::vector<Blob> blobs(ConstAnyView image, const BlobOptions& options,
                        const Execution& execution) {
  std::vector<Blob> list;
  const auto take = [&](const BlobFrame& frame) {
    list.assign(frame.blobs.begin(), frame.blobs.end());
  };
  blobs(MemorySource(image), take, options, execution);
  return list;
}

}  // namespace etendue
