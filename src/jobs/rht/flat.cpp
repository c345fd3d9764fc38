// `rht` on a map or a cube.
#include <fmt/format.h>

#include <limits>
#include <optional>

#include "core/adapters/derived_source.hpp"
#include "core/adapters/masked_source.hpp"
#include "core/adapters/scaled_source.hpp"
#include "engine/scratch.hpp"
#include "filters/missing/mended.hpp"
#include "filters/smoothing/smoothing.hpp"
#include "io/description.hpp"
#include "io/provenance.hpp"
#include "jobs/beam.hpp"
#include "jobs/channels.hpp"
#include "jobs/made_maps.hpp"
#include "jobs/rht/flags.hpp"
#include "jobs/rht/preview.hpp"
#include "rht/options.hpp"
#include "sky/channels.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {
namespace {

// Frames that are each the mean of `bin` channels, from `first` on.
struct ChannelBins {
  Index first = 0;
  Index bin = 1;
  Index count = 1;
};

// A pixel is missing only if all of its channels are.
std::unique_ptr<Source> binned(const Source& cube, ChannelBins bins) {
  return std::make_unique<DerivedSource<float>>(
      Shape{cube.shape().width, cube.shape().height, bins.count},
      [&cube, bins](Index frame, Rows rows, std::span<float> pixels) {
        std::vector<double> sums(pixels.size());
        std::vector<double> counts(pixels.size());
        for (Index k = 0; k < bins.bin; ++k) {
          const Image<double> values =
              rows_as<double>(cube, bins.first + frame * bins.bin + k, rows);
          for (Index i = 0; i < values.size(); ++i) {
            if (!std::isfinite(values.data()[i])) continue;
            sums[i] += values.data()[i];
            ++counts[i];
          }
        }
        for (std::size_t i = 0; i < sums.size(); ++i)
          pixels[i] = static_cast<float>(sums[i] / counts[i]);
      });
}

const ImageFile* open_rht_mask(Session& session, const std::string& mask,
                               const std::string& image) {
  return session.open_companion(mask, session.flags().mask_hdu, session.usual_part(image));
}

class FlatRht {
 public:
  FlatRht(Session& session, RhtFlags flags, const ImageFile& image)
      : session_(session),
        flags_(std::move(flags)),
        options_(flags_.options),
        image_(image),
        job_(session.execution()),
        axes_(io::result_axes(image)),
        header_(io::result_header(image)) {
    refuse_flags({{"fwhm", !flags_.fwhm.empty()},
                  {"angles", flags_.angles.has_value()},
                  {"column", !flags_.column.empty()}},
                 "a flat map");
    if (!flags_.template_fwhm.empty() && !flags_.dust_template) {
      throw ArgumentError("template_fwhm needs dust_template");
    }
    set_size("wlen", flags_.wlen, [](double pixels) { return 2 * std::floor(pixels / 2) + 1; });
    set_size("smr", flags_.smr, [](double pixels) { return std::round(pixels); });
    validate(options_);
    choose_channels();
    if (flags_.dust_template) refuse_stokes_planes();
  }

  Outcome run() {
    const Source* mask = companion(flags_.mask, "the mask");
    const RhtSky sky{&image_.header(), companion(flags_.signal_mask, "the signal mask"),
                     channel_width().first};
    session_.warn_of_oblong_pixels(image_, "but windows and ANGLE take them as square: regrid");
    const auto file = session_.create_output();
    RhtOutputs outputs = lay_out(*file);
    Outcome outcome;
    outcome.summary = {
        {"wlen", options_.wlen}, {"smr", options_.smr}, {"ntheta", rht_angles(options_).size()}};
    outcome.details = {{"theta", rht_angles(options_)},
                       {"angles_need_power", options_.method == RhtMethod::juvela},
                       {"channel_width", sky.channel_width},
                       {"rebinned", bins_.has_value()}};
    if (session_.only_checks()) {
      file->commit();
      return outcome;
    }

    std::optional<filters::Mended> unpadded;
    if (bins_) unpadded.emplace(job_, image_, filters::MissingRule{options_.missing});
    const std::unique_ptr<const Source> own =
        unpadded ? binned(unpadded->source(), *bins_) : nullptr;
    const Source& map = own ? *own : image_;
    Session::Drawing drawing = prepare_drawing(map.shape(), outputs);
    const RhtSummary summary = transform(map, outputs, mask, sky);
    if (unpadded) unpadded->report("the map");
    file->commit();
    session_.draw(std::move(drawing));
    report_filaments(session_, summary, outcome.summary, border_note());
    return outcome;
  }

