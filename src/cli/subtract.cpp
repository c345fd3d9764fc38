#include "etendue/subtract.hpp"

#include <fmt/core.h>

#include <cmath>
#include <optional>

#include "cli/command.hpp"
#include "cli/subtract_catalog.hpp"
#include "cli/subtract_kernel_file.hpp"
#include "cli/subtract_preview.hpp"
#include "io/provenance.hpp"
#include "io/sky.hpp"
#include "io/thumbnail.hpp"
#include "subtract/options.hpp"
#include "subtract/polynomial.hpp"
#include "subtract/scratch.hpp"

namespace etendue::cli {
namespace {

// One exposure's files.
struct ExposureFiles {
  std::string image_path;
  std::string mask_path;
  std::string variance_path;
  std::unique_ptr<ImageFile> image;
  std::unique_ptr<ImageFile> mask;
  std::unique_ptr<ImageFile> variance;

  Exposure open(Session& session) {
    image = session.open(image_path);
    mask = session.open_optional(mask_path);
    variance = session.open_optional(variance_path);
    return {*image, mask.get(), variance.get()};
  }

  // Fills in what no flag has set. Pipelines write 0 or less for "unknown".
  void read_cards(std::optional<double>& gain, std::optional<double>& read_noise,
                  std::optional<double>& saturation) const {
    const auto read = [&](std::optional<double>& value,
                          std::initializer_list<std::string_view> keywords) {
      for (const std::string_view keyword : keywords) {
        const double card = image->header().number(keyword).value_or(0);
        if (!value && card > 0 && std::isfinite(card)) value = card;
      }
    };
    read(gain, {"GAIN", "EGAIN", "CCDGAIN"});
    read(read_noise, {"RDNOISE", "READNOIS", "RON"});
    read(saturation, {"SATURATE", "SATLEVEL"});
  }
};

// Rows that go to two places.
class TeeSink final : public Sink {
 public:
  TeeSink(Sink& first, Sink& second) : first_(first), second_(second) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    first_.write(frame, first_row, rows);
    second_.write(frame, first_row, rows);
  }

 private:
  Sink& first_;
  Sink& second_;
};

Json alignment_summary(const Alignment& alignment) {
  return {{"stars", alignment.stars},       {"rms", alignment.rms},
          {"overlap", alignment.overlap},   {"scale", alignment.scale},
          {"rotation", alignment.rotation}, {"mirrored", alignment.mirrored}};
}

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

class SubtractCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("SCI", science_.image_path, "The science image");
    arguments.input("REF", reference_.image_path,
                    "The reference: on the same pixel grid, or see --align");
    arguments.flag("--align", align_,
                   "First bring REF onto SCI's grid, by their stars and any WCS");
    arguments.repeated_option(
        "--catalog", "FILE", catalog_paths_,
        "List transients and moving objects in a .csv, .fits or DS9 .reg file");
    arguments.flag("--score", score_, "Add the signal-to-noise image SCORE, as --catalog does");
    arguments.option("--positions", "FILE", positions_,
                     "Places to measure, and to keep out of the fit: x and y, or ra and dec");
    arguments.parameters(parameters_of(detect_options_));
    arguments.parameters(parameters_of(options_));
    for (const auto& [name, files] :
         {std::pair{"science", &science_}, {"reference", &reference_}}) {
      arguments.option(fmt::format("--{}-mask", name), "FILE", files->mask_path,
                       "Pixels where this image is not 0 are bad");
      arguments.option(fmt::format("--{}-variance", name), "FILE", files->variance_path,
                       "Each pixel's whole variance");
    }
    arguments.option("--stamps", "FILE", stamps_, "The stars to fit on: x and y, or ra and dec");
    arguments.writes_output("The difference (default: SCI's name with _subtract.fits)");
    arguments.draws_preview(
        "Science, reference and difference, and cut-outs of the best candidates");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    validate(options_);
    if (!positions_.empty() && catalog_paths_.empty())
      throw ArgumentError("--positions are measured into the catalogue: give --catalog too");
    const Exposure science = science_.open(session);
    const Exposure given = reference_.open(session);
    const Header& header = science_.image->header();
    science_.read_cards(options_.science_gain, options_.science_read_noise,
                        options_.science_saturation);
    reference_.read_cards(options_.reference_gain, options_.reference_read_noise,
                          options_.reference_saturation);
    const std::vector<Point> stamps = read_positions(session, stamps_, header);
    const std::vector<Point> forced = read_positions(session, positions_, header);
    const auto file = session.create_output();
    std::vector<CatalogFile> catalogs = start_catalogs(session);

