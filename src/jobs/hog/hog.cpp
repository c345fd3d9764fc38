#include "etendue/hog.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "hog/levels.hpp"
#include "hog/options.hpp"
#include "hog/plan.hpp"
#include "io/provenance.hpp"
#include "io/raster.hpp"
#include "jobs/hog/levels.hpp"
#include "jobs/hog/matching.hpp"
#include "jobs/hog/preview.hpp"
#include "sky/channels.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {
namespace {

class HogCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("--ksz", "X[UNIT]", ksz_,
                     "FWHM of the derivative kernel: pixels, or as in 90arcsec (default: beam)");
    arguments.option("--sigma", "X[UNIT]", sigma_, "The kernel's deviation, in place of --ksz");
    Parameters table = parameters_of(options_);
    std::erase_if(table, [](const Parameter& each) {
      return each.info().name == "ksz" || each.info().name == "sigma";
    });
    arguments.parameters(table);
    files_.declare(arguments);
    arguments.writes_output(
        "A pair's angle map, or cubes' planes (for these, by default A's name with _hog.fits)");
    arguments.draws_preview("A pair's histogram or bins of level, or cubes' plane of V");
    arguments.reads_images();
    arguments.reads_masks();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    given_ = files_.open(session);
    HogMatching matching(session, files_, given_);
    choose_scale(session, matching);
    warn_of_rest_frames(session);
    const bool pair = is_single(given_.first) && is_single(given_.second);
    Json details = layout(matching, pair);
    if (session.only_checks()) {
      details.update(settled(matching));
      return {.details = details};
    }
    Outcome outcome = pair ? compare_pair(session, matching) : compare_cubes(session, matching);
    outcome.details = std::move(details);
    outcome.details["peak"] = {result_.peak.channel1, result_.peak.channel2};
    if (matching.has_work()) outcome.summary["matched"] = matching.summary();
    for (const HogStatistic& each : result_.statistics) {
      outcome.details["statistics"].push_back(each.name);
    }
    outcome.summary["sigma"] = result_.sigma;
    outcome.summary["device"] = result_.device.to_string();
    outcome.summary["seconds"] = session.seconds();
    return outcome;
  }

 private:
  static constexpr int kPreviewBins = 36;

  static HogChannels channels_of(const HogInput& input) {
    return input.channels.value_or(HogChannels{0, input.image->shape().frames - 1});
  }

  static bool is_single(const HogInput& input) { return channels_of(input).count() == 1; }

  Json layout(const HogMatching& matching, bool pair) const {
    Json json;
    json["pair"] = pair;
    json["cubes"] = given_.first.image->shape().frames * given_.second.image->shape().frames > 1;
    json["on_first_grid"] = matching.model_side() == 0 || !matching.has_work();
    json["shape"] = {channels_of(given_.first).count(), channels_of(given_.second).count()};
    return json;
  }

  // What headers and flags have come to, for a caller that takes the pixels in parts.
  Json settled(const HogMatching& matching) const {
    Json json = files_.second_as_json(given_);
    json["needs_whole_maps"] = matching.has_work() || given_.first_field != HogField::image ||
                               gradients::wants_levels(options_) || given_.level_map != nullptr;
    json["scale"] = Json::object();
    if (options_.ksz) json["scale"]["ksz"] = *options_.ksz;
    if (options_.sigma) json["scale"]["sigma"] = *options_.sigma;
    for (const HogInput* input : {&given_.first, &given_.second}) {
      const HogChannels channels = channels_of(*input);
      json["channels"].push_back({channels.first, channels.last, channels.step});
    }
    return json;
  }

  std::optional<double> scale(std::string_view name, const std::string& text,
                              const ImageFile& model) const {
    if (text.empty()) return std::nullopt;
    if (options_.pxsz != 1 && text.find_first_not_of("0123456789.+-eE ") != std::string::npos) {
      throw ArgumentError(fmt::format("give {} with a unit or give pxsz, not both", name));
    }
    return sky::length_in_pixels(name, text, model.header(), model.shape());
  }

  // A kernel much finer than the beam sees only the noise of the pixels.
  void choose_scale(Session& session, const HogMatching& matching) {
    constexpr double kWidestKernel = 150;
    options_.ksz = scale("ksz", ksz_, matching.model());
    options_.sigma = scale("sigma", sigma_, matching.model());
    if (const double beam = matching.beam_in_pixels();
        !options_.ksz && !options_.sigma && beam > 1) {
      options_.ksz = std::min(beam, kWidestKernel) * options_.pxsz;
      session.note(
          fmt::format("ksz is {:.3g} pixels, from the beam", std::min(beam, kWidestKernel)));
    }
    check_ranges(options_);
  }

  void warn_of_rest_frames(Session& session) const {
    if (files_.image(0).shape().frames == 1 || files_.image(1).shape().frames == 1) return;
    const std::string one = sky::channel_axis(files_.image(0)).rest_frame;
    const std::string two = sky::channel_axis(files_.image(1)).rest_frame;
    if (one.empty() || two.empty() || one == two) return;
    session.warn(
        fmt::format("the velocities of {} are {} and those of {} are {}, so the same gas lies off "
                    "the diagonal: convert one cube's frame of rest before you compare velocities",
                    files_.name(0), one, files_.name(1), two));
  }

  // The options as they were given are those on record.
  void compare(Session& session, HogMatching& matching, const HogOutputs& outputs) {
    HogOptions options = options_;
    const HogInputs inputs = matching.apply(options);
    result_ = hog(inputs, outputs, options, session.execution());
  }

  void add_parameters(Header& header) {
    io::record(header, "hog", parameters_of(options_));
    header.set("WEIGHT", given_.weight, "Weight of every pixel");
    header.set("NOISE1", given_.first.noise, "Noise level of input 1, unless a map");
    header.set("NOISE2", given_.second.noise, "Noise level of input 2, unless a map");
  }

  Outcome compare_pair(Session& session, HogMatching& matching) {
    const auto file = session.flags().output.empty() ? nullptr : session.create_output();
    session.start_preview();
    const HogOutputs outputs = file ? add_maps(*file, matching) : HogOutputs{};
    const bool list_histogram = options_.bins > 0;
    const bool by_level = gradients::wants_levels(options_);
    if (session.previews_now() && !list_histogram && !by_level) options_.bins = kPreviewBins;
    compare(session, matching, outputs);
    if (file) {
      add_blocks(*file, {options_.blocks, options_.blocks});
      if (by_level) add_level_table(*file, result_);
      file->commit();
    }
    if (by_level) {
      session.draw([result = result_](Session& /*now*/) { return draw_levels(result); });
    } else if (options_.bins > 0) {
      session.draw([result = result_](Session& /*now*/) { return draw_angle_histogram(result); });
    }

    Outcome outcome = list_statistics(session, 0);
    if (list_histogram) {
      outcome.summary["histogram"] = result_.histogram;
      outcome.text += fmt::format("{:<14}{}\n", "histogram", fmt::join(result_.histogram, " "));
    }
    for (Index y = 0; y < options_.blocks; ++y) {
      const auto first = result_.blocks.begin() + y * options_.blocks;
      const std::vector<double> row(first, first + options_.blocks);
      outcome.summary["blocks"].push_back(row);
      outcome.text += fmt::format("{:<14}{:.4g}\n", y == 0 ? "blocks" : "", fmt::join(row, " "));
    }
    if (by_level) list_levels(result_, outcome);
    if (file) outcome.summary["output"] = session.output_path();
    return outcome;
  }

  HogOutputs add_maps(OutputFile& file, const HogMatching& matching) {
    const ImageFile& model = matching.model();
    const Axes axes = {model.shape().height, model.shape().width};
    Header header = io::result_header(model);
    if (model.shape().frames > 1) sky::drop_channel_axes(header);
    for (const char* keyword : {"BTYPE", "POLCCONV", "POLZERO"}) header.erase(keyword);
    Description description = describe(header, axes);
    description.angles.reset();
    if (matching.beam()) description.beam = matching.beam();
    store(description, header);
    add_parameters(header);
    header.set("BUNIT", "rad");
    HogOutputs outputs{&file.add_image({}, axes, PixelType::float32, header)};
    io::forget_unit(header);
    if (given_.field != HogField::image || given_.first_field != HogField::image) {
      outputs.cos2phi = &file.add_image("COS2PHI", axes, PixelType::float32, header);
    }
    return outputs;
  }

  Outcome compare_cubes(Session& session, HogMatching& matching) {
    const auto file = session.create_output();
    compare(session, matching, {});
    const sky::ChannelAxis first = chosen_axis(0, given_.first);
    const sky::ChannelAxis second = chosen_axis(1, given_.second);
    write_planes(Job(session.execution()), *file, first, second);

    const HogPeak& peak = result_.peak;
    Outcome outcome = list_statistics(session, peak.channel1 * result_.channels2 + peak.channel2);
    const auto channel = [](const HogInput& input, Index index) {
      return input.channels ? input.channels->first + index * input.channels->step : index;
    };
    const Index one = channel(given_.first, peak.channel1);
    const Index two = channel(given_.second, peak.channel2);
    outcome.text =
        fmt::format("The most significant pair is channel {} of A and channel {} of B:\n{}", one,
                    two, outcome.text);
    outcome.summary["channel1"] = one;
    outcome.summary["channel2"] = two;
    outcome.summary["shape"] = {result_.channels1, result_.channels2};
    outcome.summary["output"] = session.output_path();
    session.note_at_end(fmt::format("wrote {}: {} x {} channels ({}, {:.2f} s)",
                                    session.output_path(), result_.channels1, result_.channels2,
                                    result_.device.to_string(), session.seconds()));
    HogResult plane{result_.channels1, result_.channels2, {}, {}, {}, result_.sigma, {}};
    plane.statistics.push_back(
        {result_.statistics.front().name, std::move(result_.statistics.front().values)});
    session.draw([plane = std::move(plane), first, second](Session& /*now*/) {
      return draw_v_plane(plane, first, second);
    });
    return outcome;
  }

  sky::ChannelAxis chosen_axis(int side, const HogInput& input) const {
    sky::ChannelAxis axis = sky::channel_axis(files_.image(side));
    if (input.channels) {
      axis.first += static_cast<double>(input.channels->first) * axis.step;
      axis.step *= static_cast<double>(input.channels->step);
    }
    return axis;
  }

  // V is the main image too, for viewers that open nothing else.
  void write_planes(const Job& job, OutputFile& file, const sky::ChannelAxis& first,
                    const sky::ChannelAxis& second) {
    Header header;
    sky::set_axis(header, 1, second, "Channels of input 2");
    sky::set_axis(header, 2, first, "Channels of input 1");
    add_parameters(header);
    if (!std::isnan(result_.peak.p_value)) {
      header.set("PVALUE", result_.peak.p_value, "Of the best pair, among all that were searched");
    }
    std::vector<std::pair<Sink*, View<const double>>> planes;
    const auto add = [&](const std::string& name, const std::vector<double>& values) {
      planes.push_back({&file.add_image(name, {result_.channels1, result_.channels2},
                                        PixelType::float64, header),
                        {values.data(), result_.channels2, result_.channels1}});
    };
    add({}, result_.statistics.front().values);
    for (const HogStatistic& each : result_.statistics) add(upper_case(each.name), each.values);
    // Touching new pages takes as long as finding the statistics did.
    job.parallel_for(std::ssize(planes), [&](Index i, int /*worker*/) {
      planes[i].first->write(0, 0, planes[i].second);
    });
    add_blocks(file, {result_.channels1, result_.channels2, options_.blocks, options_.blocks});
    file.commit();
  }

  void add_blocks(OutputFile& file, const Axes& axes) const {
    if (options_.blocks == 0) return;
    Sink& sink = file.add_image("BLOCKS", axes, PixelType::float64, {});
    const Shape shape = io::shape_of(axes);
    for (Index frame = 0; frame < shape.frames; ++frame) {
      const double* values = &result_.blocks[frame * shape.width * shape.height];
      sink.write(frame, 0, View<const double>{values, shape.width, shape.height});
    }
  }

  Outcome list_statistics(const Session& session, Index pair) const {
    Outcome outcome;
    const auto add = [&](const std::string& name, double value) {
      const bool count = name == "ngood" && value == std::floor(value);
      outcome.summary[name] = count ? Json(static_cast<Index>(value)) : Json(value);
      if (!session.held())
        outcome.text += fmt::format("{:<13} {:.{}g}\n", name, value, count ? 15 : 6);
    };
    for (const auto& [name, values] : result_.statistics) {
      if (name != "significance") {
        add(name, values[pair]);
        continue;
      }
      add(name, result_.peak.significance);
      add("p_value", result_.peak.p_value);
      if (values.size() > 1) add("pair_significance", values[pair]);
    }
    return outcome;
  }

  std::string ksz_;
  std::string sigma_;
  HogOptions options_;
  HogFiles files_;
  HogInputs given_;
  HogResult result_;
};

const Registration<HogCommand> kHog(
    "hog", "Compare maps or cubes by the orientation of their gradients",
    "etendue hog hi.fits co.fits --ksz 90arcsec -o planes.fits --preview v.png");

}  // namespace
}  // namespace etendue::jobs
