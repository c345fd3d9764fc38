#include "io/tiff_ome.hpp"

#include <algorithm>
#include <string>

#include "core/text.hpp"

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

}  // namespace

std::vector<OmeImage> ome_images(std::string_view description, Index samples) {
  constexpr Index kMostPages = Index{1} << 31;
  std::vector<OmeImage> images;
  if (description.find("openmicroscopy.org") == description.npos) return images;
  for (std::string_view rest = from_xml_tag(description, "Pixels"); !rest.empty();) {
    const std::string_view next = from_xml_tag(rest, "Pixels");
    OmeImage& image = images.emplace_back();
    for (const char axis : xml_attribute(rest, "DimensionOrder")) {
      const int size =
          parse_number<int>(xml_attribute(rest, std::string("Size") + axis)).value_or(1);
      const Index length = axis == 'C' ? size / samples : size;
      if (axis == 'X' || axis == 'Y' || length <= 1) continue;
      image.stack.insert(image.stack.begin(), length);
      image.pages = std::min(image.pages * length, kMostPages);
    }
    const std::string_view data =
        from_xml_tag(rest.substr(0, rest.size() - next.size()), "TiffData");
    image.first_page = parse_number<int>(xml_attribute(data, "IFD")).value_or(-1);
    rest = next;
  }
  return images;
}

}  // namespace etendue::io
