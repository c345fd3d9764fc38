// Despeckling and normalising on the CPU. A worker shares bands of its tile among its threads.
#include <atomic>
#include <cmath>
#include <cstring>

#include "core/math.hpp"
#include "neutron/rows_simd.hpp"
#include "neutron/spots/along_time.hpp"
#include "neutron/spots/patch.hpp"
#include "neutron/worker.hpp"

namespace etendue::neutron {
namespace {

// A float can round up past the largest value of a wide integer type.
template <class T>
T as_pixel(float value) {
  constexpr T kLargest = std::numeric_limits<T>::max();
  constexpr auto kLowest =
      static_cast<float>(std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -kMissing);
  return value >= static_cast<float>(kLargest) ? kLargest
                                               : static_cast<T>(std::max(value, kLowest));
}

// The pixels of the patch that starts in column `x`, and `halo` more columns on each side.
template <class Byte>
BasicAnyView<Byte> patch_of(const BasicFrameRows<Byte>& frame, Index x, Rows rows, Index halo = 0) {
  const Rows across = Rows{x, kPatchWidth}.grown(halo, frame.pixels.width);
  return columns_of(frame.rows(rows), across.first, across.count);
}

// The rows of `a` that `b` has too.
Rows overlap(Rows a, Rows b) {
  const Index first = std::clamp(a.first, b.first, b.end());
  return {first, std::clamp(a.end(), first, b.end()) - first};
}

class CpuWorker final : public FrameWorker {
 public:
  CpuWorker(const Setup& setup, const engine::Site& site)
      : FrameWorker(setup),
        job_(site.job),
        shape_(setup.shape),
        area_(setup.dose_area()),
        patches_(site.threads),
        row_sums_(area_.rows.count) {
    if (!setup.holds_cleaned()) return;
    held_ = {setup.type, shape_.width, site.rows + 2 * setup.fill_halo()};
  }

 private:
  void sample_noise(engine::Tile& tile) override {
    neutron::sample_noise(input(tile, kFramesInput), tile.rows(), samples_);
    if (setup_.windows.empty()) return;
    const Neighbours neighbours = setup_.neighbours(tile.frame());
    sample_in_time(in_time(tile, neighbours.steps), neighbours, tile.rows(), time_samples_);
  }

  void fit_noise(engine::Tile& tile) override {
    const float least = least_noise(setup_.type);
    const bool seeks_events = setup_.plan->method == DespeckleMethod::automatic;
    noise_ = neutron::fit_noise(samples_, least, seeks_events ? std::nullopt : std::optional(0.0F));
    if (setup_.windows.empty()) return;
    time_rule_ =
        compare_frames(time_samples_, setup_.neighbours(tile.frame()), noise_, least, shape_);
    setup_.counts[tile.frame()].along_time = time_rule_.alike != 0;
  }

  void clean(engine::Tile& tile, bool for_good) override {
    const Rows rows = setup_.rows_to_clean(tile.rows());
    const FrameRows before = input(tile, kFramesInput);
    const auto output = [&](Index i) { return tile.writer(i).on_host(tile.frame(), tile.rows()); };
    const BasicFrameRows<std::byte> after{
        setup_.holds_cleaned() ? held_.view() : output(kFramesOutput), rows.first, shape_.height};
    cleaned_ = {after.pixels, rows.first, shape_.height};
    const Rows counted = for_good ? tile.rows() : Rows{};
    const AnyView spots = for_good ? output(kSpotsOutput) : AnyView{};
    const bool alike = time_rule_.alike != 0;
    const FramesInTime frames = alike ? in_time(tile, time_rule_.steps) : FramesInTime{};
    for_each_band(rows, [&](Rows band, int worker) {
      if (!patches_[worker]) patches_[worker] = std::make_unique<Patch>();
      Patch& patch = *patches_[worker];
      const Rows marked = overlap(band, counted);
      for (Index y = marked.first; spots.data && y < marked.end(); ++y) {
        std::memset(spots.row(y - counted.first), 0, shape_.width);
      }
      for (Index x = 0; x < shape_.width; x += kPatchWidth) {
        patch.load(before, x, band);
        convert(patch_of(before, x, band), patch_of(after, x, band));
        const bool last = x + kPatchWidth >= shape_.width;
        const Index next_x = last ? 0 : x + kPatchWidth;
        const Rows next = last ? overlap({band.end(), kPatchHeight}, rows) : band;
        patch.next = {Lookahead(patch_of(before, next_x, next.grown(kHalo, shape_.height), kHalo)),
                      Lookahead(patch_of(after, next_x, next))};
        if (setup_.plan->follows_noise()) {
          find_spots_by_noise(*setup_.plan, noise_, alike, patch);
        } else {
          find_spots_by_thresholds(*setup_.plan, patch);
        }
        const auto as_hit = [&](const Patch::Fix& fix) {
          return Hit{x + fix.place % kPatchPitch, band.first + fix.place / kPatchPitch, fix.value};
        };
        apply(patch.fixes, as_hit, before, after, counted, spots);
      }
      if (!alike) return;
      apply(find_hits(frames, time_rule_, setup_.plan->sigmas, band), std::identity(), before,
            after, counted, spots);
    });
  }

