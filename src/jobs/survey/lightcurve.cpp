#include <fmt/ranges.h>

#include <numeric>

#include "core/text.hpp"
#include "detect/options.hpp"
#include "filters/resampling/warp.hpp"
#include "io/formats.hpp"
#include "io/observation/filter_names.hpp"
#include "io/provenance.hpp"
#include "jobs/survey/curve_run.hpp"
#include "jobs/survey/references.hpp"
#include "jobs/survey/templates.hpp"
#include "subtract/options.hpp"

namespace etendue::jobs {
namespace {

struct CurveOptions {
  std::optional<double> zero_point;
  int cutout_radius = 20;
  DetectOptions detect;
  SubtractOptions subtract;
};

Parameters parameters_of(CurveOptions& options) {
  Parameters table = {
      {options.zero_point,
       {"zero_point", 0, "", "Magnitude of one count of the reference, if known", -100, 100}},
      {options.cutout_radius, {"cutout_radius", 0, "", "Pixels that a cut-out reaches", 1, 500}}};
  const auto take = [&](const Parameters& from, std::initializer_list<std::string_view> names) {
    std::ranges::copy_if(from, std::back_inserter(table), [&](const Parameter& parameter) {
      return std::ranges::count(names, parameter.info().name) > 0;
    });
  };
  take(etendue::parameters_of(options.detect), {"threshold"});
  take(etendue::parameters_of(options.subtract),
       {"basis", "kernel_radius", "kernel_order", "scale_order", "background_order", "convolve"});
  return table;
}

class LightCurveCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.inputs("IN", flags_.inputs, "Exposures of one field: files, folders or patterns");
    arguments.option("--reference", "FILE", reference_,
                     "The template (default: a coadd of the best frames of each filter)");
    arguments.option("--positions", "FILE", positions_,
                     "Places to measure: ra and dec, or the reference's x and y (default: those "
                     "that vary)");
    arguments.option("--calibration", "FILE", calibration_, "Stars: such places, and a column mag");
    arguments.option("--mag-column", "NAME", mag_column_,
                     "Its magnitudes (default: the filter's column, or mag)");
    arguments.further_outputs("--cutouts", cutout_paths_,
                              "Save science, reference and difference about each place");
    arguments.option("--grid", "FILE", flags_.grid,
                     "Without --reference: the image whose pixels and flux scale to take");
    arguments.option("--reference-hdu", "N|NAME", reference_hdu_,
                     "The HDU of the reference (default: --hdu)");
    arguments.parameters(parameters_of(options_));
    arguments.writes_output("The table (default: IN's name with _lightcurve.csv)");
    arguments.draws_preview("The light curves that change most, with errors and limits");
    flags_.declare(arguments);
  }

  Outcome run(Session& session) override {
    constexpr double kSecondsPerPixel = 1e-7;
    check_flags();
    FrameList list(session, flags_, kSecondsPerPixel, session.path_of(reference_));
    Frame* given = reference_.empty() ? nullptr : &list.single(reference_, reference_hdu_);
    Frame* grid = flags_.grid.empty() ? given : &list.single(flags_.grid, {});
    std::optional<StarList> positions;
    std::optional<StarList> standards;
    std::vector<const StarList*> lists;
    if (!positions_.empty()) lists.push_back(&positions.emplace(session, positions_));
    if (!calibration_.empty()) lists.push_back(&standards.emplace(session, calibration_));
    const auto file = create_table(session);
    const auto cutout_file =
        cutout_paths_.empty() ? nullptr : session.create(cutout_paths_.front());

    for (Frame& frame : list.frames()) {
      if (!frame.date.warning.empty() && &frame != given)
        frame.warnings.push_back(frame.date.warning);
    }
    list.expect(static_cast<double>(list.usable().size()) *
                ((positions ? 1 : 2) * kCostOfNight +
                 (given ? 0 : kCostOfMeasuring + kCostOfStacking / 2)));
    if (!given) measure_frames(list, list.usable());
    if (!grid) grid = &grid_for_lists(session, list, lists);
    std::vector<Point> places =
        positions ? places_on(*grid, *positions, session) : std::vector<Point>();
    std::vector<Reference> references =
        given ? std::vector{open_reference(session, list, *given)} : build_references(list, *grid);
    if (standards && correct_wcs(session, references, *grid, *standards) && positions)
      places = positions->pixels_in(grid->header);
    settle_zero_points(session, list, references, standards, *grid);

    std::vector<Frame*> frames = list.usable();
    std::erase(frames, given);
    if (frames.empty()) throw DataError("there is no frame but the reference itself");
    CurveRun run(session, list, references, options_.subtract, options_.detect);
    if (!positions) places = run.search(frames);
    std::optional<CutoutStore> cutouts;
    if (cutout_file && !places.empty()) {
      cutouts.emplace(Job(list.execution()), std::ssize(list.frames()), std::ssize(places),
                      options_.cutout_radius);
    }
    light_curves::Curves curves = run.measure(frames, places, cutouts ? &*cutouts : nullptr);
    if (given) flag_against(*given, session, list, curves);
    std::vector<Index> listed(places.size());
    std::iota(listed.begin(), listed.end(), 0);
    if (!positions) {
      listed = light_curves::varying_places(
          curves, options_.detect.threshold, run.sightings_needed(),
          given ? light_curves::Baseline::zero : light_curves::Baseline::median);
    }

    CurveTable table = table_of(list, places, curves, listed);
    const Header cards = cards_for(references, *grid, given != nullptr);
    write_curves(session, *file, table, grid->header, cards);
    file->commit();
    if (cutout_file && !listed.empty()) {
      cutouts->write(*cutout_file, listed, cards);
      cutout_file->commit();
    }
    if (listed.empty()) {
      session.warn(fmt::format("nothing varies, so the table is empty{}",
                               cutout_file ? " and there are no cut-outs" : ""));
    }
    Json summary = report(session, list, references, *grid, table, run);
    constexpr Index kMostDrawn = 5;
    session.draw([table = std::move(table)](Session&) { return draw_curves(table, kMostDrawn); });
    return {std::move(summary)};
  }

