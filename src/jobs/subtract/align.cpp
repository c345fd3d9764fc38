#include "etendue/align.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/adapters/derived_source.hpp"
#include "core/adapters/masked_source.hpp"
#include "core/adapters/scaled_source.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "filters/exposure/tiles.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/robust.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/provenance.hpp"
#include "io/raster.hpp"
#include "jobs/own_mask.hpp"
#include "jobs/subtract/alignment.hpp"
#include "sky/grid.hpp"
#include "sky/keywords.hpp"
#include "sky/units.hpp"

namespace etendue::jobs {
namespace {

// The median of the usable values in some rows; 1 if there are none.
double typical_variance(const Source& variance) {
  constexpr Index kRows = 16;
  const Shape shape = variance.shape();
  std::vector<double> values(kRows * shape.width);
  for (Index i = 0; i < kRows; ++i) {
    variance.read(0, (2 * i + 1) * shape.height / (2 * kRows),
                  View<double>{&values[i * shape.width], shape.width, 1});
  }
  std::erase_if(values, [](double value) { return !filters::is_good_variance(value); });
  return values.empty() ? 1 : filters::median(std::move(values));
}

// Resamples the reference's maps. A surface brightness keeps its values, and all else its sums.
struct Regridder {
  Device operator()(const Source& map, Sink& result, Resampling kind) const {
    const double area = alignment.scale * alignment.scale;
    ScaledSink over_area(result, 1 / (kind == Resampling::flux ? area : area * area));
    gpu::Context* context = filters::choose_for_resampling(job, map, shape);
    filters::resample_exposure(job, context, {map}, {.noise = 1, .gain = 1, .saturation = INFINITY},
                               alignment.to_reference, shape, per_area ? over_area : result, kind,
                               0, per_area);
    return gpu::device_of(context);
  }

  const Job& job;
  const Alignment& alignment;
  Shape shape;
  bool per_area;
};

class AlignCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("SCI", science_, "The image whose grid is wanted");
    arguments.input("REF", reference_, "The image to resample");
    arguments.option("--variance", "FILE", variance_,
                     "That of REF (default: its part VARIANCE, or else from its sky and gain)");
    arguments.flag("--no-variance", no_variance_, "Leave out VARIANCE");
    arguments.option("--points", "FILE", points_,
                     "Places in SCI, for --json to give in the pixels of REF");
    arguments.parameters(parameters_of(rule_));
    arguments.writes_output("REF on the grid of SCI (default: REF's name with _align.fits)");
    arguments.draws_preview("SCI in orange and the aligned REF in blue: matched stars are white");
    arguments.reads_images();
    arguments.reads_masks();
    arguments.option("--reference-hdu", "N|NAME", reference_hdu_,
                     "The HDU of REF (default: --hdu)");
    arguments.option("--variance-hdu", "N|NAME", variance_hdu_,
                     "The HDU of --variance (default: that of REF)");
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    if (no_variance_ && !variance_.empty()) {
      throw ArgumentError("give --variance or --no-variance, not both");
    }
    session.take_inputs_as_exposures();
    const ImageFile& reference = session.open(reference_, reference_hdu_);  // It names the output.
    const ImageFile& science = session.open(science_);
    const ImageFile* variance_file = open_variance(session, reference);
    const Source* variance = session.as_variance(variance_file);
    const std::unique_ptr<Source> usable = usable_pixels_of(session, reference);
    const MaskedSource unflagged(reference, usable.get());
    std::vector<Point> points = open_positions(session, points_, science.header());
    const auto file = session.create_output();

    const Execution& execution = session.execution();
    const Job job(execution);
    const filters::MendedPair pair(job, {science}, {unflagged.plainest()}, rule_.missing);
    const Alignment alignment =
        find_alignment(pair.science().image, pair.reference().image, execution,
                       sky::map_between(science.header(), reference.header(), execution.warn));
    const Header header = header_for(science, reference, alignment);
    const Axes axes = io::result_axes(science);
    Sink* image = &file->add_image({}, axes, PixelType::float32, header);
    const Index side = session.preview_side(2);
    const Session::Miniature miniature = session.miniature(image, science.shape(), side);
    const ExposureModel sky = filters::measure_sky(job, pair.reference(), "reference");
    filters::Mended filled(job, unflagged.plainest(),
                           filters::filling_sky(rule_.missing, rule_.fill, sky.noise));
    const Source& pixels = filled.source_for_cutouts();
    const Regridder regrid{job, alignment, science.shape(),
                           sky::is_surface_brightness(reference.description().unit)};
    const Device device = regrid(pixels, *image, Resampling::flux);
    if (!no_variance_) {
      const double ratio = io::sum_ratio_of((variance_file ? *variance_file : reference).header());
      add_variance(session, reference, {pixels, nullptr, variance, &sky}, regrid,
                   {*file, axes, header, ratio});
    }
    pair.report_science();
    pair.report_reference();
    file->commit();
    session.draw(std::bind_front(draw, session.lasting_name(science_), miniature, side));

    Json summary = {{"output", session.output_path()},
                    {"alignment", report_alignment(session, alignment)},
                    {"device", device.to_string()},
                    {"seconds", session.seconds()}};
    if (!points.empty()) {
      alignment.to_reference(points);
      for (const auto [x, y] : points) summary["points"].push_back({x, y});
    }
    session.note_at_end(fmt::format("wrote {} ({}, {:.2f} s)", session.output_path(),
                                    device.to_string(), session.seconds()));
    return {.summary = summary, .details = {{"luminance", science.description().from_colour}}};
  }

