#include "blobs/noise/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "blobs/noise/noise_sample.hpp"
#include "filters/robust.hpp"

namespace etendue::spots {
namespace {

// The deviation of `Probe::spike` in white noise of 1, and the same where the rise is slight.
constexpr double kSpikeGain = 1.0607;
constexpr double kQuietSpikeGain = 1.03;

// Of the noisy places. All but the last two are in units of the noise map.
struct Sample {
  std::array<std::vector<float>, 2> responses;
  std::vector<float> spikes;
  std::vector<float> sums;  // Of the spikes at one place of two successive planes.
  std::vector<float> differences;
  std::vector<float> quiet_ratios;  // The spikes of pixels whose neighbours hold no spot.
  std::vector<float> quiet_spikes;
  std::vector<float> sizes;  // Of all that are finite.
};

// A volume gives pairs of planes.
Sample sample_of(const Job& job, const engine::Input& image, Rows planes, const NoiseMap& map,
                 Noise::Use use) {
  constexpr Index kPixelsPerPlace = 32;
  constexpr Index kLeastPlaces = 1 << 12;
  constexpr Index kMostPlaces = 1 << 14;
  constexpr Index kMostPairs = 6;
  constexpr Index kSavingOfReport = 8;
  const Shape shape = image.source->shape();
  const Index pairs = std::min(planes.count / 2, kMostPairs);
  const Index count = std::max<Index>(2 * pairs, 1);
  const Index places = std::clamp(shape.width * shape.height * planes.count / kPixelsPerPlace,
                                  kLeastPlaces, pairs > 0 ? 2 * kMostPlaces : kMostPlaces) /
                       (use == Noise::Use::report ? kSavingOfReport : 1);
  Sample sample;
  std::vector<float> last;
  for (Index i = 0; i < count; ++i) {
    const Index z = pairs == 0 ? 0 : (planes.count - 1) * (i / 2 * 2 + 1) / count + i % 2;
    const std::vector<Probe> probes = sample_frame(job, image, planes.first + z, places / count);
    std::vector<float> spikes(probes.size(), NAN);
    for (std::size_t j = 0; j < probes.size(); ++j) {
      const Probe& probe = probes[j];
      if (!std::isfinite(probe.responses[1])) continue;
      sample.sizes.push_back(probe.size);
      const float noise = map.at(probe.x, probe.y, z);
      if (probe.noisy == 0 || noise == 0) continue;
      for (int k = 0; k < 2; ++k) sample.responses[k].push_back(probe.responses[k] / noise);
      sample.spikes.push_back(spikes[j] = probe.spike / noise);
      if (i % 2 == 1 && !std::isnan(last[j])) {
        sample.sums.push_back(spikes[j] + last[j]);
        sample.differences.push_back(spikes[j] - last[j]);
      }
      if (probe.rise > noise) continue;
      sample.quiet_ratios.push_back(spikes[j]);
      sample.quiet_spikes.push_back(probe.spike);
    }
    last = std::move(spikes);
  }
  return sample;
}

// The second estimate leaves out the spots that widened the first.
double clipped_sigma(std::vector<float> values) {
  const double first = filters::robust_sigma(values, 0);
  std::erase_if(values, [&](float value) { return std::abs(value) > 3 * first; });
  return filters::robust_sigma(std::move(values), 0);
}

// The values below and above which this part of them lies, from no more of them than that needs.
std::array<double, 2> outer_quantiles(const std::vector<float>& values, double part) {
  constexpr std::size_t kEnough = 4096;
  std::vector<float> some;
  for (std::size_t i = 0; i < values.size(); i += values.size() / kEnough | 1) {
    some.push_back(values[i]);
  }
  return {filters::quantile(some, part), filters::quantile(some, 1 - part)};
}

struct Moments {
  double deviation = 0;
  double tail = 0;  // The third cumulant over three times the second, less what chance may give.
};

// The outermost values are drawn in, so that a few hot pixels count for little.
Moments moments_of(const std::vector<float>& values) {
  constexpr std::size_t kFewest = 100;
  constexpr double kOuterPart = 0.005;
  constexpr double kLostOfTail = 1.35;  // By that, and by the noise of the neighbours' mean.
  constexpr double kErrors = 3;
  if (values.size() < kFewest) return {};
  const auto [low, high] = outer_quantiles(values, kOuterPart);
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  for (const float value : values) mean += std::clamp<double>(value, low, high) / count;
  std::array<double, 4> sums = {};  // Of the powers 2, 3, 4 and 6.
  for (const float value : values) {
    const double away = std::clamp<double>(value, low, high) - mean;
    const double cube = away * away * away;
    sums = {sums[0] + away * away, sums[1] + cube, sums[2] + cube * away, sums[3] + cube * cube};
  }
  if (!(sums[0] > 0)) return {};
  const double variance = sums[0] / count;
  const double scatter = sums[3] - sums[1] * sums[1] / count - 6 * variance * sums[2] +
                         9 * variance * variance * sums[0];
  const double error = std::sqrt(std::max(scatter, 0.0));
  const double third = std::abs(sums[1]) > kErrors * error ? sums[1] : 0;
  return {std::sqrt(variance), kLostOfTail * third / (3 * sums[0])};
}

// From 0 if the responses lie evenly about their middle, as those of noise do, to 1 if they lean to
// one side, as those of many spots do.
double crowding_of(const std::vector<float>& responses) {
  constexpr double kLeanOfChance = 0.06;
  constexpr double kErrors = 3;
  const auto [low, high] = outer_quantiles(responses, 0.05);
  if (!(high > low)) return 0;
  const double lean = std::abs(high + low - 2 * filters::median(responses)) / (high - low);
  const double chance = std::max(kLeanOfChance, kErrors / std::sqrt(responses.size()));
  return std::clamp(lean / chance - 1, 0.0, 1.0);
}

// White noise under a Gaussian blur.
struct Spectrum {
  // `seen` is the deviation of each probe's response, over what white noise of 1 gives.
  Spectrum(const std::array<double, 2>& seen, double between_planes) : likeness(between_planes) {
    // A blur by b leaves (sigma^2 / (sigma^2 + b^2))^1.5 of a response.
    const double t = std::clamp(std::pow(seen[1] / seen[0], 2.0 / 3), 1.0, 3.0);
    squared_blur = 4 * (t - 1) / (4 - t);
    strength = seen[0] * std::pow(1 + squared_blur, 1.5);
  }

