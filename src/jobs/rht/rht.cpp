#include <fmt/format.h>

#include "jobs/rht/flags.hpp"
#include "rht/options.hpp"

namespace etendue::jobs {

void refuse_flags(std::initializer_list<std::pair<std::string_view, bool>> given,
                  std::string_view what) {
  for (const auto& [flag, is_given] : given) {
    if (is_given) throw ArgumentError(fmt::format("the option {} is not for {}", flag, what));
  }
}

void report_filaments(Session& session, const RhtSummary& found, Json& summary,
                      std::string_view remark) {
  const double coverage =
      static_cast<double>(found.covered) / static_cast<double>(std::max<Index>(found.observed, 1));
  if (found.listed == 0) {
    session.warn(found.covered == 0
                     ? "no line passed the threshold, as no window was free of missing pixels"
                     : "no line passed the threshold");
  }
  session.note_at_end(
      fmt::format("wrote {}: {} pixels on filaments; the windows cover {:.0f}% of the observed "
                  "map{} ({}, {:.2f} s)",
                  session.output_path(), found.listed, 100 * coverage, remark,
                  found.device.to_string(), session.seconds()));
  summary["output"] = session.output_path();
  summary["listed"] = found.listed;
  summary["coverage"] = coverage;
  summary["device"] = found.device.to_string();
  summary["seconds"] = session.seconds();
}

namespace {

class RhtCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", flags_.input,
                    "A map, a cube to take channel by channel, or a HEALPix map");
    arguments.option("-w,--wlen", "N", flags_.wlen,
                     "Diameter of the window: pixels, odd, or as in 40arcmin (default: 55)");
    arguments.option("-s,--smr", "N", flags_.smr,
                     "Radius of the local mean: pixels, or an angle (default: 15)");
    Parameters table = parameters_of(flags_.options);
    std::erase_if(table, [](const Parameter& each) {
      return each.info().name == "wlen" || each.info().name == "smr";
    });
    table.push_back({flags_.bin, {"bin", 0, "", "Average this many channels first", 1, 1e6}});
    table.push_back(
        {flags_.angles, {"angles", 0, "", "On the sphere, how many; by default 25", 2, 1000}});
    arguments.parameters(table);
    arguments.option("--mask", "FILE", flags_.mask, "Pixels where this image is 0 are missing");
    arguments.option("--signal-mask", "FILE", flags_.signal_mask,
                     "Pixels where this image is 0 are off, but not missing");
    arguments.option("--channels", "FIRST:LAST", flags_.channels, "From 0, LAST included");
    arguments.flag("--spectra", flags_.spectra, "Add the table of power against angle");
    arguments.flag("--stokes", flags_.stokes, "Add the Q and U maps");
    arguments.flag("--masks", flags_.masks,
                   "Add MASKS: 1 on, 2 where the mean exists, 4 where computed");
    arguments.flag("--dust-template", flags_.dust_template,
                   "Add TEMPLATE_I, _Q and _U: the filaments' Stokes maps, summed over channels");
    arguments.option("--template-fwhm", "X[UNIT]", flags_.template_fwhm, "Smooth the template");
    arguments.option("--fwhm", "X[UNIT]", flags_.fwhm,
                     "On the sphere, the Gaussian of the local mean; by default 0.4 wlen");
    arguments.option("--column", "N|NAME", flags_.column,
                     "Of a HEALPix table; by default its first map");
    arguments.option("--healpix", "ring|nested", flags_.healpix,
                     "IN is a HEALPix map in this order, and its header does not say so");
    arguments.writes_output("The result (default: IN's name with _rht.fits)");
    arguments.draws_preview("Filaments coloured by angle over the map");
    arguments.reads_images();
    arguments.reads_masks();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    validate(flags_.options);
    std::unique_ptr<ImageFile> table;
    const ImageFile& map = open_map(session, flags_.input, {}, flags_.column, table);
    if (flags_.signal_mask.empty())
      session.default_to_own_files(session.flags().mask_hdu, {{flags_.input, flags_.mask}});
    return is_on_sphere(flags_, map) ? transform_sphere(session, flags_, map)
                                     : transform_flat_map(session, flags_, map);
  }

 private:
  RhtFlags flags_;
};

const Registration<RhtCommand> kRht(
    "rht", "Find filaments with the Rolling Hough Transform",
    "etendue rht map.fits -w 55 -s 15 -o rht.fits --preview rht.png");

}  // namespace
}  // namespace etendue::jobs
