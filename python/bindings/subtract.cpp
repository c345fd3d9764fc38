#include "etendue/subtract.hpp"

#include "binding.hpp"
#include "subtract/options.hpp"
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

// An image, its mask and its variance.
class ExposureArrays {
 public:
  using Arrays = std::vector<std::optional<InputArray>>;

  explicit ExposureArrays(const Arrays& arrays)
      : image_(source_of(arrays.at(0))),
        mask_(source_of(arrays.at(1))),
        variance_(source_of(arrays.at(2))) {}

  Exposure exposure() const { return {*image_, mask_.get(), variance_.get()}; }

 private:
  std::unique_ptr<Source> image_;
  std::unique_ptr<Source> mask_;
  std::unique_ptr<Source> variance_;
};

KernelFit run_fit(const ExposureArrays::Arrays& science, const ExposureArrays::Arrays& reference,
                  const std::vector<double>& coordinates, const nb::dict& keywords,
                  const Execution& execution) {
  const auto options = options_from<SubtractOptions>(keywords);
  const ExposureArrays science_arrays(science);
  const ExposureArrays reference_arrays(reference);
  std::vector<StampPosition> stamps;
  for (std::size_t i = 0; i + 1 < coordinates.size(); i += 2)
    stamps.push_back({coordinates[i], coordinates[i + 1]});
  const nb::gil_scoped_release released;
  return fit_kernel(science_arrays.exposure(), reference_arrays.exposure(), options, execution,
                    stamps);
}

std::string run_subtract(const ExposureArrays::Arrays& science,
                         const ExposureArrays::Arrays& reference, const KernelFit& fit,
                         const std::vector<OutputArray>& maps, const Execution& execution) {
  const ExposureArrays science_arrays(science);
  const ExposureArrays reference_arrays(reference);
  const std::array sinks = {sink_of(maps.at(0)), sink_of(maps.at(1)), sink_of(maps.at(2))};
  const nb::gil_scoped_release released;
  return subtract(science_arrays.exposure(), reference_arrays.exposure(), fit,
                  {sinks[0].get(), sinks[1].get(), sinks[2].get()}, execution)
      .device.to_string();
}

nb::tuple model_figures(const ExposureModel& model) {
  return nb::make_tuple(model.sky, model.noise, model.gain, model.saturation, model.fwhm);
}

nb::dict fit_figures(const KernelFit& fit) {
  const Index side = 2 * fit.kernel.radius + 1;
  const std::vector<double>& coefficients = fit.kernel.coefficients;
  std::vector<double> coordinates;
  for (const auto [x, y] : fit.stamps) coordinates.insert(coordinates.end(), {x, y});
  nb::dict figures;
  figures["planes"] =
      copy_to_array(View<const double>{coefficients.data(), side, std::ssize(coefficients) / side});
  figures["background"] = fit.kernel.background;
  figures["variance_type"] = std::string(name_of(fit.variance_type()));
  figures["convolved"] = std::string(name_of(fit.convolved));
  figures["kernel_sum"] = fit.kernel_sum;
  figures["flux_scale"] = fit.flux_scale();
  figures["kernel_radius"] = fit.kernel.radius;
  figures["kernel_order"] = fit.kernel.order;
  figures["scale_order"] = fit.scale_order;
  figures["regularization"] = fit.regularization;
  figures["quality"] = fit.quality;
  figures["stamps"] =
      copy_to_array(View<const double>{coordinates.data(), 2, std::ssize(fit.stamps)});
  figures["stamps_clipped"] = fit.stamps_clipped;
  figures["science"] = model_figures(fit.science);
  figures["reference"] = model_figures(fit.reference);
  return figures;
}

const Registration kSubtract([](nb::module_& module) {
  nb::class_<KernelFit>(module, "KernelFit").def("figures", &fit_figures);
  module.def("subtract_parameters", &describe_options<SubtractOptions>);
  module.def("convolve", &run_convolve);
  module.def("fit_kernel", &run_fit);
  module.def("subtract", &run_subtract);
});

}  // namespace
}  // namespace etendue::python
