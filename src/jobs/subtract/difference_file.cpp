#include "jobs/subtract/difference_file.hpp"

#include <fmt/format.h>

#include "io/observation/exposure_cards.hpp"
#include "io/provenance.hpp"
#include "jobs/subtract/kernel_file.hpp"

namespace etendue::jobs {

DifferenceMaps lay_out_difference(OutputFile& file, const ImageFile& science, const KernelFit& fit,
                                  FurtherMaps wanted,
                                  const std::function<Header(Header)>& with_results) {
  const Axes axes = io::result_axes(science);
  Header header = with_results(io::result_header(science));
  io::set_sum_ratio(header, 1);  // This VARIANCE is of single pixels.
  SubtractOutputs outputs;
  outputs.difference = &file.add_image({}, axes, PixelType::float32, header);
  const Header in_units = header;
  if (const auto unit = header.text("BUNIT"); unit && !unit->empty())
    header.set("BUNIT", fmt::format("({})**2", *unit));
  outputs.variance = &file.add_image("VARIANCE", axes, fit.variance_type(), header);
  io::forget_unit(header);
  const Header unitless = header;
  header.add_comment("Bits: 1, 2 bad in SCI, REF; 4, 8 saturated in SCI, REF; 16 near edge.");
  outputs.mask = &file.add_image("MASK", axes, PixelType::uint8, header);
  write_kernel(file, fit.kernel, with_results({}));
  Sink* score =
      wanted.score ? &file.add_image("SCORE", axes, PixelType::float32, unitless) : nullptr;
  if (wanted.matched)
    outputs.matched = &file.add_image("MATCHED", axes, PixelType::float32, in_units);
  if (fit.blur) write_kernel(file, *fit.blur, {}, "BLUR");
  if (fit.decorrelation) write_kernel(file, *fit.decorrelation, {}, "DECORRELATION");
  return {outputs, score};
}

}  // namespace etendue::jobs
