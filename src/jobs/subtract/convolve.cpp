#include "etendue/convolve.hpp"

#include <fmt/format.h>

#include <cmath>

#include "filters/convolution/convolution.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/stars/stars.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/provenance.hpp"
#include "jobs/beam.hpp"
#include "jobs/command.hpp"
#include "jobs/subtract/kernel_file.hpp"

namespace etendue::jobs {
namespace {

bool changes_unit(const VaryingKernel& kernel) {
  return std::abs(filters::sum_polynomial(kernel).front() - 1) > 1e-3;
}

// Of the round Gaussian with its second moment, at the frame's centre. NaN if it sharpens.
double fwhm_of(const VaryingKernel& kernel) {
  std::array<double, 4> sums{};  // Of 1, x, y, and the squared distance.
  const double* weight = kernel.coefficients.data();
  for (int y = -kernel.radius; y <= kernel.radius; ++y) {
    for (int x = -kernel.radius; x <= kernel.radius; ++x, ++weight) {
      sums = {sums[0] + *weight, sums[1] + *weight * x, sums[2] + *weight * y,
              sums[3] + *weight * (x * x + y * y)};
    }
  }
  const double offset = std::hypot(sums[1], sums[2]) / sums[0];
  return filters::kFwhmPerSigma * std::sqrt((sums[3] / sums[0] - offset * offset) / 2);
}

// A mosaic's result has a kernel for each chip, and --hdu names the chip that it convolved.
const ImageFile& kernel_of_chip(Session& session, const std::string& name, const ImageFile& first) {
  if (first.chips().empty()) return first;
  for (const std::string& part : first.chips()) {
    const ImageFile& kernel = session.open_part(name, part);
    const bool reversed = kernel.header().text("CONVOLVE") == "science";
    if (kernel.header().text(reversed ? "SCICHIP" : "REFCHIP") == session.flags().hdu)
      return kernel;
  }
  throw ArgumentError(fmt::format(
      "{} has a kernel for each of {} chips: name the chip that was convolved with --hdu", name,
      first.chips().size()));
}

// The part called KERNEL, unless the input itself names another or has none.
const ImageFile& open_kernel(Session& session, const std::string& name) {
  const std::string own =
      session.held() && session.held()->has_input(name) ? session.held()->part_of(name, {}) : "";
  const ImageFile* saved = own.empty() ? session.find_part(name, "KERNEL") : nullptr;
  if (saved && saved->header().contains("SCICHIP")) return kernel_of_chip(session, name, *saved);
  return saved ? *saved : session.open_part(name, own);
}

void warn_of_alignment(Session& session, const Header& header) {
  if (!header.contains("ALNSTARS") || header.text("CONVOLVE") != "reference") return;
  session.warn("the kernel was fitted to the reference after --align, and suits only that grid");
}

class ConvolveCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "An image, or a stack to take frame by frame");
    arguments.option("--kernel", "FILE", kernel_,
                     "A result of subtract, or a kernel image for each polynomial term");
    arguments.option("--subtract-from", "FILE", minuend_, "Write this image minus the convolution");
    arguments.writes_output("The result (default: IN's name with _convolve.fits)");
    arguments.draws_preview("The result in grey");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    if (kernel_.empty()) throw ArgumentError("--kernel FILE is required");
    const ImageFile& image = session.open(input_);
    const ImageFile* minuend = minuend_.empty() ? nullptr : &session.open(minuend_);
    const ImageFile& kernel_file = open_kernel(session, kernel_);
    const VaryingKernel kernel = read_kernel(kernel_, kernel_file);
    warn_of_alignment(session, kernel_file.header());
    const auto file = session.create_output();

    // A difference is in the units of the image subtracted from, and takes its metadata.
    const ImageFile& model = minuend && minuend->axes() == image.axes() ? *minuend : image;
    Header header = io::result_header(model);
    const double fwhm = minuend || !image.description().beam ? 0 : fwhm_of(kernel);
    const bool per_old_beam = fwhm > 0 && widen_beam(header, image.shape(), fwhm) != 1;
    if (!minuend && (per_old_beam || changes_unit(kernel))) {
      io::forget_unit(header);
      io::forget_calibration(header);
    }
    io::record(header, "convolve", {});
    header.set("KERNRAD", Index{kernel.radius}, "Radius of the kernel in pixels");
    header.set("KERNORD", Index{kernel.order}, "Order of its variation over the image");
    Sink* result = &file->add_image({}, io::result_axes(model), PixelType::float32, header);
    const Index side = session.preview_side(1);
    const Session::Miniature miniature = session.miniature(result, image.shape(), side);
    const Device device = convolve(image, kernel, *result, minuend, session.execution());
    file->commit();
    session.draw([miniature, side, flip = image.description().rows_run_upward](Session& now) {
      const Image<float> pixels = miniature(now);
      return io::displayed(io::grey_picture(pixels.view()),
                           io::zoom_for(pixels.width(), pixels.height(), side), flip);
    });

    session.note_at_end(fmt::format("wrote {} ({}, {:.2f} s)", session.output_path(),
                                    device.to_string(), session.seconds()));
    return {{{"output", session.output_path()},
             {"kernel_radius", kernel.radius},
             {"kernel_order", kernel.order},
             {"device", device.to_string()},
             {"seconds", session.seconds()}}};
  }

 private:
  std::string input_;
  std::string kernel_;
  std::string minuend_;
};

const Registration<ConvolveCommand> kConvolve(
    "convolve", "Apply a kernel that varies over the image",
    "etendue convolve ref.fits --kernel diff.fits -o matched.fits");

}  // namespace
}  // namespace etendue::jobs
