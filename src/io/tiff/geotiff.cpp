#include "io/tiff/geotiff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/description.hpp"

namespace etendue::io {
namespace {

// OGC's GeoTIFF 1.1, with EPSG's codes.
enum GeoKey {
  kModelKey = 1024,
  kProjectionKey = 3072,
  kLinearUnitKey = 3076,
  kHeightUnitKey = 4099
};
enum GeoCode {
  kProjected = 1,
  kGeographic = 2,
  kWebMercator = 3857,
  kMetre = 9001,
  kFoot = 9002,
  kSurveyFoot = 9003
};

std::vector<double> listed_numbers(const Header& header, std::string_view keyword) {
  const std::string text = header.text(keyword).value_or("");
  std::vector<double> numbers;
  for (const std::string_view word : split(text, ' ')) {
    if (const auto number = parse_number<double>(word)) numbers.push_back(*number);
  }
  return numbers;
}

// The keys are rows of name, place, count and value, after a row of their own.
int geo_key(const Header& header, GeoKey name, int otherwise = 0) {
  const std::vector<double> keys = listed_numbers(header, "GEOKEYS");
  for (std::size_t i = 4; i + 3 < keys.size(); i += 4) {
    if (keys[i] == int{name} && keys[i + 1] == 0)
      return static_cast<int>(std::clamp(keys[i + 3], 0.0, 65535.0));
  }
  return otherwise;
}

const char* unit_of_code(int code) {
  return code == kMetre ? "m" : code == kFoot || code == kSurveyFoot ? "ft" : "";
}

// Its metres are true only on the equator. This is at the tie point.
double stretch_of_web_mercator(const Header& header) {
  constexpr double kEarthRadius = 6378137;
  constexpr std::size_t kNorthingOfTie = 4;
  const std::vector<double> ties = listed_numbers(header, "GEOTIES");
  return ties.size() > kNorthingOfTie ? std::cosh(ties[kNorthingOfTie] / kEarthRadius) : 1;
}

// The text of the first <Item ... role="ROLE">.
std::string_view item_with_role(std::string_view metadata, std::string_view role) {
  const std::size_t start = metadata.find('>', metadata.find(fmt::format("role=\"{}\"", role)));
  if (start == metadata.npos) return {};
  metadata.remove_prefix(start + 1);
  return trim(metadata.substr(0, metadata.find('<')));
}

}  // namespace

std::optional<PixelSize> geotiff_size(const Header& header) {
  std::vector<double> scale = listed_numbers(header, "GEOSCALE");
  if (const auto matrix = listed_numbers(header, "GEOTRANS");
      scale.size() < 2 && matrix.size() == 16) {
    scale = {std::hypot(matrix[0], matrix[4]), std::hypot(matrix[1], matrix[5])};
  }
  if (scale.size() < 2) return {};
  const int model = geo_key(header, kModelKey);
  const int length = geo_key(header, kLinearUnitKey, model == kProjected ? kMetre : 0);
  const double stretch =
      geo_key(header, kProjectionKey) == kWebMercator ? stretch_of_web_mercator(header) : 1;
  return PixelSize{std::abs(scale[0]) / stretch, std::abs(scale[1]) / stretch,
                   model == kGeographic ? "deg" : unit_of_code(length)};
}

GeoValues geotiff_values(const Header& header, std::string_view metadata) {
  const std::string unit = physical_unit(item_with_role(metadata, "unittype"));
  return {parse_number<double>(item_with_role(metadata, "scale")).value_or(1),
          parse_number<double>(item_with_role(metadata, "offset")).value_or(0),
          metres_in(unit) ? unit : unit_of_code(geo_key(header, kHeightUnitKey))};
}

}  // namespace etendue::io
