#include "sky/channels.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/text.hpp"
#include "etendue/error.hpp"
#include "sky/transform.hpp"
#include "sky/units.hpp"

namespace etendue::sky {
namespace {

constexpr double kLinearChannels = 0.01;  // How far a linear scale may be from the true one.

// Empty if the cards are unusable, cannot be restated as `type`, or are not linear.
std::optional<ChannelAxis> linear_scale(const WcsCards& cards, Index frames,
                                        std::string_view type = {}) {
  try {
    const Transform transform(cards, type);
    const auto last = static_cast<double>(std::max<Index>(frames - 1, 1));
    std::array values = {0.0, last / 2, last};
    transform.to_world(values);
    const double step = (values[2] - values[0]) / last;
    const double bend = values[1] - (values[0] + values[2]) / 2;
    if (!(std::abs(bend) <= kLinearChannels * std::abs(step))) return std::nullopt;
    return ChannelAxis{transform.type(0), standard_unit(transform.unit(0)), values[0], step,
                       transform.rest_frame()};
  } catch (const DataError&) {
    return std::nullopt;
  }
}

// wcslib gives spectral axes in SI units.
void restore_unit(ChannelAxis& scale, const std::string& unit) {
  const auto ratio = unit.empty() ? std::nullopt : unit_ratio(scale.unit, unit);
  if (!ratio) return;
  scale.unit = unit;
  scale.first *= *ratio;
  scale.step *= *ratio;
}

bool has_suffix(std::string_view type) {
  return type.size() > 4 && type[4] == '-';
}

std::optional<ChannelAxis> scale_of(WcsCards cards, Index frames) {
  const std::string type = cards.text("CTYPE1");
  const std::string unit = cards.text("CUNIT1");
  const bool has_rest = cards.number("RESTFRQ", 0) > 0 || cards.number("RESTFREQ", 0) > 0 ||
                        cards.number("RESTWAV", 0) > 0;
  std::optional<ChannelAxis> scale = linear_scale(cards, frames);
  if (!scale || (has_rest && scale->type.starts_with("FREQ"))) {
    if (auto restated = linear_scale(cards, frames, has_rest ? "VRAD" : "FREQ")) scale = restated;
  }
  if (scale) {
    restore_unit(*scale, unit);
    return scale;
  }
  // What wcslib refuses, such as a lone celestial axis or an unknown unit, may still be linear.
  const bool curved = type.ends_with("-LOG") || type.starts_with("FELO") || type.find("-GR") == 4 ||
                      (has_suffix(type) && type.size() == 8 && type[6] == '2');
  if (curved) return std::nullopt;
  cards.make_linear();
  scale = linear_scale(cards, frames);
  if (scale) scale = {type, unit, scale->first, scale->step};
  return scale;
}

std::string rest_frame_of(const WcsCards& cards) {
  constexpr double kLargestVelref = 263;
  if (cards.texts.contains("SPECSYS")) return upper_case(cards.text("SPECSYS"));
  const std::string type = cards.text("CTYPE1");
  if (type.ends_with("-LSRK") || type.ends_with("-LSRD")) return type.substr(type.size() - 4);
  const double velref = cards.number("VELREF", 0);
  return velref > 0 && velref <= kLargestVelref ? rest_frame_of_velref(static_cast<int>(velref))
                                                : "";
}

// As FITS numbers it; 0 if the frames run over several.
int axis_of_frames(const ImageFile& cube) {
  const Axes& axes = cube.axes();
  for (int axis = 3; axis <= std::ssize(axes); ++axis) {
    if (axes[axes.size() - axis] == cube.shape().frames) return axis;
  }
  return 0;
}

}  // namespace

void rebin_channel_axis(const ImageFile& cube, Index first, Index bin, Header& header) {
  const int axis = axis_of_frames(cube);
  const auto keyword = [axis](std::string_view stem) { return fmt::format("{}{}", stem, axis); };
  if (axis == 0) throw DataError("channels can be chosen only where they run along one axis");
  if (!header.contains(keyword("CTYPE")) && !header.contains(keyword("CDELT"))) return;
  const auto factor = static_cast<double>(bin);
  const double reference = header.number(keyword("CRPIX")).value_or(0);
  header.set(keyword("CRPIX"), (reference - static_cast<double>(first) - 0.5) / factor + 0.5);
  const std::string in_matrix = fmt::format("CD{0}_{0}", axis);
  if (const auto step = header.number(in_matrix)) header.set(in_matrix, *step * factor);
  if (header.contains(keyword("CDELT")) || !header.contains(in_matrix)) {
    header.set(keyword("CDELT"), header.number(keyword("CDELT")).value_or(1) * factor);
  }
}

ChannelAxis channel_axis(const ImageFile& cube) {
  const Index frames = cube.shape().frames;
  const int axis = axis_of_frames(cube);
  if (axis == 0) return {};
  WcsCards cards(cube.header(), axis, 1);
  const std::string type = cards.text("CTYPE1");
  if (type.empty() || type.ends_with("-TAB")) return {};
  std::string rest_frame = rest_frame_of(cards);
  if (type.ends_with("-LSRK") || type.ends_with("-LSRD")) cards.texts["CTYPE1"].pop_back();
  std::optional<ChannelAxis> scale = scale_of(std::move(cards), frames);
  if (!scale) return {};
  if (has_suffix(scale->type)) scale->type.resize(4);
  if (!rest_frame.empty()) scale->rest_frame = std::move(rest_frame);
  return *scale;
}

ChannelAxis in_kilometres(const ChannelAxis& scale) {
  if (standard_unit(scale.unit) != "m/s") return scale;
  return {scale.type, "km/s", scale.first / 1000, scale.step / 1000, scale.rest_frame};
}

void set_axis(Header& header, int axis, const ChannelAxis& scale, std::string_view comment) {
  header.set(fmt::format("CTYPE{}", axis), scale.type, comment);
  if (!scale.unit.empty()) header.set(fmt::format("CUNIT{}", axis), scale.unit);
  header.set(fmt::format("CRPIX{}", axis), 1.0);
  header.set(fmt::format("CRVAL{}", axis), scale.first);
  header.set(fmt::format("CDELT{}", axis), scale.step);
  if (scale.rest_frame.empty()) return;
  header.set(fmt::format("RESTSYS{}", axis), scale.rest_frame, "This axis's frame of rest");
  if (header.text(fmt::format("RESTSYS{}", 3 - axis)).value_or(scale.rest_frame) ==
      scale.rest_frame) {
    header.set("SPECSYS", scale.rest_frame);
  } else {
    header.erase("SPECSYS");
  }
}

void drop_channel_axes(Header& header) {
  std::vector<std::string> dropped;
  for (const std::string& card : header.cards()) {
    const std::string_view keyword = keyword_in(card);
    const auto key = AxisKeyword::parse(keyword);
    if (keyword.starts_with("WCSAXES") ||
        (key && (key->axis > 2 || (key->is_matrix() && key->second > 2)))) {
      dropped.emplace_back(keyword);
    }
  }
  for (const std::string& keyword : dropped) header.erase(keyword);
}

}  // namespace etendue::sky
