#include "sky/units.hpp"

#include <array>

#include "core/text.hpp"
#include "core/words.hpp"

namespace etendue::sky {
namespace {

struct Spellings {
  std::string_view standard;
  std::string_view others;  // In lower case. "Mm" is not "mm", so not all list their own.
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
    {"nm", "nm nanometer nanometre nanometers"},
    {"um",
     "um micron microns micrometer micrometre micrometers \\u00b5m \u00b5m \u03bcm \xb5m &#181;m "
     "&#xb5;m"},
    {"mm", "millimeter millimetre millimeters"},
    {"cm", "centimeter centimetre"},
    {"m", "meter metre meters metres"},
    {"s", "sec second seconds"},
    {"ms", "msec millisecond milliseconds"},
});

const Spellings* find_unit(std::string_view unit) {
  std::string word = lower_case(trim(unit));
  std::erase(word, ' ');
  const auto* found = std::ranges::find_if(
      kUnits, [&](const Spellings& each) { return is_among(word, each.others); });
  return found == kUnits.end() ? nullptr : found;
}

}  // namespace

std::string standard_unit(std::string_view unit) {
  const Spellings* known = find_unit(unit);
  return std::string(known ? known->standard : trim(unit));
}

std::optional<double> degrees_in(std::string_view unit) {
  const Spellings* known = find_unit(unit);
  return known && known->degrees > 0 ? std::optional(known->degrees) : std::nullopt;
}

}  // namespace etendue::sky
