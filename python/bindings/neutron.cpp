#include "etendue/neutron.hpp"

#include "binding.hpp"
#include "neutron/options.hpp"

namespace etendue::python {
namespace {

using OptionalFrames = std::optional<OutputArray>;

nb::tuple run_despeckle(const InputArray& frames, const nb::dict& keywords,
                        const Execution& execution, const OutputArray& cleaned,
                        const OptionalFrames& spots) {
  const auto options = options_from<DespeckleOptions>(keywords);
  const auto source = source_of(frames);
  const auto sink = sink_of(cleaned);
  const auto spot_sink = sink_of(spots);
  FrameSummary summary;
  {
    const nb::gil_scoped_release released;
    summary = despeckle(*source, {sink.get(), spot_sink.get(), {}}, options, execution);
  }
  return nb::make_tuple(summary.changed, summary.device.to_string());
}

nb::tuple run_normalize(const InputArray& frames, const InputArray& flats,
                        const std::optional<InputArray>& darks, const nb::dict& keywords,
                        const Execution& execution, const OutputArray& result) {
  const auto options = options_from<NormalizeOptions>(keywords);
  const auto source = source_of(frames);
  const auto flat_source = source_of(flats);
  const auto dark_source = source_of(darks);
  const auto sink = sink_of(result);
  Calibration calibration;
  FrameSummary summary;
  {
    const nb::gil_scoped_release released;
    calibration = calibrate(*flat_source, dark_source.get(), options, execution);
    summary = normalize(*source, calibration, {sink.get(), nullptr, {}}, execution);
  }
  return nb::make_tuple(
      summary.changed, summary.dose,
      calibration.bad.size() > 0 ? copy_to_array(calibration.bad.view()) : nb::none(),
      summary.device.to_string());
}

nb::tuple run_stats(const InputArray& frames, const Execution& execution,
                    const std::vector<OutputArray>& maps) {
  const auto source = source_of(frames);
  std::vector<std::unique_ptr<Sink>> sinks;
  const auto sink = [&](std::size_t i) { return sinks.emplace_back(sink_of(maps.at(i))).get(); };
  const StatsOutputs outputs{sink(0), sink(1), sink(2), sink(3), sink(4)};
  StatsSummary summary;
  {
    const nb::gil_scoped_release released;
    summary = stats(*source, outputs, execution);
  }
  return nb::make_tuple(summary.frame_means, summary.device.to_string());
}

const Registration kNeutron([](nb::module_& module) {
  module.def("despeckle_parameters", &describe_options<DespeckleOptions>);
  module.def("normalize_parameters", &describe_options<NormalizeOptions>);
  module.def("despeckle", &run_despeckle);
  module.def("normalize", &run_normalize);
  module.def("stats", &run_stats);
});

}  // namespace
}  // namespace etendue::python
