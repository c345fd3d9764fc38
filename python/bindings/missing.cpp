// The rule for missing pixels, on Dask's chunks.
#include "binding.hpp"
#include "filters/missing/host.hpp"
#include "filters/missing/padding_value.hpp"

namespace etendue::python {
namespace {

// `judged` and `others` are rows of the block's whole frames, and `columns` is for hog. `mended` is
// for the rows from `first_row` on.
void mend_block(const InputArray& block, const InputArray& judged, const InputArray& others,
                const std::optional<InputArray>& columns, const nb::dict& keywords, Index first_row,
                const OutputArray& mended) {
  const std::array sources = {source_of(block), source_of(judged), source_of(others)};
  const auto sink = sink_of(mended);
  auto rule = options_from<filters::MissingRule>(keywords);
  if (columns) rule = filters::rule_for_comparing(rule.missing);
  if (rule.seeks_value()) {
    const auto lines_of = [](const Source& lines) {
      return filters::rows_of(lines, lines.shape().frames / 2,
                              filters::judged_rows(lines.shape().height));
    };
    rule.missing = filters::padding_value({lines_of(*sources[1]), lines_of(*source_of(columns))},
                                          sources[1]->type());
  }
  const filters::MendedRows rows(*sources[0], rule, *sources[1], *sources[2]);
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
  module.def("ranks_of_rows", [](Index height) {
    std::vector<std::uint32_t> ranks(height);
    for (Index y = 0; y < height; ++y) ranks[y] = filters::rank_of_row(y);
    return ranks;
  });
  module.def("mend_block", &mend_block, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
});

}  // namespace
}  // namespace etendue::python
