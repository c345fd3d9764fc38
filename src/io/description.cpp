// A Description as cards: FITS's own where it has them, and Etendue's for the rest.
#include "io/description.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "io/card.hpp"
#include "io/observation/beam_history.hpp"
#include "io/raster.hpp"
#include "sky/units.hpp"

namespace etendue {
namespace {

// A positive number. The first of its cards that a header has counts, and is the one written.
struct Quantity {
  std::optional<double> Description::*member;
  std::vector<const char*> keywords;
  const char* comment;
};

const std::vector<Quantity>& quantities() {
  static const std::vector<Quantity> all = {
      {&Description::white, {"WHITELVL"}, "The value of white"},
      {&Description::saturation, {"SATURATE", "SATLEVEL"}, "Saturation level"},
      // Where a camera writes both, GAIN is its amplifier's setting.
      {&Description::gain, {"EGAIN", "GAIN", "CCDGAIN"}, "Electrons in a count"},
      {&Description::read_noise, {"RDNOISE", "READNOIS", "RON"}, "Read noise in electrons"},
      {&Description::exposure, {"EXPTIME", "EXPOSURE"}, "Exposure in seconds"}};
  return all;
}

// Pipelines write 0 or less for "unknown".
std::optional<double> positive_card(const Header& header, std::string_view keyword) {
  const double value = header.number(keyword).value_or(0);
  return value > 0 && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::string card_text(const Header& header, std::string_view keyword) {
  return io::unescape(trim(header.text(keyword).value_or("")));
}

// Axes are numbered as in FITS: from 1, fastest first.
std::string numbered(std::string_view stem, std::size_t number) {
  return fmt::format("{}{}", stem, number);
}

void erase_axis_cards(Header& header, std::size_t number) {
  for (const char* stem : {"AXNAME", "AXLEN", "AXSTEP", "AXUNIT"})
    header.erase(numbered(stem, number));
}

std::string name_for_type(const std::string& type) {
  static const std::map<std::string, std::string> names = {
      {"freq", "frequency"}, {"velo", "velocity"},   {"vrad", "velocity"},   {"vopt", "velocity"},
      {"felo", "velocity"},  {"wave", "wavelength"}, {"awav", "wavelength"}, {"time", "t"},
      {"utc", "t"},          {"mjd", "t"},           {"line", ""},           {"pixe", ""}};
  const auto known = names.find(type.substr(0, 4));
  return known != names.end() ? known->second : type.substr(0, type.find('-'));
}

// An element of the WCS's linear matrix.
double wcs_element(const Header& header, std::size_t world, std::size_t pixel) {
  const auto element = [&](const char* stem, std::size_t i, std::size_t j) {
    return header.number(fmt::format("{}{}_{}", stem, i, j));
  };
  if (element("CD", world, world) || element("CD", world, pixel)) {
    return element("CD", world, pixel).value_or(0);
  }
  return header.number(numbered("CDELT", world)).value_or(0) *
         element("PC", world, pixel).value_or(world == pixel ? 1 : 0);
}

Axis axis_from_wcs(const Header& header, std::size_t number, Index length) {
  const std::string type = lower_case(card_text(header, numbered("CTYPE", number)));
  const std::string unit = io::physical_unit(card_text(header, numbered("CUNIT", number)));
  Axis axis{number == 1 ? "x" : number == 2 ? "y" : name_for_type(type), length};
  if (number <= 2 ? !io::metres_in(unit) : axis.name.empty()) return axis;
  const double step =
      number > 2 ? wcs_element(header, number, number)
                 : std::hypot(wcs_element(header, 1, number), wcs_element(header, 2, number));
  if (std::isnormal(step)) axis = {axis.name, length, step, unit};
  return axis;
}

// A frame may be cropped, but a stack of another length has other frames.
bool axis_cards_fit(const Header& header, std::size_t number, Index length) {
  return header.contains(numbered("AXNAME", number)) &&
         (number <= 2 || header.number(numbered("AXLEN", number)) == length);
}

Axis read_axis(const Header& header, std::size_t number, Index length) {
  if (!axis_cards_fit(header, number, length)) return axis_from_wcs(header, number, length);
  Axis axis{card_text(header, numbered("AXNAME", number)), length};
  if (const double step = header.number(numbered("AXSTEP", number)).value_or(0);
      std::isnormal(step)) {
    axis.step = step;
    axis.unit = card_text(header, numbered("AXUNIT", number));
  }
  return axis;
}

void store_axis(const Axis& axis, std::size_t number, Header& header) {
  if (axis == read_axis(header, number, axis.length)) return;
  erase_axis_cards(header, number);
  if (axis == axis_from_wcs(header, number, axis.length)) return;
  header.set(numbered("AXNAME", number), axis.name, "Name of this axis");
  if (number > 2) header.set(numbered("AXLEN", number), axis.length, "Length that it had then");
  if (!axis.step || !std::isnormal(*axis.step)) return;
  header.set(numbered("AXSTEP", number), *axis.step, "Step along it");
  if (!axis.unit.empty()) header.set(numbered("AXUNIT", number), axis.unit, "Unit of that step");
}

// Empty unless it has `count` numbers.
template <class T>
std::vector<T> read_list(const Header& header, std::string_view keyword, Index count) {
  const std::string text = header.text(keyword).value_or("");
  std::vector<T> values;
  for (const std::string_view word : split(text, ',')) {
    const auto value = parse_number<T>(word);
    if (!value) return {};
    values.push_back(*value);
  }
  return std::ssize(values) == count ? values : std::vector<T>();
}

template <class T>
void store_list(const std::vector<T>& values, std::string_view keyword, Header& header) {
  if (values.empty()) return header.erase(keyword);
  std::string text;
  for (const T value : values) text += fmt::format("{}{}", text.empty() ? "" : ",", value);
  header.set(keyword, text);
}

// Where the axes that count frames are, as `ImageFile::shape` has it.
std::vector<std::size_t> frame_axis_places(const std::vector<Axis>& axes) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].length != 1) places.push_back(i);
  }
  places.resize(std::max<std::size_t>(places.size(), 2) - 2);
  return places;
}

}  // namespace