  void sample_dose(engine::Tile& tile) override {
    prepare_division(tile);
    for_each_band(area_.within(tile.rows()), [&](Rows band, int /*worker*/) {
      std::vector<float> samples(area_.width);
      for (Index y = band.first; y < band.end(); ++y) {
        read_cleaned(area_.left, y, area_.width, samples.data());
        const float* darks = floats_of(dark_, y) + area_.left;
        const float* opens = floats_of(open_, y) + area_.left;
        DoseRow sums{};
        for (Index i = 0; i < area_.width; ++i) {
          const float net = samples[i] - darks[i];
          if (!std::isfinite(net) || std::isnan(opens[i]) || samples[i] >= setup_.ceiling) continue;
          BeamSums& half = sums[i < area_.width / 2 ? 0 : 1];
          half = half + BeamSums{std::max(net, setup_.floor()), opens[i]};
        }
        row_sums_[y - area_.rows.first] = sums;
      }
    });
  }

  std::vector<DoseRow> take_dose_rows(Index /*frames*/) override { return row_sums_; }

  void divide(engine::Tile& tile) override {
    prepare_division(tile);
    dose_ = setup_.counts[tile.frame()].dose.ratio;
    const View<float> out = tile.output(kFramesOutput);
    for_each_band(tile.rows(), [&](Rows band, int /*worker*/) {
      for (Index y = band.first; y < band.end(); ++y) {
        float* row = out.row(y - tile.rows().first);
        Index undefined = transmit(0, y, shape_.width, setup_.log, row);
        if (undefined > 0 && setup_.fills() && !std::isnan(dose_)) undefined -= fill(y, row);
        undefined_ += undefined;
      }
    });
  }

  std::vector<FrameCounts> take_counts(Index /*frames*/) override {
    return {{changed_.exchange(0), undefined_.exchange(0)}};
  }

  // A frame keeps its slot for as long as it is some frame's neighbour.
  FrameRows input(engine::Tile& tile, Index i, Index step = 0) const {
    const Index frame = tile.frame() + step;
    const bool ring = i == kFramesInput && !setup_.windows.empty();
    return {tile.reader(i).on_host(frame, tile.rows(), ring ? frame % (rule::kNeighbours + 1) : 0),
            tile.rows().first, shape_.height};
  }

  FramesInTime in_time(engine::Tile& tile, std::span<const std::int32_t> steps) const {
    FramesInTime frames{input(tile, kFramesInput)};
    for (std::size_t i = 0; i < steps.size(); ++i) {
      frames.at(i + 1) = input(tile, kFramesInput, steps[i]);
    }
    return frames;
  }

  static const float* floats_of(const FrameRows& map, Index y) {
    return reinterpret_cast<const float*>(map.row(y));
  }

  void prepare_division(engine::Tile& tile) {
    if (!setup_.plan) cleaned_ = input(tile, kFramesInput);
    dark_ = input(tile, kDarkInput);
    open_ = input(tile, kOpenInput);
    scatter_ = input(tile, kScatterInput);
  }

  void for_each_band(Rows rows, const std::function<void(Rows, int)>& task) const {
    const Index bands = ceil_div(rows.count, kPatchHeight);
    const auto workers = static_cast<int>(patches_.size());
    job_.parallel_apart(bands, workers, bands, [&](Index i, int worker) {
      task(overlap({rows.first + i * kPatchHeight, kPatchHeight}, rows), worker);
    });
  }

