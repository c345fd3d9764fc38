// From flats and darks to the two maps that normalising needs, and the map of bad pixels.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "core/frame_subset.hpp"
#include "core/math.hpp"
#include "filters/robust.hpp"
#include "neutron/engine.hpp"
#include "neutron/rows_simd.hpp"
#include "neutron/tile.hpp"

namespace etendue {
namespace neutron {
namespace {

constexpr double kBadSigmas = 6;
constexpr float kResponseShare = 0.5F;  // Of its neighbours' signal, by which a bad pixel is off.
constexpr float kHotShare = 0.1F;       // Of that signal, by which a hot pixel's dark is high.

// Frames less a dark, each times a factor.
class NetSource final : public Source {
 public:
  NetSource(const Source& frames, const Image<float>& dark)
      : factors(frames.shape().frames, 1), frames_(frames), dark_(dark) {}

  Shape shape() const override { return frames_.shape(); }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    Image<float> values(rows.width, rows.height);
    frames_.read(frame, first_row, values.view());
    const float* dark = dark_.row(first_row);
    const float factor = factors[frame];
    for (Index i = 0; i < values.size(); ++i)
      values.data()[i] = (values.data()[i] - dark[i]) * factor;
    convert(values.view(), rows);
  }

  std::vector<float> factors;

 private:
  const Source& frames_;
  const Image<float>& dark_;
};

double mean_in(const DoseArea& area, const Source& source, Index frame) {
  RowReader reader(source, PixelType::float32);
  const auto rows = reader.read(frame, area.rows).as<const float>();
  double sum = 0;
  double count = 0;
  for (Index y = 0; y < rows.height; ++y) {
    const auto sums = sum_row(rows.row(y) + area.left, area.width);
    sum += sums[0];
    count += sums[1];
  }
  return sum / count;
}

class Calibrator {
 public:
  Calibrator(const NormalizeOptions& options, const Execution& execution, const Shape& shape)
      : options_(options), execution_(execution), job_(execution), shape_(shape) {
    // Progress belongs to the samples, but cancelling must still work.
    if (execution.progress) execution_.progress = [&execution](double) { execution.progress(0); };
  }

  Image<float> statistic(const Source& frames, Sink* StatsOutputs::*which) const {
    Image<float> map(shape_.width, shape_.height);
    MemorySink sink(map.view());
    StatsOutputs outputs;
    outputs.*which = &sink;
    stats(frames, outputs, execution_);
    return map;
  }

  // The frames, cleaned, less `dark`, and combined. Before a median they are brought to one dose
  // in `area`, or the median would just pick the frame of middling dose.
  Image<float> combine(const Source& frames, Combine how, const Image<float>& dark,
                       const DoseArea& area, double& dose_scale) const {
    const Index count = frames.shape().frames;
    if (how == Combine::mean && options_.despeckle) return mean_of_cleaned(frames, dark);
    const AnyImage held = options_.despeckle ? cleaned(frames) : AnyImage{};
    const MemorySource held_source(held.view(), count);
    NetSource net(options_.despeckle ? held_source : frames, dark);
    if (how == Combine::mean) return statistic(net, &StatsOutputs::mean);
    if (area.rows.count == 0) return statistic(net, &StatsOutputs::median);

    std::vector<double> doses(count);
    job_.parallel_for(count, [&](Index i, int) { doses[i] = mean_in(area, net, i); });
    const double usual = std::reduce(doses.begin(), doses.end()) / static_cast<double>(count);
    for (Index i = 0; i < count; ++i) {
      if (!(doses[i] > 0)) {
        throw DataError(
            fmt::format("flat {} of {} has no beam in the dose rectangle", i + 1, count));
      }
      net.factors[i] = static_cast<float>(usual / doses[i]);
    }
    Image<float> median = statistic(net, &StatsOutputs::median);
    dose_scale = usual / mean_in(area, MemorySource(median.view()), 0);
    return median;
  }

  // A gamma spot is in one dark, and a hot pixel in all: so it is their minimum that counts.
  Image<std::uint8_t> find_bad(const Image<float>& open, const Source* darks) const {
    Image<std::uint8_t> bad(shape_.width, shape_.height);
    const Image<float> signal = local_medians(open);
    const float least_error = significant_difference(open, signal);
    for (Index i = 0; i < bad.size(); ++i) {
      const float error = std::abs(open.data()[i] - signal.data()[i]);
      const bool off = error > std::max(least_error, kResponseShare * signal.data()[i]);
      bad.data()[i] = off || !(open.data()[i] > 0) ? kBadResponse : 0;
    }
    if (!darks) return bad;
    const Image<float> dark = statistic(*darks, &StatsOutputs::minimum);
    const Image<float> usual = local_medians(dark);
    const float least_excess = significant_difference(dark, usual);
    for (Index i = 0; i < bad.size(); ++i) {
      const float excess = dark.data()[i] - usual.data()[i];
      if (excess > std::max(least_excess, kHotShare * signal.data()[i])) bad.data()[i] |= kBadHot;
    }
    return bad;
  }

 private:
  AnyImage cleaned(const Source& frames) const {
    const Index count = frames.shape().frames;
    const Index bytes = count * frame_bytes(frames);
    if (count > 1 && bytes > job_.memory() / 2) {
      throw ArgumentError(fmt::format(
          "the median of {} cleaned frames needs them all in memory: allow {}M, or combine by mean",
          count, ceil_div(bytes * 10 / 3, 1 << 20) + 1));
    }
    AnyImage held(frames.type(), shape_.width, shape_.height * count);
    MemorySink sink(held.view(), count);
    Execution quiet = execution_;
    quiet.warn = [](const std::string&) {};  // The samples give the same warnings.
    quiet.memory = job_.memory();
    despeckle(frames, {&sink, nullptr, {}}, options_.spots, quiet);
    return held;
  }

