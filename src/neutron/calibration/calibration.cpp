// From flats and darks to the maps that normalising needs, and the map of bad pixels.
#include <fmt/ranges.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <set>

#include "core/adapters/frame_subset.hpp"
#include "core/heap.hpp"
#include "filters/robust.hpp"
#include "filters/saturation.hpp"
#include "neutron/calibration/combining.hpp"
#include "neutron/calibration/dark_screening.hpp"
#include "neutron/calibration/darks.hpp"
#include "neutron/calibration/saturation.hpp"
#include "neutron/calibration/scatter.hpp"
#include "neutron/calibration/screening.hpp"
#include "neutron/options.hpp"
#include "neutron/order.hpp"

namespace etendue {
namespace neutron {
namespace {

constexpr double kUsualGridTransmission = 0.97;

void require_like_flats(const Source* stack, const Scan& scan, const Shape& size,
                        std::string_view what) {
  if (!stack) return;
  if (const Shape found{stack->shape().width, stack->shape().height}; found != size) {
    throw DataError(fmt::format("the {} are {} pixels, but the flats are {}", what, describe(found),
                                describe(size)));
  }
  if (stack->shape().frames == 0) throw DataError(fmt::format("the {} have no frames", what));
  static_cast<void>(FrameOrder(stack->shape().frames, scan, false));  // It checks the lists.
}

std::optional<double> usual_exposure(const Scan& scan) {
  if (scan.exposures.empty() || !(std::ranges::min(scan.exposures) > 0)) return {};
  return filters::quantile(scan.exposures, 0.5);
}

// They bring each of `count` frames to the exposure `wanted`.
std::vector<float> scales_to(std::optional<double> wanted, const Scan& scan, Index count) {
  std::vector<float> scales(count, 1);
  if (!wanted || !usual_exposure(scan)) return scales;
  for (Index i = 0; i < count; ++i) {
    scales[i] = static_cast<float>(*wanted / scan.exposures[i]);
  }
  return scales;
}

class Calibrator {
 public:
  Calibrator(Calibration& result, const Source& flats, const Source* darks,
             const CalibrationContext& context, const Execution& execution)
      : result_(result),
        options_(result.options),
        flats_(flats),
        darks_(darks),
        context_(context),
        shape_{flats.shape().width, flats.shape().height},
        area_(options_.dose_roi),
        combiner_(options_, execution, shape_, most_maps()),
        job_(combiner_.job()) {}

  void run() {
    result_.exposure = usual_exposure(context_.flats);
    const Probe flats(job_, flats_);
    combine_darks(filters::quantile(flats.levels, 1));
    const HeldMap open = options_.pair_flats ? pair_flats() : combine_flats(flats);
    if (context_.black_bodies) correct_scatter(*context_.black_bodies, *open);
    if (options_.bad_pixels != BadPixels::keep) {
      std::optional<FrameSubset> darks;
      if (darks_) darks.emplace(*darks_, long_darks_);
      result_.bad = combiner_.find_bad(*open, darks ? &*darks : nullptr);
    }
    make_divisor(*open);
    result_.open = open;
  }

 private:
  Index most_maps() const {
    const std::set<Index> series(context_.flats.series.begin(), context_.flats.series.end());
    const Index beams =
        options_.pair_flats ? flats_.shape().frames : std::max<Index>(std::ssize(series), 1);
    const std::set<double> times(context_.darks.exposures.begin(), context_.darks.exposures.end());
    return beams + std::max<Index>(std::ssize(times), 1) + (context_.black_bodies ? 2 : 0);
  }

  // Each pixel of a frame becomes `change(pixel, that of other)`.
  template <class Change>
  void update(engine::Scratch& map, Index frame, const Source& other, const Change& change) const {
    for_each_piece(job_, shape_, [&](Rows rows) {
      Image<float> values = rows_as<float>(map, frame, rows);
      const Image<float> others = rows_as<float>(other, 0, rows);
      std::transform(values.data(), values.data() + values.size(), others.data(), values.data(),
                     change);
      map.write(frame, rows.first, values.view());
    });
  }

