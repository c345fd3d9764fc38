#include "jobs/hog/inputs.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/adapters/derived_source.hpp"
#include "core/adapters/masked_source.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "jobs/channels.hpp"
#include "sky/geometry.hpp"
#include "sky/units.hpp"

namespace etendue::jobs {
namespace {

using sky::kRadiansPerDegree;
constexpr std::array<std::pair<std::string_view, double>, 5> kAngleUnits = {
    {{"rad", 1},
     {"mrad", 1e-3},
     {"deg", kRadiansPerDegree},
     {"arcmin", kRadiansPerDegree / 60},
     {"arcsec", kRadiansPerDegree / 3600}}};

// The main image of a result of `rht` or `ridges` is no angle, but says where its angles count.
bool holds_filaments(const ImageFile& file) {
  const std::string command = io::word_of(file.header(), "ETENDUE");
  return command == "rht" || command == "ridges";
}

// Quarter turns from +y towards -x, or from north through east.
std::optional<int> quarters_of(std::string_view axis, bool on_sky) {
  constexpr std::array<std::string_view, 4> kAmongPixels = {"+y", "-x", "-y", "+x"};
  constexpr std::array<std::string_view, 4> kOnSky = {"north", "east", "south", "west"};
  const auto& names = on_sky ? kOnSky : kAmongPixels;
  const auto* found = std::ranges::find(names, axis);
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<int>(found - names.begin()));
}

// The search for the best pair would take Q and U for more channels of I.
void refuse_stokes_planes(const ImageFile& cube, const std::string& name, int side) {
  const Index frames = cube.shape().frames;
  if (frames == 1) return;
  for (const FrameAxis& axis : cube.description().frame_axes()) {
    if (axis.name != "stokes" || axis.length == 1 || axis.length == frames) continue;
    const std::string first = axis.stride == 1
                                  ? fmt::format("0:{}:{}", frames - axis.length, axis.length)
                                  : fmt::format("0:{}", axis.stride - 1);
    throw DataError(fmt::format("{} has {} Stokes planes: for the first, give --channels{} {}",
                                name, axis.length, side + 1, first));
  }
}

}  // namespace

void HogFiles::declare(Arguments& arguments) {
  arguments.input("A", sides_[0].path, "A map, a cube or filaments (input 1)");
  arguments.input("B", sides_[1].path, "A map, a cube or a vector field (input 2)");
  for (int side = 0; side < 2; ++side) {
    const auto flag = [&](std::string_view stem) { return fmt::format("--{}{}", stem, side + 1); };
    const std::string name = side == 0 ? "A" : "B";
    SideFlags& flags = sides_.at(side);
    arguments.option(flag("mask"), "FILE", flags.mask, "Drop " + name + " where this is below 1");
    arguments.option(flag("channels"), "FIRST:LAST[:STEP]", flags.channels,
                     "Channels of " + name + ", from 0, LAST included");
    arguments.option(flag("noise"), "X|FILE", flags.noise,
                     "Noise level of " + name + ", for Monte Carlo errors");
  }
  arguments.option("--weights", "X|FILE", weights_, "Weight of each pixel (default: 1)");
  arguments.option("--level-map", "FILE", level_map_, "What bins of level are cut by, if not A");
  arguments.option("--vy", "FILE", vector_y_, "B is a field's x component, and this its y");
  arguments.option("--stokes-u", "FILE", stokes_u_, "B is Stokes Q, and this is U");
  arguments.option("--convention", "iau|healpix", convention_,
                   "Sign of U (default: POLCCONV); or pixels, if Q and U count from +y");
  arguments.flag("--angle", angle_, "B is the result of rht, or angles from +y towards -x");
  arguments.flag("--angle1", first_angle_, "The same for A");
  arguments.option("--hdu2", "N|NAME", sides_[1].hdu, "The HDU of B (default: --hdu)");
  arguments.option("--hdu3", "N|NAME", hdu3_, "The HDU of --vy or --stokes-u (default: --hdu)");
  arguments.flag("--ignore-wcs", ignore_wcs_, "Compare pixel by pixel even if the WCS disagree");
  arguments.flag("--keep-beams", keep_beams_, "Do not smooth the inputs to one beam");
}