 private:
  // An angle becomes the nearest size that is allowed.
  void set_size(std::string_view name, const std::string& text, double (*nearest)(double)) {
    constexpr double kBeyondAnySize = 1e9;
    if (text.empty()) return;
    const Parameters table = parameters_of(options_);
    const Parameter& size = *std::ranges::find_if(
        table, [&](const Parameter& each) { return each.info().name == name; });
    if (parse_number<double>(text)) return size.parse(text);
    const double pixels = sky::length_in_pixels(name, text, image_.header(), image_.shape());
    size.set(static_cast<std::int64_t>(nearest(std::clamp(pixels, 0.0, kBeyondAnySize))));
  }

  // On a small map the border that the window cannot reach is a surprise.
  std::string border_note() const {
    const Shape shape = image_.shape();
    const Index border =
        options_.wlen / 2 + (options_.method == RhtMethod::juvela ? 1 : options_.smr);
    const Index inner = (shape.width - 2 * border) * (shape.height - 2 * border);
    if (4 * inner > 3 * shape.width * shape.height) return {};
    return fmt::format(", and skip a border of {} pixels", border);
  }

  void choose_channels() {
    const Index frames = image_.shape().frames;
    const HogChannels chosen = flags_.channels.empty()
                                   ? HogChannels{0, frames - 1}
                                   : parse_channels(flags_.channels, "channels", frames);
    const Index bin = flags_.bin.value_or(1);
    if (chosen.step != 1) throw ArgumentError("channels takes no step here: give bin");
    if (bin > chosen.count()) {
      throw ArgumentError(
          fmt::format("bin is {}, but there are only {} channels", bin, chosen.count()));
    }
    if (bin == 1 && chosen.count() == frames) return;
    bins_ = {chosen.first, bin, chosen.count() / bin};
    if (const Index rest = chosen.count() % bin; rest > 0) {
      session_.warn(
          fmt::format("the last {} of the channels make no whole bin, and are left out", rest));
    }
    sky::rebin_channel_axis(image_, chosen.first, bin, header_);
    *std::ranges::find(axes_, frames) = bins_->count;
  }

  void refuse_stokes_planes() const {
    if (bins_ && bins_->count * bins_->bin == 1) return;
    for (const FrameAxis& axis : image_.description().frame_axes()) {
      if (axis.name != "stokes") continue;
      throw DataError(
          fmt::format("{} has {} Stokes planes, which a dust template would sum as channels: give "
                      "Stokes I alone",
                      flags_.input, axis.length));
    }
  }

  const Source* companion(const std::string& name, std::string_view role) {
    const ImageFile* file = open_rht_mask(session_, name, flags_.input);
    if (!file) return nullptr;
    require_matching_shape(image_, *file, role);
    const auto difference = sky::grid_difference(image_.header(), file->header(), image_.shape());
    const Source* mask = difference ? on_grid(*file, role, *difference) : file;
    if (!bins_ || file->shape().frames == 1) return mask;
    return views_.emplace_back(binned(*mask, *bins_)).get();
  }

  // What the mask does not cover is left out. Dask's tasks would read it as it is.
  const Source* on_grid(const ImageFile& mask, std::string_view role,
                        const std::string& difference) {
    const auto from = sky::usable_sky_grid(mask.header(), {}, {});
    const auto to = sky::usable_sky_grid(image_.header(), {}, {});
    const auto theirs = from ? from->frame() : std::nullopt;
    const auto ours = to ? to->frame() : std::nullopt;
    if (!from || !to || !ours || !theirs || !ours->converts_to(*theirs) || session_.only_checks()) {
      throw DataError(
          fmt::format("{} is not on the map's grid: {}; reproject it, or give it without its WCS",
                      role, difference));
    }
    const Source* kept = made_.keep(
        each_pixel<float>(mask, [](double value) { return std::abs(value) > 0 ? 1 : 0; }));
    const Source* moved =
        made_.resampled(*kept, *from, *to, image_.shape(), Resampling::variance, std::string(role));
    session_.warn(fmt::format("{} was resampled on the map's grid", role));
    return made_.keep(each_pixel<float>(*moved, [](double share) { return share >= 0.5 ? 1 : 0; }));
  }

