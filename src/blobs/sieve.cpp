#include "blobs/sieve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/math.hpp"
#include "etendue/error.hpp"

namespace etendue::spots {
namespace {

// The least ratio of the weaker principal curvature to the stronger, within a plane. The end of a
// line reaches 0.3.
constexpr double kCapRatio = 0.4;

// The same along z, where a microscope draws a point out to five times its width. It is not asked
// of a volume that is under so many sigma deep.
constexpr double kAxialRatio = 0.05;
constexpr double kThinVolume = 8;

// Of the response to a spot in a volume, x and y give at least this part.
constexpr double kLateralPart = 0.5;

// Of a round spot's they give this.
constexpr double kLateralOfBall = 2.0 / 3;

// A background that gives this part of the threshold does so by more than chance.
constexpr double kLeastOfLayer = 0.1;

// Noise makes a faint edge look round now and then, so the weaker curvature must by itself reach
// this part of the threshold. In a volume it is less sure. Beside the frame's edge, a sloping
// background and its mirror image are a ridge.
constexpr double kWeakerInImage = 0.7;
constexpr double kWeakerInVolume = 0.6;
constexpr double kWeakerBesideEdge = 0.9;

// Where the smoothed image slopes by more than this part of the response, it has no summit: the
// peak is a bulge of some rim. A line that leaves the frame meets its mirror image in a corner,
// which slopes by the second.
constexpr double kSlopeOfRim = 0.4;
constexpr double kSlopeOfCorner = 0.15;

// The noise right about a peak counts if it is so many times the map's, as at the rim of a cell.
constexpr double kRougherThanMap = 1.45;

// What is left of a peak's slope, once that which both its sides share is taken off. A rim is level
// on one side at least.
double beyond_background(double slope, double before, double after) {
  constexpr double kLeastOfOtherSide = 0.5;
  const auto [gentler, steeper] = std::minmax({std::abs(before), std::abs(after)});
  if (!(before * after > 0 && gentler > kLeastOfOtherSide * steeper)) return slope;
  const double both = (before + after) / 2;  // In which the spot's own skirts cancel.
  return slope - std::clamp(slope, std::min(both, 0.0), std::max(both, 0.0));
}

// Whether the peak is that of a pixel or two, such as hot ones or a cosmic ray's.
bool is_spike(const Scale& scale, const Peak& peak, const Form& form, double bar) {
  constexpr double kPixelInMask = 1.5;
  constexpr double kLeastRest = 0.55;     // Of the threshold, once the pixel is taken off.
  constexpr double kSharpestSpot = 0.88;  // Of the bend of a single pixel's response.
  constexpr double kWidestTelling = 1.3;  // To wider scales, narrow spots too are all but points.
  const auto& box = peak.box;
  const double own = kPixelInMask * peak.sign * form.sharpness * scale.weight_at();
  if (box[4] - own < kLeastRest * bar || box[4] < 2 * own) return true;
  const auto too_sharp = [&](int axis, double sides) {
    const double of_pixel = 1 - scale.weight_at(1 - axis, axis) / scale.weight_at();
    const double width = scale.widths[axis];
    return width >= kScaleOfPixel && width <= kWidestTelling &&
           1 - sides / (2 * box[4]) > kSharpestSpot * of_pixel;
  };
  return too_sharp(0, double{box[3]} + box[5]) || too_sharp(1, double{box[1]} + box[7]);
}

// Whether it is that of a few amplified photons. They are far grainier than a spot that is as
// strong.
bool is_clump(const Scale& scale, const Peak& peak, const Form& form, double pixel_noise) {
  constexpr double kLeastOverSinglePixel = 1.5;  // A spot of n photons gives half the root of n.
  const double excess = std::pow(form.grain, 2) - std::pow(kRougherThanMap * pixel_noise, 2);
  const double as_single_pixel =
      scale.weight_at() * Form::kOwnSide * std::sqrt(std::max(excess, 0.0));
  return peak.box[4] < kLeastOverSinglePixel * as_single_pixel;
}

// What a peak's response owes to planes that are brighter than the next, all about it. Other spots
// may pass for that, so it is no more than leaves what the peak's shape within the plane implies.
double share_of_layer(const Peak& peak, const Form& form, double bar) {
  const double layer = -peak.sign * form.zz_about;
  if (!(layer > kLeastOfLayer * bar)) return 0;
  const double as_ball = -peak.sign * (form.xx + form.yy) / kLateralOfBall;
  return std::clamp(peak.box[4] - as_ball, 0.0, layer);
}

}  // namespace

Sieve::Sieve(const BlobOptions& options, std::span<const Scale> scales, Shape shape,
             double threshold, const Noise* noise, Index most)
    : options_(options),
      scales_(scales),
      shape_(shape),
      threshold_(threshold),
      noise_(noise),
      most_(most) {}

double Sieve::level(Index scale) const {
  if (noise_) return level_for_search(scale).at(noise_->map().typical());
  return std::max(threshold_, options_.threshold_rel.value_or(0) * strongest_);
}

Level Sieve::level_for_search(Index scale) const {
  if (noise_) {
    const auto for_sign = [&](double sign) { return noise_->level(scale, options_.snr, sign); };
    const Level bright = for_sign(options_.polarity == BlobPolarity::dark ? -1 : 1);
    const Level dark = for_sign(options_.polarity == BlobPolarity::bright ? 1 : -1);
    return bright.fixed < dark.fixed ? bright : dark;
  }
  // Rounded down, so that `judge` has the last word.
  const double largest = std::numeric_limits<float>::max();
  return {std::nextafter(static_cast<float>(std::min(level(scale), largest)), 0.0F)};
}

PeakRule Sieve::rule(Index scale) const {
  const auto level_at = [&](Index i) {
    return level_for_search(std::clamp<Index>(i, 0, std::ssize(scales_) - 1));
  };
  return {{level_at(scale - 1), level_at(scale), level_at(scale + 1)},
          options_.polarity != BlobPolarity::dark,
          options_.polarity != BlobPolarity::bright};
}

bool Sieve::within(const Blob& blob, Index border) const {
  return std::min({blob.x, blob.y, shape_.width - 1 - blob.x, shape_.height - 1 - blob.y}) >=
         border;
}

// Of a cap: its weaker curvature within the plane, over the mean of the two.
std::optional<double> Sieve::weaker_part(const Blob& blob, const Peak& peak, const Form& form,
                                         const Offsets& offsets) const {
  const double xx = -peak.sign * form.xx;
  const double yy = -peak.sign * form.yy;
  const double xy = -peak.sign * form.xy;
  const double lateral = options_.volume ? xx + yy : peak.box[4];
  const double spread = std::hypot(xx - yy, 2 * xy);
  if (!(lateral > 0 && lateral - spread > kCapRatio * (lateral + spread))) return {};
  if (options_.method == BlobMethod::curvature) {
    const auto& box = peak.box;
    const bool bends =
        2.0 * box[4] > double{box[3]} + box[5] && 2.0 * box[4] > double{box[1]} + box[7];
    if (!within(blob, 1) || !bends) return {};
  }
  if (noise_) {
    const double dx = offsets[0] / blob.sigma;
    const double dy = offsets[1] / blob.sigma_y;
    const double slope =
        std::hypot(beyond_background(form.x + form.xx * dx + form.xy * dy, form.left, form.right),
                   beyond_background(form.y + form.xy * dx + form.yy * dy, form.above, form.below));
    if (slope > (within(blob, 1) ? kSlopeOfRim : kSlopeOfCorner) * lateral) return {};
  }
  if (options_.volume && static_cast<double>(shape_.frames) >= kThinVolume * blob.sigma_z) {
    // Along the line that follows the top from plane to plane.
    const double xz = form.xz;
    const double yz = form.yz;
    const double axial = -peak.sign * form.zz -
                         (yy * xz * xz - 2 * xy * xz * yz + xx * yz * yz) / (xx * yy - xy * xy);
    if (!(axial > kAxialRatio * lateral / 2)) return {};
  }
  // A sheet has all its response from z.
  return (lateral - spread) / std::max(lateral, options_.volume ? kLateralPart * peak.box[4] : 0);
}

std::optional<Blob> Sieve::judge(Blob blob, const Peak& peak, const Form& form) const {
  const Scale& scale = scales_[peak.scale];
  const double response = peak.box[4];
  blob.response = peak.sign * response;
  double pixel_noise = 0;
  double bar = 0;
  if (noise_) {
    pixel_noise = noise_->map().at(blob.x, blob.y, blob.z);
    if (form.roughness > kRougherThanMap * pixel_noise) pixel_noise = form.roughness;
    bar = noise_->threshold(blob, pixel_noise, options_.snr);
    if (drops_hot_pixels(options_) &&
        (is_spike(scale, peak, form, bar) || is_clump(scale, peak, form, pixel_noise)))
      return {};
  } else {
    bar = level(peak.scale);
  }
  if (!(response > bar)) return {};

  const Offsets offsets = refined_offsets(scale, peak);
  if (tests_shape(options_)) {
    const std::optional<double> part = weaker_part(blob, peak, form, offsets);
    const bool caps = options_.method == BlobMethod::curvature;
    const double least = !within(blob, std::lround(blob.sigma)) ? kWeakerBesideEdge
                         : options_.volume                      ? kWeakerInVolume
                                                                : kWeakerInImage;
    if (!part || !(response * *part > (caps ? 1 : least) * bar)) return {};
    if (caps) blob.response *= *part;
  }
  if (noise_) {
    const double layer = share_of_layer(peak, form, bar);
    if (!(response - layer > bar)) return {};
    Blob own = blob;
    own.response *= 1 - layer / response;
    blob.snr = noise_->snr(own, pixel_noise);
  }

  const auto place = [](Index whole, double offset, Index size) {
    return std::clamp(static_cast<double>(whole) + offset, 0.0, static_cast<double>(size - 1));
  };
  blob.x_refined = place(blob.x, offsets[0], shape_.width);
  blob.y_refined = place(blob.y, offsets[1], shape_.height);
  blob.z_refined = place(blob.z, offsets[2], shape_.frames);
  blob.sigma_refined = refined_width(scales_, peak);
  return blob;
}

std::vector<Blob> Sieve::candidates_among(Index left, Index top, std::span<const Peak> peaks,
                                          std::span<const Form> forms) const {
  std::vector<Blob> passed;
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    const Peak& peak = peaks[i];
    const Widths& widths = scales_[peak.scale].widths;
    const Blob place{.x = left + peak.x,
                     .y = top + peak.y,
                     .sigma = widths[0],
                     .z = peak.z,
                     .sigma_y = widths[1],
                     .sigma_z = widths[2],
                     .scale = peak.scale};
    if (const std::optional<Blob> blob = judge(place, peak, forms.empty() ? Form{} : forms[i])) {
      passed.push_back(*blob);
    }
  }
  return passed;
}