  // `spots`, if any, has the rows that are `counted`.
  template <class Fixes, class AsHit>
  void apply(const Fixes& fixes, AsHit as_hit, FrameRows in, BasicFrameRows<std::byte> out,
             Rows counted, AnyView spots) {
    with_pixel_type(setup_.type, [=, this, &fixes]<class T>(T) {
      Index count = 0;
      for (const auto& fix : fixes) {
        const auto [x, y, value] = as_hit(fix);
        T& pixel = reinterpret_cast<T*>(out.row(y))[x];
        const bool fresh = pixel == reinterpret_cast<const T*>(in.row(y))[x];
        pixel = as_pixel<T>(value);
        if (!fresh || y < counted.first || y >= counted.end()) continue;
        if (spots.data) spots.row(y - counted.first)[x] = std::byte{1};
        ++count;
      }
      changed_ += count;
    });
  }

  void read_cleaned(Index x, Index y, Index count, float* to) const {
    convert(columns_of(cleaned_.rows({y, 1}), x, count), View<float>{to, count, 1});
  }

  Index transmit(Index x, Index y, Index count, bool log, float* to) const {
    read_cleaned(x, y, count, to);
    return divide_row(to, floats_of(dark_, y) + x, floats_of(open_, y) + x,
                      scatter_.pixels.data ? floats_of(scatter_, y) + x : nullptr, count,
                      {setup_.ceiling, setup_.floor(), static_cast<float>(1 / dose_), log});
  }

  // Gives values to a row's pixels that have none, unless just the sample itself is missing there.
  // Returns how many.
  Index fill(Index y, float* row) const {
    std::vector<float> samples(shape_.width);
    read_cleaned(0, y, shape_.width, samples.data());
    const float* open = floats_of(open_, y);
    Index filled = 0;
    for (Index x = 0; x < shape_.width; ++x) {
      if (!std::isnan(row[x]) || !(std::isnan(open[x]) || std::isfinite(samples[x]))) continue;
      row[x] = from_neighbours(x, y);
      if (!std::isnan(row[x])) ++filled;
    }
    return filled;
  }

  // From the smallest square that has a good pixel.
  float from_neighbours(Index x, Index y) const {
    std::array<float, Index{2 * kFillReach + 1} * (2 * kFillReach + 1)> values{};
    for (int reach = 1; reach <= kFillReach; ++reach) {
      const Rows across = Rows{x, 1}.grown(reach, shape_.width);
      const Rows down = Rows{y, 1}.grown(reach, shape_.height);
      float* end = values.data();
      for (Index row = down.first; row < down.end(); ++row, end += across.count) {
        transmit(across.first, row, across.count, false, end);
      }
      const Index good =
          std::remove_if(values.data(), end, [](float v) { return std::isnan(v); }) - values.data();
      if (good == 0) continue;
      std::stable_sort(values.data(), values.data() + good);
      const float median = 0.5F * values.at((good - 1) / 2) + 0.5F * values.at(good / 2);
      if (!setup_.log) return median;
      return median > 0 ? -std::log(median) : std::nanf("");
    }
    return std::nanf("");
  }

  const Job& job_;
  Shape shape_;
  Rectangle area_;
  AnyImage held_;
  FrameRows cleaned_;
  FrameRows dark_;
  FrameRows open_;
  FrameRows scatter_;
  std::vector<std::unique_ptr<Patch>> patches_;
  std::vector<NoiseSample> samples_;
  NoiseTable noise_;
  std::vector<TimeSample> time_samples_;
  TimeRule time_rule_;
  std::vector<DoseRow> row_sums_;
  std::atomic<Index> changed_ = 0;
  std::atomic<Index> undefined_ = 0;
  double dose_ = 1;
};

// Of the dark and the open beam. More than half was made under another limit, or by the caller.
Index bytes_of_maps(const Setup& setup, const Job& job) {
  if (!setup.calibration) return 0;
  const auto bytes = [&](const Source& map) {
    return map.in_memory(0) ? 4 * setup.shape.width * setup.shape.height : 0;
  };
  const Source& dark = *setup.calibration->dark;
  return std::min(dark.shape().frames * bytes(dark) + bytes(*setup.calibration->open),
                  job.memory() / 2);
}

}  // namespace

engine::Method cpu_method(const Setup& setup, const Job& job) {
  return {.make = engine::worker<CpuWorker>(setup),
          .scratch = setup.cost_of_cleaned(),
          .shared_bytes =
              bytes_of_maps(setup, job) + (setup.plan ? Index{sizeof(Patch)} * job.threads() : 0)};
}

}  // namespace etendue::neutron