  // With its unit. Velocities are in km/s, as column densities are reckoned from them.
  std::pair<double, std::string> channel_width() const {
    if (!flags_.dust_template || image_.shape().frames == 1) return {1, {}};
    // The standard's unit is m/s, but many cubes that state none are in km/s.
    constexpr double kWidestInKilometres = 30;
    sky::ChannelAxis axis = sky::channel_axis(image_);
    for (const Axis& stated : image_.description().axes) {
      if (stated.length != image_.shape().frames || !stated.name.starts_with('v') || !stated.step ||
          !stated.unit.empty()) {
        continue;
      }
      axis.unit = std::abs(axis.step) > kWidestInKilometres ? "m/s" : "km/s";
      session_.warn(fmt::format("the velocities have no CUNIT: a channel is taken to be {:g} {}",
                                std::abs(axis.step), axis.unit));
    }
    axis = sky::in_kilometres(axis);
    return {std::abs(axis.step) * static_cast<double>(bins_ ? bins_->bin : 1), axis.unit};
  }

  RhtSummary transform(const Source& map, RhtOutputs outputs, const Source* mask,
                       const RhtSky& sky) {
    constexpr Index kPartsOfMemory = 16;
    if (template_fwhm_ == 0) return rht(map, outputs, options_, session_.execution(), mask, sky);
    std::vector<std::pair<std::unique_ptr<engine::Scratch>, Sink*>> sharp;
    for (Sink** each : {&outputs.template_i, &outputs.template_q, &outputs.template_u}) {
      sharp.emplace_back(std::make_unique<engine::Scratch>(
                             Shape{map.shape().width, map.shape().height}, PixelType::float32,
                             engine::Room::part_of(job_, nullptr, kPartsOfMemory), "the template"),
                         *each);
      *each = sharp.back().first.get();
    }
    RhtSummary summary = rht(map, outputs, options_, session_.execution(), mask, sky);
    for (const auto& [from, to] : sharp) {
      ScaledSink in_unit(*to, template_factor_);
      filters::smooth(job_, *from, filters::Covariance::round(template_fwhm_), in_unit);
    }
    return summary;
  }

  Session::Drawing prepare_drawing(const Shape& shape, RhtOutputs& outputs) const {
    constexpr auto kCentre = io::Thumbnail::Reduce::centre;
    const Index side = session_.preview_side(2);
    return [side, options = options_, bins = bins_, input = session_.lasting_name(flags_.input),
            mask = session_.lasting_name(flags_.mask),
            power = session_.miniature(outputs.backprojection, shape, side, kCentre),
            angle = session_.miniature(outputs.angle, shape, side, kCentre)](Session& now) {
      const ImageFile& image = now.open_part(input, now.usual_part(input));
      const Job job(now.execution());
      filters::Mended mended(job, image, {options.missing, options.fill});
      const MaskedSource map(mended.source(), open_rht_mask(now, mask, input));
      const std::unique_ptr<const Source> own = bins ? binned(map, *bins) : nullptr;
      return draw_filaments(io::Thumbnail::of(job, own ? *own : map, side).view(),
                            power(now).view(), angle(now).view(), options.drht,
                            image.description().rows_run_upward, side);
    };
  }

  void add_parameters(Header& header) {
    io::record(header, "rht", parameters_of(options_));
    header.set("ORIGINAL", !options_.drht, "False for the directional form");
    header.set("NTHETA", std::ssize(rht_angles(options_)), "Angles in a spectrum");
  }

  // Readers of Clark's files look for the table in HDU 1, and readers of Juvela's in HDU 2.
  RhtOutputs lay_out(OutputFile& file) {
    const bool juvela = options_.method == RhtMethod::juvela;
    Header header = header_;
    io::forget_unit(header);
    for (const char* keyword : {"BTYPE", "POLCCONV", "POLZERO", "ANGZERO", "ANGTURN"})
      header.erase(keyword);
    add_parameters(header);
    const auto add_map = [&](const std::string& name, const Header& cards) {
      return &file.add_image(name, axes_, PixelType::float32, cards);
    };

    Header angle_header = header;
    angle_header.set("BUNIT", "rad");
    io::set_angles(angle_header,
                   options_.drht ? AngleConvention{"-y", "+x"} : AngleConvention{"+y", "-x"});
    angle_header.add_comment(options_.drht
                                 ? "ANGLE = atan2(sum R sin theta, sum R cos theta), in [-pi, pi]."
                                 : "ANGLE = atan2(sum R sin 2 theta, sum R cos 2 theta) / 2.");

    RhtOutputs outputs;
    outputs.backprojection = add_map({}, header);
    if (juvela) outputs.angle = add_map("ANGLE", angle_header);
    if (flags_.spectra) outputs.spectra = add_spectra(file);
    if (!juvela) outputs.angle = add_map("ANGLE", angle_header);
    if (flags_.masks) outputs.flags = &file.add_image("MASKS", axes_, PixelType::uint8, header);
    if (flags_.stokes) {
      const Header cards = with_stokes_cards(header);
      outputs.q = add_map("Q", cards);
      outputs.u = add_map("U", cards);
    }
    if (flags_.dust_template) add_template(file, header, outputs);
    return outputs;
  }

