#include "coadd/smoothed_noise.hpp"

#include <array>
#include <numbers>
#include <numeric>
#include <set>

#include "filters/robust.hpp"

namespace etendue::coaddition {
namespace {

using filters::for_square;

// Of the blank pixels, by second differences two apart, as a frame's own is measured.
double deviation_of(std::span<const DifferencePatch> patches) {
  constexpr float kBlank = 0.5;
  constexpr double kWhiteResponse = 6;
  std::vector<float> differences;
  for (const auto& [pixels, blankness] : patches) {
    for_square(pixels.half() - 2, [&, &of = pixels, &blank = blankness](Index x, Index y) {
      if (std::min({blank.about(x - 2, y), blank.about(x, y), blank.about(x + 2, y)}) < kBlank)
        return;
      differences.push_back(of.about(x - 2, y) + of.about(x + 2, y) - 2 * of.about(x, y));
    });
  }
  return filters::clipped_deviation(std::move(differences)) / std::sqrt(kWhiteResponse);
}

// Ripples of a range of wavenumbers, in half waves across a patch.
struct Band {
  double power() const { return std::pow(filters::clipped_deviation(ripples), 2); }
  double squared_wavenumber() const { return squares / static_cast<double>(ripples.size()); }

  int least;
  int end;
  std::vector<float> ripples = {};  // Scaled so that white noise keeps its deviation.
  double squares = 0;
};

// The cosine transform of a difference's blank part. It takes little from what is smooth.
void add_ripples(const DifferencePatch& patch, std::span<Band> bands) {
  constexpr double kLeastBlank = 0.25;
  const filters::Cutout& blank = patch.blankness;
  const auto weighted = [&](Index x, Index y, double level) {
    const double weight = blank.about(x, y);
    return weight > 0 ? weight * (patch.pixels.about(x, y) - level) : 0;
  };
  const double area =
      std::inner_product(blank.pixels.begin(), blank.pixels.end(), blank.pixels.begin(), 0.0);
  if (area < kLeastBlank * static_cast<double>(blank.pixels.size())) return;
  double mean = 0;
  for_square(blank.half(),
             [&](Index x, Index y) { mean += blank.about(x, y) * weighted(x, y, 0) / area; });
  const Index side = blank.side;
  const int end = bands.back().end;
  Image<double> waves(side, end);
  for (Index i = 0; i < waves.size(); ++i) {
    const Index phase = i / side * (2 * (i % side) + 1);
    waves.data()[i] =
        std::cos(std::numbers::pi * static_cast<double>(phase) / static_cast<double>(2 * side));
  }
  for (int across = 1; across < end; ++across) {
    std::vector<double> rows(side);
    for_square(blank.half(), [&](Index x, Index y) {
      rows[y + blank.half()] += waves.row(across)[x + blank.half()] * weighted(x, y, mean);
    });
    for (int down = 1; down < end; ++down) {
      const int square = across * across + down * down;
      for (Band& band : bands) {
        if (square < band.least * band.least || square >= band.end * band.end) continue;
        const double sum = std::inner_product(rows.begin(), rows.end(), waves.row(down), 0.0);
        band.ripples.push_back(static_cast<float>(2 * sum / std::sqrt(area)));
        band.squares += square;
      }
    }
  }
}

// The power of the broadest ripples, if it falls off through both bands as a Gaussian's does.
double power_of_broadest(const Band& broad, const Band& fine) {
  const double reach =
      broad.squared_wavenumber() / (fine.squared_wavenumber() - broad.squared_wavenumber());
  return broad.power() * std::pow(broad.power() / fine.power(), reach);
}

// The broadest ripples themselves would have the fringes and clouds by which frames differ. Those
// of 5 to 18 pixels tell best, but in a crowd they have what unlike seeing leaves of the stars.
// Those of 3 to 5 pixels do not. NaN if the frames overlap too little.
double sum_ratio_of(std::span<const DifferencePatch> patches, bool by_fine_ripples) {
  constexpr std::size_t kFewestRipples = 96;
  constexpr double kMostOverFine = 1.5;
  std::array bands = {Band{3, 6}, Band{6, 10}, Band{10, 14}, Band{14, 18}};
  for (const DifferencePatch& patch : patches) add_ripples(patch, bands);
  if (bands[0].ripples.size() < kFewestRipples) return NAN;
  const double usual = power_of_broadest(bands[0], bands[1]);
  const double fine = power_of_broadest(bands[2], bands[3]);
  return !by_fine_ripples || usual < kMostOverFine * fine ? usual : fine;
}

struct PairNoise {
  double most = INFINITY;  // What a frame's noise was measured to be beyond this is stars.
  double sum_ratio = 1;
};

// With a lower noise, fewer pixels count as blank, so it is measured again.
PairNoise noise_of_pair(const Job& job, AlignedFrame one, AlignedFrame other, bool enlarged) {
  constexpr int kMostRounds = 3;
  constexpr double kOfResampling = 0.85;  // The least that it leaves of such a deviation.
  double most = INFINITY;
  std::vector<DifferencePatch> patches = difference_of(job, one, other, true);
  for (int round = 0; round < kMostRounds && !enlarged; ++round) {
    const double deviation = deviation_of(patches);
    if (!(deviation > 0 && deviation < kOfResampling)) break;
    // Stars only add, so the noisier frame gives up its excess first.
    const double both = std::pow(deviation * std::hypot(one.noise, other.noise), 2);
    most = std::sqrt(std::max(both / 2, both - std::pow(std::min(one.noise, other.noise), 2)));
    for (AlignedFrame* frame : {&one, &other}) frame->noise = std::min(frame->noise, most);
    patches = difference_of(job, one, other, true);
  }
  return {most, sum_ratio_of(patches, !enlarged)};
}

constexpr double kLeastMeasuredRatio = 1.2;
constexpr double kUnlikePixels = 1.15;  // A ratio of their sides.

// Frames that were smoothed alike, as far as one can tell, in the order of their seeing.
using Kind = std::vector<Index>;

// The largest first.
std::vector<Kind> kinds_of(std::span<const NoisyFrame> frames) {
  Kind all(frames.size());
  std::iota(all.begin(), all.end(), 0);
  std::ranges::stable_sort(all, {}, [&](Index i) { return frames[i].fwhm; });
  std::vector<Kind> kinds;
  for (const Index i : all) {
    const auto like = std::ranges::find_if(kinds, [&](const Kind& kind) {
      const NoisyFrame& first = frames[kind.front()];
      const auto [fine, coarse] = std::minmax(first.enlargement, frames[i].enlargement);
      return first.smoothed == frames[i].smoothed && coarse < kUnlikePixels * fine;
    });
    (like == kinds.end() ? kinds.emplace_back() : *like).push_back(i);
  }
  std::ranges::stable_sort(kinds, std::greater(), &Kind::size);
  return kinds;
}

struct NoiseMeter {
  // In twos of like seeing, so that their stars cancel. A few pairs give the sum ratio, but if
  // those show a crowd, every frame needs its own noise.
  double measure_among(const Kind& kind) {
    constexpr Index kFewPairs = 4;
    std::set<Index> done;
    std::vector<double> ratios;
    bool crowded = false;
    const auto measure = [&](Index i) {
      if (!done.insert(i).second) return;
      const NoisyFrame& one = frames[kind[i - 1]];
      const auto [most, ratio] =
          noise_of_pair(job, one.aligned, frames[kind[i]].aligned, one.enlargement > kUnlikePixels);
      for (const Index each : {kind[i - 1], kind[i]})
        found[each].noise = std::min(found[each].noise, most);
      crowded |= std::isfinite(most);
      ratios.push_back(ratio);
    };
    const Index count = std::ssize(kind);
    for (Index i = 1; i < count; i += ceil_div(count - 1, kFewPairs)) measure(i);
    for (Index i = 1; crowded && i <= count; i += 2) measure(std::min(i, count - 1));
    return filters::median(std::move(ratios));
  }