 private:
  struct Target {
    OutputFile& file;
    const Axes& axes;
    Header header;
    double sum_ratio;
  };

  // Null if its file flags none. The result has no such flags, so it must not have the pixels.
  std::unique_ptr<Source> usable_pixels_of(Session& session, const ImageFile& reference) const {
    const auto warn = [&](const std::string& text) {
      session.warn(fmt::format("{}: {}", reference_, text));
    };
    const std::string part = own_mask_part(session, reference_, reference, false, warn);
    if (part.empty()) return nullptr;
    const ImageFile& flags = session.open_part(reference_, part);
    if (flags.shape() != reference.shape())
      throw DataError("the mask must have the shape of the reference");
    return each_pixel<std::uint8_t>(flags, [](double value) { return value == 0; });
  }

  const ImageFile* open_variance(Session& session, const ImageFile& reference) const {
    if (no_variance_) return nullptr;
    const std::string part =
        reference_hdu_.empty() ? session.usual_part(reference_) : reference_hdu_;
    if (variance_.empty() && variance_hdu_.empty()) {
      const ImageFile* own = part.empty() && reference.chips().empty()
                                 ? session.find_part(reference_, "VARIANCE")
                                 : nullptr;
      return own && own->shape() == reference.shape() ? own : nullptr;
    }
    std::string name = variance_;
    session.default_to_own_files(variance_hdu_, {{reference_, name}});
    if (name.empty()) return nullptr;
    const ImageFile* variance = session.open_companion(name, variance_hdu_, part);
    if (variance == &reference) {
      throw ArgumentError(
          fmt::format("{} is the image's own file: choose another HDU with --variance-hdu", name));
    }
    if (variance->shape() != reference.shape()) {
      throw DataError("the variance must have the shape of the reference");
    }
    return variance;
  }

  // The science image's WCS, and all else that the reference says of itself.
  Header header_for(const ImageFile& science, const ImageFile& reference,
                    const Alignment& alignment) {
    Header header = sky::with_wcs_of(io::result_header(science), reference.header());
    Description description = describe(header, {});
    const double area = alignment.scale * alignment.scale;
    auto& changed =
        sky::is_surface_brightness(description.unit) ? description.gain : description.saturation;
    if (changed) *changed *= area;
    for (const char* keyword : {"PIXAR_SR", "PIXAR_A2"}) {
      if (const auto own = header.number(keyword)) header.set(keyword, *own * area);
    }
    store(description, header);
    io::record(header, "align", parameters_of(rule_));
    record_alignment(alignment, header);
    return header;
  }

  static void add_variance(Session& session, const ImageFile& reference, const Exposure& measured,
                           const Regridder& regrid, Target target) {
    const Source* given = measured.variance;
    const Exposure exposure{measured.image};
    ExposureModel model = *measured.measured;
    if (!given) {
      SubtractOptions cards;
      io::read_exposure_cards({}, reference.header(), cards);
      model.gain = cards.reference_gain.value_or(INFINITY);
      model.least_noise = model.noise;
      if (!cards.reference_gain) {
        session.warn("the reference states no gain, so VARIANCE is its sky's, without its stars'");
      }
    }
    const double unit = given ? typical_variance(*given) : model.noise * model.noise;
    const bool plain = float_holds_variance(unit);
    if (const auto name = target.header.text("BUNIT"); name && !name->empty()) {
      target.header.set("BUNIT", fmt::format("({})**2", *name));
    }
    io::set_sum_ratio(target.header, target.sum_ratio);
    Sink& sink = target.file.add_image(
        "VARIANCE", target.axes, plain ? PixelType::float32 : PixelType::float64, target.header);
    const auto resample_into = [&](const Source& from, Sink& to) {
      regrid(from, to, Resampling::variance);
    };
    ScaledSink in_units(sink, unit * target.sum_ratio);
    if (!given) return resample_into(filters::RelativeVarianceSource(exposure, model), in_units);
    if (plain && target.sum_ratio == 1) return resample_into(*given, sink);
    resample_into(ScaledSource(*given, 1 / unit), in_units);
  }

  static io::Picture draw(const std::string& name, const Session::Miniature& miniature, Index side,
                          Session& session) {
    const ImageFile& science = session.open_part(name, session.usual_part(name));
    io::Picture picture =
        io::grey_picture(io::Thumbnail::of(Job(session.execution()), science, side).view());
    const Image<float> aligned = miniature(session);
    const io::Picture theirs = io::grey_picture(aligned.view());
    for (Index i = 0; i < picture.size(); ++i) {
      const float one = picture.data()[i].green;
      const float other = std::isfinite(aligned.data()[i]) ? theirs.data()[i].green : 0;
      picture.data()[i] = {one, (one + other) / 2, other};
    }
    return io::displayed(picture, io::zoom_for(picture.width(), picture.height(), side),
                         science.description().rows_run_upward);
  }

  std::string science_;
  std::string reference_;
  std::string reference_hdu_;
  std::string variance_;
  std::string variance_hdu_;
  std::string points_;
  bool no_variance_ = false;
  filters::MissingRule rule_{.fill = kDefaultFill};
};

const Registration<AlignCommand> kAlign(
    "align", "Resample an exposure onto the pixel grid of another, by their stars",
    "etendue align sci.fits ref.fits -o aligned.fits --preview aligned.png");

}  // namespace
}  // namespace etendue::jobs
