// What the headers of two exposures say of their detectors.
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "etendue/header.hpp"
#include "etendue/subtract.hpp"

namespace etendue::io {

// The first that a header has counts. Where a camera writes both, GAIN is its amplifier's setting.
inline constexpr std::array kGainCards = {"EGAIN", "GAIN", "CCDGAIN"};
inline constexpr std::array kReadNoiseCards = {"RDNOISE", "READNOIS", "RON"};
inline constexpr std::array kSaturationCards = {"SATURATE", "SATLEVEL"};

/// For pixels that have been scaled.
inline void forget_calibration(Header& header) {
  for (const char* keyword : kGainCards) header.erase(keyword);
  for (const char* keyword : kSaturationCards) header.erase(keyword);
  for (const char* keyword : {"MAGZP", "MAGZPT", "MAGZERO", "PHOTZP", "ZEROPT", "ZP"}) {
    header.erase(keyword);
  }
}

/// Fills in the gains, read noises and saturation levels that are unset.
inline void read_exposure_cards(const Header& science, const Header& reference,
                                SubtractOptions& options) {
  const auto read = [&](std::optional<double>& of_science, std::optional<double>& of_reference,
                        std::span<const char* const> keywords) {
    for (const std::string_view keyword : keywords) {
      for (auto [header, value] : {std::pair{&science, &of_science}, {&reference, &of_reference}}) {
        // Pipelines write 0 or less for "unknown".
        const double card = header->number(keyword).value_or(0);
        if (!*value && card > 0 && std::isfinite(card)) *value = card;
      }
    }
  };
  read(options.science_gain, options.reference_gain, kGainCards);
  read(options.science_read_noise, options.reference_read_noise, kReadNoiseCards);
  read(options.science_saturation, options.reference_saturation, kSaturationCards);
}

}  // namespace etendue::io
