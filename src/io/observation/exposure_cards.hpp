// What the headers of two exposures say of their detectors.
#pragma once

#include <algorithm>

#include "etendue/subtract.hpp"
#include "io/description.hpp"

namespace etendue::io {

/// Where noise was smoothed: the variance of a sum over several pixels, over that which their own
/// variances and the gain imply. A map of variance with this card is the sum's.
inline double sum_ratio_of(const Header& header) {
  return std::max(header.number("SUMRATIO").value_or(1), 1.0);
}

inline void set_sum_ratio(Header& header, double ratio) {
  if (ratio == 1) return header.erase("SUMRATIO");
  header.set("SUMRATIO", ratio, "Variance of a sum over that of its pixels");
}

/// Fills in the gains, read noises and saturation levels that are unset.
inline void read_exposure_cards(const Header& science, const Header& reference,
                                SubtractOptions& options) {
  const auto fill = [](std::optional<double>& option, std::optional<double> stated) {
    if (!option) option = stated;
  };
  const Description of_science = describe(science, {});
  const Description of_reference = describe(reference, {});
  fill(options.science_gain, of_science.gain);
  fill(options.reference_gain, of_reference.gain);
  fill(options.science_read_noise, of_science.read_noise);
  fill(options.reference_read_noise, of_reference.read_noise);
  fill(options.science_saturation, of_science.saturation);
  fill(options.reference_saturation, of_reference.saturation);
}

}  // namespace etendue::io
