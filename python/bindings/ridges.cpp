// The ridges of Dask's chunks.
#include "binding.hpp"
#include "core/job.hpp"
#include "ridges/parts.hpp"

namespace etendue::python {
namespace {

// `own` has the first and the count of the rows that are not halo, and then of the columns.
std::vector<double> survey_ridges(const InputArray& image, const nb::dict& keywords,
                                  const Execution& execution, const std::vector<Index>& own) {
  const auto options = options_from<RidgeOptions>(keywords);
  const auto source = source_of(image);
  const nb::gil_scoped_release released;
  return ridge::default_gammas(Job(execution), *source, options, {own.at(0), own.at(1)},
                               {own.at(2), own.at(3)});
}

void map_ridges(const InputArray& image, const nb::dict& keywords, const Execution& execution,
                const std::vector<double>& gammas,
                const std::vector<std::optional<OutputArray>>& maps) {
  const auto options = options_from<RidgeOptions>(keywords);
  const auto source = source_of(image);
  const std::array sinks = {sink_of(maps.at(0)), sink_of(maps.at(1)), sink_of(maps.at(2)),
                            sink_of(maps.at(3))};
  const nb::gil_scoped_release released;
  ridge::map_frames(Job(execution), *source,
                    {sinks[0].get(), sinks[1].get(), sinks[2].get(), sinks[3].get()}, options,
                    gammas);
}

const Registration kRidges([](nb::module_& module) {
  module.def("ridge_reach", [](const nb::dict& keywords) {
    return ridge::reach_of(options_from<RidgeOptions>(keywords));
  });
  module.def("survey_ridges", &survey_ridges);
  module.def("map_ridges", &map_ridges);
});

}  // namespace
}  // namespace etendue::python
