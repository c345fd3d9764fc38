#include "etendue/align.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "align/landmarks.hpp"
#include "align/match.hpp"
#include "align/star_map.hpp"
#include "core/adapters/scaled_source.hpp"
#include "core/sinks.hpp"
#include "engine/scratch.hpp"
#include "etendue/error.hpp"
#include "filters/exposure/hot_pixels.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "filters/exposure/pair.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/stars/stars.hpp"
#include "sky/units.hpp"

namespace etendue {
namespace {

using namespace align;
using namespace filters;

constexpr double kLargestUsualWcsError = 30;  // Pixels.
constexpr double kLargestUsualScatter = 0.5;  // Pixels of the coarser image.

void warn_if_far_from_guess(const Job& job, const Match& match) {
  double largest = 0;
  for (const Pair& pair : match.pairs) largest = std::max(largest, distance(pair.from, pair.to));
  if (largest > kLargestUsualWcsError) {
    job.warn(fmt::format(
        "the stars are up to {:.0f} pixels from where the two WCS put them: one is wrong, "
        "and the stars were followed",
        largest));
  }
}

Alignment match_landmarks(const Job& job, const Shape& shape, std::vector<Landmark> ours,
                          const Shape& reference_shape, const std::vector<Landmark>& theirs,
                          const PixelMap& guess) {
  StarMap map(guess, shape);
  for (Landmark& landmark : ours) map({&landmark.at, 1});
  std::erase_if(ours, [](const Landmark& l) { return !std::isfinite(l.at.x + l.at.y); });
  const std::optional<Match> match = match_stars(ours, theirs);
  // A small reference can lie between the probes, so the stars have the last word.
  if (!match && guess && covered_fraction(map, shape, reference_shape) == 0)
    throw DataError("the images do not overlap: their WCS put them apart on the sky");
  if (!match) {
    throw DataError(fmt::format(
        "the stars do not match ({} in the science image, {} in the reference): the images must "
        "overlap and share five or more",
        ours.size(), theirs.size()));
  }
  if (guess) warn_if_far_from_guess(job, *match);

  Alignment result;
  map.follow_with(match->transform);
  result.to_reference = ThreadSafeMap{std::move(map)};
  result.stars = std::ssize(match->pairs);
  result.rms = match->rms;
  result.overlap = covered_fraction(result.to_reference, shape, reference_shape);
  const sky::Jacobian jacobian =
      jacobian_at(result.to_reference,
                  {static_cast<double>(shape.width) / 2, static_cast<double>(shape.height) / 2});
  result.scale = std::sqrt(std::abs(jacobian.determinant()));
  result.rotation = std::atan2(jacobian.along_x.y, jacobian.along_x.x) / sky::kRadiansPerDegree;
  result.mirrored = jacobian.determinant() < 0;
  if (result.rms > kLargestUsualScatter * std::max(result.scale, 1.0)) {
    job.warn(fmt::format(
        "a poor alignment: the {} stars scatter by {:.1f} pixels about it; they may be too few for "
        "the distortion, which a WCS in both headers would describe",
        result.stars, result.rms));
  }
  return result;
}

}  // namespace

Alignment find_alignment(const Source& science, const Source& reference, const Execution& execution,
                         const PixelMap& guess) {
  const Job job(execution);
  require_single({science}, "science");
  require_single({reference}, "reference");
  const Survey ours = find_landmarks(job, {science}, "science");
  return match_landmarks(job, science.shape(), ours.landmarks, reference.shape(),
                         find_landmarks(job, {reference}, "reference").landmarks, guess);
}

Alignment find_alignment(const StarField& science, const StarField& reference,
                         const Execution& execution, const PixelMap& guess) {
  return match_landmarks(Job(execution), science.shape, landmarks_of(science), reference.shape,
                         landmarks_of(reference), guess);
}

Device resample(const Source& reference, const PixelMap& to_reference, const Shape& shape,
                Sink& result, Resampling kind, const Execution& execution) {
  if (reference.shape().frames != 1 || shape.frames != 1) {
    throw DataError("only single images can be aligned, not stacks");
  }
  if (!to_reference) throw ArgumentError("resampling needs a map to the reference");
  check_sinks(shape, {&result}, {&reference});
  const Job job(execution);
  gpu::Context* context = choose_for_resampling(job, reference, shape);
  resample_exposure(job, context, {reference}, {.noise = 1, .gain = 1, .saturation = INFINITY},
                    to_reference, shape, result, kind);
  return gpu::device_of(context);
}

struct ResampledExposure::Pixels {
  ExposureModel model;
  engine::Scratch image;
  std::optional<engine::Scratch> variance = {};
  std::optional<ScaledSource> rescaled_variance = {};  // If float32 cannot hold it as it is.
};

ResampledExposure::ResampledExposure(const Exposure& reference, const StarField& field,
                                     const Alignment& alignment, const Shape& shape,
                                     const Execution& execution) {
  const Job job(execution);
  require_single(reference, "reference");
  if (!alignment.to_reference) throw ArgumentError("resampling needs a map to the reference");
  ExposureModel model = field.model;
  model.gain = 1;
  const double area = alignment.scale * alignment.scale;
  const float saturated = threshold_for(model.saturation * area);
  gpu::Context* context = choose_for_resampling(job, reference.image, shape);
  const auto room = engine::Room::part_of(job, context, 6);  // With a variance and a difference.
  const auto pixels = std::make_shared<Pixels>(
      Pixels{{.sky = model.sky * area,
              .noise = model.noise * alignment.scale,
              .saturation = std::isfinite(model.saturation) ? saturated : model.saturation},
             {shape, PixelType::float32, room, "the aligned reference"}});
  Mended image(job, reference.image, {field.missing});
  const WithoutHotPixels clean({image.source_for_cutouts(), reference.mask, reference.variance},
                               field.hot_pixels);
  resample_exposure(job, context, clean.exposure(), model, alignment.to_reference, shape,
                    pixels->image, Resampling::flux, saturated);
  if (reference.variance) {
    pixels->variance.emplace(shape, PixelType::float32, room, "the aligned variance");
    const double unit = model.noise * model.noise;
    const bool rescaled = unit > 0 && !float_holds_variance(unit);
    const ScaledSource relative(*reference.variance, 1 / unit);
    if (rescaled) pixels->rescaled_variance.emplace(*pixels->variance, unit);
    resample_exposure(job, context, {rescaled ? relative : *reference.variance},
                      {.noise = 1, .gain = 1, .saturation = INFINITY}, alignment.to_reference,
                      shape, *pixels->variance, Resampling::variance);
  }
  pixels_ = pixels;
}

Exposure ResampledExposure::exposure() const {
  const Source* variance = pixels_->variance ? &*pixels_->variance : nullptr;
  if (pixels_->rescaled_variance) variance = &*pixels_->rescaled_variance;
  return {pixels_->image, nullptr, variance, &pixels_->model};
}

struct AlignedReference::Pixels {
  ResampledExposure reference;
  WithoutHotPixels science;
};

AlignedReference::AlignedReference(const Exposure& science, const Exposure& reference,
                                   const SubtractOptions& options, const Execution& execution,
                                   const PixelMap& guess) {
  const Job job(execution);
  require_single(science, "science");
  require_single(reference, "reference");
  const Shape shape = science.image.shape();
  const MendedPair pair(job, science, reference, options.missing);
  const Survey ours = find_landmarks(job, pair.science(), "science");
  const Survey theirs =
      find_landmarks(job, pair.reference(), "reference", sky_check_for(options.missing));
  alignment_ =
      match_landmarks(job, shape, ours.landmarks, reference.image.shape(), theirs.landmarks, guess);
  // Its pixels are mended already.
  StarField field{reference.image.shape(), theirs.model, {}, 1, 0, kNoMissingValue};
  settle_zeros(options.missing, field.model);
  field.model.saturation =
      saturation_of(job, pair.reference(), theirs, options.reference_saturation);
  field.hot_pixels = hot_pixels_of(job, pair.reference(), theirs, field.model.saturation);
  std::vector<HotPixel> hot;
  if (ours.has_hot_pixels) {
    hot = hot_pixels_of(job, pair.science(), ours,
                        saturation_of(job, pair.science(), ours, options.science_saturation));
  }
  pixels_.reset(new Pixels{{pair.reference(), field, alignment_, shape, execution},
                           {science, std::move(hot)}});
  pair.report_reference();
}

Exposure AlignedReference::exposure() const {
  return pixels_->reference.exposure();
}

Exposure AlignedReference::science() const {
  return pixels_->science.exposure();
}

}  // namespace etendue
