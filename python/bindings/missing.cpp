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
  const std::array given = {source_of(block), source_of(judged), source_of(others)};
  std::array<const Source*, 3> sources = {given[0].get(), given[1].get(), given[2].get()};
  std::array<std::optional<filters::MendedRows>, 3> named;
  const auto sink = sink_of(mended);
  auto rule = options_from<filters::MissingRule>(keywords);
  if (columns) rule = filters::rule_for_comparing(rule.missing);
  if (rule.seeks_value()) {
    const auto lines_of = [](const Source& lines) {
      return filters::rows_of(lines, lines.shape().frames / 2,
                              filters::judged_rows(lines.shape().height));
    };
    const auto value = filters::padding_value(
        {lines_of(*sources[1]), lines_of(*source_of(columns))}, sources[1]->type());
    for (std::size_t i = 0; value && i < sources.size(); ++i)
      sources.at(i) = &named.at(i).emplace(*sources.at(i), filters::MissingRule{value});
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
