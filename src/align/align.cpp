#include "etendue/align.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "align/landmarks.hpp"
#include "align/match.hpp"
#include "align/warp.hpp"
#include "etendue/error.hpp"

namespace etendue {
namespace {

using namespace alignment;

constexpr double kLargestUsualWcsError = 30;  // Pixels.

double covered_fraction(const PixelMap& map, const Shape& science, const Shape& reference) {
  constexpr int kSide = 48;
  const auto spread = [](int i, Index size) {
    return (i + 0.5) / kSide * static_cast<double>(size) - 0.5;
  };
  std::vector<Point> probes(kSide * kSide);
  for (int i = 0; i < kSide * kSide; ++i) {
    probes[i] = {spread(i % kSide, science.width), spread(i / kSide, science.height)};
  }
  map(probes);
  const auto inside = std::count_if(probes.begin(), probes.end(), [&](Point p) {
    return p.x > -0.5 && p.x + 0.5 < static_cast<double>(reference.width) && p.y > -0.5 &&
           p.y + 0.5 < static_cast<double>(reference.height);
  });
  return static_cast<double>(inside) / (kSide * kSide);
}

void move_landmarks(std::vector<Landmark>& landmarks, const PixelMap& map) {
  for (Landmark& landmark : landmarks) map({&landmark.at, 1});
  std::erase_if(landmarks, [](const Landmark& l) { return !std::isfinite(l.at.x + l.at.y); });
}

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

}  // namespace

Alignment find_alignment(const Source& science, const Source& reference, const Execution& execution,
                         const PixelMap& guess) {
  const Job job(execution);
  const Shape shape = science.shape();
  if (shape.frames != 1 || reference.shape().frames != 1) {
    throw DataError("only single images can be aligned, not stacks");
  }
  // A small reference can lie between the probes, so the stars have the last word.
  const bool apart = guess && covered_fraction(guess, shape, reference.shape()) == 0;

  std::vector<Landmark> ours = find_landmarks(job, science);
  const std::vector<Landmark> theirs = find_landmarks(job, reference);
  if (guess) move_landmarks(ours, guess);
  const std::optional<Match> match = match_stars(ours, theirs);
  if (!match && apart)
    throw DataError("the images do not overlap: their WCS put them apart on the sky");
  if (!match) {
    throw DataError(fmt::format(
        "the stars do not match ({} in the science image, {} in the reference): the images must "
        "overlap and share five or more",
        ours.size(), theirs.size()));
  }
  if (guess) warn_if_far_from_guess(job, *match);

  Alignment result;
  result.to_reference = [guess, transform = match->transform](std::span<Point> points) {
    if (guess) guess(points);
    for (Point& point : points) point = transform(point);
  };
  result.stars = std::ssize(match->pairs);
  result.rms = match->rms;
  result.overlap = covered_fraction(result.to_reference, shape, reference.shape());
  const Jacobian jacobian =
      jacobian_at(result.to_reference,
                  {static_cast<double>(shape.width) / 2, static_cast<double>(shape.height) / 2});
  result.scale = std::sqrt(std::abs(jacobian.determinant()));
  result.rotation = std::atan2(jacobian.per_x.y, jacobian.per_x.x) * 180 / std::numbers::pi;
  result.mirrored = jacobian.determinant() < 0;
  return result;
}

}  // namespace etendue
