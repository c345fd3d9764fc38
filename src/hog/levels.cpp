#include "hog/levels.hpp"

#include "core/adapters/derived_source.hpp"
#include "core/math.hpp"
#include "etendue/error.hpp"
#include "hog/histogram.hpp"

namespace etendue::gradients {
namespace {

constexpr double kEmptyBin = std::numeric_limits<double>::quiet_NaN();

// Gathers the levels of the usable pixels: all of them, or in a large map an even sample.
class LevelSample final : public Sink {
 public:
  LevelSample(const Source& levels, Index frame) : levels_(levels), frame_(frame) {
    constexpr Index kMostValues = 1 << 22;
    const Shape shape = levels.shape();
    step_ = ceil_div(shape.width * shape.height, kMostValues);
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    std::vector<double> found;
    for (Index y = 0; y < rows.height; ++y) {
      const float* phi = rows.as<const float>().row(y);
      const Image<double> levels = rows_as<double>(levels_, frame_, {first_row + y, 1});
      for (Index x = 0; x < rows.width; ++x) {
        const double level = levels.data()[x];
        if (std::isnan(phi[x]) || !std::isfinite(level)) continue;
        if ((x + first_row + y) % step_ == 0) found.push_back(level);
      }
    }
    const std::lock_guard lock(mutex_);
    values.insert(values.end(), found.begin(), found.end());
  }

  bool is_whole() const { return step_ == 1; }

  std::vector<double> values;

