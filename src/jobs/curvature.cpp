#include "etendue/curvature.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/math.hpp"
#include "core/text.hpp"
#include "curvature/options.hpp"
#include "io/description.hpp"
#include "io/pictures/text.hpp"
#include "io/provenance.hpp"
#include "jobs/command.hpp"
#include "jobs/lengths.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {
namespace {

// Blue at -1, through white, to red at 1.
io::Colour signed_map_colour(float value) {
  const io::Colour middle =
      value < 0 ? io::Colour{0.3F, 0.58F, 0.78F} : io::Colour{0.87F, 0.42F, 0.3F};
  const io::Colour end = value < 0 ? io::Colour{0.03F, 0.19F, 0.42F} : io::Colour{0.45F, 0, 0.1F};
  const float size = 2 * std::abs(value);
  return size < 1 ? io::mix({0.97F, 0.97F, 0.97F}, middle, size) : io::mix(middle, end, size - 1);
}

// The value at the red end of a map's colours.
float colour_limit(CurvatureKind kind, View<const float> map) {
  using enum CurvatureKind;
  if (kind == direction) return std::numbers::pi_v<float> / 2;
  if (kind == shape_index || kind == surface_shape_index) return 1;
  for (const double tail : {0.01, 0.0}) {
    const float limit = std::max(-io::quantile(map, tail), io::quantile(map, 1 - tail));
    if (limit > 0) return limit;
  }
  return 1;
}

// A map above its name and its key.
io::Picture curvature_panel(CurvatureKind kind, View<const float> map, Index zoom, bool flip) {
  constexpr Index kLeastWidth = 440;
  constexpr Index kMargin = 8;
  constexpr Index kBarHeight = 12;
  constexpr io::Colour kInk = {0.1F, 0.1F, 0.1F};
  const float limit = colour_limit(kind, map);
  const auto colour_of = [&](float value) {
    if (!std::isfinite(value)) return io::kMissingColour;
    return kind == CurvatureKind::direction ? io::cyclic_colour(value / std::numbers::pi)
                                            : signed_map_colour(value / limit);
  };
  io::Picture colours(map.width, map.height);
  std::transform(map.data, map.data + colours.size(), colours.data(), colour_of);

  const Index width = std::max(map.width * zoom, kLeastWidth);
  const Index bar_top = map.height * zoom + 2 * kMargin;
  const Index text_top = bar_top + kBarHeight + kMargin / 2;
  io::Picture panel =
      io::filled_picture(width + 2 * kMargin, text_top + 2 * io::kTextHeight + kMargin, {1, 1, 1});
  io::paste(panel, io::displayed(colours, zoom, flip), kMargin + (width - map.width * zoom) / 2,
            kMargin);
  for (Index x = 0; x < width; ++x) {
    const float value = limit * (2 * static_cast<float>(x) / static_cast<float>(width - 1) - 1);
    io::paste(panel, io::filled_picture(1, kBarHeight, colour_of(value)), kMargin + x, bar_top);
  }
  std::string name(name_of(kind));
  std::replace(name.begin(), name.end(), '_', '-');
  Index halves = 0;
  for (const std::string& text :
       {fmt::format("{:.3g}", -limit), name, fmt::format("{:.3g}", limit)}) {
    io::draw_text(panel, text, kMargin + halves++ * (width - io::text_width(text)) / 2, text_top,
                  kInk);
  }
  return panel;
}

class CurvatureCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "A height map or picture, or a stack to take frame by frame");
    arguments.list_option("--kind", kinds_,
                          "Maps to make: mean (default), gaussian, k-max, k-min, direction, "
                          "shape-index, surface-shape-index, gradient (dx, dy), "
                          "hessian (dxx, dxy, dyy)");
    arguments.parameters(parameters());
    arguments.writes_output("The maps (default: IN's name with _curvature.fits)");
    arguments.draws_preview("Each map, blue below zero and red above");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    options_.spacing = spacing_.empty() ? options_.spacing : spacing_;
    options_.height_scale = height_scale_.value_or(1);
    validate(options_);
    const std::vector<CurvatureKind> kinds = parse_curvature_kinds(kinds_);
    const ImageFile& image = session.open(input_);
    const Description description = image.description();
    if (spacing_.empty()) take_units(description, image.header(), session);
    if (spacing_.size() == 1) {
      session.warn_of_oblong_pixels(image, "but are taken as square: give --spacing X,Y");
    }
    const auto file = session.create_output();

    CurvatureOutputs outputs;
    std::vector<std::string> names;
    const Index side = session.preview_side(std::ssize(kinds));
    std::vector<Session::Miniature> miniatures;
    for (const CurvatureKind kind : kinds) {
      const std::string& name = names.emplace_back(name_of(kind));
      Sink* sink = &file->add_image(upper_case(name), io::result_axes(image), PixelType::float32,
                                    header_for(kind, image));
      const auto reduce = kind == CurvatureKind::direction ? io::Thumbnail::Reduce::centre
                                                           : io::Thumbnail::Reduce::mean;
      miniatures.push_back(session.miniature(sink, image.shape(), side, reduce));
      outputs[kind] = sink;
    }
    if (session.only_checks()) {
      file->commit();
      return {.details = {{"spacing", options_.spacing}, {"height_scale", options_.height_scale}}};
    }
    const std::string device =
        curvature(image, outputs, options_, session.execution()).device.to_string();
    file->commit();
    session.draw(std::bind_front(draw, kinds, miniatures, side, description.rows_run_upward));
    session.note_at_end(fmt::format("wrote {}: {} ({}, {:.2f} s)", session.output_path(),
                                    fmt::join(names, ", "), device, session.seconds()));
    return {{{"output", session.output_path()},
             {"kinds", names},
             {"spacing", options_.spacing},
             {"height_scale", options_.height_scale},
             {"unit", length_unit_},
             {"device", device},
             {"seconds", session.seconds()}}};
  }

 private:
  // The library's table, in which two have no default because the file may give them.
  Parameters parameters() {
    Parameters table = parameters_of(options_);
    for (Parameter& entry : table) {
      ParameterInfo info = entry.info();
      if (info.name == "spacing") {
        info.help = "Distance between pixels: one, or x,y; by default the file's, or 1";
        entry = {spacing_, info};
      } else if (info.name == "height_scale") {
        info.help = "Height of a pixel value of 1; by default from the file's units, or 1";
        entry = {height_scale_, info};
      }
    }
    return table;
  }

  void take_units(const Description& description, const Header& header, Session& session) {
    refuse_longitudes(description, header);
    const std::optional<PixelSize> size = calibrated_size(description);
    if (!size && header.contains(io::kUnevenCard)) {
      throw DataError("the coordinates are not evenly spaced: resample them, or give --spacing");
    }
    if (!size) {
      const auto ratio = sky::oblong_pixels(header);
      if (ratio) options_.spacing = {1, *ratio};
      return session.note_at_end(
          fmt::format("pixels are 1 by {:.6g}, and a value of 1 is taken to be {:.6g} high",
                      ratio.value_or(1), options_.height_scale));
    }
    if (description.unit == "A" && !height_scale_) {
      throw DataError("the values' unit, A, may be angstroms or amperes: give --height-scale");
    }
    options_.spacing = {size->width, size->height};
    length_unit_ = size->unit;
    const auto metres_in_value = io::metres_in(io::physical_unit(description.unit));
    const auto metres_in_step = io::metres_in(length_unit_);
    if (!height_scale_ && metres_in_value && metres_in_step) {
      options_.height_scale = *metres_in_value / *metres_in_step;
    }
    if (!height_scale_ && !metres_in_value) value_unit_ = description.unit;
    validate(options_);
    session.note_at_end(fmt::format(
        "pixels are {0:.6g} by {1:.6g} {2}, and a value of 1 is taken to be {3:.6g} {2} high",
        size->width, size->height, length_unit_.empty() ? "units" : length_unit_,
        options_.height_scale));
  }

  // As FITS spells it. Empty for a pure number, or if the lengths have no known unit.
  std::string unit_of(CurvatureKind kind) const {
    using enum CurvatureKind;
    if (length_unit_.empty() || kind == shape_index || kind == surface_shape_index) return {};
    const bool slope = kind == dx || kind == dy;
    if (!value_unit_.empty() && kind >= dx) {
      return fmt::format("{} {}-{}", value_unit_, length_unit_, slope ? 1 : 2);
    }
    return slope ? "" : fmt::format("{}-{}", length_unit_, kind == gaussian ? 2 : 1);
  }

  Header header_for(CurvatureKind kind, const ImageFile& image) {
    Header header = io::result_header(image);
    io::forget_unit(header);
    header.erase("BTYPE");
    io::record(header, "curvature", parameters_of(options_));
    header.set("KIND", std::string(name_of(kind)), "What this map holds");
    if (const std::string unit = unit_of(kind); !unit.empty()) header.set("BUNIT", unit);
    if (kind == CurvatureKind::direction) {
      header.set("BUNIT", "rad");
      io::set_angles(header, {{"+x", "+y"}});
    }
    return header;
  }

  static io::Picture draw(const std::vector<CurvatureKind>& kinds,
                          const std::vector<Session::Miniature>& miniatures, Index side, bool flip,
                          Session& session) {
    const Index count = std::ssize(kinds);
    const auto across = static_cast<Index>(std::ceil(std::sqrt(count)));
    io::Picture sheet;
    for (Index i = 0; i < count; ++i) {
      const Image<float> map = miniatures[i](session);
      const Index zoom = std::max<Index>(
          io::zoom_for(map.width(), map.height(), side) / std::min<Index>(across, 2), 1);
      const io::Picture panel = curvature_panel(kinds[i], map.view(), zoom, flip);
      if (i == 0) {
        sheet = io::filled_picture(across * panel.width(), ceil_div(count, across) * panel.height(),
                                   {1, 1, 1});
      }
      io::paste(sheet, panel, i % across * panel.width(), i / across * panel.height());
    }
    return sheet;
  }

  std::string input_;
  std::vector<std::string> kinds_ = {"mean"};
  CurvatureOptions options_;
  std::vector<double> spacing_;  // These two are as the user gave them.
  std::optional<double> height_scale_;
  std::string length_unit_;
  std::string value_unit_;  // If the values are known not to be heights.
};

const Registration<CurvatureCommand> kCurvature(
    "curvature", "Measure the curvature of an image, taken as a height map",
    "etendue curvature cell.png --kind mean,gaussian --sigma 2 -o maps.fits --preview maps.png");

}  // namespace
}  // namespace etendue::jobs
