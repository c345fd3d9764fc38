#include "jobs/subtract/detector.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "filters/exposure/pair.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/observation/filter_names.hpp"

namespace etendue::jobs {

void read_detector_cards(const Job& job, const ExposureWithHeader& science,
                         const ExposureWithHeader& reference, SubtractOptions& options) {
  const std::string ours = io::filter_of(science.header);
  const std::string theirs = io::filter_of(reference.header);
  if (!ours.empty() && !theirs.empty() &&
      lower_case(io::band_of(ours)) != lower_case(io::band_of(theirs))) {
    job.warn(fmt::format(
        "the science image has the filter '{}', and the reference '{}': if those differ, stars of "
        "unusual colour are left in the difference",
        ours, theirs));
  }
  const SubtractOptions given = options;
  io::read_exposure_cards(science.header, reference.header, options);
  const auto check = [&](std::optional<double>& level, const Exposure& exposure, const char* name) {
    filters::check_maps(exposure, name);
    if (!level || !filters::exceeds_saturation(job, exposure, *level)) return;
    job.warn(fmt::format(
        "the {} image's stars rise far above the saturation level in its header, {:g}, so that is "
        "not used",
        name, *level));
    level.reset();
  };
  if (!given.science_saturation) check(options.science_saturation, science.exposure, "science");
  if (!given.reference_saturation)
    check(options.reference_saturation, reference.exposure, "reference");
}

}  // namespace etendue::jobs
