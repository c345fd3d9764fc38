#include "io/tiff/ome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "core/text.hpp"
#include "io/description.hpp"

namespace etendue::io {
namespace {

// The text from the next opening tag of that name, with or without a namespace. Empty if none.
std::string_view from_xml_tag(std::string_view text, const std::string& name) {
  for (std::size_t at = text.find(name + ' ', 1); at != text.npos;
       at = text.find(name + ' ', at + 1)) {
    if (text[at - 1] == '<' || text[at - 1] == ':') return text.substr(at);
  }
  return {};
}

std::string_view xml_attribute(std::string_view from_tag, const std::string& name) {
  const std::string_view tag = from_tag.substr(0, from_tag.find('>'));
  const std::size_t at = tag.find(' ' + name + '=');
  if (at == tag.npos) return {};
  const std::string_view value = tag.substr(std::min(at + name.size() + 3, tag.size()));
  return value.substr(0, value.find_first_of("\"'"));
}

Index axis_length(std::string_view pixels, char axis, Index samples) {
  const int size = parse_number<int>(xml_attribute(pixels, std::string("Size") + axis)).value_or(1);
  return axis == 'C' ? size / samples : size;
}

// Whether each TiffData tag puts its plane on the page that DimensionOrder implies.
bool pages_are_in_order(std::string_view pixels, Index samples, Index first_page) {
  for (std::string_view data = from_xml_tag(pixels, "TiffData"); !data.empty();
       data = from_xml_tag(data, "TiffData")) {
    auto page = static_cast<double>(first_page);
    double stride = 1;
    for (const char axis : xml_attribute(pixels, "DimensionOrder")) {
      if (axis == 'X' || axis == 'Y') continue;
      page +=
          stride * parse_number<int>(xml_attribute(data, std::string("First") + axis)).value_or(0);
      stride *= static_cast<double>(axis_length(pixels, axis, samples));
    }
    const auto stated = parse_number<int>(xml_attribute(data, "IFD"));
    if (stated && *stated != page) return false;
  }
  return true;
}

// The attribute that has an axis's step. Its unit is in the same with "Unit" after it.
std::string step_attribute(char axis) {
  return axis == 'T' ? "TimeIncrement" : std::string("PhysicalSize") + axis;
}

Axis ome_axis(std::string_view pixels, char letter, Index length) {
  const std::string_view unit = xml_attribute(pixels, step_attribute(letter) + "Unit");
  Axis axis{lower_case(std::string(1, letter)), length,
            parse_number<double>(xml_attribute(pixels, step_attribute(letter))),
            !unit.empty()   ? physical_unit(unit)
            : letter == 'T' ? "s"
                            : "um"};
  if (axis.unit.empty()) axis.step.reset();
  return axis;
}

std::string step_attributes(char letter, const Axis& axis) {
  const bool time = axis.unit == "s" || axis.unit == "ms" || axis.unit == "min" || axis.unit == "h";
  if (!axis.step || letter == 'C' || (letter == 'T' ? !time : !metres_in(axis.unit))) return {};
  const std::string unit = axis.unit == "um"         ? "&#181;m"
                           : axis.unit == "Angstrom" ? "&#197;"
                                                     : axis.unit;
  return fmt::format(R"( {0}="{1}" {0}Unit="{2}")", step_attribute(letter), std::abs(*axis.step),
                     unit);
}

std::string xml_text(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool special = std::string_view("<>&\"'").find(c) != text.npos;
    const bool control = static_cast<unsigned char>(c) < ' ';
    safe += special ? fmt::format("&#{};", int{c}) : std::string(1, control ? ' ' : c);
  }
  return safe;
}

// Adds its pages to `pages`.
std::string ome_image_xml(const OmePart& part, std::size_t number, Index& pages) {
  std::vector<Axis> axes = part.axes;
  if (axes.size() == 1) axes.insert(axes.begin(), Axis());
  axes.erase(std::remove_if(axes.begin(), axes.end() - 2,
                            [](const Axis& axis) { return axis.length == 1; }),
             axes.end() - 2);
  if (axes.size() > 5 || part.type == PixelType::int64 || part.type == PixelType::uint64) return {};

  // Fastest first. An axis with no such name takes a letter that is left.
  std::reverse(axes.begin(), axes.end());
  axes.resize(5);
  std::string order = "XY???";
  std::string left = "ZTC";
  for (std::size_t i = 2; i < 5; ++i) {
    const std::size_t own =
        axes[i].name.size() == 1 ? left.find(upper_case(axes[i].name)) : left.npos;
    if (own == left.npos) continue;
    order[i] = left[own];
    left.erase(own, 1);
  }
  for (const char letter : left) order[order.find('?')] = letter;

  std::string sizes;
  for (std::size_t i = 0; i < 5; ++i) {
    sizes += fmt::format(R"( Size{}="{}"{})", order[i], axes[i].length,
                         step_attributes(order[i], axes[i]));
  }
  std::string channels;
  for (Index i = 0; i < axes[order.find('C')].length; ++i) {
    channels += fmt::format(R"(<Channel ID="Channel:{}:{}" SamplesPerPixel="1"/>)", number, i);
  }
  const Index count = axes[2].length * axes[3].length * axes[4].length;
  const std::string_view type = part.type == PixelType::float32   ? "float"
                                : part.type == PixelType::float64 ? "double"
                                                                  : name_of(part.type);
  pages += count;
  return fmt::format(
      R"(<Image ID="Image:{0}" Name="{1}"><Pixels ID="Pixels:{0}" DimensionOrder="{2}" Type="{3}"{4}>)"
      R"({5}<TiffData IFD="{6}" PlaneCount="{7}"/></Pixels></Image>)",
      number, xml_text(part.name), order, type, sizes, channels, pages - count, count);
}

}  // namespace