 private:
  void check_flags() const {
    validate(options_.subtract);
    const auto refuse = [](bool wrong, const char* message) {
      if (wrong) throw ArgumentError(message);
    };
    refuse(!reference_.empty() && !flags_.grid.empty(), "give --reference or --grid, not both");
    refuse(!calibration_.empty() && options_.zero_point,
           "give --calibration or --zero-point, not both");
    refuse(calibration_.empty() && !mag_column_.empty(), "--mag-column is one of --calibration");
    refuse(reference_.empty() && !reference_hdu_.empty(), "--reference-hdu is one of --reference");
    refuse(reference_.empty() && flags_.grid.empty() && options_.zero_point,
           "--zero-point is that of --reference or --grid: give one of them");
    refuse(cutout_paths_.size() > 1, "--cutouts takes one file");
    for (const std::string& path : cutout_paths_) {
      refuse(!HeldFiles::is_output(path) && !io::has_fits_extension(path) &&
                 !io::has_hdf5_extension(path),
             "the file for --cutouts must end in .fits or .h5");
    }
  }

  std::unique_ptr<OutputFile> create_table(Session& session) const {
    const std::string path = session.output_path(".csv");
    if (!session.stays_in_memory(path) && !lower_case(path).ends_with(".csv") &&
        !io::has_fits_extension(path) && !io::has_hdf5_extension(path)) {
      throw ArgumentError(fmt::format("the table {} must end in .csv, .fits or .h5", path));
    }
    if (!cutout_paths_.empty() && fs::weakly_canonical(fs::absolute(path)) ==
                                      fs::weakly_canonical(fs::absolute(cutout_paths_.front()))) {
      throw ArgumentError(fmt::format("{} is the name of two outputs", path));
    }
    return session.create_output(".csv");
  }

  static std::vector<Point> places_on(const Frame& grid, const StarList& list, Session& session) {
    std::vector<Point> places = list.pixels_in(grid.header);
    const auto off = std::ranges::count_if(
        places, [&](Point place) { return !filters::is_inside(place, grid.shape); });
    if (off == std::ssize(places)) {
      throw DataError(fmt::format("no position of {} lies on {}", list.name(), grid.name));
    }
    if (off > 0) {
      session.warn(fmt::format("{} of the {} positions are off {}, and have no flux", off,
                               places.size(), grid.name));
    }
    return places;
  }

  void settle_zero_points(Session& session, const FrameList& list, std::span<Reference> references,
                          const std::optional<StarList>& standards, const Frame& grid) const {
    // Frames of one filter are calibrated in it, whatever the template calls its own.
    if (const auto filters = list.filters(); filters.size() == 1)
      references.front().filter = filters.front();
    if (standards) return calibrate(session, references, *standards, mag_column_, list.execution());
    if (options_.zero_point && references.size() > 1) {
      throw ArgumentError(
          "one --zero-point cannot serve several filters: choose one with --filter");
    }
    for (Reference& reference : references)
      reference.zero_point.value = options_.zero_point.value_or(light_curves::kFluxZeroPoint);
    if (options_.zero_point) return;
    session.note_at_end(fmt::format(
        "without --calibration, fluxes are in the counts of {} and magnitudes are instrumental",
        grid.name));
  }