    const Execution& execution = session.execution();
    std::optional<AlignedReference> aligned;
    if (align_) {
      alignment_ =
          aligned.emplace(science, given, options_, execution, guess_from_wcs(session)).alignment();
    }
    const Exposure reference = aligned ? aligned->exposure() : given;
    const KernelFit fit = fit_kernel(science, reference, options_, execution, stamps, forced);

    auto [outputs, score] = lay_out(*file, fit);
    const Shape shape = science.image.shape();
    const Job job(execution);
    std::optional<io::Thumbnail> thumbnail;
    if (session.wants_preview()) outputs.difference = &thumbnail.emplace(shape, outputs.difference);
    std::optional<subtraction::ScratchImage> kept;
    std::optional<TeeSink> tee;
    if (score) {
      outputs.difference = &tee.emplace(*outputs.difference,
                                        kept.emplace(job, shape, nullptr, "the difference").sink());
    }
    const SubtractSummary summary = subtract(science, reference, fit, outputs, execution);
    std::vector<Candidate> candidates;
    if (kept) {
      candidates =
          detect(science, reference, fit, kept->source(), score, detect_options_, execution, forced)
              .candidates;
    }

    for (CatalogFile& catalog : catalogs) catalog.write(session, candidates, header, results(fit));
    file->commit();
    for (CatalogFile& catalog : catalogs) catalog.commit();
    if (thumbnail) {
      session.save_preview(draw_subtraction(
          job,
          {*science_.image, reference.image, thumbnail->pixels(), kept ? &kept->source() : nullptr,
           candidates, std::max(fit.science.fwhm, fit.reference.fwhm)}));
    }
    return {report(session, fit, summary, candidates)};
  }

 private:
  bool scoring() const { return score_ || !catalog_paths_.empty(); }

  std::vector<CatalogFile> start_catalogs(const Session& session) const {
    const auto resolved = [](const std::string& path) {
      return io::fs::weakly_canonical(io::fs::absolute(path));
    };
    std::vector taken = {resolved(session.output_path())};
    std::vector<CatalogFile> catalogs;
    for (const std::string& path : catalog_paths_) {
      if (std::ranges::count(taken, resolved(path)) > 0)
        throw ArgumentError(fmt::format("{} is the name of two outputs", path));
      taken.push_back(resolved(path));
      catalogs.emplace_back(session, path);
    }
    return catalogs;
  }

  PixelMap guess_from_wcs(Session& session) const {
    try {
      return io::map_between(science_.image->header(), reference_.image->header());
    } catch (const DataError& error) {
      session.warn(fmt::format("aligning by the stars alone, as {}", error.what()));
      return {};
    }
  }

  Json report(Session& session, const KernelFit& fit, const SubtractSummary& summary,
              std::span<const Candidate> candidates) const {
    const Shape shape = science_.image->shape();
    Json json = {{"output", session.output_path()},
                 {"convolved", name_of(fit.convolved)},
                 {"kernel_sum", fit.kernel_sum},
                 {"flux_scale", fit.flux_scale()},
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
    if (alignment_) {
      json["alignment"] = alignment_summary(*alignment_);
      session.note(fmt::format("aligned on {} stars to {:.3f} pixels, with {:.0f}% overlap",
                               alignment_->stars, alignment_->rms, 100 * alignment_->overlap));
    }
    session.note(fmt::format(
        "wrote {}: {} convolved, kernel sum {:.4g}, {} stamps, quality {:.2f} ({}, {:.2f} s)",
        session.output_path(), name_of(fit.convolved), fit.kernel_sum, fit.stamps.size(),
        fit.quality, summary.device.to_string(), session.seconds()));
    for (const std::string& path : catalog_paths_) {
      const Json& counts = json["catalog"] = catalog_summary(candidates);
      session.note(fmt::format("wrote {}: {} rows, {} unflagged, {} moving", path,
                               candidates.size(), counts["unflagged"].dump(),
                               counts["moving"].dump()));
    }
    return json;
  }

  // The parameters as they turned out, and the figures of the fit.
  Header results(const KernelFit& fit, Header header = {}) const {
    SubtractOptions used = options_;
    used.kernel_radius = fit.kernel.radius;
    used.kernel_order = fit.kernel.order;
    used.scale_order = fit.scale_order;
    used.background_order = subtraction::order_of(std::ssize(fit.kernel.background));
    used.convolve = fit.convolved;
    used.regularization = fit.regularization;
    used.science_gain = fit.science.gain;
    used.reference_gain = fit.reference.gain;
    Parameters table = parameters_of(used);
    DetectOptions detection = detect_options_;
    if (!catalog_paths_.empty())
      std::ranges::copy(parameters_of(detection), std::back_inserter(table));
    io::record(header, "subtract", table);
    header.set("KERNSUM", fit.kernel_sum, "Sum of the kernel at the centre");
    header.set("FLUXRAT", fit.flux_scale(), "Science units for one of the reference");
    header.set("NSTAMPS", std::ssize(fit.stamps), "Stamps used in the fit");
    header.set("NCLIPPED", fit.stamps_clipped, "Stamps rejected as outliers");
    header.set("QUALITY", fit.quality, "Reduced chi2 on stars left out of the fit");
    header.set("SCIFWHM", fit.science.fwhm, "Seeing of the science image in pixels");
    header.set("REFFWHM", fit.reference.fwhm, "Seeing of the reference in pixels");
    if (alignment_) {
      header.set("ALNSTARS", alignment_->stars, "Stars on which the reference was aligned");
      header.set("ALNRMS", alignment_->rms, "Their scatter in reference pixels");
      header.set("OVERLAP", alignment_->overlap, "Part of the frame that the reference covers");
    }
    return header;
  }

  // The second is the score, if that is wanted.
  std::pair<SubtractOutputs, Sink*> lay_out(OutputFile& file, const KernelFit& fit) const {
    const Axes axes = io::result_axes(*science_.image);
    Header header = results(fit, io::result_header(*science_.image));
    SubtractOutputs outputs;
    outputs.difference = &file.add_image({}, axes, PixelType::float32, header);
    if (const auto unit = header.text("BUNIT"); unit && !unit->empty())
      header.set("BUNIT", fmt::format("({})**2", *unit));
    outputs.variance = &file.add_image("VARIANCE", axes, fit.variance_type(), header);
    header.erase("BUNIT");
    const Header unitless = header;
    header.add_comment("Bits: 1, 2 bad in SCI, REF; 4, 8 saturated in SCI, REF; 16 near edge.");
    outputs.mask = &file.add_image("MASK", axes, PixelType::uint8, header);
    write_kernel(file, fit.kernel, results(fit));
    return {outputs,
            scoring() ? &file.add_image("SCORE", axes, PixelType::float32, unitless) : nullptr};
  }

  ExposureFiles science_;
  ExposureFiles reference_;
  std::string stamps_;
  std::string positions_;
  std::vector<std::string> catalog_paths_;
  bool align_ = false;
  bool score_ = false;
  SubtractOptions options_;
  DetectOptions detect_options_;
  std::optional<Alignment> alignment_;
};

const Registration<SubtractCommand> kSubtract(
    "subtract", "Match two exposures with a varying kernel, subtract, and list what changed",
    "etendue subtract sci.fits ref.fits --align -o diff.fits --catalog found.csv --preview "
    "diff.png");

}  // namespace
}  // namespace etendue::cli
