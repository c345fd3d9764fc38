#include "coadd/smoothed_noise.hpp"

#include <array>
#include <numbers>
#include <numeric>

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
// Those of 3 to 5 pixels do not.
double sum_ratio_of(std::span<const DifferencePatch> patches) {
  constexpr std::size_t kFewestRipples = 96;
  constexpr double kMostOverFine = 1.5;
  std::array bands = {Band{3, 6}, Band{6, 10}, Band{10, 14}, Band{14, 18}};
  for (const DifferencePatch& patch : patches) add_ripples(patch, bands);
  if (bands[0].ripples.size() < kFewestRipples) return NAN;
  const double usual = power_of_broadest(bands[0], bands[1]);
  const double fine = power_of_broadest(bands[2], bands[3]);
  return usual < kMostOverFine * fine ? usual : fine;
}

}  // namespace

// With a lower noise, fewer pixels count as blank, so it is measured again.
SmoothedNoise smoothed_noise_of(const Job& job, AlignedFrame one, AlignedFrame other) {
  constexpr int kMostRounds = 3;
  constexpr double kOfResampling = 0.85;  // The least that it leaves of such a deviation.
  double most = INFINITY;
  std::vector<DifferencePatch> patches = difference_of(job, one, other);
  for (int round = 0; round < kMostRounds; ++round) {
    const double deviation = deviation_of(patches);
    if (!(deviation > 0 && deviation < kOfResampling)) break;
    // Stars only add, so the noisier frame gives up its excess first.
    const double both = std::pow(deviation * std::hypot(one.noise, other.noise), 2);
    most = std::sqrt(std::max(both / 2, both - std::pow(std::min(one.noise, other.noise), 2)));
    for (AlignedFrame* frame : {&one, &other}) frame->noise = std::min(frame->noise, most);
    patches = difference_of(job, one, other);
  }
  return {most, sum_ratio_of(patches)};
}

}  // namespace etendue::coaddition
