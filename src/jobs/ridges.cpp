#include <fmt/format.h>

#include <deque>

#include "filters/smoothing/smoothing.hpp"
#include "io/description.hpp"
#include "io/provenance.hpp"
#include "jobs/colour_channels.hpp"
#include "jobs/command.hpp"
#include "jobs/rht/preview.hpp"
#include "jobs/volumes.hpp"
#include "ridges/parts.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {
namespace {

class RidgesCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "An image, a z-stack, or a stack to take frame by frame");
    arguments.parameters(parameters_of(options_));
    arguments.parameters({planes_parameter(planes_)});
    arguments.option("--fwhm", "X[UNIT]", fwhm_,
                     "One scale as a FWHM, in pixels or as in 40arcsec");
    arguments.flag("--only-response", only_response_, "Leave out ANGLE and SIGMA");
    arguments.writes_output("The response, ANGLE and SIGMA (default: IN's name with _ridges.fits)");
    arguments.draws_preview("Ridges coloured by angle over the image");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    check_ranges(options_);
    if (only_response_ && session.previews_now()) {
      throw ArgumentError("the preview shows angles, so leave out --only-response");
    }
    session.take_inputs_as_volumes();
    part_ = part_with_channels(session, input_);
    const ImageFile& image = session.open(input_, part_);
    if (!fwhm_.empty()) {
      options_.sigmas = {sky::length_in_pixels("fwhm", fwhm_, image.header(), image.shape()) /
                         filters::kFwhmPerSigma};
    }
    const Volumes volumes(image, options_.volume, planes_);
    options_.volume = volumes.exist();
    if (volumes.exist()) session.note("filtering " + volumes.describe());
    if (options_.aspect.empty()) options_.aspect = volumes.aspect();
    ridge::reach_of(options_);
    const auto file = session.create_output();
    RidgeOutputs outputs = add_maps(*file, image);
    if (session.only_checks()) {
      file->commit();
      return {.details = {{"sigmas", options_.sigmas},
                          {"aspect", options_.aspect},
                          {"depth", volumes.along.length},
                          {"stride", volumes.along.stride}}};
    }
    Session::Drawing drawing = outputs.angle ? prepare_drawing(session, image, outputs) : nullptr;
    const auto device = map(image, volumes, outputs, session.execution()).to_string();
    file->commit();
    if (drawing) session.draw(std::move(drawing));
    session.note_at_end(
        fmt::format("wrote {} ({}, {:.2f} s)", session.output_path(), device, session.seconds()));
    return {
        {{"output", session.output_path()}, {"device", device}, {"seconds", session.seconds()}}};
  }

 private:
  Device map(const ImageFile& image, const Volumes& volumes, const RidgeOutputs& outputs,
             const Execution& execution) const {
    if (!volumes.exist()) return ridges(image, outputs, options_, execution).device;
    Device device;
    for (Index i = 0; i < volumes.count; ++i) {
      const std::vector<Index> frames = volumes.frames_of(i);
      std::deque<PickedSink> sinks;
      RidgeOutputs own = outputs;
      for (Sink** sink : {&own.response, &own.angle, &own.sigma, &own.tilt}) {
        if (*sink) *sink = &sinks.emplace_back(**sink, frames);
      }
      device =
          ridges(PickedFrames(image, frames), own, options_, part_of(execution, i, volumes.count))
              .device;
    }
    return device;
  }

  RidgeOutputs add_maps(OutputFile& file, const ImageFile& image) {
    Header header = io::result_header(image);
    header.erase("BTYPE");
    io::record(header, "ridges", parameters_of(options_));
    const auto add = [&](const std::string& name) {
      return &file.add_image(name, io::result_axes(image), PixelType::float32, header);
    };
    if (options_.method != RidgeMethod::sato) io::forget_unit(header);
    RidgeOutputs outputs{add({})};
    if (only_response_) return outputs;
    io::forget_unit(header);
    header.set("BUNIT", "pixel");
    outputs.sigma = add("SIGMA");
    header.set("BUNIT", "rad");
    io::set_angles(header, {{"+y", "-x"}});
    outputs.angle = add("ANGLE");
    io::set_angles(header, {});
    if (options_.volume) outputs.tilt = add("TILT");
    return outputs;
  }

  Session::Drawing prepare_drawing(Session& session, const ImageFile& image,
                                   RidgeOutputs& outputs) const {
    constexpr auto kCentre = io::Thumbnail::Reduce::centre;
    const Index side = session.preview_side(2);
    return [side, input = session.lasting_name(input_), part = part_,
            power = session.miniature(outputs.response, image.shape(), side, kCentre),
            angle = session.miniature(outputs.angle, image.shape(), side, kCentre)](Session& now) {
      const ImageFile& map = now.open_part(input, part);
      return draw_filaments(io::Thumbnail::of(Job(now.execution()), map, side).view(),
                            power(now).view(), angle(now).view(), false,
                            map.description().rows_run_upward, side);
    };
  }

  std::string input_;
  std::string part_;
  std::string fwhm_;
  RidgeOptions options_;
  bool only_response_ = false;
  bool planes_ = false;
};

const Registration<RidgesCommand> kRidges(
    "ridges", "Find ridges of any width, with their angles",
    "etendue ridges cell.png --method frangi --sigmas 1,2,4 -o ridges.fits --preview ridges.png");

}  // namespace
}  // namespace etendue::jobs
