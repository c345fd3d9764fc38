// The rule for missing pixels, on Dask's chunks.
#include "binding.hpp"
#include "filters/missing/host.hpp"

namespace etendue::python {
namespace {

// `sample` has the judged rows of the block's whole frames. `mended` is for the rows from
// `first_row` on.
void mend_block(const InputArray& block, const InputArray& sample, const nb::dict& keywords,
                bool about_islands, Index first_row, const OutputArray& mended) {
  const auto source = source_of(block);
  const auto judged = source_of(sample);
  const auto sink = sink_of(mended);
  auto rule = options_from<filters::MissingRule>(keywords);
  rule.about_islands = about_islands;
  const filters::MendedRows rows(*source, rule, *judged);
  const nb::gil_scoped_release released;
  for (Index frame = 0; frame < rows.shape().frames; ++frame) {
    rows.read(frame, first_row, sink->in_memory(frame).value());
  }
}

const Registration kMissing([](nb::module_& module) {
  module.def("mend_reach", [](const nb::dict& keywords) -> std::optional<Index> {
    const auto rule = options_from<filters::MissingRule>(keywords);
    return rule.does_nothing() ? std::nullopt : std::optional(rule.reach());
  });
  module.def("judged_rows", nb::overload_cast<Index>(&filters::judged_rows));
  module.def("mend_block", &mend_block);
});

}  // namespace
}  // namespace etendue::python