  Image<float> mean_of_cleaned(const Source& frames, const Image<float>& dark) const {
    const Index count = frames.shape().frames;
    const Index step =
        std::clamp<Index>(job_.memory() / 4 / frame_bytes(frames), 1, job_.threads());
    std::vector<double> sums(dark.size());
    std::vector<std::int32_t> known(dark.size());
    for (Index first = 0; first < count; first += step) {
      std::vector<Index> some(std::min(step, count - first));
      std::iota(some.begin(), some.end(), first);
      const AnyImage held = cleaned(FrameSubset(frames, some));
      job_.parallel_for(shape_.height, [&](Index y, int /*worker*/) {
        Image<float> row(shape_.width, 1);
        for (Index frame = 0; frame < std::ssize(some); ++frame) {
          convert(held.view().rows(frame * shape_.height + y, 1), row.view());
          for (Index x = 0, i = y * shape_.width; x < shape_.width; ++x, ++i) {
            if (!std::isfinite(row.data()[x])) continue;
            sums[i] += row.data()[x];
            ++known[i];
          }
        }
      });
    }
    Image<float> mean(shape_.width, shape_.height);
    for (Index i = 0; i < mean.size(); ++i) {
      mean.data()[i] = static_cast<float>(sums[i] / known[i] - dark.data()[i]);
    }
    return mean;
  }

  Index frame_bytes(const Source& frames) const {
    return shape_.width * shape_.height * size_of(frames.type());
  }

  Image<float> local_medians(const Image<float>& map) const {
    Image<float> medians(shape_.width, shape_.height);
    convert(map.view(), medians.view());
    const Window window = Window::square(5);
    job_.parallel_for(ceil_div(shape_.height, kTileHeight), [&](Index band, int /*worker*/) {
      const auto tile = std::make_unique<Tile>();
      const Index top = band * kTileHeight;
      const Rows rows{top, std::min<Index>(kTileHeight, shape_.height - top)};
      for (Index x = 0; x < shape_.width; x += kTileWidth) {
        tile->load(map.view(), 0, shape_.height, x, rows);
        find_medians(window, *tile);
        for (const Tile::Fix& fix : tile->fixes) {
          medians.row(top + fix.place / kTilePitch)[x + fix.place % kTilePitch] = fix.value;
        }
      }
    });
    return medians;
  }

  static float significant_difference(const Image<float>& map, const Image<float>& medians) {
    const Index step = map.size() >> 16 | 1;  // A sample is enough.
    std::vector<float> differences;
    for (Index i = 0; i < map.size(); i += step) {
      differences.push_back(map.data()[i] - medians.data()[i]);
    }
    return static_cast<float>(kBadSigmas * filters::robust_sigma(differences, 0));
  }

  const NormalizeOptions& options_;
  Execution execution_;
  Job job_;
  Shape shape_;
};

}  // namespace
}  // namespace neutron

Calibration calibrate(const Source& flats, const Source* darks, const NormalizeOptions& options,
                      const Execution& execution) {
  using namespace neutron;
  Calibration result;
  result.options = completed(options);
  const Shape shape{flats.shape().width, flats.shape().height};
  if (darks && Shape{darks->shape().width, darks->shape().height} != shape) {
    throw DataError(fmt::format("the darks are {} x {} pixels, but the flats are {}",
                                darks->shape().width, darks->shape().height, describe(shape)));
  }
  if (flats.shape().frames == 0 || (darks && darks->shape().frames == 0)) {
    throw DataError("the flats and the darks each need a frame");
  }
  const DoseArea area(options.dose_roi);
  area.require_inside(shape);
  // Whole maps are held: the dark and the open beam, and for a while 16 bytes a pixel of sums or
  // medians. Half of those fit in the part of the limit that a job keeps back.
  const bool plain = !options.despeckle && result.options.bad_pixels == BadPixels::keep;
  plan_strips(1, {.per_row = shape.width * shape.height * (plain ? 8 : 16)},
              Job(execution).memory());
  const Calibrator calibrator(result.options, execution, shape);
  result.dark = {shape.width, shape.height};
  std::fill_n(result.dark.data(), result.dark.size(), 0);
  if (darks) {
    result.dark = calibrator.combine(*darks, options.dark_combine.value_or(options.combine),
                                     result.dark, DoseArea({}), result.dose_scale);
  }
  result.open = calibrator.combine(flats, options.combine, result.dark, area, result.dose_scale);
  if (result.options.bad_pixels != BadPixels::keep) {
    result.bad = calibrator.find_bad(result.open, darks);
  }

  const auto floor = static_cast<float>(options.floor.value_or(0));
  Index lit = 0;
  for (Index i = 0; i < result.open.size(); ++i) {
    float& open = result.open.data()[i];
    lit += open > 0 ? 1 : 0;
    if (open < floor) open = floor;
    const bool bad = result.bad.size() > 0 && result.bad.data()[i] != 0;
    if (bad || !(open > 0 && open < kMissing)) open = std::nanf("");
  }
  if (lit == 0) throw DataError("the flats are nowhere above the darks: are they swapped?");
  if (area.rows.count > 0 && !(mean_in(area, MemorySource(result.open.view()), 0) > 0)) {
    throw DataError("the flats have no beam in the dose rectangle");
  }
  return result;
}

}  // namespace etendue
