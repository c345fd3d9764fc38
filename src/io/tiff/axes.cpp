#include "io/tiff/axes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.hpp"
#include "io/card.hpp"
#include "io/description.hpp"
#include "io/tiff/geotiff.hpp"
#include "io/tiff/imagej.hpp"
#include "io/tiff/tags.hpp"

namespace etendue::io {
namespace {

// A hyperstack's axes, slowest first.
struct ImagejAxis {
  std::string_view name;
  std::string_view length;
  std::string_view step;
  std::string_view unit;
};

constexpr std::array<ImagejAxis, 3> kImagejAxes = {{{"t", "frames", "finterval", "tunit"},
                                                    {"z", "slices", "spacing", "zunit"},
                                                    {"c", "channels", "none", "none"}}};

// A resolution has a float's digits.
std::optional<double> step_from(const Header& header, std::string_view resolution) {
  const double pixels = header.number(resolution).value_or(0);
  return pixels > 0 ? parse_number<double>(fmt::format("{:.7g}", 1 / pixels)) : std::nullopt;
}

std::vector<Axis> imagej_axes(const Header& header, std::string_view text) {
  const auto unit_or = [&](std::string_view key, const std::string& otherwise) {
    return imagej_text(text, key).empty() ? otherwise : physical_unit(imagej_text(text, key));
  };
  std::string length = unit_or("unit", "");
  if (length.starts_with("inch")) length.clear();  // It takes that over from any scanned picture.
  std::vector<Axis> axes;
  for (const ImagejAxis& own : kImagejAxes) {
    Axis& axis = axes.emplace_back(Axis{std::string(own.name), imagej_count(text, own.length)});
    axis.unit = unit_or(own.unit, own.name == "t" ? "s" : length);
    if (!axis.unit.empty()) axis.step = parse_number<double>(imagej_text(text, own.step));
  }
  // Slices that are apart in time, and not in space.
  if (axes[0].step && is_plain_imagej_stack(text)) std::swap(axes[0].length, axes[1].length);
  const bool sized = !length.empty();
  axes.push_back(
      {"y", 0, sized ? step_from(header, "YRESOL") : std::nullopt, unit_or("yunit", length)});
  axes.push_back({"x", 0, sized ? step_from(header, "XRESOL") : std::nullopt, length});
  return axes;
}

// Those before the frame's own, from "axes": "TCYX". Q and I stand for any axis.
void name_from_letters(std::string_view text, std::vector<Axis>& axes) {
  constexpr std::string_view kOpening = R"("axes": ")";
  const std::size_t at = text.find(kOpening);
  if (at == text.npos) return;
  text.remove_prefix(at + kOpening.size());
  const std::string letters = lower_case(text.substr(0, text.find('"')));
  if (letters.size() != axes.size() || !letters.ends_with("yx")) return;
  for (std::size_t i = 0; i + 2 < axes.size(); ++i) {
    if (std::string_view("tzc").find(letters[i]) != text.npos)
      axes[i].name = std::string(1, letters[i]);
  }
}

// Instruments give pixels in a centimetre. So do some programs for pictures, but then the number is
// one of the usual ones in an inch.
std::optional<PixelSize> size_from_resolution(const Header& header) {
  constexpr std::array kPrintResolutions = {72,  75,  90,  96,  100, 120, 144, 150,  180, 200,
                                            240, 300, 350, 360, 400, 600, 720, 1200, 2400};
  constexpr double kRounding = 0.004;
  const double across = header.number("XRESOL").value_or(0);
  const auto width = step_from(header, "XRESOL");
  const auto height = step_from(header, "YRESOL");
  const bool for_print =
      std::any_of(kPrintResolutions.begin(), kPrintResolutions.end(),
                  [&](int dots) { return std::abs(2.54 * across / dots - 1) < kRounding; });
  if (header.text("RESUNIT") != "cm" || !width || !height || across == 1 || for_print) return {};
  return PixelSize{*width, *height, "cm"};
}

// `stated` ends with y and x. The others count if they are as long as the array's.
void take_axes(std::vector<Axis> stated, std::vector<Axis>& axes) {
  for (const Index back : {1, 2}) {
    Axis& axis = *(axes.end() - back);
    axis = {axis.name, axis.length, stated.back().step, stated.back().unit};
    stated.pop_back();
  }
  std::erase_if(stated, [](const Axis& axis) { return axis.length <= 1; });
  if (std::equal(stated.begin(), stated.end(), axes.begin(), axes.end() - 2,
                 [](const Axis& a, const Axis& b) { return a.length == b.length; })) {
    std::copy(stated.begin(), stated.end(), axes.begin());
  }
}

}  // namespace

