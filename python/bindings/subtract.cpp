#include "binding.hpp"
#include "etendue/convolve.hpp"
#include "subtract/polynomial.hpp"

namespace etendue::python {
namespace {

using KernelPlanes = nb::ndarray<const double, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

std::string run_convolve(const InputArray& image, const KernelPlanes& planes,
                         const std::vector<double>& background, Index height, Index width,
                         const std::optional<InputArray>& minuend, const OutputArray& result,
                         const Execution& execution) {
  const VaryingKernel kernel{static_cast<int>(planes.shape(2) / 2),
                             subtraction::order_of(static_cast<Index>(planes.shape(0))),
                             {planes.data(), planes.data() + planes.size()},
                             background,
                             width,
                             height};
  const auto source = source_of(image);
  const auto minuend_source = source_of(minuend);
  const auto sink = sink_of(result);
  const nb::gil_scoped_release released;
  return convolve(*source, kernel, *sink, execution, minuend_source.get()).to_string();
}

const Registration kSubtract([](nb::module_& module) { module.def("convolve", &run_convolve); });

}  // namespace
}  // namespace etendue::python
