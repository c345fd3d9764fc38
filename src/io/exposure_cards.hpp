// What the headers of two exposures say of their detectors.
#pragma once

#include <cmath>

#include "etendue/header.hpp"
#include "etendue/subtract.hpp"

namespace etendue::io {

/// Fills in the gains, read noises and saturation levels that are unset.
inline void read_exposure_cards(const Header& science, const Header& reference,
                                SubtractOptions& options) {
  const auto read = [&](std::optional<double>& of_science, std::optional<double>& of_reference,
                        std::initializer_list<std::string_view> keywords) {
    for (const std::string_view keyword : keywords) {
      for (auto [header, value] : {std::pair{&science, &of_science}, {&reference, &of_reference}}) {
        // Pipelines write 0 or less for "unknown".
        const double card = header->number(keyword).value_or(0);
        if (!*value && card > 0 && std::isfinite(card)) *value = card;
      }
    }
  };
  read(options.science_gain, options.reference_gain, {"GAIN", "EGAIN", "CCDGAIN"});
  read(options.science_read_noise, options.reference_read_noise, {"RDNOISE", "READNOIS", "RON"});
  read(options.science_saturation, options.reference_saturation, {"SATURATE", "SATLEVEL"});
}

}  // namespace etendue::io