HogInputs HogFiles::open(Session& session) {
  if (!vector_y_.empty() + !stokes_u_.empty() + angle_ > 1) {
    throw ArgumentError("give only one of --vy, --stokes-u and --angle");
  }
  for (SideFlags& side : sides_) {
    if (side.hdu.empty()) side.hdu = session.usual_part(side.path);
  }
  images_[0] = keep(sides_[0].path, &session.open(sides_[0].path));
  images_[1] = keep(sides_[1].path, &session.open(sides_[1].path, sides_[1].hdu));
  if (angle_ && holds_filaments(image(1))) {
    images_[1] = keep(sides_[1].path, &session.open_part(sides_[1].path, "ANGLE"));
  }
  session.default_to_own_files(session.flags().mask_hdu, {{sides_[0].path, sides_[0].mask},
                                                          {sides_[1].path, sides_[1].mask}});
  HogInputs inputs{open_side(session, 0), open_side(session, 1)};
  if (const auto weight = parse_number<double>(weights_)) {
    inputs.weight = *weight;
  } else {
    inputs.weight_map = keep(weights_, session.open_companion(weights_, {}, sides_[0].hdu));
  }
  inputs.level_map = keep(level_map_, session.open_companion(level_map_, {}, {}));
  describe_field(session, inputs);
  describe_first(session, inputs);
  return inputs;
}

const ImageFile* HogFiles::keep(const std::string& path, const ImageFile* file) {
  return file ? files_.emplace_back(path, file).second : nullptr;
}

const std::pair<std::string, const ImageFile*>* HogFiles::file_of(const Source* map) const {
  const auto found =
      std::ranges::find_if(files_, [&](const auto& each) { return each.second == map; });
  return found == files_.end() ? nullptr : &*found;
}

HogInput HogFiles::open_side(Session& session, int side) {
  const SideFlags& flags = sides_.at(side);
  const auto companion = [&](const std::string& path, const std::string& part) {
    return keep(path, session.open_companion(path, part, flags.hdu));
  };
  HogInput input{images_.at(side), companion(flags.mask, session.flags().mask_hdu)};
  if (const auto noise = parse_number<double>(flags.noise)) {
    input.noise = *noise;
  } else {
    input.noise_map = companion(flags.noise, {});
  }
  if (!flags.channels.empty()) {
    input.channels = parse_channels(flags.channels, fmt::format("channels{}", side + 1),
                                    input.image->shape().frames);
  } else {
    refuse_stokes_planes(image(side), flags.path, side);
  }
  return input;
}

void HogFiles::describe_field(Session& session, HogInputs& inputs) {
  const std::string path = vector_y_ + stokes_u_;
  const ImageFile* partner = path.empty() ? nullptr : keep(path, &session.open(path, hdu3_));
  inputs.partner = partner;
  if (std::error_code ignored; partner &&
                               std::filesystem::equivalent(path, sides_[1].path, ignored) &&
                               (hdu3_.empty() || hdu3_ == sides_[1].hdu)) {
    throw ArgumentError(
        fmt::format("{} is given for both maps of the vector field: choose two HDUs with "
                    "--hdu2 and --hdu3, or save a cube's planes apart",
                    path));
  }
  if (const auto difference =
          partner && !ignore_wcs_
              ? sky::grid_difference(image(1).header(), partner->header(), partner->shape())
              : std::nullopt) {
    throw DataError(
        fmt::format("{} and {} are not on one grid: {}; reproject, or give --ignore-wcs",
                    sides_[1].path, path, *difference));
  }
  if (!vector_y_.empty()) {
    inputs.field = HogField::components;
  } else if (partner) {
    inputs.field = stokes_convention(*partner);
  } else if (angle_ || image(1).header().contains("ANGZERO")) {
    inputs.field = HogField::angle;
    inputs.second.image = open_angles(session, 1);
  }
  if (!convention_.empty() && stokes_u_.empty())
    throw ArgumentError("--convention needs --stokes-u");
  if (!hdu3_.empty() && !partner) throw ArgumentError("--hdu3 needs --vy or --stokes-u");
}

// Against a field, a whole result of `rht` stands for its filaments, each weighted by its power.
void HogFiles::describe_first(Session& session, HogInputs& inputs) {
  const ImageFile& given = image(0);
  const bool has_angles = given.header().contains("ANGZERO");
  const bool whole_result =
      holds_filaments(given) && !has_angles &&
      (first_angle_ || (sides_[0].hdu.empty() && inputs.field != HogField::image));
  const ImageFile* angles = whole_result ? session.find_part(sides_[0].path, "ANGLE") : nullptr;
  if (!angles && !has_angles && !first_angle_) return;
  if (angles) {
    images_[0] = keep(sides_[0].path, angles);
    if (weights_.empty()) {
      const auto not_negative = [](double power) { return std::max(power, 0.0); };
      inputs.weight_map = views_.emplace_back(each_pixel<float>(given, not_negative)).get();
    }
  }
  inputs.first_field = HogField::angle;
  inputs.first.image = open_angles(session, 0);
}