  // The standard deviation of the response.
  double gain(const Scale& scale) const {
    constexpr Index kLongestLag = 12;
    // For each axis: smooth with smooth, smooth with second, and second with second.
    std::array<std::array<double, 3>, 3> products = {};
    for (int axis = 0; axis < 3; ++axis) {
      const std::array tables = {&scale.smooth[axis], &scale.second[axis]};
      const Index size = std::ssize(scale.smooth[axis]);
      const double variance = std::max(scale.widths[axis] * scale.widths[axis], 1.0);
      const double kept = axis == 2 ? 1 : variance / (variance + squared_blur);
      const Index lags = axis == 2 && likeness > 0 ? std::min(kLongestLag, size - 1) : 0;
      for (int order = 0; order < 3; ++order) {
        const std::vector<double>& one = *tables[order / 2];
        const std::vector<double>& other = *tables[(order + 1) / 2];
        for (Index lag = 0; lag <= lags; ++lag) {
          products[axis][order] +=
              (lag == 0 ? 1 : 2 * std::pow(likeness, lag * lag)) *
              std::inner_product(one.begin() + lag, one.end(), other.begin(), 0.0);
        }
        products[axis][order] *= std::pow(kept, order + 0.5);
      }
    }
    double sum = 0;
    for (int a = 0; a < 3; ++a) {
      const auto& [own, next, last] =
          std::tie(products[a], products[(a + 1) % 3], products[(a + 2) % 3]);
      sum += (own[2] * next[0] + 2 * own[1] * next[1]) * last[0];
    }
    return strength * std::sqrt(sum);
  }