  // Dark current grows with the exposure, so each time has a dark of its own.
  void combine_darks(double flat_level) {
    if (!darks_) {
      const HeldMap dark = combiner_.new_map();
      result_.dark = dark;
      const std::vector<float> zeros(shape_.width);
      return dark->write(0, 0, View<const float>{zeros.data(), shape_.width, shape_.height, 0});
    }
    const Probe probe(job_, *darks_);
    const Scan& scan = context_.darks;
    const std::vector<Index> good = screen_darks(job_, probe, scan, flat_level, usual_time());
    const bool timed = !scan.exposures.empty();
    const auto groups = timed ? darks_by_exposure(good, probe, scan) : std::vector(1, good);
    const HeldMap maps = combiner_.new_map(std::ssize(groups));
    for (Index i = 0; i < std::ssize(groups); ++i) {
      combiner_.combine({.frames = FrameSubset(*darks_, groups[i]),
                         .how = options_.dark_combine.value_or(options_.combine)},
                        *maps, i);
      result_.darks += std::ssize(groups[i]);
      if (timed) result_.dark_exposures.push_back(scan.exposures[groups[i][groups[i].size() / 2]]);
    }
    const std::vector<double>& times = result_.dark_exposures;
    std::vector<double> wanted = context_.samples.exposures;
    std::ranges::copy(context_.flats.exposures, std::back_inserter(wanted));
    if (timed) steady_darks(job_, *maps, times, groups, probe, wanted);
    // A pixel is hot by its current, which shorter darks hardly show.
    const double longest = usual_time() ? filters::quantile(wanted, 1) : HUGE_VAL;
    for (Index i = std::ssize(groups) - 1; i >= 0; --i) {
      std::ranges::copy(groups[i], std::back_inserter(long_darks_));
      if (i > 0 && times[i - 1] < longest / 2) break;
    }
    result_.dark = maps;
    dark_level_ =
        groups.size() == 1 ? probe.levels[groups[0][0]] : Probe(job_, *darks_of({})).levels[0];
    warn_of_unscaled_darks();
  }

  std::optional<double> usual_time() const {
    return result_.exposure ? result_.exposure : usual_exposure(context_.samples);
  }

  std::shared_ptr<const Source> darks_of(std::vector<double> exposures) const {
    return darks_for(result_, std::move(exposures), usual_time());
  }

  void warn_of_unscaled_darks() const {
    const std::vector<double>& times = result_.dark_exposures;
    if (times.empty() || times.back() == 0) return;
    if (times.size() > 1 && !usual_time()) {
      return job_.warn(fmt::format(
          "the samples and flats have no exposure time, so of the darks' {} the longest is taken",
          fmt::join(times, " and ")));
    }
    for (const Scan* scan : {&context_.samples, &context_.flats}) {
      const auto other = std::ranges::find_if(
          scan->exposures, [&](double time) { return time > 0 && !dark_weights(times, time); });
      if (other == scan->exposures.end()) continue;
      return job_.warn(fmt::format(
          "the exposure time is {:g} for the {} but {:g} for the darks, so their dark current is "
          "not scaled: add darks of that time, or of any that differs enough",
          *other, scan == &context_.flats ? "flats" : "samples", fmt::join(times, " and ")));
    }
  }

  // Infinite if no flat reaches it, which spares a search for such pixels.
  double ceiling_of_flats() {
    const double declared = declared_ceiling(flats_.type(), context_.flats);
    const filters::Summit summit = filters::find_summit(job_, flats_);
    if (summit.clipped || context_.flats.saturation) {
      result_.saturation = std::min(declared, summit.clipped ? summit.value : HUGE_VAL);
    }
    const double ceiling = result_.saturation.value_or(declared);
    return summit.value >= ceiling ? ceiling : HUGE_VAL;
  }

