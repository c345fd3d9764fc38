#include "filters/stars/peaks.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <numeric>
#include <string_view>
#include <utility>

#include "core/lookahead.hpp"
#include "core/math.hpp"
#include "filters/exposure/exposure.hpp"
#include "gpu/resident.hpp"

namespace etendue::filters {
namespace {

constexpr Index kRing = 8;       // A peak's surroundings are this far from it.
constexpr Index kPeakCell = 16;  // Each cell keeps its best peak.
constexpr Index kPeakMargin = 3;
constexpr double kLeastHeight = 2;  // In sigmas of one pixel: 6 sigma for the mean of nine.

// Parts of the peak's height: what a trail keeps three pixels away, and a hot pixel's neighbours
// lack.
constexpr float kLeastAlongRidge = 0.97F;
constexpr float kLeastShoulder = 0.1F;

struct PeakLimits {
  float value;
  float height;
};

// The height of the peak at (x, y), or 0 if that is no star's peak or surely not above `least`.
// kernels/peaks.cl does the same.
float peak_height(View<const float> rows, Index x, Index y, float least) {
  const auto at = [&](Index dx, Index dy) { return rows.row(y + dy)[x + dx]; };
  float sum = 0;
  bool highest = true;
  for_square(1, [&](Index dx, Index dy) {
    highest &= at(dx, dy) <= at(0, 0);
    sum += at(dx, dy);
  });
  if (!highest || !std::isfinite(sum)) return 0;
  std::array<float, 8> ring{};
  ring.fill(INFINITY);
  int count = 0;
  int far_below = 0;
  for_square(1, [&](Index i, Index j) {
    const float value = rows.row(std::clamp<Index>(
        y + j * kRing, 0, rows.height - 1))[std::clamp<Index>(x + i * kRing, 0, rows.width - 1)];
    if ((i == 0 && j == 0) || !std::isfinite(value)) return;
    ring[count++] = value;
    far_below += sum / 9 - value > least ? 1 : 0;
  });
  if (count == 0 || 2 * far_below < count) return 0;
  std::sort(ring.begin(), ring.end());
  const float level = ring[(count - 1) / 2] / 2 + ring[count / 2] / 2;
  const float shoulder = std::min(at(-1, 0) + at(1, 0), at(0, -1) + at(0, 1)) / 2 - level;
  const bool ridge = std::max(at(0, -3) + at(0, 3), at(-3, 0) + at(3, 0)) / 2 - level >
                     kLeastAlongRidge * (at(0, 0) - level);
  return shoulder > kLeastShoulder * (at(0, 0) - level) && !ridge ? sum / 9 - level : 0;
}

// Marks the pixels of `columns` that are over `least`, and as high as their four neighbours.
void mark_tops(const float* above, const float* row, const float* below, float least,
               std::pair<Index, Index> columns, std::uint8_t* marks) {
  for (Index x = columns.first; x < columns.second; ++x) {
    const float rival = std::max(std::max(above[x], below[x]), row[x + 1]);
    marks[x] = (row[x] > std::max(least, row[x - 1]) ? 1 : 0) & (row[x] >= rival ? 1 : 0);
  }
}

// Improves a row of cells with row `y` of `rows`, which is row `frame_y` of the frame.
void search_row(View<const float> rows, Index y, Index frame_y, PeakLimits limits,
                std::span<std::uint8_t> likely, Peak* cells) {
  const float* row = rows.row(y);
  const float* above = rows.row(y - 1);
  const float* below = rows.row(y + 1);
  std::uint8_t* marks = likely.data();
  along_row({rows}, y + 1, [=](Index first, Index end) {
    mark_tops(above, row, below, limits.value,
              {std::max(first, kPeakMargin), std::min(end, rows.width - kPeakMargin)}, marks);
  });
  const std::string_view all(reinterpret_cast<const char*>(marks), likely.size());
  for (std::size_t at = all.find('\1'); at != all.npos; at = all.find('\1', at + 1)) {
    const auto x = static_cast<Index>(at);
    const float height = peak_height(rows, x, y, limits.height);
    Peak& best = cells[x / kPeakCell];
    if (height > best.height) best = {{x, frame_y}, row[x], height};
  }
}

std::vector<Peak> peaks_on_host(const Job& job, const Source& image, PeakLimits limits) {
  constexpr Index kBand = 4 * kPeakCell;
  const Shape shape = image.shape();
  const Index band_bytes = 4 * shape.width * (kBand + 2 * kRing);
  const auto workers =
      static_cast<int>(std::clamp<Index>(job.memory() / 2 / band_bytes, 1, job.threads()));
  std::vector<std::optional<RowReader>> readers(workers);
  std::vector<std::vector<Peak>> bands(ceil_div(shape.height, kBand));
  job.parallel_for(std::ssize(bands), workers, [&](Index band, int worker) {
    std::optional<RowReader>& reader = readers[worker];
    const Rows input = Rows{band * kBand, kBand}.grown(kRing, shape.height);
    const View<const float> rows = (reader ? *reader : reader.emplace(image, PixelType::float32))
                                       .read(0, input)
                                       .as<const float>();
    const Index columns = ceil_div(shape.width, kPeakCell);
    std::vector<Peak> cells(columns * kBand / kPeakCell);
    std::vector<std::uint8_t> likely(shape.width);
    const Index end = std::min((band + 1) * kBand, shape.height - kPeakMargin);
    for (Index y = std::max(band * kBand, kPeakMargin); y < end; ++y) {
      search_row(rows, y - input.first, y, limits, likely, &cells[y % kBand / kPeakCell * columns]);
    }
    std::copy_if(cells.begin(), cells.end(), std::back_inserter(bands[band]),
                 [&](const Peak& peak) { return peak.height > limits.height; });
  });
  std::vector<Peak> peaks;
  for (const std::vector<Peak>& band : bands) peaks.insert(peaks.end(), band.begin(), band.end());
  return peaks;
}

std::vector<Peak> peaks_on_gpu(const Job& job, const gpu::ResidentPixels& image,
                               PeakLimits limits) {
  struct Best {
    float value;
    float height;
    int place;
  };
  const Index columns = ceil_div(image.shape.width, kPeakCell);
  const Index count = columns * ceil_div(image.shape.height, kPeakCell);
  gpu::Queue queue(image.context, job);
  const gpu::Buffer cells = queue.allocate<Best>(count);
  queue.launch(gpu::Program{"filters/stars/kernels/peaks.cl"}
                   .define("PIXEL", gpu::type_in_kernels(image.type))
                   .define("CELL", kPeakCell)
                   .define("RING", kRing)
                   .define("MARGIN", kPeakMargin)
                   .define("LEAST_ALONG_RIDGE", fmt::format("{}f", kLeastAlongRidge))
                   .define("LEAST_SHOULDER", fmt::format("{}f", kLeastShoulder)),
               "best_peaks", {{count}, {kPeakCell, kPeakCell}},
               {{"image", image.buffer},
                {"start", image.start},
                {"pitch", image.pitch},
                {"width", image.shape.width},
                {"height", image.shape.height},
                {"least_value", limits.value},
                {"cells", cells}});
  const std::vector<Best> found = queue.download<Best>(cells, count);
  std::vector<Peak> peaks;
  peaks.reserve(
      std::ranges::count_if(found, [&](Best best) { return best.height > limits.height; }));
  std::vector<std::int32_t> starry(columns);
  for (Index row = 0; row < count / columns; ++row) {
    const Best* best = &found[row * columns];
    Index stars = 0;  // A branch would be mispredicted for each.
    for (std::int32_t column = 0; column < columns; ++column) {
      starry[stars] = column;
      stars += best[column].height > limits.height ? 1 : 0;
    }
    for (const Index column : std::span(starry).first(stars)) {
      const auto [value, height, place] = best[column];
      peaks.push_back(
          {{column * kPeakCell + place % kPeakCell, row * kPeakCell + place / kPeakCell},
           value,
           height});
    }
  }
  return peaks;
}

// A stable radix sort, the highest first. The bits of positive floats are in their order.
std::vector<Peak> sorted_by_height(const std::vector<Peak>& peaks) {
  constexpr int kBits = 11;
  std::vector<std::array<std::uint32_t, 2>> keys(peaks.size());  // With each peak's number.
  for (std::uint32_t i = 0; i < keys.size(); ++i)
    keys[i] = {~std::bit_cast<std::uint32_t>(peaks[i].height), i};
  auto next = keys;
  for (int shift = 0; shift < 32; shift += kBits) {
    const auto digit = [shift](const auto& key) { return key[0] >> shift & ((1U << kBits) - 1); };
    std::array<std::uint32_t, 1 << kBits> places{};
    for (const auto& key : keys) ++places[digit(key)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const auto& key : keys) next[places[digit(key)]++] = key;
    keys.swap(next);
  }
  std::vector<Peak> sorted;
  sorted.reserve(peaks.size());
  for (const auto& key : keys) sorted.push_back(peaks[key[1]]);
  return sorted;
}

struct WindowedMoments {
  double flux = 0;
  Point mean;
  Point variance;
};

// About the window's centre. Its flux is NaN if it holds a bad pixel.
WindowedMoments windowed_moments(const Cutout& cutout, double level, Point centre, double sigma) {
  constexpr double kReachInSigmas = 3.5;
  const auto span = [&](double middle) {
    return Rows{cutout.half() + std::lround(middle), 1}.grown(
        std::lround(kReachInSigmas * sigma + 0.5), cutout.side);
  };
  const auto window = [&](double offset) {
    return std::exp(static_cast<float>(-0.5 * offset * offset / (sigma * sigma)));
  };
  const Rows across = span(centre.x);
  const Rows down = span(centre.y);
  // The window is separable, so each column is summed first.
  std::vector<double> columns(3 * across.count);
  for (Index y = down.first; y < down.end(); ++y) {
    const double dy = static_cast<double>(y - cutout.half()) - centre.y;
    const double weight = window(dy);
    const float* row = cutout.view().row(y) + across.first;
    for (Index i = 0; i < across.count; ++i) {
      const double value = (row[i] - level) * weight;
      columns[i] += value;
      columns[across.count + i] += value * dy;
      columns[2 * across.count + i] += value * dy * dy;
    }
  }
  WindowedMoments sums;
  for (Index i = 0; i < across.count; ++i) {
    const double dx = static_cast<double>(across.first + i - cutout.half()) - centre.x;
    const double weight = window(dx);
    sums = {
        sums.flux + weight * columns[i],
        {sums.mean.x + weight * columns[i] * dx, sums.mean.y + weight * columns[across.count + i]},
        {sums.variance.x + weight * columns[i] * dx * dx,
         sums.variance.y + weight * columns[2 * across.count + i]}};
  }
  return {sums.flux,
          {sums.mean.x / sums.flux, sums.mean.y / sums.flux},
          {sums.variance.x / sums.flux, sums.variance.y / sums.flux}};
}

// A lone bad pixel off the core takes its neighbours' mean. If one pixel in a hundred is bad,
// nearly every star has one under its window.
Cutout without_lone_holes(const Cutout& cutout) {
  Cutout filled{cutout.side, cutout.pixels, {}};
  for_square(cutout.half() - 1, [&](Index x, Index y) {
    if (!std::isnan(cutout.about(x, y)) || std::max(std::abs(x), std::abs(y)) <= 1) return;
    filled.about(x, y) = (cutout.about(x - 1, y) + cutout.about(x + 1, y) + cutout.about(x, y - 1) +
                          cutout.about(x, y + 1)) /
                         4;
  });
  return filled;
}

}  // namespace

std::vector<Peak> find_peaks(const Job& job, const Exposure& exposure, const ExposureModel& model) {
  constexpr Index kFewestStars = 8;
  const PeakLimits limits{static_cast<float>(model.sky + 3 * model.noise),
                          static_cast<float>(kLeastHeight * model.noise)};
  const gpu::ResidentPixels* resident = gpu::resident_pixels(exposure.image);
  std::vector<Peak> peaks = sorted_by_height(resident ? peaks_on_gpu(job, *resident, limits)
                                                      : peaks_on_host(job, exposure.image, limits));
  if (!is_smoothed(job, exposure, model)) return peaks;
  // Smoothed noise rises far higher than neighbouring pixels differ, in bumps as round as stars.
  // If next to nothing stands above those, they are more likely blends of stars.
  const double least = kLeastHeight * noise_of_peaks(job, exposure);
  const Index above = std::ranges::count_if(peaks, [&](const Peak& p) { return p.height > least; });
  if (above >= kFewestStars) peaks.resize(above);
  return peaks;
}

// The window moves and widens until it matches the star. A Gaussian under its own window has
// half its variance, and its centroid shows half of its offset.
std::optional<Centroid> centre_on(const Cutout& cutout, double level) {
  constexpr int kMostSteps = 30;
  std::optional<Cutout> filled;
  constexpr double kStepGain = 1.8;  // Just under 2, which would overshoot a sharp star.
  constexpr double kSettledPlace = 1e-3;
  constexpr double kSettledWidth = 2e-3;
  const auto half = static_cast<double>(cutout.half());
  Point centre;
  double sigma = 1.5;
  for (int step = 0; step < kMostSteps && std::hypot(centre.x, centre.y) < half / 2; ++step) {
    WindowedMoments moments = windowed_moments(filled ? *filled : cutout, level, centre, sigma);
    if (std::isnan(moments.flux) && !filled)
      moments = windowed_moments(filled.emplace(without_lone_holes(cutout)), level, centre, sigma);
    const auto [narrow, wide] = std::minmax(moments.variance.x, moments.variance.y);
    if (!(moments.flux > 0 && wide < 4 * narrow)) break;
    centre = {centre.x + kStepGain * moments.mean.x, centre.y + kStepGain * moments.mean.y};
    const double width = std::sqrt(narrow + wide);
    const double before = std::exchange(sigma, std::max(std::min(width, half / 3), 1.0));
    if (std::hypot(moments.mean.x, moments.mean.y) < kSettledPlace &&
        std::abs(sigma - before) < kSettledWidth) {
      return Centroid{centre, sigma, width, moments.flux};
    }
  }
  return std::nullopt;
}

}  // namespace etendue::filters
