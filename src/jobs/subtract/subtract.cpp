#include "etendue/subtract.hpp"

#include <fmt/ranges.h>

#include <list>
#include <optional>

#include "core/adapters/tee_sink.hpp"
#include "detect/options.hpp"
#include "detect/score.hpp"
#include "engine/scratch.hpp"
#include "filters/exposure/mended_pair.hpp"
#include "io/observation/exposure_cards.hpp"
#include "jobs/command.hpp"
#include "jobs/mosaic/joined_chips.hpp"
#include "jobs/mosaic/mosaic.hpp"
#include "jobs/mosaic/patchwork.hpp"
#include "jobs/subtract/alignment.hpp"
#include "jobs/subtract/catalog.hpp"
#include "jobs/subtract/detector.hpp"
#include "jobs/subtract/difference_file.hpp"
#include "jobs/subtract/exposure_files.hpp"
#include "jobs/subtract/figures.hpp"
#include "jobs/subtract/fitted_pair.hpp"
#include "jobs/subtract/preview.hpp"
#include "sky/grid.hpp"
#include "subtract/copies.hpp"
#include "subtract/options.hpp"

namespace etendue::jobs {
namespace {

class SubtractCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("SCI", science_.image_path, "The science image");
    arguments.input("REF", reference_.image_path,
                    "The reference: on the same pixel grid, or see --align");
    arguments.flag("--align", align_,
                   "First bring REF onto SCI's grid, by their stars and any WCS");
    arguments.further_outputs(
        "--catalog", catalog_paths_,
        "List transients and moving objects in a .csv, .fits, .h5 or DS9 .reg file");
    arguments.flag("--no-score", no_score_,
                   "Leave out the signal-to-noise image SCORE, to save time");
    arguments.flag("--matched", matched_, "Also write MATCHED, the reference as it was subtracted");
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
    arguments.option("--reference-hdu", "N|NAME", reference_hdu_,
                     "The HDU of REF (default: --hdu)");
    arguments.reads_masks();
    arguments.option("--variance-hdu", "N|NAME", variance_hdu_,
                     "The HDU of a variance (default: that of its image)");
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    validate(options_);
    const std::string& science = science_.image_path;
    const std::string& reference = reference_.image_path;
    session.take_inputs_as_exposures();
    std::vector<ChipPair> chips = pair_chips(session, science, reference, reference_hdu_);
    session.default_to_own_files(session.flags().mask_hdu, {{science, science_.mask_path},
                                                            {reference, reference_.mask_path}});
    session.default_to_own_files(
        variance_hdu_, {{science, science_.variance_path}, {reference, reference_.variance_path}});
    const auto subtract_pair = [&](ChipPair& chip) {
      return SubtractCommand(*this).run_pair(session, chip);  // Each has its own headers.
    };
    if (chips.size() == 1) return subtract_pair(chips.front());
    return subtract_mosaic(session, science, reference, chips, catalog_paths_, subtract_pair);
  }

 private:
  // What is the same for each reference that a science image is matched with.
  struct Science {
    const Job& job;
    subtraction::ExposureCopies& copies;
    Exposure exposure;
    std::vector<Point> stamps;
    std::vector<Point> forced;
  };

  // `origin` is where the pixel (0, 0) of the reference's header lies in `opened`.
  FittedPair match(Session& session, const Science& science, const Exposure& opened,
                   Point origin = {}) {
    const Execution& execution = session.execution();
    const Header& ours = science_.image->header();
    const Header& theirs = reference_.image->header();
    const Exposure given = science.copies.of(opened);
    read_detector_cards(science.job, {science.exposure, ours}, {given, theirs}, options_);
    const auto fit = [&](const Exposure& own, const Exposure& reference, const Execution& how) {
      return fit_kernel(own, reference, options_, how, science.stamps, science.forced);
    };
    if (!align_) return fit_in_place(science.exposure, given, options_, execution, fit);
    const PixelMap by_wcs = sky::map_between(ours, theirs, execution.warn);
    const PixelMap moved = [by_wcs, origin](std::span<Point> places) {
      by_wcs(places);
      for (Point& place : places) place = {place.x + origin.x, place.y + origin.y};
    };
    const auto aligned = std::make_shared<AlignedReference>(science.exposure, given, options_,
                                                            execution, by_wcs ? moved : by_wcs);
    alignment_ = aligned->alignment();
    return {aligned->science(), aligned->exposure(),
            fit(aligned->science(), aligned->exposure(), execution), aligned};
  }

  static void warn_of_failure(Session& session, const std::string& chip, const DataError& error) {
    session.warn(
        fmt::format("the part on the reference's chip {} is masked: {}", chip, error.what()));
  }