  void report_saturation(Index pixels, const Shape& shape, double ceiling) const {
    constexpr double kWorthTelling = 1e-3;
    const double share = static_cast<double>(pixels) /
                         static_cast<double>(shape.width * shape.height * shape.frames);
    if (share == 1) throw DataError(fmt::format("the flats are saturated, at {:g}", ceiling));
    if (share < kWorthTelling) return;
    job_.warn(fmt::format(
        "the flats are saturated, at {:g}, in {:.2g}% of the pixels: T is unknown there", ceiling,
        100 * share));
  }

  HeldMap pair_flats() {
    result_.flats = flats_.shape().frames;
    HeldMap open = combiner_.new_map(result_.flats);
    const auto darks = darks_of(context_.flats.exposures);
    const Batch batch{.frames = flats_,
                      .dark = darks.get(),
                      .scales = scales_to(result_.exposure, context_.flats, result_.flats),
                      .ceiling = ceiling_of_flats()};
    report_saturation(combiner_.take_each(batch, *open), open->shape(), batch.ceiling);
    return open;
  }

  HeldMap combine_flats(const Probe& probe) {
    const Scan& scan = context_.flats;
    const std::vector<float> scales = scales_to(result_.exposure, scan, flats_.shape().frames);
    const auto groups = screen_flats(job_, probe, scan, scales, dark_level_, !area_.empty());
    const double ceiling = ceiling_of_flats();
    HeldMap open = combiner_.new_map(std::ssize(groups));
    Combined all{0, 0};
    for (Index i = 0; i < std::ssize(groups); ++i) {
      const std::vector<Index>& group = groups[i];
      const FrameSubset frames(flats_, group);
      const auto darks = darks_of(exposures_of(scan, group));
      Batch batch{frames, darks.get(), options_.combine, {}, ceiling, true, area_};
      for (const Index frame : group) batch.scales.push_back(scales[frame]);
      const Combined made = combiner_.combine(batch, *open, i);
      all = {all.dose_scale + made.dose_scale, all.saturated + made.saturated};
      result_.flats += std::ssize(group);
      if (groups.size() == 1) break;
      result_.groups.push_back({scan.places[group.front()], scan.places[group.back()]});
    }
    result_.dose_scale = all.dose_scale / static_cast<double>(groups.size());
    report_saturation(all.saturated, open->shape(), ceiling);
    return open;
  }

  // The light that is scattered in exposures through the grid, and the dose that caused it.
  struct Scattered {
    ScatterSurface surface;
    double dose;  // Without a rectangle, over that of a flat.
  };

  Scattered measure_scatter(const Source& frames, const Scan& scan, const Dots& dots) const {
    const auto darks = darks_of(scan.exposures);
    const HeldMap map = combiner_.new_map();
    combiner_.combine({.frames = frames,
                       .dark = darks.get(),
                       .scales = scales_to(result_.exposure, scan, frames.shape().frames),
                       .clips = false},
                      *map);
    const double tau = options_.scatter_tau.value_or(kUsualGridTransmission);
    Scattered found{ScatterSurface(*map, dots), tau};
    if (area_.empty()) return found;
    found.dose = tau * mean_in(area_, *map) + (1 - tau) * mean_in(area_, found.surface);
    if (found.dose > mean_in(area_, found.surface)) return found;
    throw DataError("the frames for the scatter correction have no beam in the dose rectangle");
  }

