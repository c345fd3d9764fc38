// The rule for missing pixels, on Dask's chunks.
#include "binding.hpp"
#include "filters/missing/host.hpp"

namespace etendue::python {
namespace {

// `judged` and `others` are rows of the block's whole frames. `mended` is for the rows from
// `first_row` on.
void mend_block(const InputArray& block, const InputArray& judged, const InputArray& others,
                const std::string& command, const nb::dict& keywords, Index first_row,
                const OutputArray& mended) {
  const std::array sources = {source_of(block), source_of(judged), source_of(others)};
  const auto sink = sink_of(mended);
  auto rule = options_from<filters::MissingRule>(keywords);
  if (command == "hog") rule = settled(filters::rule_for_comparing(rule.missing), *sources[1]);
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
  module.def("mend_block", &mend_block);
});

}  // namespace
}  // namespace etendue::python
