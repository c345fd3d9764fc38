// The checks of `normalize`, the steps that follow the division, and its warnings.
#include <fmt/format.h>

#include <cmath>

#include "core/sinks.hpp"
#include "neutron/binning.hpp"
#include "neutron/calibration/held_maps.hpp"
#include "neutron/calibration/screening.hpp"
#include "neutron/stack_run.hpp"
#include "neutron/stripes/stripes.hpp"

namespace etendue {
namespace neutron {
namespace {

void check_maps(const Calibration& calibration, const Shape& size) {
  if (!calibration.open || !calibration.dark) {
    throw ArgumentError("a calibration needs a dark and an open beam");
  }
  for (const auto& map : {calibration.open, calibration.dark, calibration.scatter}) {
    if (const Shape found = map ? Shape{map->shape().width, map->shape().height} : size;
        found != size) {
      throw DataError(fmt::format("the frames are {} pixels, but the flats are {}", describe(size),
                                  describe(found)));
    }
  }
}

// With `crop` and `bin`. Transmission is averaged before its logarithm is taken.
StackResult run_binned(const Job& job, StackRun run, FrameOutputs outputs) {
  const NormalizeOptions& options = run.calibration->options;
  if (options.crop.empty() && options.bin == 1) return run_stack(job, run, outputs);
  const Shape shape = run.source.shape();
  std::optional<BinningSink> frames;
  std::optional<BinningSink> spots;
  if (outputs.frames) {
    const auto kind = run.log ? BinningSink::Kind::attenuation : BinningSink::Kind::mean;
    outputs.frames = &frames.emplace(*outputs.frames, shape, options, kind);
  }
  if (outputs.spots) {
    outputs.spots = &spots.emplace(*outputs.spots, shape, options, BinningSink::Kind::any);
  }
  run.log = run.log && options.bin == 1;
  StackResult result = run_stack(job, run, outputs);
  result.summary.undefined = frames ? frames->undefined() : 0;
  return result;
}

// A stripe shows only through all the frames, so they wait in memory or on the disk.
StackResult run_without_stripes(const Job& job, StackRun run, const FrameOutputs& outputs,
                                const Shape& shape) {
  require_frames_for_stripes(shape.frames);
  const Index bytes = 4 * shape.width * shape.height * shape.frames;
  const bool fits = bytes <= job.memory() / 2;
  run.reserved_bytes = fits ? bytes : 0;
  engine::Scratch held(shape, PixelType::float32, engine::Room::in_memory_if(fits), "the scan");
  StackResult result = run_binned(job, run, {&held, outputs.spots, outputs.unreadable});
  const std::vector<float> blank(shape.width, std::nanf(""));
  for (const Index frame : result.lost) {
    held.write(frame, 0, View<const float>{blank.data(), shape.width, shape.height, 0});
  }
  remove_stripes(job, held, held, run.calibration->options);
  job.parallel_for(shape.frames, [&](Index frame, int /*worker*/) {
    if (std::ranges::binary_search(result.lost, frame)) return;
    RowReader reader(held, PixelType::float32);
    for_each_piece_in_turn(shape, {0, shape.height}, [&](Rows rows) {
      outputs.frames->write(frame, rows.first, reader.read(frame, rows));
    });
  });
  return result;
}

void warn_of_results(const Job& job, const StackResult& result, const StackRun& run,
                     const Shape& shape) {
  const FrameSummary& summary = result.summary;
  if (!result.covered.empty()) {
    job.warn(fmt::format(
        "something shades a side of the dose rectangle in {} of the frames, from {} on: their dose "
        "is that of its brighter half, but a rectangle in open beam would be safer",
        result.covered.size(),
        frame_name(run.scan, run.scan.leading + result.covered[0], "frame")));
  }
  const auto unlit = std::ranges::count_if(summary.dose, [](double v) { return std::isnan(v); });
  if (unlit > 0 && summary.undefined >= shape.width * shape.height) {
    job.warn(fmt::format("{} frames are NaN, as they have no beam in the dose rectangle", unlit));
  } else if (summary.undefined > 0 && run.calibration->options.bad_pixels != BadPixels::nan) {
    job.warn(fmt::format(
        "{} pixels are NaN, as they are missing, saturated or not above the dark: filling bad "
        "pixels gives values to lone ones, and a floor of 1 count to dark ones",
        summary.undefined));
  }
}

}  // namespace
}  // namespace neutron

FrameSummary normalize(const Source& frames, const Calibration& calibration,
                       const FrameOutputs& outputs, const Execution& execution, const Scan& scan) {
  using namespace neutron;
  const Job job(execution);
  const Shape size{frames.shape().width, frames.shape().height};
  check_maps(calibration, size);
  Calibration complete = calibration;
  complete.options = completed(calibration.options);
  const NormalizeOptions& options = complete.options;
  Rectangle(options.dose_roi).require_inside(size, "dose_roi");
  if (outputs.spots && !options.despeckle) throw ArgumentError("a spot mask needs despeckle");
  const Shape shape = normalized_shape(own_shape(frames, scan), options);
  check_sinks(shape, {outputs.frames, outputs.spots}, {&frames});

  const Plan plan(options.spots);
  const StackRun run{frames, scan, options.despeckle ? &plan : nullptr, &complete, options.log};
  const StackResult result = options.stripes && outputs.frames
                                 ? run_without_stripes(job, run, outputs, shape)
                                 : run_binned(job, run, outputs);
  warn_of_results(job, result, run, shape);
  return result.summary;
}

}  // namespace etendue