  double likeness;  // The correlation of successive planes.
  double squared_blur = 0;
  double strength = 1;
};

double probe_gain(int probe) {
  const auto gain = [](double sigma) {
    return Spectrum({1, 1}, 0).gain(Scale({sigma, sigma, 0}, false));
  };
  static const std::array gains = {gain(kProbeSigmas[0]), gain(kProbeSigmas[1])};
  return gains.at(probe);
}

double likeness_of_planes(const Sample& sample) {
  constexpr double kErrors = 4;
  constexpr double kMost = 0.95;
  if (sample.sums.empty()) return 0;
  const double ratio = std::pow(clipped_sigma(sample.differences) / clipped_sigma(sample.sums), 2);
  const double likeness = (1 - ratio) / (1 + ratio);
  return likeness > kErrors / std::sqrt(sample.sums.size()) ? std::min(likeness, kMost) : 0;
}

// What the sample says of the noise. Deviations are as `Spectrum` takes them.
struct Findings {
  std::array<double, 2> seen = {1, 1};  // Of all that is in the image.
  std::array<double, 2> own = {1, 1};   // The same without a crowd of spots.
  double likeness = 0;
  double tail = 0;
};

Findings findings_of(const Job& job, const Sample& sample) {
  // A blur that lifts the spikes over the map by some factor lifts the probes by these powers of
  // it. Spots, however many, hardly lift the spikes.
  constexpr std::array kPowersOfBlur = {2.5, 3.0};
  constexpr std::array kChanceInRootCount = {3.0, 5.0};  // Neighbouring responses are alike.
  Findings found;
  std::array<double, 2> crowding = {};
  double spikes = 1;
  double white = 1;
  const std::array<std::function<void()>, 8> tasks = {
      [&] { found.seen[0] = clipped_sigma(sample.responses[0]) / probe_gain(0); },
      [&] { found.seen[1] = clipped_sigma(sample.responses[1]) / probe_gain(1); },
      [&] { crowding[0] = crowding_of(sample.responses[0]); },
      [&] { crowding[1] = crowding_of(sample.responses[1]); },
      [&] { spikes = std::max(clipped_sigma(sample.spikes) / kSpikeGain, 1.0); },
      [&] { white = std::max(moments_of(sample.quiet_ratios).deviation / kQuietSpikeGain, 1.0); },
      [&] { found.tail = moments_of(sample.quiet_spikes).tail; },
      [&] { found.likeness = likeness_of_planes(sample); }};
  job.parallel_for(std::ssize(tasks), [&](Index i, int /*worker*/) { tasks.at(i)(); });
  const double crowded = std::max(crowding[0], crowding[1]);
  for (int i = 0; i < 2; ++i) {
    const double chance = 1 + kChanceInRootCount[i] / std::sqrt(sample.spikes.size());
    double& seen = found.seen[i];
    if (!(seen > white * chance)) seen = white;
    const double most = std::max(white, std::pow(spikes, kPowersOfBlur[i]));
    found.own[i] = seen * std::pow(std::min(most / seen, 1.0), crowded);
  }
  return found;
}

}  // namespace

Noise::Noise(const Job& job, const engine::Input& image, NoiseMap map, PixelType stored,
             Rows planes, std::span<const Scale> scales, Use use)
    : scales_(scales), shape_(image.source->shape()), map_(std::move(map)) {
  constexpr double kRounding = 4e-6;  // A response below this part of the larger values may be so.
  constexpr std::size_t kPlacesForNoisyOne = 10;
  shape_.frames = planes.count;
  if (!is_float(stored)) map_.raise_to(std::sqrt(1.0F / 12));
  const Sample sample = sample_of(job, image, planes, map_, use);
  measured_ = kPlacesForNoisyOne * sample.spikes.size() > sample.sizes.size();
  const Findings found = measured_ ? findings_of(job, sample) : Findings{};
  if (!sample.sizes.empty()) {
    const double largest = outer_quantiles(sample.sizes, 0.01)[1];
    map_.raise_to(static_cast<float>(kRounding * largest / (found.own[0] * probe_gain(0))));
  }
  tail_ = found.tail;

  // Slight unevenness of the background is significant at large scales, so a spot must also be
  // about as high as the noise of a pixel.
  least_ = found.own[0] * probe_gain(0);

  // To scales well above the size of its spots, a crowd is noise.
  const Spectrum all(found.seen, found.likeness);
  const Spectrum own(found.own, found.likeness);
  blurred_ = {own.squared_blur > 0, own.squared_blur > 0, found.likeness > 0};
  const double crowd_size = std::sqrt(std::max(all.squared_blur, 1.0));
  for (const Scale& scale : scales) {
    const double above = std::clamp(std::log2(scale.widths[0] / crowd_size) - 1, 0.0, 1.0);
    gains_.push_back(std::pow(own.gain(scale), 1 - above) * std::pow(all.gain(scale), above));
  }
}

void Noise::allow_for_clumps(const Job& job, const engine::Input& unpatched, Rows planes) {
  // Hot pixels leave no tail once they are patched. Amplified photons leave one as long as the
  // noise.
  constexpr double kGrowthPerNoise = 5;
  if (!(tail_ > 0)) return;
  const double most = tail_ * (1 + kGrowthPerNoise * tail_ / map_.typical());
  const Sample sample = sample_of(job, unpatched, planes, map_, Use::threshold);
  tail_ = std::clamp(moments_of(sample.quiet_spikes).tail, tail_, most);
}

// Bernstein's bound for a sum of terms with an exponential tail adds this times snr^2.
double Noise::tail(Index scale, double sign) const {
  return std::max(tail_ * sign, 0.0) * scales_[scale].weight_at() / 2;
}

bool Noise::is_ruled_by_hot_pixels() const {
  constexpr double kFarInNoises = 8;
  return tail_ > kFarInNoises * map_.typical();
}

// Beside a mirror the same noise counts twice.
double Noise::edge_gain(const Blob& blob) const {
  const auto along = [](Index position, Index size, double sigma) {
    const auto likeness = [&](Index inside) {
      const double to_image = (2 * static_cast<double>(inside) + 1) / (2 * sigma);
      return to_image > 4 ? 0 : std::exp(-to_image * to_image);
    };
    return sigma > 0 ? 1 + likeness(position) + likeness(size - 1 - position) : 1;
  };
  return std::sqrt(along(blob.x, shape_.width, blob.sigma) *
                   along(blob.y, shape_.height, blob.sigma_y) *
                   along(blob.z, shape_.frames, blob.sigma_z));
}

Level Noise::level(Index scale, double snr, double sign) const {
  return {static_cast<float>(snr * snr * tail(scale, sign)),
          static_cast<float>(std::max(snr * gains_[scale], least_))};
}

double Noise::threshold(const Blob& blob, double pixel_noise, double snr) const {
  const Level far = level(blob.scale, snr, std::copysign(1.0, blob.response));
  const double gain = edge_gain(blob);
  return gain * (gain * far.fixed + far.in_noise * pixel_noise);
}

double Noise::snr(const Blob& blob, double pixel_noise) const {
  const double gain = edge_gain(blob);
  const double deviation = gain * gains_[blob.scale] * pixel_noise;
  const double length = gain * gain * tail(blob.scale, std::copysign(1.0, blob.response));
  const double size = std::abs(blob.response);
  return 2 * size / (deviation + std::sqrt(deviation * deviation + 4 * length * size));
}

}  // namespace etendue::spots