  void correct_scatter(const BlackBodies& bodies, engine::Scratch& open) {
    const Dots dots = find_dots(*bodies.mask);
    for (const auto& dot : dots) {
      for (const Index pixel : dot) {
        const Index x = pixel % shape_.width - area_.left;
        if (x < 0 || x >= area_.width || area_.within({pixel / shape_.width, 1}).count == 0)
          continue;
        throw ArgumentError("dose_roi has a black body in it: choose an area between them");
      }
    }
    const auto dose_of_beam = [&](Index i) { return area_.empty() ? 1 : mean_in(area_, open, i); };
    const Scattered flat = measure_scatter(*bodies.flat, bodies.flat_scan, dots);
    for (Index i = 0; i < open.shape().frames; ++i) {
      const auto share = static_cast<float>(dose_of_beam(i) / flat.dose);
      update(open, i, flat.surface,
             [share](float beam, float stray) { return beam - share * stray; });
    }
    // A sample's measured dose includes its own scattered light, which is a fixed share of it.
    const Scattered sample = measure_scatter(*bodies.sample, bodies.sample_scan, dots);
    double beam = 0;
    for (Index i = 0; i < open.shape().frames; ++i) beam += dose_of_beam(i);
    beam /= static_cast<double>(open.shape().frames);
    if (!area_.empty()) result_.dose_scale /= 1 - mean_in(area_, sample.surface) / sample.dose;
    const auto share = static_cast<float>(beam * result_.dose_scale / sample.dose);
    const HeldMap scatter = combiner_.new_map();
    for_each_piece(job_, shape_, [&](Rows rows) {
      Image<float> values = rows_as<float>(sample.surface, 0, rows);
      for (float& value : std::span(values.data(), values.size())) value *= share;
      scatter->write(0, rows.first, values.view());
    });
    result_.scatter = scatter;
  }

  // Applies the floor, and puts NaN where nothing is to be divided.
  void make_divisor(engine::Scratch& open) const {
    const auto floor = static_cast<float>(options_.floor.value_or(0));
    const bool flagged = result_.bad != nullptr;
    std::atomic<bool> lit = false;
    for (Index frame = 0; frame < open.shape().frames; ++frame) {
      update(open, frame, flagged ? *result_.bad : open, [&](float value, float flags) {
        if (value > 0 && !lit.load(std::memory_order_relaxed)) lit = true;
        if (value < floor) value = floor;
        return (flagged && flags != 0) || !(value > 0 && value < HUGE_VALF) ? std::nanf("") : value;
      });
    }
    if (!lit) throw DataError("the flats are nowhere above the darks: are they swapped?");
    if (!area_.empty() && !options_.pair_flats && !(mean_in(area_, open) > 0)) {
      throw DataError("the flats have no beam in the dose rectangle");
    }
  }

  Calibration& result_;
  const NormalizeOptions& options_;
  const Source& flats_;
  const Source* darks_;
  const CalibrationContext& context_;
  Shape shape_;
  Rectangle area_;
  Combiner combiner_;
  const Job& job_;
  std::vector<Index> long_darks_;
  double dark_level_ = 0;
};

}  // namespace
}  // namespace neutron

Calibration calibrate(const Source& flats, const Source* darks, const NormalizeOptions& options,
                      const Execution& execution, const CalibrationContext& context) {
  using namespace neutron;
  Calibration result;
  result.options = completed(options);
  const Shape size{flats.shape().width, flats.shape().height};
  if (size.width * size.height == 0) throw DataError("the flats have no pixels");
  require_like_flats(&flats, context.flats, size, "flats");
  require_like_flats(darks, context.darks, size, "darks");
  Rectangle(options.dose_roi).require_inside(size, "dose_roi");
  if (const auto& bodies = context.black_bodies) {
    if (!bodies->sample || !bodies->flat || !bodies->mask) {
      throw ArgumentError("the scatter correction needs a sample, a flat and a mask");
    }
    if (options.pair_flats)
      throw ArgumentError("the scatter correction does not go with pair_flats");
    require_like_flats(bodies->sample, bodies->sample_scan, size, "samples with black bodies");
    require_like_flats(bodies->flat, bodies->flat_scan, size, "flats with black bodies");
    require_like_flats(bodies->mask, {}, size, "black bodies' masks");
  }
  Calibrator(result, flats, darks, context, execution).run();
  return_freed_memory(execution);
  return result;
}

}  // namespace etendue
