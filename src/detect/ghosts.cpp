#include "detect/surroundings.hpp"

#include <array>

#include "filters/robust.hpp"
#include "filters/stars/stars.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

// What the difference holds about a star of height 1, in bins.
class GhostMap {
 public:
  GhostMap(const Job& job, const Photometer& photometer, const Source& difference,
           const Exposure& reference)
      : bin_(std::max<Index>(std::lround(photometer.fwhm / 2), 1)),
        bins_(Cutout::reaching(std::min<Index>(kMostBins, kMostReach / bin_))) {
    const std::vector<Pixel> stars = first_stamps(photometer.fit, kWitnesses);
    if (std::ssize(stars) < kFewestWitnesses) return;
    const std::vector<Cutout> cores = cut(job, {reference.image}, stars, kHeightRing);
    std::vector<Cutout> binned(stars.size());
    const Index half = reach();
    const Index batch = std::max<Index>(job.memory() / 4 / (32 * half * half), 1);
    for (Index first = 0; first < std::ssize(stars); first += batch) {
      const auto some = std::span(stars).subspan(first, std::min(batch, std::ssize(stars) - first));
      const std::vector<Cutout> wide = cut(job, {difference}, some, half);
      job.parallel_for(std::ssize(some), [&](Index i, int) {
        binned[first + i] = boxes_of(wide[i], height_of(cores[first + i]));
      });
    }
    job.parallel_for(bins_.side, [&](Index y, int) {
      for (Index k = y * bins_.side; k < (y + 1) * bins_.side; ++k)
        bins_.pixels[k] = typical(binned, k);
    });
    keep_significant();
  }

  bool empty() const {
    return std::ranges::all_of(bins_.pixels, [](float value) { return value == 0; });
  }

  Index reach() const { return (bins_.half() + 2) * bin_; }

  // The flux of the point source that it would pass for, at this offset from the star.
  double flux_at(Index dx, Index dy) const {
    constexpr double kLightInBox = 0.6;
    const Index x = std::lround(static_cast<double>(dx) / static_cast<double>(bin_));
    const Index y = std::lround(static_cast<double>(dy) / static_cast<double>(bin_));
    return std::max(std::abs(x), std::abs(y)) > bins_.half() ? 0 : bins_.about(x, y) / kLightInBox;
  }

 private:
  static constexpr Index kWitnesses = 16;
  static constexpr Index kFewestWitnesses = 6;
  static constexpr Index kMostBins = 45;
  static constexpr Index kMostReach = 120;  // Pixels.
  static constexpr Index kHeightRing = 8;   // As in `find_peaks`.

  static double height_of(const Cutout& core) {
    double sum = 0;
    for_square(1, [&](Index dx, Index dy) { sum += core.about(dx, dy); });
    return sum / 9 - border_level(core);
  }

  // The sum over three bins each way about each bin, above the median of those, over `height`.
  Cutout boxes_of(const Cutout& wide, double height) const {
    Cutout sums = Cutout::reaching(bins_.half() + 1);
    for_square(sums.half(), [&](Index x, Index y) {
      for (Index j = 0; j < bin_; ++j) {
        for (Index i = 0; i < bin_; ++i)
          sums.about(x, y) += wide.about(x * bin_ + i - bin_ / 2, y * bin_ + j - bin_ / 2);
      }
    });
    Cutout boxes = Cutout::reaching(bins_.half());
    for_square(boxes.half(), [&](Index x, Index y) {
      for_square(1, [&](Index i, Index j) { boxes.about(x, y) += sums.about(x + i, y + j); });
    });
    const double level = median(boxes.pixels);
    for (float& box : boxes.pixels) box = static_cast<float>((box - level) / height);
    return boxes;
  }

  // The median over the stars; NaN if few show that bin.
  static float typical(std::span<const Cutout> binned, Index k) {
    std::array<float, kWitnesses> values{};
    Index count = 0;
    for (const Cutout& star : binned) {
      if (std::isfinite(star.pixels[k])) values[count++] = star.pixels[k];
    }
    if (count < kFewestWitnesses) return NAN;
    std::nth_element(values.begin(), values.begin() + count / 2, values.begin() + count);
    const float below = *std::max_element(values.begin(), values.begin() + count / 2);
    return count % 2 == 1 ? values[count / 2] : (values[count / 2] + below) / 2;
  }

  // A star's own core is judged elsewhere.
  void keep_significant() {
    constexpr double kSignificant = 6;
    constexpr Index kCoreBins = 4;
    const double least = kSignificant * robust_sigma(bins_.pixels, median(bins_.pixels));
    for_square(bins_.half(), [&](Index x, Index y) {
      float& value = bins_.about(x, y);
      if (!(std::abs(value) > least) || x * x + y * y <= kCoreBins * kCoreBins) value = 0;
    });
  }

  Index bin_;
  Cutout bins_;
};

}  // namespace

void flag_ghosts(const Job& job, const Photometer& photometer, const Source& difference,
                 std::span<Measurement> rows) {
  constexpr double kGhostShare = 0.4;
  const std::vector<Measurement*> unflagged =
      rows_within(rows, photometer.threshold, Candidate::kForced);
  if (unflagged.empty()) return;
  const Roles& roles = photometer.plan.roles;
  const Exposure& reference = roles.reversed ? roles.target : roles.source;
  const GhostMap ghosts(job, photometer, difference, reference);
  if (ghosts.empty()) return;
  std::vector<Peak> stars = find_peaks(job, reference, photometer.fit.reference);
  const auto row_of = [](const Peak& star) { return star.at.y; };
  std::ranges::stable_sort(stars, {}, row_of);
  job.parallel_for(std::ssize(unflagged), [&](Index i, int) {
    Candidate& candidate = unflagged[i]->candidate;
    const Pixel at = unflagged[i]->pixel();
    double explained = 0;
    for (auto star = std::ranges::lower_bound(stars, at.y - ghosts.reach(), {}, row_of);
         star != stars.end() && star->at.y <= at.y + ghosts.reach(); ++star)
      explained += star->height * ghosts.flux_at(at.x - star->at.x, at.y - star->at.y);
    const double share = explained / candidate.flux;
    const double snr = std::abs(candidate.snr);
    if (share > kGhostShare || (share * snr > 1 && (1 - share) * snr < photometer.threshold))
      candidate.flags |= Candidate::kBrightStar;
  });
}

}  // namespace etendue::detection
