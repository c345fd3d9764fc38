#include "jobs/subtract/figures.hpp"

#include <fmt/format.h>

#include "detect/options.hpp"
#include "filters/algebra/polynomial.hpp"
#include "io/provenance.hpp"
#include "jobs/subtract/alignment.hpp"
#include "sky/grid.hpp"
#include "subtract/options.hpp"

namespace etendue::jobs {
namespace {

Json catalog_summary(std::span<const Candidate> candidates) {
  return {
      {"rows", candidates.size()},
      {"unflagged", std::ranges::count(candidates, 0, &Candidate::flags)},
      {"moving", std::ranges::count_if(candidates, [](auto& c) { return c.partner >= 0; }) / 2}};
}

Json exposure_summary(const ExposureModel& model) {
  return {{"sky", model.sky},
          {"noise", model.noise},
          {"gain", model.gain},
          {"saturation", model.saturation},
          {"fwhm", model.fwhm}};
}

}  // namespace

Header SubtractionFigures::record(SubtractOptions options, DetectOptions detection,
                                  Header header) const {
  options.kernel_radius = fit.kernel.radius;
  options.kernel_order = fit.kernel.order;
  options.scale_order = fit.scale_order;
  options.background_order = filters::order_of(std::ssize(fit.kernel.background));
  options.convolve = fit.convolved;
  options.regularization = fit.regularization;
  options.science_gain = fit.science.gain;
  options.reference_gain = fit.reference.gain;
  Parameters table = parameters_of(options);
  if (!catalog_paths.empty())
    std::ranges::copy(parameters_of(detection), std::back_inserter(table));
  io::record(header, "subtract", table);
  header.set("KERNSUM", fit.kernel_sum, "Sum of the kernel at the centre");
  header.set("FLUXRAT", fit.flux_scale(), "Science units for one of the reference");
  header.set("KERNERR", fit.kernel_error, "Part of a star that the kernel may leave");
  header.set("NSTAMPS", std::ssize(fit.stamps), "Stamps used in the fit");
  header.set("NCLIPPED", fit.stamps_clipped, "Stamps rejected as outliers");
  header.set("QUALITY", fit.quality, "Reduced chi2 on stars left out of the fit");
  header.set("SCIFWHM", fit.science.fwhm, "Seeing of the science image in pixels");
  header.set("REFFWHM", fit.reference.fwhm, "Seeing of the reference in pixels");
  if (alignment) record_alignment(*alignment, header);
  return header;
}

Outcome SubtractionFigures::report(Session& session, const Found& found) const {
  const auto& [summary, candidates, flux_scale] = found;
  const Shape shape = science.shape();
  Json json = {{"output", session.output_path()},
               {"convolved", name_of(fit.convolved)},
               {"kernel_sum", fit.kernel_sum},
               {"flux_scale", flux_scale},
               {"kernel_error", fit.kernel_error},
               {"blurred", fit.blur.has_value()},
               {"kernel_radius", fit.kernel.radius},
               {"kernel_order", fit.kernel.order},
               {"scale_order", fit.scale_order},
               {"regularization", fit.regularization},
               {"stamps_used", fit.stamps.size()},
               {"stamps_clipped", fit.stamps_clipped},
               {"quality", fit.quality},
               {"masked_fraction", static_cast<double>(summary.masked) /
                                       static_cast<double>(shape.width * shape.height)},
               {"science", exposure_summary(fit.science)},
               {"reference", exposure_summary(fit.reference)},
               {"device", summary.device.to_string()},
               {"seconds", session.seconds()}};
  if (alignment) {
    json["alignment"] = report_alignment(session, *alignment);
  }
  session.note_at_end(fmt::format(
      "wrote {}: {} convolved, kernel sum {:.4g}, {} stamps, quality {:.2f} ({}, {:.2f} s)",
      session.output_path(), name_of(fit.convolved), fit.kernel_sum, fit.stamps.size(), fit.quality,
      summary.device.to_string(), session.seconds()));
  const auto frame = sky::ra_dec_frame(science.header());
  if (frame && !catalog_paths.empty()) json["frame"] = frame->name();
  for (const std::string& path : catalog_paths) {
    const Json& counts = json["catalog"] = catalog_summary(candidates);
    session.note_at_end(fmt::format("wrote {}: {} rows, {} unflagged, {} moving", path,
                                    candidates.size(), counts["unflagged"].dump(),
                                    counts["moving"].dump()));
  }
  if (!session.held()) return {json};
  std::vector<Index> stamps;  // x and y in turn, which is quicker to pass than so many pairs.
  for (const auto [x, y] : fit.stamps)
    stamps.insert(stamps.end(), {std::lround(x), std::lround(y)});
  return {.summary = json,
          .details = {{"background", fit.kernel.background},
                      {"shape", {fit.kernel.height, fit.kernel.width}},
                      {"stamps", stamps},
                      {"luminance", science.description().from_colour}}};
}

}  // namespace etendue::jobs
