#include "jobs/colour_channels.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

#include "core/adapters/derived_source.hpp"
#include "engine/frame_source.hpp"
#include "etendue/missing.hpp"
#include "filters/robust.hpp"
#include "jobs/colours.hpp"

namespace etendue::jobs {
namespace {

// Between the rows of a sample.
Index row_step(const Shape& shape) {
  constexpr Index kMostPixels = 1 << 18;
  return shape.width * shape.height / kMostPixels + 1;
}

std::vector<float> pixels_of(const Source& image, Index frame) {
  std::vector<float> pixels;
  for (Index y = 0; y < image.shape().height; y += row_step(image.shape())) {
    const Image<float> row = rows_as<float>(image, frame, {y, 1});
    pixels.insert(pixels.end(), row.data(), row.data() + row.size());
  }
  return pixels;
}

// How much each block of 4 x 4 pixels stands out from the two beside it, in a sample of the rows.
std::vector<float> contrasts_of(const Source& image, Index frame) {
  constexpr Index kBlock = 4;
  constexpr Index kMostBlocks = 1 << 18;
  const Index across = image.shape().width / kBlock;
  const Index down = image.shape().height / kBlock;
  std::vector<float> contrasts;
  for (Index band = 0; band < down; band += across * down / kMostBlocks + 1) {
    const Image<float> rows = rows_as<float>(image, frame, {band * kBlock, kBlock});
    std::vector<float> sums(across);
    for (Index y = 0; y < kBlock; ++y) {
      for (Index x = 0; x < across * kBlock; ++x) sums[x / kBlock] += rows.row(y)[x];
    }
    for (Index x = 1; x + 1 < across; ++x)
      contrasts.push_back((sums[x] - sums[x - 1]) + (sums[x] - sums[x + 1]));
  }
  return contrasts;
}

// The same for each pixel among its eight neighbours. That is mostly noise and the finest texture.
std::vector<float> grain_of(const Source& image, Index frame) {
  const Shape shape = image.shape();
  std::vector<float> grain;
  for (Index y = 0; y + 2 < shape.height; y += row_step(shape)) {
    const Image<float> rows = rows_as<float>(image, frame, {y, 3});
    const auto down = [&](Index x) { return rows.row(0)[x] - 2 * rows.row(1)[x] + rows.row(2)[x]; };
    for (Index x = 1; x + 1 < shape.width; ++x)
      grain.push_back(down(x - 1) - 2 * down(x) + down(x + 1));
  }
  return grain;
}

// From 0 to 1: how surely `other` has the sign of `one`, or the opposite, where that exceeds
// `least`. NaN if it seldom does.
double agreement_of(std::span<const float> one, std::span<const float> other, double least) {
  constexpr double kFewest = 16;
  double sum = 0;
  double count = 0;
  for (std::size_t i = 0; i < one.size(); ++i) {
    if (!(std::abs(one[i]) > least)) continue;
    const double product = double{one[i]} * other[i];
    sum += (product > 0 ? 1 : 0) - (product < 0 ? 1 : 0);
    ++count;
  }
  return count < kFewest ? NAN : std::abs(sum) / count;
}

// The three planes in the middle of a stack.
std::array<std::vector<float>, 3> of_each_colour(const Source& channels,
                                                 std::vector<float> (*measure)(const Source&,
                                                                               Index)) {
  const Index first = channels.shape().frames / (2 * Index{3}) * 3;
  return {measure(channels, first), measure(channels, first + 1), measure(channels, first + 2)};
}

// A colour camera's planes share their grain, where each of a microscope's channels has its own.
bool share_grain(const Source& channels) {
  constexpr double kShared = 0.2;  // Photographs have 0.4 to 0.8.
  const auto planes = of_each_colour(channels, grain_of);
  return std::ranges::all_of(kPairsOfPlanes, [&](std::pair<int, int> pair) {
    const auto& one = planes.at(pair.first);
    const auto& other = planes.at(pair.second);
    return std::fmax(agreement_of(one, other, 0), agreement_of(other, one, 0)) > kShared;
  });
}

// Whether one quantity was drawn through a table of colours. Few of them then have one brightness,
// where channels of few counts mix freely.
bool is_false_colour(const Source& channels) {
  constexpr std::size_t kMostColours = 256;
  constexpr std::size_t kMostOfOneBrightness = 2;  // A rainbow's rises and falls.
  const auto [red, green, blue] = of_each_colour(channels, pixels_of);
  std::set<std::array<float, 3>> colours;
  std::set<float> sums;
  for (std::size_t i = 0; i < red.size() && colours.size() <= kMostColours; ++i) {
    const float sum = red[i] + green[i] + blue[i];
    if (std::isfinite(sum) && colours.insert({red[i], green[i], blue[i]}).second) sums.insert(sum);
  }
  return colours.size() <= std::min(kMostColours, kMostOfOneBrightness * sums.size());
}

// Whether a channel was laid over a grey image. The planes that lack it, or have it, are then
// equal.
bool is_overlay(const Source& channels) {
  const auto planes = of_each_colour(channels, pixels_of);
  const auto equal = [&](auto pair) { return planes.at(pair.first) == planes.at(pair.second); };
  return std::ranges::count_if(kPairsOfPlanes, equal) == 1 && share_grain(channels) &&
         !is_false_colour(channels);
}

// Whether the two go together more than chance allows, however little that is.
bool are_correlated(std::span<const float> one, std::span<const float> other) {
  constexpr double kBeyondChance = 4;
  std::array<double, 3> sums{};
  double count = 0;
  for (std::size_t i = 0; i < one.size(); ++i) {
    const double a = one[i];
    const double b = other[i];
    if (!std::isfinite(a * b)) continue;
    sums = {sums[0] + a * b, sums[1] + a * a, sums[2] + b * b};
    ++count;
  }
  return sums[0] * std::sqrt(count) > kBeyondChance * std::sqrt(sums[1] * sums[2]);
}

// For each plane that shows something, with each other one. A `picture` may have a blank plane.
// There are none if little stands out of the noise, and all planes share that little.
std::vector<double> agreements_of(const Source& channels, bool picture) {
  constexpr double kClearInDeviations = 5;
  const auto planes = of_each_colour(channels, contrasts_of);
  const auto is_blank = [&](int c) {
    return std::ranges::count(planes.at(c), 0) == std::ssize(planes.at(c));
  };
  std::vector<double> agreements;
  for (const double deviations : {kClearInDeviations, 0.0}) {
    const auto from = [&](int one, int other) {
      return agreement_of(planes.at(one), planes.at(other),
                          deviations * filters::robust_sigma(planes.at(one), 0));
    };
    for (const auto& [one, other] : kPairsOfPlanes) {
      if (picture && (is_blank(one) || is_blank(other))) continue;
      for (const double each : {from(one, other), from(other, one)}) {
        if (std::isfinite(each)) agreements.push_back(each);
      }
    }
    const auto is_shared = [&](std::pair<int, int> pair) {
      return are_correlated(planes.at(pair.first), planes.at(pair.second));
    };
    if (!agreements.empty() || std::ranges::all_of(kPairsOfPlanes, is_shared)) break;
  }
  return agreements;
}

}  // namespace

std::string part_with_channels(Session& session, const std::string& name) {
  constexpr double kUnrelated = 0.35;
  constexpr double kAlike = 0.85;
  constexpr const char* kChannels = "channels";
  std::string usual = session.usual_part(name);
  const ImageFile& image = session.open_part(name, usual);
  if (!usual.empty() || !image.description().from_colour) return usual;
  const ImageFile* channels = session.find_part(name, kChannels);  // A TIFF or PNG has it.
  if (!channels || channels->shape().frames != 3 * image.shape().frames) return usual;
  const bool picture = channels->type() == PixelType::uint8;
  const std::vector<double> agreements = agreements_of(*channels, picture);
  const auto ambiguous = [&] {
    return DataError(
        fmt::format("the colours of {} are partly alike, and may be a microscope's channels: give "
                    "--hdu channels to take each, or --hdu colour for their luminance",
                    name));
  };
  if (is_overlay(*channels)) throw ambiguous();
  if (agreements.empty() || std::ranges::min(agreements) > kAlike) return usual;
  if (std::ranges::max(agreements) < kUnrelated) {
    session.warn(
        "the colours show unrelated things, and are taken as channels: --hdu colour takes their "
        "luminance");
    return kChannels;
  }
  if (share_grain(*channels) || is_false_colour(*channels)) return usual;
  throw ambiguous();
}

}  // namespace etendue::jobs
