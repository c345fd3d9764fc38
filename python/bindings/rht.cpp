#include "etendue/rht.hpp"

#include "binding.hpp"
#include "rht/options.hpp"
#include "rht/parts.hpp"

namespace etendue::python {
namespace {

using Map = std::optional<OutputArray>;

// `spectra`, unless None, is called with the frame, x, y and power of each batch.
nb::tuple run_rht(const InputArray& image, const std::optional<InputArray>& mask,
                  const nb::dict& keywords, const Execution& execution,
                  const filaments::Peaks& peaks, const std::vector<Map>& maps,
                  const std::optional<nb::callable>& spectra) {
  const auto options = options_from<RhtOptions>(keywords);
  const auto source = source_of(image);
  const auto mask_source = source_of(mask);
  std::vector<std::unique_ptr<Sink>> sinks;
  const auto sink = [&](std::size_t i) { return sinks.emplace_back(sink_of(maps.at(i))).get(); };
  RhtOutputs outputs{sink(0), sink(1), sink(2), sink(3), sink(4), {}};
  if (spectra) {
    outputs.spectra = [&](const RhtSpectra& batch) {
      const nb::gil_scoped_acquire gil;
      const auto column = [](std::span<const std::int32_t> values) {
        return copy_to_array(View<const std::int32_t>{values.data(), std::ssize(values), 1});
      };
      (*spectra)(batch.frame, column(batch.x), column(batch.y), copy_to_array(batch.power));
    };
  }
  RhtSummary summary;
  {
    const nb::gil_scoped_release released;
    summary =
        filaments::transform_part(*source, outputs, options, execution, mask_source.get(), peaks);
  }
  return nb::make_tuple(summary.listed, summary.device.to_string());
}

filaments::Peaks run_rht_survey(const InputArray& image, const std::optional<InputArray>& mask,
                                const nb::dict& keywords, const Execution& execution) {
  const auto options = options_from<RhtOptions>(keywords);
  const auto source = source_of(image);
  const auto mask_source = source_of(mask);
  const nb::gil_scoped_release released;
  return filaments::survey_part(*source, options, execution, mask_source.get());
}

void run_rht_cube(const InputArray& image, const std::optional<InputArray>& mask,
                  const nb::dict& keywords, const Execution& execution,
                  const nb::ndarray<double, nb::ndim<2>, nb::c_contig>& cube) {
  const auto options = options_from<RhtOptions>(keywords);
  const auto source = source_of(image);
  const auto mask_source = source_of(mask);
  const View<double> view{cube.data(), static_cast<Index>(cube.shape(1)),
                          static_cast<Index>(cube.shape(0))};
  const nb::gil_scoped_release released;
  rht_cube(*source, view, options, execution, mask_source.get());
}

const Registration kRht([](nb::module_& module) {
  module.def("rht_parameters", &describe_options<RhtOptions>);
  module.def("rht_angles", [](const nb::dict& keywords) {
    return rht_angles(options_from<RhtOptions>(keywords));
  });
  module.def("rht", &run_rht);
  module.def("rht_peaks", &run_rht_survey);
  module.def("rht_cube", &run_rht_cube);
});

}  // namespace
}  // namespace etendue::python
