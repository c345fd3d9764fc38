#include "etendue/subtract.hpp"

#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <optional>

#include "cli/command.hpp"
#include "cli/subtract_kernel_file.hpp"
#include "core/text.hpp"
#include "filters/robust.hpp"
#include "io/provenance.hpp"
#include "io/text.hpp"
#include "io/thumbnail.hpp"
#include "subtract/options.hpp"
#include "subtract/polynomial.hpp"

namespace etendue::cli {
namespace {

std::vector<std::string_view> stamp_fields(std::string_view line) {
  constexpr std::string_view kSeparators = " \t\r,;\"";
  std::vector<std::string_view> fields;
  for (std::size_t at = 0; (at = line.find_first_not_of(kSeparators, at)) != line.npos;) {
    at += fields.emplace_back(line.substr(at, line.find_first_of(kSeparators, at) - at)).size();
  }
  return fields;
}

std::optional<double> stamp_number(const std::vector<std::string_view>& fields,
                                   std::size_t column) {
  return column < fields.size() ? parse_number<double>(fields[column]) : std::nullopt;
}

// The columns named x and y, or else the first two.
std::vector<StampPosition> read_stamps(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw FileError(fmt::format("cannot open the stamp list {}", path));
  std::vector<StampPosition> stamps;
  std::size_t x_column = 0;
  std::size_t y_column = 1;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    line = lower_case(trim(line));
    const bool comment = line.starts_with('#');
    const auto fields = stamp_fields(std::string_view(line).substr(comment ? 1 : 0));
    const std::size_t x_name = std::find(fields.begin(), fields.end(), "x") - fields.begin();
    const std::size_t y_name = std::find(fields.begin(), fields.end(), "y") - fields.begin();
    if (stamps.empty() && y_name < fields.size() &&
        (comment ? x_name + 1 == y_name : x_name < fields.size())) {
      x_column = x_name;
      y_column = y_name;
    } else if (!comment && !fields.empty()) {
      const auto x = stamp_number(fields, x_column);
      const auto y = stamp_number(fields, y_column);
      const bool decimal_commas = line.find(';') != line.npos && line.find(',') != line.npos;
      if (!x || !y || decimal_commas) {
        throw FileError(fmt::format("line {} of {} is not an x and a y, with points for decimals",
                                    number, path));
      }
      stamps.push_back({*x, *y});
    }
  }
  if (stamps.empty()) throw FileError(fmt::format("the stamp list {} has no positions", path));
  return stamps;
}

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

// Grey, with zero in the middle and five deviations to black and to white.
io::Picture difference_picture(const Image<float>& pixels) {
  const std::vector<float> values(pixels.data(), pixels.data() + pixels.size());
  const double range = 10 * filters::robust_sigma(values, 0);
  io::Picture picture(pixels.width(), pixels.height());
  std::transform(values.begin(), values.end(), picture.data(), [&](float value) {
    if (std::isnan(value)) return io::kMissingColour;
    return io::mix({}, {1, 1, 1}, range > 0 ? static_cast<float>(0.5 + value / range) : 0.5F);
  });
  return picture;
}

io::Picture draw_subtraction(const Job& job, const ImageFile& science, const Source& reference,
                             const Image<float>& difference) {
  constexpr Index kGap = 8;
  constexpr Index kTitle = 2 * io::kTextHeight + 2 * kGap;
  const Index zoom = io::zoom_for(2 * difference.width(), difference.height());
  const Index step = zoom * difference.width() + kGap;
  io::Picture sheet = io::filled_picture(3 * step - kGap, kTitle + zoom * difference.height(), {});
  const auto place = [&](Index slot, std::string_view title, const io::Picture& panel) {
    io::paste(sheet, io::displayed(panel, zoom, science.rows_run_upward()), slot * step, kTitle);
    io::draw_text(sheet, title, slot * step + kGap, kGap, {1, 1, 1});
  };
  place(0, "science", io::grey_picture(io::Thumbnail::of(job, science).view()));
  place(1, "reference", io::grey_picture(io::Thumbnail::of(job, reference).view()));
  place(2, "difference", difference_picture(difference));
  return sheet;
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
    arguments.input("REF", reference_.image_path, "The reference, on the same pixel grid");
    arguments.parameters(parameters_of(options_));
    for (const auto& [name, files] :
         {std::pair{"science", &science_}, {"reference", &reference_}}) {
      arguments.option(fmt::format("--{}-mask", name), "FILE", files->mask_path,
                       "Pixels where this image is not 0 are bad");
      arguments.option(fmt::format("--{}-variance", name), "FILE", files->variance_path,
                       "Each pixel's whole variance");
    }
    arguments.option("--stamps", "FILE", stamps_,
                     "The stars to fit on: a line of x and y for each");
    arguments.writes_output("The difference (default: SCI's name with _subtract.fits)");
    arguments.draws_preview("Science, reference and difference side by side");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    validate(options_);
    const Exposure science = science_.open(session);
    const Exposure reference = reference_.open(session);
    science_.read_cards(options_.science_gain, options_.science_read_noise,
                        options_.science_saturation);
    reference_.read_cards(options_.reference_gain, options_.reference_read_noise,
                          options_.reference_saturation);
    session.protect(stamps_);
    const auto stamps = stamps_.empty() ? std::vector<StampPosition>{} : read_stamps(stamps_);
    const auto file = session.create_output();

    const KernelFit fit = fit_kernel(science, reference, options_, session.execution(), stamps);
    SubtractOutputs outputs = lay_out(*file, fit);
    const Shape shape = science.image.shape();
    std::optional<io::Thumbnail> thumbnail;
    if (session.wants_preview()) outputs.difference = &thumbnail.emplace(shape, outputs.difference);
    const SubtractSummary summary = subtract(science, reference, fit, outputs, session.execution());
    file->commit();
    if (thumbnail) {
      session.save_preview(draw_subtraction(Job(session.execution()), *science_.image,
                                            reference.image, thumbnail->pixels()));
    }

    session.note(fmt::format(
        "wrote {}: {} convolved, kernel sum {:.4g}, {} stamps, quality {:.2f} ({}, {:.2f} s)",
        session.output_path(), name_of(fit.convolved), fit.kernel_sum, fit.stamps.size(),
        fit.quality, summary.device.to_string(), session.seconds()));
    return {{{"output", session.output_path()},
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
             {"seconds", session.seconds()}}};
  }