std::optional<PixelSize> Description::pixel_size() const {
  if (axes.size() < 2) return {};
  const Axis& x = axes.back();
  const Axis& y = axes[axes.size() - 2];
  if (!x.step || !y.step || x.unit != y.unit) return {};
  if (!x.unit.empty() && x.unit != "deg" && !io::metres_in(x.unit)) return {};
  return PixelSize{std::abs(*x.step), std::abs(*y.step), x.unit};
}

std::vector<FrameAxis> Description::frame_axes() const {
  std::vector<FrameAxis> named;
  for (const std::size_t place : frame_axis_places(axes)) {
    for (FrameAxis& slower : named) slower.stride *= axes[place].length;
    if (!axes[place].name.empty()) named.push_back({axes[place].name, axes[place].length});
  }
  return named;
}

Description describe(const Header& header, const Axes& axes) {
  Description found;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    found.axes.push_back(read_axis(header, axes.size() - i, axes[i]));
  }
  found.unit = card_text(header, "BUNIT");
  for (const Quantity& quantity : quantities()) {
    std::optional<double>& value = found.*quantity.member;
    for (const char* keyword : quantity.keywords) {
      if (!value) value = positive_card(header, keyword);
    }
  }
  if (const auto major = positive_card(header, "BMAJ")) {
    found.beam = Beam{*major, positive_card(header, "BMIN").value_or(*major),
                      header.number("BPA").value_or(0)};
  } else {
    found.beam = io::beam_in_history(header);
  }
  if (header.contains("ANGZERO")) {
    found.angles = AngleConvention{lower_case(card_text(header, "ANGZERO")),
                                   lower_case(card_text(header, "ANGTURN"))};
  }
  const Index frames = io::listed_frames(axes);
  found.frame_keys = read_list<int>(header, io::kFrameCards[0], frames);
  found.frame_angles = read_list<double>(header, io::kFrameCards[1], frames);
  found.frame_times = read_list<double>(header, io::kFrameCards[2], frames);
  found.frame_exposures = read_list<double>(header, io::kFrameCards[3], frames);
  return found;
}