void store_tiff_axes(Header& header, Axes axes, const OmeImage* ome, bool with_samples) {
  if (axes.size() < 2 || has_axis_cards(header)) return;
  // What the file says of its axes leaves out the samples.
  const Index samples = with_samples ? axes.rbegin()[2] : 0;
  if (with_samples) axes.erase(axes.end() - 3);
  Description image = describe(header, axes);
  const std::string text = unescape(header.text("DESCRIP").value_or(""));
  // Version 1 of a result has only its input's description.
  const std::vector<OmeImage> described =
      ome ? std::vector<OmeImage>() : ome_images(text, {{}, listed_frames(axes)});
  if (described.size() == 1) ome = described.data();
  if (ome) {
    take_axes(ome->axes, image.axes);
  } else if (is_imagej(text)) {
    take_axes(imagej_axes(header, text), image.axes);
  } else if (text.starts_with(kShapeOpening)) {
    name_from_letters(text, image.axes);
  }
  auto size = geotiff_size(header);
  if (!size && !image.axes.back().step) size = size_from_resolution(header);
  if (size)
    take_axes({{"y", 0, size->height, size->unit}, {"x", 0, size->width, size->unit}}, image.axes);
  if (with_samples) image.axes.insert(image.axes.end() - 2, Axis{"c", samples});
  store(image, header);
}

std::string imagej_description_of(const Description& image, PixelType type) {
  using enum PixelType;
  const auto size = image.pixel_size();
  const bool sized = size && metres_in(size->unit);
  if (type != uint8 && type != uint16 && type != float32) return {};
  if (image.axes.size() < 2 || (image.axes.size() == 2 && !sized)) return {};
  std::string text = sized ? fmt::format("unit={}\n", size->unit) : "";
  Index images = 1;
  const auto* own = kImagejAxes.begin();
  for (auto axis = image.axes.begin(); axis != image.axes.end() - 2; ++axis, ++own) {
    own = std::find_if(own, kImagejAxes.end(),
                       [&](const ImagejAxis& each) { return each.name == axis->name; });
    if (own == kImagejAxes.end() || axis->length == 1) return {};
    images *= axis->length;
    text += fmt::format("{}={}\n", own->length, axis->length);
    if (!axis->step || own->name == "c" || axis->unit.find('\n') != text.npos) continue;
    text += fmt::format("{}={}\n", own->step, *axis->step);
    if (!axis->unit.empty()) text += fmt::format("{}={}\n", own->unit, axis->unit);
  }
  return fmt::format("ImageJ=1.11a\nimages={}\n{}{}", images, text,
                     image.axes.size() > 3 ? "hyperstack=true\n" : "");
}

std::string axis_letters(const Description& image) {
  std::string letters;
  for (std::size_t i = 0; i + 2 < image.axes.size(); ++i) {
    const std::string& name = image.axes[i].name;
    letters += name == "t" || name == "z" || name == "c" ? upper_case(name) : "Q";
  }
  return letters.find_first_not_of('Q') == letters.npos ? "" : letters + "YX";
}

}  // namespace etendue::io
