#include "jobs/neutron/commands.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cmath>

#include "core/adapters/frame_subset.hpp"
#include "core/rows.hpp"
#include "filters/robust.hpp"
#include "filters/saturation.hpp"
#include "io/provenance.hpp"
#include "jobs/neutron/frames.hpp"
#include "jobs/neutron/scans.hpp"
#include "jobs/neutron/stack_checks.hpp"
#include "neutron/calibration/darks.hpp"
#include "neutron/calibration/screening.hpp"
#include "neutron/options.hpp"
#include "neutron/stripes/stripes.hpp"

namespace etendue::jobs {
namespace {

class DespeckleCommand final : public FrameCommand {
 public:
  DespeckleCommand() : FrameCommand("despeckle") {}

  void declare(Arguments& arguments) override {
    declare_inputs(arguments);
    declare_parameters(arguments, parameters_of(options_));
    declare_outputs(arguments);
  }

 private:
  void prepare(Session& /*session*/, StackInputs& /*inputs*/, io::StackChoice& choice,
               io::StackTarget& target) override {
    options_ = completed(options_);
    compares_frames_ = options_.method == DespeckleMethod::automatic;
    choice.whole_files = takes_every_chip_ = !target.hold;
    target.describe = [this](Header& header) {
      io::record(header, "despeckle", parameters_of(options_));
    };
  }

  void examine(Session& session, const io::FileStack& frames) override {
    const auto first = frames.open(0);
    const std::string& path = frames.members().front().path;
    if (!takes_every_chip_) warn_of_other_chips(session, frames);
    if (first->description().from_colour)
      session.warn(path + " is in colour: the result is its luminance");
  }

  FrameSummary process(const Source& frames, const FrameOutputs& outputs,
                       const Execution& execution, Scan scan) override {
    return despeckle(frames, outputs, options_, execution, scan);
  }

  DespeckleOptions options_;
  bool takes_every_chip_ = true;
};

class NormalizeCommand final : public FrameCommand {
 public:
  NormalizeCommand() : FrameCommand("normalize") { other_outputs_.resize(1); }

  static Calibration calibration_of(const JobRequest& request) {
    NormalizeCommand command;
    command.begins_when_checking_ = true;
    run_request(command, request);
    return std::move(command.calibration_);
  }

  void declare(Arguments& arguments) override {
    declare_inputs(arguments);
    arguments.repeated_option("--flat", "PATH", flat_names_,
                              "Open beams, named as IN is (default: those in an HDF5 IN)");
    arguments.repeated_option("--dark", "PATH", dark_names_, "Dark frames, likewise");
    arguments.repeated_option("--scatter-sample", "PATH", body_names_[kSample],
                              "The sample behind a grid of black bodies, to correct for scatter");
    arguments.repeated_option("--scatter-flat", "PATH", body_names_[kFlat], "That grid alone");
    arguments.option("--scatter-mask", "FILE", mask_name_, "Not zero in the black bodies' cores");
    declare_parameters(arguments, parameters_of(options_));
    arguments.option("--bad-map", "FILE", other_outputs_.front(),
                     "The bad pixels: 1 for a wrong response, plus 2 if hot");
    declare_outputs(arguments);
  }

 private:
  enum Body { kSample, kFlat, kMask };  // The scatter correction's inputs.

