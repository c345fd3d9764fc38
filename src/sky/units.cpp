#include "sky/units.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/text.hpp"

namespace etendue::sky {
namespace {

struct Spellings {
  std::string_view standard;
  std::string_view others;  // In lower case.
  double degrees = 0;
};

// ImageJ writes the micro sign as an escape, and others as UTF-8, Latin-1 or XML.
constexpr auto kUnits = std::to_array<Spellings>({
    {"deg", "deg degs degree degrees degrees_east degrees_north", 1},
    {"arcmin", "arcmin arcmins arcminute arcminutes '", 1.0 / 60},
    {"arcsec", "arcsec arcsecs arcsecond arcseconds \"", 1.0 / 3600},
    {"mas", "mas", 1.0 / 3600000},
    {"rad", "rad rads radian radians", 1 / kRadiansPerDegree},
    {"m/s", "m/s m/sec ms-1"},
    {"km/s", "km/s km/sec kms-1"},
    {"Hz", "hz"},
    {"kHz", "khz"},
    {"MHz", "mhz"},
    {"GHz", "ghz"},
    {"THz", "thz"},
    {"Angstrom", "angstrom angstroms &#197; \\u00c5 \u00c5 \u212b"},
    {"um", "micron microns"},
    {"ft", "ft foot feet"},
    {"min", "min mins minute minutes"},
    {"h", "hr hrs hour hours"},
    {"d", "day days"},
});

// Lengths and times are one of each of these.
constexpr auto kPrefixes = std::to_array<Spellings>({
    {"p", "p pico"},
    {"n", "n nano"},
    {"u", "u micro \\u00b5 \u00b5 \u03bc \xb5 &#181; &#xb5;"},
    {"m", "m milli"},
    {"c", "c centi"},
    {"k", "k kilo"},
});
constexpr auto kBases = std::to_array<Spellings>({
    {"m", "m meter meters metre metres"},
    {"s", "s sec secs second seconds"},
});

const Spellings* find_among(std::span<const Spellings> all, std::string_view word) {
  const auto found =
      std::ranges::find_if(all, [&](const Spellings& each) { return is_among(word, each.others); });
  return found == all.end() ? nullptr : &*found;
}

std::string folded_unit(std::string_view unit) {
  std::string word = lower_case(trim(unit));
  std::erase(word, ' ');
  return word;
}

}  // namespace

std::string standard_unit(std::string_view unit) {
  const std::string word = folded_unit(unit);
  if (const Spellings* known = find_among(kUnits, word)) return std::string(known->standard);
  for (std::size_t cut = 0; cut < word.size() && trim(unit) != "Mm"; ++cut) {
    const Spellings* prefix = find_among(kPrefixes, std::string_view(word).substr(0, cut));
    const Spellings* base = find_among(kBases, std::string_view(word).substr(cut));
    if (base && (prefix || cut == 0))
      return std::string(prefix ? prefix->standard : "").append(base->standard);
  }
  return std::string(trim(unit));
}

std::optional<double> degrees_in(std::string_view unit) {
  const Spellings* known = find_among(kUnits, folded_unit(unit));
  return known && known->degrees > 0 ? std::optional(known->degrees) : std::nullopt;
}

bool is_surface_brightness(const std::string& unit) {
  std::string words = lower_case(unit);
  std::ranges::replace_if(
      words, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  return std::ranges::any_of(split(words, ' '), [](std::string_view word) {
    return is_among(word, "sr ster steradian beam arcsec arcmin deg k mk uk kelvin kcmb rayleigh");
  });
}

}  // namespace etendue::sky