HogField HogFiles::stokes_convention(const ImageFile& stokes_u) {
  // Release 0.1's `rht` called its pixel angles IAU's, and said no more.
  const std::string zero = io::word_of(stokes_u.header(), "POLZERO");
  const bool among_pixels =
      zero == "+y" || (zero.empty() && io::word_of(stokes_u.header(), "ETENDUE") == "rht");
  from_north_[1] = !among_pixels;
  const std::string name =
      convention_.empty() ? io::word_of(stokes_u.header(), "POLCCONV") : lower_case(convention_);
  if (name == "iau" || (name.empty() && among_pixels)) return HogField::stokes_iau;
  if (name == "healpix" || name == "cosmo") return HogField::stokes_healpix;
  if (name != "pixels") {
    throw ArgumentError(
        "the sign of U must be stated: give --convention iau or, as for Planck's maps, healpix");
  }
  from_north_[1] = false;
  return HogField::stokes_iau;
}

const Source* HogFiles::open_angles(Session& session, int side) {
  const ImageFile& file = image(side);
  const std::string& path = sides_.at(side).path;
  const AngleConvention axes = file.description().angles.value_or(AngleConvention{"+y", "-x"});
  // The two halves of a straight filament cancel in the directional RHT's mean angle.
  if (axes == AngleConvention{"-y", "+x"} && file.header().contains("NTHETA")) {
    throw DataError(
        fmt::format("{} holds directions, not orientations: run rht without --drht", path));
  }
  const bool on_sky = from_north_.at(side) = quarters_of(axes.zero, true).has_value();
  const auto zero = quarters_of(axes.zero, on_sky);
  const auto turn = quarters_of(axes.quarter_turn, on_sky);
  if (!zero || !turn || (*turn - *zero) % 2 == 0) {
    throw DataError(fmt::format(
        "ANGZERO and ANGTURN in {} must be two axes at right angles, such as +y and -x or north "
        "and east, not '{}' and '{}'",
        path, axes.zero, axes.quarter_turn));
  }
  const std::string unit = io::word_of(file.header(), "BUNIT");
  const auto known = std::ranges::find_if(
      kAngleUnits, [&](const auto& each) { return unit.starts_with(each.first); });
  if (known == kAngleUnits.end() && !unit.empty()) {
    throw DataError(fmt::format("{} holds no angles: its BUNIT is '{}'", path, unit));
  }
  AngleReading& reading = readings_.at(side);
  reading.zero = *zero % 2 * std::numbers::pi / 2;
  reading.scale = (unit.empty() ? 1 : known->second) * (*turn == (*zero + 1) % 4 ? 1 : -1);
  if (reading.zero != 0 || reading.scale != 1) {
    const auto restated = [reading](double angle) { return reading.zero + reading.scale * angle; };
    return views_.emplace_back(each_pixel<double>(file, restated)).get();
  }
  // That method writes 0, not NaN, where its backprojection shows no filament.
  reading.needs_power = io::word_of(file.header(), "METHOD") == "juvela";
  if (!reading.needs_power) return &file;
  const ImageFile* power = &session.open_part(path, {});
  if (power == &file || power->header().contains("ANGZERO")) {
    throw DataError(fmt::format(
        "the angles in {} are 0 where there is no filament: give rht's whole result", path));
  }
  return views_.emplace_back(std::make_unique<MaskedSource>(file, power)).get();
}

Json HogFiles::second_as_json(const HogInputs& inputs) const {
  Json flags = {{"angle", inputs.field == HogField::angle}};
  if (!stokes_u_.empty()) {
    flags["convention"] = inputs.field == HogField::stokes_iau ? "iau" : "healpix";
  }
  return {{"field", static_cast<int>(inputs.field)},
          {"flags", flags},
          {"part", image(1).part()},
          {"angle_zero", readings_[1].zero},
          {"angle_scale", readings_[1].scale},
          {"angles_need_power", readings_[1].needs_power}};
}

}  // namespace etendue::jobs