  // A frame of its own kind has what its difference from another has beyond that one's noise.
  double measure_against(Index lone, const Kind& known) const {
    const Index nearest = std::ranges::min(
        known, {}, [&](Index i) { return std::abs(frames[i].fwhm - frames[lone].fwhm); });
    AlignedFrame other = frames[nearest].aligned;
    other.noise = found[nearest].noise * std::sqrt(found[nearest].sum_ratio);
    const double ratio =
        sum_ratio_of(difference_of(job, frames[lone].aligned, other, false), false);
    if (!(ratio > kLeastMeasuredRatio)) return NAN;
    return ratio + (ratio - 1) * std::pow(other.noise / found[lone].noise, 2);
  }

  const Job& job;
  std::span<const NoisyFrame> frames;
  std::vector<FrameNoise> found = {};
};

}  // namespace

std::vector<FrameNoise> noises_of(std::span<const NoisyFrame> frames) {
  Execution alone;
  alone.threads = 1;
  const Job job(alone);
  NoiseMeter meter{job, frames};
  for (const NoisyFrame& frame : frames)
    meter.found.push_back({frame.aligned.noise, frame.stated_sum_ratio});
  // Slight smoothing shows in only some of the frames that have it.
  const bool mostly_smoothed =
      2 * std::ranges::count(frames, true, &NoisyFrame::smoothed) >= std::ssize(frames);
  const std::vector<Kind> kinds = kinds_of(frames);
  for (const Kind& kind : kinds) {
    const bool smoothed = frames[kind.front()].smoothed;
    double ratio = NAN;
    if (kind.size() > 1) {
      if (smoothed || mostly_smoothed) ratio = meter.measure_among(kind);
    } else if (smoothed && kinds.size() > 1) {
      ratio = meter.measure_against(kind.front(), kinds[&kind == kinds.data() ? 1 : 0]);
    }
    for (const Index i : kind) {
      double& stated = meter.found[i].sum_ratio;
      if (ratio > std::max(stated, kLeastMeasuredRatio)) stated = ratio;
    }
  }
  return std::move(meter.found);
}

}  // namespace etendue::coaddition