  // Colours make false sources of constant stars. Observatories spell one filter in many ways, so
  // frames are flagged only if others have the reference's very name for it.
  static void flag_against(const Frame& reference, Session& session, const FrameList& list,
                           light_curves::Curves& curves) {
    std::vector<std::string> others = list.filters();
    const bool known = !reference.filter.empty() && std::erase(others, reference.filter) > 0;
    std::erase(others, "");
    if (others.size() > (reference.filter.empty() ? 1 : 0)) {
      session.warn(fmt::format(
          "frames have the filter '{}', and the reference '{}': if those differ, fluxes on stars "
          "and galaxies are wrong; --filter chooses frames",
          fmt::join(others, "' or '"), reference.filter));
    }
    for (const Frame& frame : list.frames()) {
      const bool other =
          (known || others.size() > 1) && std::ranges::count(others, frame.filter) > 0;
      for (light_curves::CurvePoint& point : curves[list.number_of(frame)]) {
        point.flags |= other ? light_curves::kOtherFilter : 0;
        if (&frame == &reference) point.flags = light_curves::kIsReference;
      }
    }
  }

  static CurveTable table_of(const FrameList& list, std::span<const Point> places,
                             const light_curves::Curves& curves, std::span<const Index> listed) {
    CurveTable table;
    for (const Index place : listed) table.places.push_back(places[place]);
    for (const Frame& frame : list.frames()) {
      table.epochs.push_back({frame.name, io::filter_of(frame.header), frame.date.mjd});
      auto& points = table.curves.emplace_back();
      for (const Index place : listed) points.push_back(curves[list.number_of(frame)][place]);
    }
    return table;
  }

  Header cards_for(std::span<const Reference> references, const Frame& grid, bool given) {
    Header cards;
    io::record(cards, "lightcurve", parameters_of(options_));
    cards.set("TEMPLATE", given ? references.front().name : "a coadd of the best frames",
              "Fluxes are relative to it");
    cards.set("GRID", grid.name, "x and y are its pixels");
    cards.set("FLUXZP", light_curves::kFluxZeroPoint, "Magnitude of a flux of 1");
    cards.set("CALIBRAT", !calibration_.empty() || options_.zero_point.has_value(),
              "If not, magnitudes are instrumental");
    return cards;
  }

  static Json report(Session& session, const FrameList& list, std::span<const Reference> references,
                     const Frame& grid, const CurveTable& table, const CurveRun& run) {
    Json used = Json::array();
    for (const Reference& reference : references) {
      Json& entry = used.emplace_back(Json{{"name", reference.name},
                                           {"filter", reference.filter},
                                           {"fwhm", reference.field.model.fwhm},
                                           {"zero_point", reference.zero_point.value},
                                           {"zero_point_err", reference.zero_point.error},
                                           {"stars", reference.zero_point.count}});
      if (reference.members.empty()) continue;
      for (const auto& [number, member] : reference.members)
        entry["frames"].push_back(list.frames()[number].name);
      session.warn(fmt::format(
          "fluxes{} are relative to {} of the series, and lack whatever light that has: for whole "
          "fluxes give a --reference without the source",
          references.size() > 1 ? " in " + reference.filter : "", reference.name));
    }
    const Json failed = list.report("has no fluxes");
    const std::string device = list.execution().device.to_string();
    session.note_at_end(fmt::format(
        "wrote {}: {} in {}, in the pixels of {} ({}, {:.2f} s)", session.output_path(".csv"),
        count_of(std::ssize(table.places), "position"), count_of(std::ssize(table.epochs), "frame"),
        grid.name, device, session.seconds()));
    return {{"output", session.output_path(".csv")},
            {"positions", table.places.size()},
            {"grid", grid.name},
            {"references", used},
            {"frames", run.summary()},
            {"failed", failed},
            {"device", device},
            {"seconds", session.seconds()}};
  }

  FrameFlags flags_;
  CurveOptions options_;
  std::string reference_;
  std::string reference_hdu_;
  std::string positions_;
  std::string calibration_;
  std::string mag_column_;
  std::vector<std::string> cutout_paths_;
};

const Registration<LightCurveCommand> kLightCurve(
    "lightcurve", "Subtract a template from each exposure, and follow fluxes through them",
    "etendue lightcurve nights/ --reference template.fits --positions sn.txt --calibration "
    "stars.csv -o curve.csv --preview curve.png");

}  // namespace
}  // namespace etendue::jobs