std::string ome_xml(const std::vector<OmePart>& parts) {
  std::string text = R"(<?xml version="1.0" encoding="UTF-8"?>)"
                     R"(<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">)";
  Index pages = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string image = ome_image_xml(parts[i], i, pages);
    if (image.empty()) return {};
    text += image;
  }
  return text + "</OME>";
}

bool is_ome(std::string_view description) {
  return description.find("openmicroscopy.org") != description.npos;
}

std::vector<OmeImage> ome_images(std::string_view description, Index samples) {
  constexpr Index kMostPages = Index{1} << 31;
  std::vector<OmeImage> images;
  if (!is_ome(description)) return images;
  for (std::string_view rest = from_xml_tag(description, "Pixels"); !rest.empty();) {
    const std::string_view next = from_xml_tag(rest, "Pixels");
    OmeImage& image = images.emplace_back();
    for (const char axis : xml_attribute(rest, "DimensionOrder")) {
      const Index length = axis_length(rest, axis, samples);
      if (axis == 'X' || axis == 'Y' || length <= 1) continue;
      image.axes.insert(image.axes.begin(), ome_axis(rest, axis, length));
      image.stack.insert(image.stack.begin(), length);
      image.pages = std::min(image.pages * length, kMostPages);
    }
    const std::string_view pixels = rest.substr(0, rest.size() - next.size());
    const std::string_view data = from_xml_tag(pixels, "TiffData");
    image.first_page = parse_number<int>(xml_attribute(data, "IFD")).value_or(-1);
    if (!pages_are_in_order(pixels, samples, std::max<Index>(image.first_page, 0))) {
      image.stack.clear();
      image.axes.clear();
    }
    image.axes.insert(image.axes.end(), {ome_axis(rest, 'C', samples), ome_axis(rest, 'Y', 0),
                                         ome_axis(rest, 'X', 0)});
    rest = next;
  }
  return images;
}

}  // namespace etendue::io