 private:
  const Source& levels_;
  Index frame_;
  Index step_ = 1;
  std::mutex mutex_;
};

std::vector<double> equal_count_edges(const std::vector<double>& sorted, int bins) {
  std::vector<double> edges;
  edges.reserve(bins + 1);
  for (int k = 0; k < bins; ++k) edges.push_back(sorted[sorted.size() * k / bins]);
  edges.push_back(sorted.back());
  return edges;
}

double median_within(const std::vector<double>& sorted, double low, double below) {
  const auto first = std::ranges::lower_bound(sorted, low);
  const auto count = std::ranges::lower_bound(sorted, below) - first;
  return count > 0 ? (first[(count - 1) / 2] + first[count / 2]) / 2 : kEmptyBin;
}

// Compares the pixels whose level is at least `low`, and under `below`.
void compare_level(HogInputs inputs, const Source& levels, double low, double below,
                   const HogOptions& options, const ComparePair& compare, HogLevel& level) {
  const Source* given = inputs.first.mask;
  const DerivedSource<std::uint8_t> mask(
      inputs.first.image->shape(), [&](Index frame, Rows rows, std::span<std::uint8_t> kept) {
        const Image<double> values = rows_as<double>(levels, frame, rows);
        const Image<float> others = given ? rows_as<float>(*given, frame, rows) : Image<float>();
        for (Index i = 0; i < values.size(); ++i) {
          const double value = values.data()[i];
          kept[i] = value >= low && value < below && (!given || others.data()[i] >= 1) ? 1 : 0;
        }
      });
  inputs.first.mask = &mask;
  std::vector<Index> eighths(8);
  HistogramSink sink(nullptr, eighths);
  HogResult found = compare(inputs, sink, options);

  level.ngood = static_cast<Index>(found.at("ngood"));
  level.v = found.at("V");
  level.v_over_max = found.at("VoverVmax");
  level.significance = found.at("significance");
  level.p_value = found.peak.p_value;
  level.histogram = std::move(found.histogram);
  const auto parallel = static_cast<double>(eighths[3] + eighths[4]);
  const auto crossed = static_cast<double>(eighths[0] + eighths[7]);
  const double both = parallel + crossed;
  level.xi = both > 0 ? (parallel - crossed) / both : kEmptyBin;
  // That of independent pixels, which one more of each kind keeps from zero, times the factor by
  // which V's own error exceeds theirs. V over Vw2 is the error that V would have for those.
  const double plain = std::sqrt(4 * (parallel + 1) * (crossed + 1) / std::pow(both + 2, 3));
  level.xi_error = plain * found.at("Verror") * (level.v == 0 ? 1 : found.at("Vw2") / level.v);
}

std::optional<HogLevelFit> fit_levels(const std::vector<HogLevel>& levels) {
  std::vector<std::array<double, 3>> points;  // x, y and weight.
  double weights = 0;
  double mean_x = 0;
  double mean_y = 0;
  for (const HogLevel& each : levels) {
    if (!(each.median > 0 && each.xi_error > 0) || std::isnan(each.xi)) continue;
    const auto [x, y, w] = points.emplace_back(
        std::array{std::log10(each.median), each.xi, 1 / (each.xi_error * each.xi_error)});
    weights += w;
    mean_x += w * x;
    mean_y += w * y;
  }
  if (points.size() < 2) return std::nullopt;
  mean_x /= weights;
  mean_y /= weights;
  double spread = 0;
  double covariance = 0;
  for (const auto [x, y, w] : points) {
    spread += w * (x - mean_x) * (x - mean_x);
    covariance += w * (x - mean_x) * (y - mean_y);
  }
  const double slope = covariance / spread;
  const double lever = mean_y / slope;
  return HogLevelFit{slope, 1 / std::sqrt(spread), mean_x - lever,
                     std::sqrt(1 / weights + lever * lever / spread) / std::abs(slope)};
}

}  // namespace

void check_levels(const HogInputs& inputs, const HogOptions& options) {
  const std::vector<double>& edges = options.level_edges;
  if (options.level_bins > 0 && !edges.empty()) {
    throw ArgumentError("give level_bins or level_edges, not both");
  }
  if (edges.size() == 1 || std::ranges::adjacent_find(edges, std::greater_equal()) != edges.end()) {
    throw ArgumentError("level_edges must be two or more levels that ascend");
  }
  if (inputs.level_map) {
    if (!wants_levels(options)) throw ArgumentError("level_map needs level_bins or level_edges");
    require_matching_shape(*inputs.first.image, *inputs.level_map, "the map of levels");
  } else if (wants_levels(options) && inputs.first_field != HogField::image) {
    throw ArgumentError("angles have no level to bin by: give level_map");
  }
}

void add_levels(const HogInputs& inputs, const HogOptions& options, HogResult& result,
                const ComparePair& compare) {
  constexpr int kUsualAngleBins = 12;
  HogInputs plain = inputs;
  for (HogInput* side : {&plain.first, &plain.second}) {
    side->noise = 0;
    side->noise_map = nullptr;
  }
  HogOptions how = options;
  how.nruns.reset();
  how.null_tests = false;
  how.blocks = 0;
  if (how.bins == 0) how.bins = kUsualAngleBins;

  const Source& levels = inputs.level_map ? *inputs.level_map : *inputs.first.image;
  LevelSample sample(levels, inputs.first.channels.value_or(HogChannels{}).first);
  compare(plain, sample, how);
  if (sample.values.empty()) throw DataError("no usable pixel has a level");
  std::ranges::sort(sample.values);
  const bool given = !options.level_edges.empty();
  const std::vector<double> edges =
      given ? options.level_edges : equal_count_edges(sample.values, options.level_bins);

  // A sample may miss the extremes, which belong to the outer bins all the same.
  constexpr double kLargest = std::numeric_limits<double>::max();
  const bool open_ends = !given && !sample.is_whole();
  for (std::size_t k = 0; k + 1 < edges.size(); ++k) {
    HogLevel& level = result.levels.emplace_back();
    level.low = edges[k];
    level.high = edges[k + 1];
    double below = level.high;
    if (k + 2 == edges.size()) below = open_ends ? kLargest : std::nextafter(below, kLargest);
    const double low = k == 0 && open_ends ? -kLargest : level.low;
    level.median = median_within(sample.values, low, below);
    compare_level(plain, levels, low, below, how, compare, level);
  }
  result.level_fit = fit_levels(result.levels);
}

}  // namespace etendue::gradients