  void prepare(Session& session, StackInputs& inputs, io::StackChoice& choice,
               io::StackTarget& target) override {
    options_ = completed(options_);
    compares_frames_ = options_.despeckle && options_.spots.method == DespeckleMethod::automatic;
    if (watch_ && (options_.stripes || options_.pair_flats)) {
      throw ArgumentError(
          "--stripes and --pair-flats need a whole stack, so they do not go with --watch");
    }
    if (!spot_mask_.empty() && !options_.despeckle) {
      throw ArgumentError("--spot-mask needs --despeckle");
    }
    if (std::string& map = other_outputs_.front();
        !map.empty() && options_.bad_pixels == BadPixels::keep) {
      if (!session.stays_in_memory(map))
        throw ArgumentError("--bad-map needs --bad-pixels fill or nan");
      map.clear();
    }
    flats_ = open_role(inputs, flat_names_, io::FrameKey::flat, std::nullopt);
    if (!flats_)
      throw ArgumentError(
          "no open beams: give --flat, or an NXtomo or Data Exchange file that has some");
    choice.size = Shape{flats_->shape().width, flats_->shape().height};
    choice.others = "flats";
    choice.key = io::FrameKey::projection;
    darks_ = open_role(inputs, dark_names_, io::FrameKey::dark, choice.size);
    if (!darks_) session.warn("there are no darks, so the camera's offset is taken to be zero");
    check_calibration_files(session, *flats_, darks_.get());
    open_black_bodies(inputs, choice.size);
    target.cutout = cutout_of(*choice.size);
    target.type = PixelType::float32;
    target.describe = [this](Header& header) { describe_result(header); };
  }

  std::optional<io::Cutout> cutout_of(const Shape& size) const {
    if (options_.crop.empty() && options_.bin == 1) return {};
    const Shape result = normalized_shape(size, options_);
    if (result.width < 2) throw ArgumentError("--crop and --bin must leave two columns or more");
    const auto corner = [&](int i) {
      return options_.crop.empty() ? 0 : static_cast<Index>(options_.crop[i]);
    };
    return io::Cutout{corner(0), corner(1), result.width, result.height, options_.bin};
  }

  void open_black_bodies(StackInputs& inputs, std::optional<Shape> size) {
    if (!mask_name_.empty()) body_names_[kMask] = {mask_name_};
    const auto lacking = std::ranges::count_if(body_names_, &std::vector<std::string>::empty);
    if (lacking == std::ssize(body_names_) && !options_.scatter_tau) return;
    if (lacking > 0) {
      throw ArgumentError(
          "the scatter correction needs --scatter-sample, --scatter-flat and --scatter-mask");
    }
    for (const Body body : {kSample, kFlat, kMask}) {
      const auto key = body == kFlat ? io::FrameKey::flat : io::FrameKey::projection;
      io::StackChoice choice{{}, key, false, size};
      choice.others = "flats";
      bodies_.at(body) =
          inputs.require_calibration(body_names_.at(body), choice, "black-body frames");
    }
  }

  // Without names, those that the inputs' own keys pick; null if there are none.
  std::unique_ptr<io::FileStack> open_role(StackInputs& inputs,
                                           const std::vector<std::string>& names, io::FrameKey key,
                                           std::optional<Shape> size) const {
    if (!names.empty()) {
      return inputs.require_calibration(names, {{}, key, false, size},
                                        key == io::FrameKey::flat ? "flats" : "darks");
    }
    if (watch_) return nullptr;
    auto stack = inputs.open_quietly(inputs.list(inputs_), {{}, key, true, size});
    if (stack->members().size() > 1) {
      const auto samples =
          inputs.open_quietly(inputs.list(inputs_), {{}, io::FrameKey::projection, false, size});
      refuse_several_scans(*samples, *stack, key == io::FrameKey::flat ? "flat" : "dark");
    }
    if (stack->shape().frames > 0) return stack;
    if (!flats_ && !stack->rejections().empty())
      throw FileError(stack->rejections().front().message);
    return nullptr;
  }