  // A chip of the reference that fails gives its place to the next.
  FittedPair match_first(Session& session, const Science& science, ChipPair& chip) {
    const SubtractOptions given = options_;
    while (true) {
      try {
        return match(session, science, reference_.open(session, chip.reference, variance_hdu_));
      } catch (const DataError& error) {
        if (!align_ || chip.further.empty()) throw;
        warn_of_failure(session, chip.reference, error);
      }
      options_ = given;
      chip.reference = chip.further.front();
      chip.further.erase(chip.further.begin());
    }
  }

  // `difference` gives back what is written to that map, if a score or a catalogue needs it.
  Found apply(const Execution& execution, const Science& science, const FittedPair& match,
              const DifferenceMaps& maps, const std::function<const Source&()>& difference) const {
    const auto& [own, reference, fit, aligned, mended] = match;
    Found found{subtract(own, reference, fit, maps.outputs, execution), {}, fit.flux_scale()};
    if (!catalog_paths_.empty()) {
      Detections listed = detect(own, reference, fit, difference(), maps.score, detect_options_,
                                 execution, science.forced);
      found.candidates = std::move(listed.candidates);
      found.flux_scale = listed.flux_scale;
    } else if (maps.score) {
      const filters::MendedPair pair(science.job, own, reference, fit);
      detection::write_score(science.job, {pair.science(), pair.reference(), fit}, fit,
                             difference(), *maps.score);
    }
    return found;
  }

  // Each further chip has a fit of its own, and chips that abut have one more for their seams.
  // `unread` is this command before it saw a header.
  Found apply_in_patches(Session& session, const Science& science, const FittedPair& first,
                         const DifferenceMaps& maps, const ChipPair& chip,
                         const SubtractCommand& unread) const {
    Patchwork patchwork(science.job, science.exposure.image.shape(), maps,
                        first.fit.variance_type(), 2 + std::ssize(chip.further));
    const auto add = [&](const FittedPair& match) {
      Patchwork::Patch& patch = patchwork.add();
      Found found = apply(session.execution(), science, match, patch.maps,
                          [&]() -> const Source& { return *patch.difference; });
      patch.candidates = std::move(found.candidates);
      return found;
    };
    std::list<MatchedChip> matched;
    const auto add_chip = [&](const std::string& name, const FittedPair& match) {
      ExposureFiles files = reference_;
      const Exposure opened = files.open(session, name, variance_hdu_);
      matched.push_back(
          {name, opened, files.image->header(), match.fit.flux_scale(),
           match.fit.reference.saturation / std::pow(match.aligned->alignment().scale, 2),
           match.fit.reference.fwhm});
      return add(match);
    };
    Found found = add_chip(chip.reference, first);
    for (const std::string& name : chip.further) {
      SubtractCommand other(unread);
      std::optional<FittedPair> match;
      try {
        match.emplace(
            other.match(session, science, other.reference_.open(session, name, variance_hdu_)));
      } catch (const DataError& error) {
        warn_of_failure(session, name, error);
        continue;
      }
      add_chip(name, *match);
      session.note(
          fmt::format("the reference's chip {} is taken for the part that it covers", name));
    }
    while (!matched.empty()) {
      const JoinedChips joined(science.job, matched, options_.missing);
      if (const auto match = SubtractCommand(unread).match_seams(session, science, joined))
        add(*match);
    }
    found.summary.masked = patchwork.write();
    found.candidates =
        patchwork.candidates(std::max(first.fit.science.fwhm, first.fit.reference.fwhm));
    return found;
  }

  std::optional<FittedPair> match_seams(Session& session, const Science& science,
                                        const JoinedChips& joined) {
    const std::vector<std::string> names = joined.names();
    if (names.size() < 2) return std::nullopt;
    reference_.open(session, names.front(), variance_hdu_);
    options_.reference_saturation = joined.saturation();
    try {
      return match(session, science, joined.exposure(), joined.origin());
    } catch (const DataError& error) {
      session.warn(fmt::format("the seam between the reference's chips {} is masked: {}",
                               fmt::join(names, " and "), error.what()));
      return std::nullopt;
    }
  }