  Header with_stokes_cards(Header header) const {
    if (sky::usable_sky_grid(image_.header(), session_.execution().warn,
                             "so Q and U count from +y, and not from north")) {
      header.set("POLCCONV", "IAU", "Sign of U");
      header.set("POLZERO", "north", "Where the angle of Q and U is 0");
    } else {
      header.set("POLZERO", "+y", "Where the angle of Q and U is 0; it turns to -x");
    }
    return header;
  }

  void add_template(OutputFile& file, Header header, RhtOutputs& outputs) {
    constexpr double kWidestSmoothing = 2000;
    const Shape shape = image_.shape();
    sky::drop_channel_axes(header);
    if (const std::string unit = image_.description().unit; !unit.empty()) {
      header.set("BUNIT", std::string(trim(unit + ' ' + channel_width().second)));
    }
    if (!flags_.template_fwhm.empty()) {
      template_fwhm_ =
          sky::length_in_pixels("template_fwhm", flags_.template_fwhm, image_.header(), shape);
      if (!(template_fwhm_ > 0 && template_fwhm_ <= kWidestSmoothing)) {
        throw ArgumentError(fmt::format("template_fwhm is {:.4g} pixels, but must be from 0 to {}",
                                        template_fwhm_, kWidestSmoothing));
      }
      header.set("TEMPFWHM", template_fwhm_, "FWHM of the template's smoothing, in pixels");
      template_factor_ = widen_beam(header, shape, template_fwhm_);
    }
    const Axes axes = {shape.height, shape.width};
    outputs.template_i = &file.add_image("TEMPLATE_I", axes, PixelType::float32, header);
    header = with_stokes_cards(header);
    header.add_comment("The angle is the filaments'. For dust polarisation, negate Q and U.");
    outputs.template_q = &file.add_image("TEMPLATE_Q", axes, PixelType::float32, header);
    outputs.template_u = &file.add_image("TEMPLATE_U", axes, PixelType::float32, header);
  }

  std::function<void(const RhtSpectra&)> add_spectra(OutputFile& file) {
    const Shape shape = image_.shape();
    const bool wide = std::max(shape.width, shape.height) - 1 > std::numeric_limits<short>::max();
    const PixelType coordinate = wide ? PixelType::int32 : PixelType::int16;
    std::vector<Column> columns = {
        {"hi", coordinate, 1, {}},
        {"hj", coordinate, 1, {}},
        {"hthets", PixelType::float32, std::ssize(rht_angles(options_)), {}}};
    const bool cube = shape.frames > 1;
    if (cube) columns.push_back({"channel", PixelType::int32, 1, {}});
    Header header;
    add_parameters(header);
    TableSink* table = &file.add_table("SPECTRA", columns, header);

    return [table, cube](const RhtSpectra& spectra) {
      const Index rows = spectra.power.height;
      std::vector<ConstAnyView> values = {View<const std::int32_t>{spectra.x.data(), 1, rows},
                                          View<const std::int32_t>{spectra.y.data(), 1, rows},
                                          spectra.power};
      if (cube) values.emplace_back(View<const Index>{&spectra.frame, 1, rows, 0});
      table->append(values);
    };
  }

  Session& session_;
  RhtFlags flags_;
  RhtOptions options_;
  const ImageFile& image_;
  Job job_;
  Axes axes_;  // Of the results, as is the header.
  Header header_;
  std::optional<ChannelBins> bins_;
  double template_fwhm_ = 0;
  double template_factor_ = 1;
  std::vector<std::unique_ptr<Source>> views_;
  MadeMaps made_{session_.execution()};
};

}  // namespace

Outcome transform_flat_map(Session& session, RhtFlags flags, const ImageFile& image) {
  return FlatRht(session, std::move(flags), image).run();
}

}  // namespace etendue::jobs