  void examine(Session& session, const io::FileStack& samples) override {
    warn_of_other_chips(session, samples);
    compare_with_calibration(session, samples, *flats_, darks_.get());
    const Index count = samples.shape().frames;
    if (options_.stripes) neutron::require_frames_for_stripes(count);
    if (options_.pair_flats && count != flats_->shape().frames) {
      throw DataError(fmt::format("--pair-flats needs a flat for each of the {} frames, and has {}",
                                  count, flats_->shape().frames));
    }
    interleaved_ = !options_.pair_flats && are_interleaved(samples, *flats_);
    const std::vector<double> times = timed(scan_of(samples)).exposures;
    sample_exposures_ = times;
    const std::vector<double> of_flats = timed(scan_of(*flats_)).exposures;
    if (!options_.pair_flats && options_.dose_roi.empty()) require_common_time(times, of_flats);
    if (darks_ && !(times.empty() && of_flats.empty())) warn_of_bias_alone(session, *darks_);
    if (session.only_checks()) return;

    // A dose rectangle, or their exposure times, make up for whatever the flats do.
    const bool explained = options_.pair_flats || !options_.dose_roi.empty() ||
                           std::ranges::adjacent_find(times, std::not_equal_to()) != times.end();
    const bool same = !interleaved_ && samples.members()[0].path == flats_->members()[0].path &&
                      samples.members()[0].part == flats_->members()[0].part;
    try {
      const Job job(session.execution());
      refuse_results(job, samples);
      const bool on_disk = !session.path_of(samples.members()[0].path).empty();
      if (on_disk) look_for_saturation(job, samples, times, of_flats);
      if (!explained && !same && !watch_) neutron::refuse_flats_in_step(job, samples, *flats_);
    } catch (const io::FrameError&) {
      return;  // It is reported when its turn comes.
    }
  }

  Scan timed(Scan scan) const {
    if (const auto lacking = complete_exposures(scan); lacking && options_.dose_roi.empty()) {
      throw DataError(fmt::format(
          "{} has no exposure time, and those of the other frames differ: give --dose-roi",
          *lacking));
    }
    return scan;
  }

  // Transmission may be divided by that of a container, but not by counts again.
  void refuse_results(const Job& job, const io::FileStack& samples) const {
    constexpr double kLeastCounts = 10;
    const auto kind = samples.open(0)->header().text("BTYPE");
    if (kind != "transmission" && kind != "attenuation") return;
    if (!(neutron::Probe(job, FrameSubset(*flats_, {0})).levels[0] > kLeastCounts)) return;
    throw DataError(fmt::format("{} is {} already, but the flats are counts: give the raw frames",
                                samples.members()[0].path, *kind));
  }

  // Samples that had more beam than the flats may reach a ceiling that those do not show.
  void look_for_saturation(const Job& job, const io::FileStack& samples,
                           const std::vector<double>& times, const std::vector<double>& of_flats) {
    const Index longest = std::ranges::max_element(times) - times.begin();
    const bool longer = !times.empty() && !of_flats.empty() &&
                        times[longest] > (1 + neutron::kSameExposure) * std::ranges::min(of_flats);
    if (!longer && options_.dose_roi.empty()) return;
    const std::set<Index> some = {longest, samples.shape().frames / 2, samples.shape().frames - 1};
    const auto top = filters::find_summit(job, FrameSubset(samples, {some.begin(), some.end()}));
    if (top.clipped) sample_ceiling_ = top.value;
  }

  // Before calibrating, these are as many as were given.
  Index flat_count() const {
    return calibration_.open ? calibration_.flats : flats_->shape().frames;
  }
  Index dark_count() const {
    return calibration_.open || !darks_ ? calibration_.darks : darks_->shape().frames;
  }

  void describe_result(Header& header) {
    io::forget_unit(header);
    io::forget_calibration(header);
    header.set("BTYPE", options_.log ? "attenuation" : "transmission");
    io::record(header, "normalize", parameters_of(options_));
    header.set("NFLAT", flat_count(), "Open beams combined");
    header.set("NDARK", dark_count(), "Darks combined");
    if (bodies_[kMask]) header.set("SCATTER", true, "Corrected by black bodies");
  }

