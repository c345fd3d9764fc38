// What a Dask task needs to work on one chunk of a stack.
#include "etendue/neutron.hpp"

#include <nanobind/stl/tuple.h>

#include "binding.hpp"
#include "core/rows.hpp"
#include "jobs/neutron/commands.hpp"
#include "neutron/calibration/darks.hpp"
#include "neutron/calibration/screening.hpp"
#include "neutron/options.hpp"
#include "neutron/order.hpp"
#include "neutron/spots/plan.hpp"
#include "neutron/stripes/stripes.hpp"

namespace etendue::python {
namespace {

using OptionalFrames = std::optional<OutputArray>;

// A block of `frames`, whose result is `count` frames long and starts at its frame `leading`.
Scan scan_of_block(const InputArray& frames, Index leading, std::size_t count) {
  return {.leading = leading, .trailing = static_cast<Index>(frames.shape(0) - count) - leading};
}

void run_despeckle(const InputArray& frames, Index leading, const nb::dict& keywords,
                   const Execution& execution, const OutputArray& cleaned,
                   const OptionalFrames& spots) {
  const auto options = options_from<DespeckleOptions>(keywords);
  const auto source = source_of(frames);
  const auto sink = sink_of(cleaned);
  const auto spot_sink = sink_of(spots);
  const Scan scan = scan_of_block(frames, leading, cleaned.shape(0));
  const nb::gil_scoped_release released;
  despeckle(*source, {sink.get(), spot_sink.get(), {}}, options, execution, scan);
}

// A calibration's map as a NumPy array, with its frames one below the other, or None.
nb::object array_of(const std::shared_ptr<const Source>& map) {
  if (!map) return nb::none();
  const Shape shape = map->shape();
  const AnyImage pixels(map->type(), shape.width, shape.height * shape.frames);
  for (Index i = 0; i < shape.frames; ++i) {
    map->read(i, 0, pixels.view().rows(i * shape.height, shape.height));
  }
  return copy_to_array(pixels.view());
}

// A calibration that pickles, as `CalibrationTuple`, and its warnings. It is for frames that have
// no exposure times.
nb::tuple run_calibration(JobRequest& request) {
  std::vector<std::string> warnings;
  request.execution.warn = [&](const std::string& message) { warnings.push_back(message); };
  Calibration made;
  {
    const nb::gil_scoped_release released;
    made = jobs::calibration_of(request);
  }
  nb::list told;
  for (const std::string& message : warnings) told.append(decoded(message));
  return nb::make_tuple(
      nb::make_tuple(array_of(neutron::darks_for(made, {}, made.exposure)), array_of(made.open),
                     array_of(made.bad), array_of(made.scatter), made.dose_scale, made.saturation),
      told);
}

template <class T>
using CalibrationMap = nb::ndarray<const T, nb::ndim<2>, nb::c_contig>;
using CalibrationTuple =
    std::tuple<CalibrationMap<float>, CalibrationMap<float>,
               std::optional<CalibrationMap<std::uint8_t>>, std::optional<CalibrationMap<float>>,
               double, std::optional<double>>;

template <class T>
std::shared_ptr<const Source> source_over(const CalibrationMap<T>& map, std::size_t frames = 1) {
  return std::make_shared<MemorySource>(
      View<const T>{map.data(), static_cast<Index>(map.shape(1)), static_cast<Index>(map.shape(0))},
      static_cast<Index>(frames));
}

// `places` are the block's frames' numbers in the stack.
nb::tuple run_normalize_by(const InputArray& frames, Index leading, std::vector<Index> places,
                           const CalibrationTuple& maps, const nb::dict& keywords,
                           const Execution& execution, const OutputArray& result) {
  const auto& [dark, open, bad, scatter, dose_scale, saturation] = maps;
  const Calibration calibration{.options = completed(options_from<NormalizeOptions>(keywords)),
                                .dark = source_over(dark),
                                .open = source_over(open, open.shape(0) / dark.shape(0)),
                                .bad = bad ? source_over(*bad) : nullptr,
                                .dose_scale = dose_scale,
                                .scatter = scatter ? source_over(*scatter) : nullptr,
                                .saturation = saturation};
  const auto source = source_of(frames);
  const auto sink = sink_of(result);
  Scan scan = scan_of_block(frames, leading, result.shape(0));
  scan.places = std::move(places);
  FrameSummary summary;
  {
    const nb::gil_scoped_release released;
    summary = normalize(*source, calibration, {sink.get(), nullptr, {}}, execution, scan);
  }
  return nb::make_tuple(summary.changed, summary.dose);
}

void run_stripe_removal(const InputArray& scan, const nb::dict& keywords,
                        const Execution& execution, const OutputArray& result) {
  const auto options = completed(options_from<NormalizeOptions>(keywords));
  const auto source = source_of(scan);
  const auto sink = sink_of(result);
  const nb::gil_scoped_release released;
  neutron::remove_stripes(Job(execution), *source, *sink, options);
}

void check_flats_in_step(const InputArray& samples, const InputArray& flats,
                         const Execution& execution) {
  neutron::refuse_flats_in_step(Job(execution), *source_of(samples), *source_of(flats));
}

// None if the method needs whole frames.
std::optional<int> despeckle_halo(const nb::dict& keywords) {
  const DespeckleOptions options = completed(options_from<DespeckleOptions>(keywords));
  return neutron::Plan(options).follows_noise() ? std::nullopt : std::optional(neutron::kHalo);
}

const Registration kNeutron([](nb::module_& module) {
  module.def("despeckle", &run_despeckle);
  module.def("calibrate", &run_calibration);
  module.def("normalize_by", &run_normalize_by);
  module.def("remove_stripes", &run_stripe_removal);
  module.def("refuse_flats_in_step", &check_flats_in_step);
  module.def("frames_by_angle", [](const std::vector<double>& angles) {
    return neutron::FrameOrder(std::ssize(angles), {.angles = angles}, true).frames;
  });
  module.def("frame_window", [](Index frame, Index count) {
    const Rows window = neutron::window_round(frame, {0, count});
    return nb::make_tuple(window.first, window.end());
  });
  module.def("despeckle_halo", &despeckle_halo);
  module.def("normalize_finds_bad_pixels", [](const nb::dict& keywords) {
    return completed(options_from<NormalizeOptions>(keywords)).bad_pixels != BadPixels::keep;
  });
});

}  // namespace
}  // namespace etendue::python
