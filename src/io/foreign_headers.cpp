#include "io/foreign_headers.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/text.hpp"
#include "io/description.hpp"

namespace etendue::io {

Header header_of_labels(std::span<const AxisLabel> axes, const std::string& unit,
                        std::optional<double> white) {
  Header header;
  for (std::size_t number = 1; number <= axes.size(); ++number) {
    const AxisLabel& axis = axes[axes.size() - number];
    if (!axis.first || !std::isfinite(*axis.first + axis.step) || axis.step == 0) continue;
    const auto set = [&](std::string_view stem, const Header::Value& value) {
      header.set(fmt::format("{}{}", stem, number), value);
    };
    // Two arrays may call the same rows lat and y.
    set("CTYPE", number == 1 ? "X" : number == 2 ? "Y" : upper_case(axis.name));
    set("CRPIX", 1.0);
    set("CRVAL", *axis.first);
    set("CDELT", axis.step);
    if (!axis.unit.empty()) set("CUNIT", axis.unit);
  }
  Axes lengths;
  for (const AxisLabel& axis : axes) lengths.push_back(axis.length);
  Description description = describe(header, lengths);
  for (std::size_t i = 0; i + 2 < axes.size(); ++i) {
    const std::string name = axis_name(axes[i].name);
    if (name == "t" || name == "z" || name == "c") description.axes[i].name = name;
  }
  description.unit = unit;
  description.white = white;
  store(description, header);
  return header;
}

}  // namespace etendue::io
