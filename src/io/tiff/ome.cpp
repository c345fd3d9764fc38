#include "io/tiff/ome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <string>

#include "core/text.hpp"
#include "io/description.hpp"

namespace etendue::io {
namespace {

// The text from the next opening tag of that name, with or without a namespace. Empty if none.
std::string_view from_xml_tag(std::string_view text, const std::string& name) {
  for (std::size_t at = text.find(name, 1); at != text.npos; at = text.find(name, at + 1)) {
    std::size_t start = at - 1;
    if (text[start] == ':' && start > 0) start = text.find_last_of("<>/ \":", start - 1);
    const bool ends = text.substr(at + name.size(), 1).find_first_of(" \t\r\n/>") == 0;
    if (ends && start != text.npos && text[start] == '<') return text.substr(at);
  }
  return {};
}

// Each such tag, with what follows it up to the next.
std::vector<std::string_view> xml_elements(std::string_view text, const std::string& name) {
  std::vector<std::string_view> all;
  for (text = from_xml_tag(text, name); !text.empty(); text.remove_prefix(all.back().size())) {
    all.push_back(text.substr(0, text.size() - from_xml_tag(text, name).size()));
  }
  return all;
}

std::string_view xml_attribute(std::string_view from_tag, const std::string& name) {
  const std::string_view tag = from_tag.substr(0, from_tag.find('>'));
  const std::size_t at = tag.find(' ' + name + '=');
  if (at == tag.npos) return {};
  const std::string_view value = tag.substr(std::min(at + name.size() + 3, tag.size()));
  return value.substr(0, value.find_first_of("\"'"));
}

std::optional<Index> xml_count(std::string_view from_tag, const std::string& name) {
  const auto count = parse_number<int>(xml_attribute(from_tag, name));
  return count >= 0 ? std::optional<Index>(count) : std::nullopt;
}

// Of the file that a TiffData tag's planes are in. Empty for the description's own.
std::string_view file_of(std::string_view data) {
  const std::string_view uuid = from_xml_tag(data, "UUID");
  const std::string_view name = xml_attribute(uuid, "FileName");
  return name.empty() ? uuid.substr(0, uuid.find('<')) : name;
}

// What the description calls the file: by its UUID, or its name. One that has been renamed is
// taken to be laid out as the first of its set that has as many pages.
std::string_view own_file(std::string_view description, const OmeFile& file) {
  const std::string_view uuid = xml_attribute(from_xml_tag(description, "OME"), "UUID");
  const std::vector<std::string_view> all = xml_elements(description, "TiffData");
  std::map<std::string_view, Index> pages;
  for (const std::string_view data : all) {
    const std::string_view element = from_xml_tag(data, "UUID");
    if (!uuid.empty() && element.substr(0, element.find('<')).find(uuid) != element.npos)
      return file_of(data);
    pages[file_of(data)] +=
        xml_count(data, "PlaneCount").value_or(xml_count(data, "IFD") ? 1 : file.pages);
  }
  if (const auto named = pages.find(file.name); named != pages.end()) return named->first;
  const auto alike =
      std::ranges::find_if(all, [&](auto data) { return pages[file_of(data)] == file.pages; });
  return all.empty() ? "" : file_of(alike == all.end() ? all.front() : *alike);
}

// Along the three axes that count planes, slowest first.
using OmePlace = std::array<Index, 3>;
using OmePlanes = std::map<OmePlace, Index>;  // The page of each.

// Those of an image that are in the file called `own`. Pages that no tag numbers are taken in
// turn, and `taken` counts them. It stops soon after there are more than the file has.
OmePlanes planes_of(std::string_view pixels, std::string_view letters, std::string_view own,
                    const OmeFile& file, Index& taken) {
  OmePlace lengths{};
  for (int i = 0; i < 3; ++i) {
    const Index size = xml_count(pixels, std::string("Size") + letters[i]).value_or(1);
    lengths[i] = std::max<Index>(letters[i] == 'C' ? size / file.samples : size, 1);
  }
  std::vector<std::string_view> all = xml_elements(pixels, "TiffData");
  if (all.empty()) all.emplace_back();
  OmePlanes planes;
  for (const std::string_view data : all) {
    if (!file_of(data).empty() && file_of(data) != own) continue;
    OmePlace place{};
    for (int i = 0; i < 3; ++i)
      place[i] = xml_count(data, std::string("First") + letters[i]).value_or(0);
    const auto stated = xml_count(data, "IFD");
    const Index first = stated.value_or(taken);
    const Index count =
        xml_count(data, "PlaneCount").value_or(stated && all.size() > 1 ? 1 : file.pages - first);
    for (Index i = 0; i < count && place[0] < lengths[0] && taken <= file.pages; ++i, ++taken) {
      planes[place] = first + i;
      for (int axis = 2; ++place[axis] >= lengths[axis] && axis > 0; --axis) place[axis] = 0;
    }
  }
  return planes;
}

// The lengths of the box that the planes fill. Empty if they leave gaps.
std::optional<OmePlace> box_of(const OmePlanes& planes) {
  OmePlace lengths{};
  double volume = 1;
  for (int i = 0; i < 3; ++i) {
    std::set<Index> places;
    for (const auto& [place, page] : planes) places.insert(place[i]);
    lengths[i] = std::ssize(places);
    volume *= static_cast<double>(lengths[i]);
  }
  if (planes.empty() || volume != static_cast<double>(planes.size())) return {};
  return lengths;
}

// An acquisition that stopped early has only a part of its last step along one axis.
OmePlanes finished_part(const OmePlanes& planes) {
  const auto by_page = &OmePlanes::value_type::second;
  const OmePlace last = std::ranges::max_element(planes, {}, by_page)->first;
  OmePlanes best;
  for (int i = 0; i < 3; ++i) {
    OmePlanes rest = planes;
    std::erase_if(rest, [&](const auto& plane) { return plane.first[i] == last[i]; });
    if (rest.size() <= best.size() || !box_of(rest)) continue;
    const Index end = std::ranges::max_element(rest, {}, by_page)->second;
    const auto before = [&](const auto& plane) { return plane.second <= end; };
    if (std::ranges::count_if(planes, before) == std::ssize(rest)) best = std::move(rest);
  }
  return best;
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
  const auto size = letter == 'T' ? seconds_in(axis.unit) : metres_in(axis.unit);
  if (!axis.step || letter == 'C' || !size) return {};
  const std::string unit = axis.unit == "um"         ? "&#181;m"
                           : axis.unit == "us"       ? "&#181;s"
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

std::vector<OmeImage> ome_images(std::string_view description, const OmeFile& file) {
  std::vector<OmeImage> images;
  if (!is_ome(description)) return images;
  const std::string_view own = own_file(description, file);
  Index taken = 0;
  for (const std::string_view pixels : xml_elements(description, "Pixels")) {
    const std::string_view order = xml_attribute(pixels, "DimensionOrder");
    const std::string letters =
        order.size() == 5 ? std::string(order.rbegin(), order.rend() - 2) : "TCZ";
    const OmePlanes all = planes_of(pixels, letters, own, file, taken);
    if (all.empty()) continue;
    const OmePlanes planes = box_of(all) ? all : file.may_trim ? finished_part(all) : OmePlanes();
    const OmePlace lengths = box_of(planes).value_or(OmePlace{});
    OmeImage& image = images.emplace_back();
    for (const auto& [place, page] : planes) image.pages.push_back(page);
    image.spare_pages = std::ssize(all) - std::ssize(planes);
    for (int i = 0; i < 3; ++i) {
      if (lengths[i] <= 1) continue;
      image.axes.push_back(ome_axis(pixels, letters[i], lengths[i]));
      image.stack.push_back(lengths[i]);
    }
    image.axes.insert(image.axes.end(), {ome_axis(pixels, 'C', file.samples),
                                         ome_axis(pixels, 'Y', 0), ome_axis(pixels, 'X', 0)});
  }
  if (taken == file.pages) return images;
  // The description is of other pages, and only their size may still be true.
  for (OmeImage& image : images)
    image = {.stack = {}, .pages = {}, .axes = {image.axes.end() - 2, image.axes.end()}};
  return images;
}

}  // namespace etendue::io