 private:
  // The parameters as they turned out, and the figures of the fit.
  void add_results(Header& header, const KernelFit& fit) const {
    SubtractOptions used = options_;
    used.kernel_radius = fit.kernel.radius;
    used.kernel_order = fit.kernel.order;
    used.scale_order = fit.scale_order;
    used.background_order = subtraction::order_of(std::ssize(fit.kernel.background));
    used.convolve = fit.convolved;
    used.regularization = fit.regularization;
    used.science_gain = fit.science.gain;
    used.reference_gain = fit.reference.gain;
    io::record(header, "subtract", parameters_of(used));
    header.set("KERNSUM", fit.kernel_sum, "Sum of the kernel at the centre");
    header.set("FLUXRAT", fit.flux_scale(), "Science units for one of the reference");
    header.set("NSTAMPS", std::ssize(fit.stamps), "Stamps used in the fit");
    header.set("NCLIPPED", fit.stamps_clipped, "Stamps rejected as outliers");
    header.set("QUALITY", fit.quality, "Reduced chi2 on stars left out of the fit");
    header.set("SCIFWHM", fit.science.fwhm, "Seeing of the science image in pixels");
    header.set("REFFWHM", fit.reference.fwhm, "Seeing of the reference in pixels");
  }

  SubtractOutputs lay_out(OutputFile& file, const KernelFit& fit) const {
    const Axes axes = io::result_axes(*science_.image);
    Header header = io::result_header(*science_.image);
    add_results(header, fit);
    SubtractOutputs outputs;
    outputs.difference = &file.add_image({}, axes, PixelType::float32, header);
    if (const auto unit = header.text("BUNIT"); unit && !unit->empty())
      header.set("BUNIT", fmt::format("({})**2", *unit));
    outputs.variance = &file.add_image("VARIANCE", axes, fit.variance_type(), header);
    header.erase("BUNIT");
    header.add_comment("Bits: 1, 2 bad in SCI, REF; 4, 8 saturated in SCI, REF; 16 near edge.");
    outputs.mask = &file.add_image("MASK", axes, PixelType::uint8, header);
    Header kernel_header;
    add_results(kernel_header, fit);
    write_kernel(file, fit.kernel, kernel_header);
    return outputs;
  }

  ExposureFiles science_;
  ExposureFiles reference_;
  std::string stamps_;
  SubtractOptions options_;
};

const Registration<SubtractCommand> kSubtract(
    "subtract", "Match two exposures with a varying kernel, and subtract",
    "etendue subtract sci.fits ref.fits -o diff.fits --preview diff.png");

}  // namespace
}  // namespace etendue::cli