void store(const Description& description, Header& header) {
  const Description before = describe(header, {});
  const std::size_t rank = description.axes.size();
  for (std::size_t i = 0; i < rank; ++i) store_axis(description.axes[i], rank - i, header);
  if (description.unit != before.unit) {
    header.erase("BUNIT");
    if (!description.unit.empty()) header.set("BUNIT", description.unit);
  }
  for (const Quantity& quantity : quantities()) {
    const std::optional<double>& value = description.*quantity.member;
    if (value == before.*quantity.member) continue;
    for (const char* keyword : quantity.keywords) header.erase(keyword);
    if (value && std::isfinite(*value))
      header.set(quantity.keywords.front(), *value, quantity.comment);
  }
  if (const auto& beam = description.beam; beam != before.beam) {
    for (const char* keyword : {"BMAJ", "BMIN", "BPA"}) header.erase(keyword);
    if (beam) {
      header.set("BMAJ", beam->major, "Beam's major axis in degrees");
      header.set("BMIN", beam->minor, "Beam's minor axis in degrees");
      header.set("BPA", beam->angle, "Beam's position angle in degrees");
    }
  }
  if (description.angles != before.angles) io::set_angles(header, description.angles);
  store_list(description.frame_keys, io::kFrameCards[0], header);
  store_list(description.frame_angles, io::kFrameCards[1], header);
  store_list(description.frame_times, io::kFrameCards[2], header);
  store_list(description.frame_exposures, io::kFrameCards[3], header);
}

std::string io::axis_name(std::string_view word) {
  const std::string lower = lower_case(word);
  return is_among(lower, "x y z t c time channel channels") ? lower.substr(0, 1)
                                                            : std::string(word);
}

std::string io::physical_unit(std::string_view unit) {
  return is_among(lower_case(trim(unit)), "pixel pixels pix px") ? "" : sky::standard_unit(unit);
}

std::optional<double> io::metres_in(std::string_view unit) {
  static const std::map<std::string_view, double> lengths = {
      {"pm", 1e-12}, {"Angstrom", 1e-10}, {"nm", 1e-9},  {"um", 1e-6}, {"mm", 1e-3}, {"cm", 1e-2},
      {"m", 1},      {"km", 1e3},         {"ft", 0.3048}};
  const auto found = lengths.find(unit);
  return found == lengths.end() ? std::nullopt : std::optional(found->second);
}

std::optional<double> io::seconds_in(std::string_view unit) {
  static const std::map<std::string_view, double> times = {
      {"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  const auto found = times.find(unit);
  return found == times.end() ? std::nullopt : std::optional(found->second);
}

void io::set_angles(Header& header, const std::optional<AngleConvention>& angles) {
  for (const char* keyword : {"ANGZERO", "ANGTURN"}) header.erase(keyword);
  if (!angles) return;
  header.set("ANGZERO", angles->zero, "Where angle 0 points");
  header.set("ANGTURN", angles->quarter_turn, "Where pi/2 points");
}

bool io::has_axis_cards(const Header& header) {
  return std::any_of(header.cards().begin(), header.cards().end(),
                     [](const std::string& card) { return card.starts_with("AXNAME"); });
}

Index io::listed_frames(const Axes& axes) {
  return axes.size() == 3 && axes[1] == 1 ? axes[0] : shape_of(axes).frames;
}

Header io::fitted_to(const Axes& axes, Header header) {
  for (std::size_t number = 1; has_axis_cards(header) && number <= kMaxAxes; ++number) {
    if (number > axes.size() || !axis_cards_fit(header, number, axes[axes.size() - number])) {
      erase_axis_cards(header, number);
    }
  }
  for (const std::string_view keyword : kFrameCards) {
    if (read_list<double>(header, keyword, io::listed_frames(axes)).empty()) header.erase(keyword);
  }
  return header;
}

void io::forget_unit(Header& header) {
  header.erase("BUNIT");
  header.erase("WHITELVL");
  forget_packing(header);
}

void io::forget_packing(Header& header) {
  for (const char* name : {"scale_factor", "add_offset", "_FillValue", "_Unsigned", "missing_value",
                           "valid_range", "valid_min", "valid_max"}) {
    header.erase(name);
  }
}

void io::forget_calibration(Header& header) {
  for (const Quantity& quantity : quantities()) {
    if (quantity.member != &Description::gain && quantity.member != &Description::saturation)
      continue;
    for (const char* keyword : quantity.keywords) header.erase(keyword);
  }
  for (const char* keyword : {"MAGZP", "MAGZPT", "MAGZERO", "PHOTZP", "ZEROPT", "ZP"}) {
    header.erase(keyword);
  }
}

}  // namespace etendue