  Outcome run_pair(Session& session, ChipPair& chip) {
    if (!positions_.empty() && catalog_paths_.empty())
      throw ArgumentError("--positions are measured into the catalogue: give --catalog too");
    const Exposure opened_science = science_.open(session, chip.science, variance_hdu_);
    reference_.open(session, chip.reference, variance_hdu_);  // Inputs come before outputs.
    const Header& header = science_.image->header();
    std::vector<Point> stamps = open_positions(session, stamps_, header);
    std::vector<Point> forced = open_positions(session, positions_, header);
    const auto file = session.create_output();
    const auto catalogs = start_catalogs(session);

    const Shape shape = opened_science.image.shape();
    const Job job(session.execution());
    subtraction::ExposureCopies copies(job, opened_science.image);
    const Science science{job, copies, copies.of(opened_science), std::move(stamps),
                          std::move(forced)};
    const SubtractCommand unread(*this);
    auto preparing = prepare_maps(session, job, shape);
    const FittedPair first = match_first(session, science, chip);
    const KernelFit& fit = first.fit;
    preparing.reset();

    const SubtractionFigures figures{*science_.image, fit, alignment_, catalog_paths_};
    const auto results = [&](Header cards) {
      return figures.record(options_, detect_options_, std::move(cards));
    };
    DifferenceMaps maps =
        lay_out_difference(*file, *science_.image, fit, {!no_score_, matched_}, results);
    Session::Written difference = session.written_to(*maps.outputs.difference);
    const Index side = session.preview_side(3);
    const Session::Miniature miniature = session.miniature(maps.outputs.difference, shape, side);
    Sink& written = *maps.outputs.difference;
    std::optional<TeeSink> both;  // On the CPU, the file is written while other rows are worked on.
    if (!difference && (maps.score || !catalog_paths_.empty())) {
      const auto kept = std::make_shared<engine::Scratch>(
          shape, PixelType::float32, engine::Room::part_of(job, copies.context(), 6),
          "the difference");
      maps.outputs.difference = kept.get();
      if (!copies.context()) maps.outputs.difference = &both.emplace(written, *kept);
      difference = [kept](Session& /*now*/) -> const Source& { return *kept; };
    }
    Found found = align_ && !chip.further.empty()
                      ? apply_in_patches(session, science, first, maps, chip, unread)
                      : apply(session.execution(), science, first, maps,
                              [&]() -> const Source& { return difference(session); });
    if (maps.outputs.difference != &written && !both)
      subtraction::copy_image(job, difference(session), written);

    for (const auto& catalog : catalogs) {
      Header cards = results({});
      cards.set("FLUXRAT", found.flux_scale, "Units of flux for one of the reference");
      write_catalog(session, *catalog, found.candidates, header, std::move(cards));
      catalog->commit();
    }
    file->commit();
    Outcome outcome = figures.report(session, found);
    session.draw([aligned = first.aligned, miniature, difference, side,
                  candidates = std::move(found.candidates),
                  fwhm = std::max(fit.science.fwhm, fit.reference.fwhm),
                  ours = std::pair{session.lasting_name(science_.image_path), science_.hdu},
                  theirs = std::pair{session.lasting_name(reference_.image_path), reference_.hdu}](
                     Session& now) {
      const Source& matched =
          aligned ? aligned->exposure().image : now.open_part(theirs.first, theirs.second);
      return draw_subtraction(Job(now.execution()),
                              {now.open_part(ours.first, ours.second), matched, miniature(now),
                               side, difference ? &difference(now) : nullptr, candidates, fwhm});
    });
    return outcome;
  }

  // The fit leaves some of many threads idle, so one makes ready the maps that stay in memory.
  static std::shared_ptr<void> prepare_maps(Session& session, const Job& job, const Shape& shape) {
    constexpr int kBusyThreads = 2;
    constexpr std::array kTypes = {PixelType::float32, PixelType::float32, PixelType::uint8};
    const bool in_memory = session.held() && HeldFiles::is_output(session.output_path());
    return in_memory && job.threads() > kBusyThreads ? session.held()->prepare(shape, kTypes)
                                                     : nullptr;
  }

  std::vector<std::unique_ptr<OutputFile>> start_catalogs(Session& session) const {
    const auto resolved = [](const std::string& path) {
      return fs::weakly_canonical(fs::absolute(path));
    };
    std::vector taken = {resolved(session.output_path())};
    std::vector<std::unique_ptr<OutputFile>> catalogs;
    for (const std::string& path : catalog_paths_) {
      if (std::ranges::count(taken, resolved(path)) > 0)
        throw ArgumentError(fmt::format("{} is the name of two outputs", path));
      taken.push_back(resolved(path));
      catalogs.push_back(create_catalog(session, path));
    }
    return catalogs;
  }

  ExposureFiles science_;
  ExposureFiles reference_;
  std::string reference_hdu_;
  std::string variance_hdu_;
  std::string stamps_;
  std::string positions_;
  std::vector<std::string> catalog_paths_;
  bool align_ = false;
  bool no_score_ = false;
  bool matched_ = false;
  SubtractOptions options_;
  DetectOptions detect_options_;
  std::optional<Alignment> alignment_;
};

const Registration<SubtractCommand> kSubtract(
    "subtract", "Match two exposures with a varying kernel, subtract, and list what changed",
    "etendue subtract sci.fits ref.fits --align -o diff.fits --catalog found.csv --preview "
    "diff.png");

}  // namespace
}  // namespace etendue::jobs
