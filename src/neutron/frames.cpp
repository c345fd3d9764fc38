// Despeckling and normalising: the order of the steps, and what the engine is told.
#include <fmt/format.h>

#include <cmath>
#include <deque>

#include "core/adapters/frame_subset.hpp"
#include "core/cancellation.hpp"
#include "core/sinks.hpp"
#include "engine/driver.hpp"
#include "neutron/calibration/darks.hpp"
#include "neutron/calibration/open_beams.hpp"
#include "neutron/calibration/saturation.hpp"
#include "neutron/recent_frames.hpp"
#include "neutron/stack_run.hpp"
#include "neutron/unreadable.hpp"

namespace etendue {
namespace neutron {

void FrameWorker::run(engine::Tile& tile) {
  const bool whole = tile.strips().size() == 1;
  const auto for_each_strip = [&](const auto& step) {
    for (const Rows strip : tile.strips()) {
      if (!whole) tile.go_to(strip);
      step();
      check_cancelled();
    }
  };
  if (setup_.plan && setup_.plan->follows_noise()) {
    for_each_strip([&] { sample_noise(tile); });
    fit_noise(tile);
  }
  if (setup_.plan && whole) clean(tile, true);
  if (const Rectangle area = setup_.dose_area(); !area.empty()) {
    for_each_strip([&] {
      if (area.within(tile.rows()).count == 0) return;
      if (setup_.plan && !whole) clean(tile, false);
      sample_dose(tile);
    });
    const std::vector<DoseRow> rows = take_dose_rows(tile.frames().count);
    for (Index i = 0; i < tile.frames().count; ++i) {
      Dose& dose = setup_.counts[tile.frame() + i].dose;
      dose = dose_of(std::span(rows).subspan(i * area.rows.count, area.rows.count));
      dose.ratio /= setup_.calibration->dose_scale;
    }
  }
  for_each_strip([&] {
    if (setup_.plan && !whole) clean(tile, true);
    if (setup_.calibration && setup_.wants_frames) divide(tile);
    FrameCounts* total = &setup_.counts[tile.frame()];
    for (const FrameCounts& more : take_counts(tile.frames().count)) {
      total->changed += more.changed;
      total->undefined += more.undefined;
      ++total;
    }
  });
}

namespace {

gpu::Cost cost_of(const Setup& setup) {
  const auto pixels =
      static_cast<double>(setup.shape.width * setup.shape.height * setup.shape.frames);
  const Index size = size_of(setup.type);
  const double seconds = (setup.plan ? setup.plan->seconds_per_pixel() : 0) +
                         (setup.windows.empty() ? 0 : 2e-9) + (setup.calibration ? 2e-9 : 0);
  return {pixels * seconds, pixels * static_cast<double>(size + (setup.calibration ? 4 : size))};
}

// By place, with the doses that the exposure times give.
std::vector<FrameCounts> starting_counts(const StackRun& run, const FrameOrder& order) {
  std::vector<FrameCounts> counts(order.frames.size());
  if (!run.calibration || !run.calibration->exposure || run.scan.exposures.empty()) return counts;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const double time = run.scan.exposures[order.frames[i]];
    if (time > 0) counts[i].dose.ratio = time / *run.calibration->exposure;
  }
  return counts;
}

float ceiling_of(const StackRun& run) {
  if (!run.calibration) return kMissing;
  return static_cast<float>(std::min(declared_ceiling(run.source.type(), run.scan),
                                     run.calibration->saturation.value_or(HUGE_VAL)));
}

// `source` and the sinks go by place.
Device drive(const Job& job, const StackRun& run, const Setup& setup, const Source& source,
             const FrameOrder& order, const std::array<Sink*, 2>& sinks) {
  const Calibration* calibration = setup.calibration;
  const bool in_time = !setup.windows.empty();
  const auto open = calibration ? open_beams(*calibration, run.scan, order.frames) : nullptr;
  const auto dark = calibration ? darks_for(*calibration, exposures_of(run.scan, order.frames),
                                            calibration->exposure)
                                : nullptr;
  const Index halo = setup.fill_halo();
  const auto inputs = [&](const Source& frames, Index together) {
    return std::vector<engine::Input>{
        {.source = &frames,
         .halo = halo + (setup.plan ? kHalo : 0),
         .type = setup.type,
         .frames = in_time ? together : 0},
        {.source = dark.get(), .halo = halo},
        {.source = open.get(), .halo = halo},
        {.source = calibration ? calibration->scatter.get() : nullptr, .halo = halo}};
  };
  const Index kept = job.threads() + 2 * Index{rule::kNeighbours};
  const Index kept_bytes = kept * setup.shape.width * setup.shape.height * size_of(setup.type);
  std::optional<RecentFrames> recent;
  if (in_time && job.threads() > 1 && !source.in_memory(0) && kept_bytes <= job.memory() / 4) {
    recent.emplace(source, kept);
  }
  engine::Operation operation{.shape = setup.shape,
                              .inputs = inputs(recent ? *recent : source, rule::kNeighbours + 1),
                              .outputs = {{sinks[0], calibration ? PixelType::float32 : setup.type},
                                          {sinks[1], PixelType::uint8}},
                              .cost = cost_of(setup),
                              .cpu = cpu_method(setup, job),
                              .gpu = gpu_method(setup),
                              .cut = engine::Cut::for_one_worker,
                              .frames_per_run = order.own.count,
                              .reserved_bytes = run.reserved_bytes};
  if (recent) operation.cpu.shared_bytes += kept_bytes;
  // A tile may hold the end of one series and the start of the next.
  const bool one_series = run.scan.series.empty();
  operation.gpu.inputs = inputs(source, (one_series ? 1 : 2) * rule::kNeighbours + 1);
  job.expect(static_cast<double>(setup.shape.height * order.own.count));
  engine::Driver driver(job, std::move(operation));
  driver.run(order.own);
  return driver.device();
}

// The published thresholds are for 16-bit counts, and few people expect what they do to noise.
void warn_of_heavy_change(const Job& job, const Plan& plan, const Shape& shape,
                          const FrameSummary& summary) {
  constexpr double kHeavyShare = 0.1;
  double share = 0;
  for (const Index changed : summary.changed) share += static_cast<double>(changed);
  share /= static_cast<double>(shape.width * shape.height * std::ssize(summary.changed));
  if (!plan.follows_noise() && share > kHeavyShare) {
    job.warn(fmt::format(
        "{:.0f}% of the pixels changed, so the thresholds are within the noise: raise them, or use "
        "method auto",
        100 * share));
  }
}

}  // namespace

Shape own_shape(const Source& source, const Scan& scan) {
  Shape shape = source.shape();
  if (shape.width * shape.height * shape.frames == 0) throw DataError("the stack has no pixels");
  shape.frames = FrameOrder(shape.frames, scan, false).own.count;
  return shape;
}

StackResult run_stack(const Job& job, const StackRun& run, const FrameOutputs& outputs) {
  const Shape shape = run.source.shape();
  const FrameOrder order(shape.frames, run.scan,
                         run.plan && run.plan->method == DespeckleMethod::automatic);
  const Source* source = &run.source;
  std::optional<ForgivingSource> forgiving;
  if (outputs.unreadable && !source->in_memory(0) && !gpu::resident_pixels(*source)) {
    source = &forgiving.emplace(*source);
  }
  std::optional<FrameSubset> shuffled;
  if (order.is_shuffled()) source = &shuffled.emplace(*source, order.frames);
  std::deque<ReadableFramesSink> guards;
  std::deque<UnshuffledSink> unshuffled;
  std::array sinks = {outputs.frames, outputs.spots};
  for (Sink*& sink : sinks) {
    if (sink && forgiving) sink = &guards.emplace_back(*sink, *forgiving, order.own.first);
    if (sink && (shuffled || order.own.count < shape.frames)) {
      sink = &unshuffled.emplace_back(*sink, order);
    }
  }
  std::vector<FrameCounts> counts = starting_counts(run, order);
  const Setup setup{shape,  source->type(), run.plan,        run.calibration, sinks[0] != nullptr,
                    counts, order.windows,  ceiling_of(run), run.log};

  StackResult result;
  FrameSummary& summary = result.summary;
  summary.device = drive(job, run, setup, *source, order, sinks);
  std::vector<FrameCounts> by_frame(shape.frames);
  for (Index place = 0; place < shape.frames; ++place)
    by_frame[order.frames[place]] = counts[place];
  for (Index i = 0; i < order.own.count; ++i) {
    const Index frame = order.own.first + i;
    FrameCounts& found = by_frame[frame];
    if (forgiving && forgiving->lost(frame)) {
      found = {.dose = {std::nan("")}};
      result.lost.push_back(i);
      outputs.unreadable(i, forgiving->errors().at(frame));
    }
    summary.changed.push_back(found.changed);
    summary.along_time.push_back(found.along_time);
    summary.undefined += found.undefined;
    if (!setup.dose_area().empty()) summary.dose.push_back(found.dose.ratio);
    if (found.dose.covered) result.covered.push_back(i);
  }
  if (run.plan) warn_of_heavy_change(job, *run.plan, shape, summary);
  return result;
}

}  // namespace neutron

FrameSummary despeckle(const Source& frames, const FrameOutputs& outputs,
                       const DespeckleOptions& options, const Execution& execution,
                       const Scan& scan) {
  const Job job(execution);
  const neutron::Plan plan(options);
  check_sinks(neutron::own_shape(frames, scan), {outputs.frames, outputs.spots}, {&frames});
  return neutron::run_stack(job, {frames, scan, &plan}, outputs).summary;
}

}  // namespace etendue