  CalibrationContext context(StackInputs& inputs) const {
    CalibrationContext known{timed(scan_of(*flats_)),
                             darks_ ? scan_of(*darks_) : Scan{},
                             {.exposures = sample_exposures_}};
    if (!interleaved_) known.flats.places.clear();
    if (bodies_[kMask]) {
      known.black_bodies = {&inputs.pixels_of(*bodies_[kSample]),
                            &inputs.pixels_of(*bodies_[kFlat]), &inputs.pixels_of(*bodies_[kMask]),
                            timed(scan_of(*bodies_[kSample])), timed(scan_of(*bodies_[kFlat]))};
    }
    return known;
  }

  void begin(Session& session, StackInputs& inputs) override {
    const auto map = inputs.create(other_outputs_.front());
    while (!calibration_.open) {
      try {
        calibration_ =
            calibrate(inputs.pixels_of(*flats_), darks_ ? &inputs.pixels_of(*darks_) : nullptr,
                      options_, session.execution(), context(inputs));
      } catch (const io::FrameError& error) {
        for (const auto* stack :
             {&flats_, &darks_, &bodies_[kSample], &bodies_[kFlat], &bodies_[kMask]}) {
          if (stack->get() == error.stack) inputs.leave_out(error, **stack);
        }
      }
    }
    if (calibration_.bad) take_bad_pixels(Job(session.execution()), map.get());
  }

  // Counts them, and writes them to `file` unless that is null.
  void take_bad_pixels(const Job& job, OutputFile* file) {
    const Shape shape = calibration_.bad->shape();
    Header header = io::result_header(*flats_->open(0));
    io::forget_unit(header);
    io::record(header, "normalize", parameters_of(options_));
    Sink* sink = file ? &file->add_image({}, {shape.height, shape.width}, PixelType::uint8, header)
                      : nullptr;
    for_each_chunk(job, {0, shape.height}, shape.width, [&](Rows rows, int /*worker*/) {
      Image<std::uint8_t> bad(shape.width, rows.count);
      calibration_.bad->read(0, rows.first, bad.view());
      bad_count_ += bad.size() - std::count(bad.data(), bad.data() + bad.size(), 0);
      if (sink) sink->write(0, rows.first, bad.view());
    });
    if (file) file->commit();
  }

  FrameSummary process(const Source& frames, const FrameOutputs& outputs,
                       const Execution& execution, Scan scan) override {
    if (!interleaved_) scan.places.clear();
    if (scan.exposures.empty() &&
        !sample_exposures_.empty()) {  // A watch takes a few files at a time.
      scan.exposures.assign(frames.shape().frames, filters::quantile(sample_exposures_, 0.5));
    }
    if (!scan.saturation) scan.saturation = sample_ceiling_;
    return normalize(frames, calibration_, outputs, execution, timed(std::move(scan)));
  }

  void add_to_summary(Json& summary) const override {
    summary["flats"] = flat_count();
    summary["darks"] = dark_count();
    if (calibration_.bad) summary["bad_pixels"] = bad_count_.load();
  }

  std::array<std::vector<std::string>, 3> body_names_;
  std::string mask_name_;
  std::array<std::unique_ptr<io::FileStack>, 3> bodies_;
  bool interleaved_ = false;
  std::vector<double> sample_exposures_;
  std::optional<double> sample_ceiling_;
  std::vector<std::string> flat_names_;
  std::vector<std::string> dark_names_;
  NormalizeOptions options_;
  std::unique_ptr<io::FileStack> flats_;
  std::unique_ptr<io::FileStack> darks_;
  Calibration calibration_;
  std::atomic<Index> bad_count_ = 0;
};

const Registration<DespeckleCommand> kDespeckle(
    "despeckle", "Remove gamma spots and hot pixels from radiographs",
    "etendue despeckle raw/ -o clean/ --preview clean.png");
const Registration<NormalizeCommand> kNormalize(
    "normalize", "Turn radiographs into transmission or attenuation",
    "etendue normalize raw/ --flat ob/ --dark dc/ --despeckle --dose-roi 20,10,100,100 --log -o "
    "out/");

}  // namespace

Calibration calibration_of(const JobRequest& request) {
  return NormalizeCommand::calibration_of(request);
}

}  // namespace etendue::jobs