void Sieve::add(Index left, Index top, std::span<const Peak> peaks, std::span<const Form> forms) {
  if (!peaks.empty()) keep(candidates_among(left, top, peaks, forms));
}

// Threads that met at the mutex would sleep for longer than they had worked.
void Sieve::add(const Job& job, Index top, std::span<const Peak> peaks,
                std::span<const Form> forms) {
  constexpr Index kPeaksPerTask = 64;
  std::vector<std::vector<Blob>> parts(ceil_div(std::ssize(peaks), kPeaksPerTask));
  job.parallel_for(std::ssize(parts), [&](Index task, int /*worker*/) {
    const auto [first, count] =
        Rows{task * kPeaksPerTask, kPeaksPerTask}.grown(0, std::ssize(peaks));
    parts[task] = candidates_among(0, top, peaks.subspan(first, count),
                                   forms.empty() ? forms : forms.subspan(first, count));
  });
  for (const std::vector<Blob>& passed : parts) keep(passed);
}

void Sieve::keep(std::span<const Blob> passed) {
  double strongest = 0;
  for (const Blob& blob : passed) strongest = std::max(strongest, std::abs(blob.response));
  const std::lock_guard lock(mutex_);
  strongest_ = std::max<double>(strongest_, strongest);
  if (std::ssize(blobs_) + std::ssize(passed) > most_) drop_relatively_weak();
  if (std::ssize(blobs_) + std::ssize(passed) > most_) {
    throw DataError(fmt::format(
        "more than {} candidates, which is all that fit in memory: raise the threshold, or allow "
        "more memory",
        most_));
  }
  blobs_.insert(blobs_.end(), passed.begin(), passed.end());
}

void Sieve::drop_relatively_weak() {
  const double least = options_.threshold_rel.value_or(0) * strongest_;
  std::erase_if(blobs_, [&](const Blob& blob) { return !(std::abs(blob.response) > least); });
}

std::vector<Blob> Sieve::finish() {
  // If every point is a peak the response is constant, and none stands out.
  if (std::ssize(blobs_) == shape_.width * shape_.height * shape_.frames * std::ssize(scales_)) {
    return {};
  }
  drop_relatively_weak();
  const Index border = options_.exclude_border;
  std::erase_if(blobs_, [&](const Blob& blob) {
    return !within(blob, border) ||
           (options_.volume && std::min(blob.z, shape_.frames - 1 - blob.z) < border);
  });
  return std::move(blobs_);
}

}  // namespace etendue::spots
