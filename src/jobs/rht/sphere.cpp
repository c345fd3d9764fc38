// `rht` on a HEALPix map.
#include "etendue/sphere.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/text.hpp"
#include "filters/missing/mended.hpp"
#include "io/card.hpp"
#include "io/description.hpp"
#include "io/fits/healpix.hpp"
#include "io/names.hpp"
#include "io/provenance.hpp"
#include "jobs/rht/flags.hpp"
#include "jobs/rht/preview.hpp"
#include "sky/geometry.hpp"
#include "sky/healpix.hpp"
#include "sky/units.hpp"

namespace etendue::jobs {
namespace {

// The header's word counts before `otherwise`.
HealpixOrder healpix_order_of(const ImageFile& map, const std::string& name,
                              const std::string& otherwise) {
  const std::string card = io::word_of(map.header(), "ORDERING");
  const std::string word = card.empty() ? lower_case(otherwise) : card;
  if (word == "ring") return HealpixOrder::ring;
  if (word == "nested" || word == "nest") return HealpixOrder::nested;
  if (!card.empty()) {
    throw DataError(fmt::format("the ORDERING of {} is '{}', and not RING or NESTED", name, card));
  }
  throw ArgumentError(
      fmt::format("the order of {} must be stated: give --healpix ring or nested", name));
}

// As healpy's letter, of which files have several spellings. Empty if it is not stated.
std::string frame_letter_of(const ImageFile& map) {
  const std::string word = io::word_of(map.header(), "COORDSYS");
  if (is_among(word, "c q celestial equatorial icrs fk5")) return "C";
  return is_among(word, "g galactic e ecliptic") ? upper_case(word.substr(0, 1)) : "";
}

Index pixel_count_of(const Source& map) {
  return map.shape().width * map.shape().height * map.shape().frames;
}

std::optional<double> degrees_of(std::string_view name, const std::string& text,
                                 const Source& map) {
  if (text.empty()) return std::nullopt;
  const sky::Length length = sky::Length::parse(name, text);
  const auto grid = sky::Healpix::of(pixel_count_of(map));
  return length.is_angle || !grid ? length.value
                                  : length.value * grid->pixel_size() / sky::kRadiansPerDegree;
}

// With NaN for padding.
Image<float> read_healpix(const Job& job, const Source& map, const std::optional<double>& missing) {
  filters::Mended mended(job, map, {missing});
  const Shape shape = map.shape();
  Image<float> pixels(shape.width, shape.height * shape.frames);
  for (Index frame = 0; frame < shape.frames; ++frame) {
    read_rows(job, mended.source(), frame, 0,
              pixels.view().rows(frame * shape.height, shape.height));
  }
  return pixels;
}

// In Mollweide's projection, with longitude 0 in the middle and east to the left.
io::Picture draw_sphere(const Job& job, const Image<float>& map, const SphereRhtResult& result,
                        HealpixOrder order, Index width) {
  constexpr double kPi = std::numbers::pi;
  const Index height = width / 2;
  const auto grid = sky::Healpix::of(map.size());
  if (!grid) throw std::logic_error("a result on the sphere has no nside");
  std::vector<std::int32_t> nested_at(order == HealpixOrder::nested ? map.size() : 0);
  for (Index i = 0; i < std::ssize(nested_at); ++i) {
    nested_at[grid->ring_index_of_nested(i)] = static_cast<std::int32_t>(i);
  }
  const std::array maps = {map.data(), result.power.data(), result.angle.data()};
  std::array<Image<float>, 3> shown;
  for (Image<float>& each : shown) each = {width, height};
  job.parallel_for(height, [&](Index y, int /*worker*/) {
    const double turn = std::asin(static_cast<double>(2 * y + 1) / static_cast<double>(height) - 1);
    const double colatitude = std::acos((2 * turn + std::sin(2 * turn)) / kPi);
    for (Index x = 0; x < width; ++x) {
      const double longitude =
          kPi * (1 - static_cast<double>(2 * x + 1) / static_cast<double>(width)) / std::cos(turn);
      Index pixel = grid->pixel_near(colatitude, longitude);
      if (!nested_at.empty()) pixel = nested_at[pixel];
      for (std::size_t i = 0; i < shown.size(); ++i) {
        shown.at(i).row(y)[x] = std::abs(longitude) <= kPi ? maps.at(i)[pixel] : NAN;
      }
    }
  });
  return draw_filaments(shown[0].view(), shown[1].view(), shown[2].view(), false, true, width);
}

Header sphere_header(const ImageFile& map, HealpixOrder order, const SphereRhtOptions& options,
                     const SphereRhtResult& result) {
  const Index pixels = result.power.size();
  Header header;
  header.set("PIXTYPE", "HEALPIX");
  header.set("ORDERING", order == HealpixOrder::nested ? "NESTED" : "RING");
  header.set("NSIDE", Index{std::lround(std::sqrt(static_cast<double>(pixels) / 12))});
  header.set("FIRSTPIX", Index{0});
  header.set("LASTPIX", pixels - 1);
  header.set("INDXSCHM", "IMPLICIT");
  header.set("OBJECT", "FULLSKY");
  if (const auto frame = map.header().text("COORDSYS")) header.set("COORDSYS", *frame);
  io::record(header, "rht", {});
  header.set("WLEN", 60 * result.wlen, "Length of an arc in arcminutes");
  header.set("FWHM", 60 * result.fwhm, "Of the local mean's Gaussian, in arcminutes");
  header.set("FRAC", options.thresh, "Fraction of an arc that must be on");
  header.set("NTHETA", Index{options.angles}, "Angles");
  io::set_angles(header, {{"north", "east"}});
  header.set("POLCCONV", "IAU", "Sign of U; negate it for HEALPix's own");
  return header;
}

// `intensity` is null unless the template is wanted.
void write_sphere(OutputFile& file, const Header& header, const SphereRhtResult& result,
                  const float* intensity, const std::string& unit, Index repeat) {
  constexpr Index kPixelsAtOnce = 1 << 20;
  std::vector<Column> columns;
  const auto add = [&](const char* name, const std::string& its_unit) {
    columns.push_back({name, PixelType::float32, repeat, its_unit});
  };
  add("POWER", {});
  add("ANGLE", "rad");
  add("Q", {});
  add("U", {});
  for (const char* name : {"TEMPLATE_I", "TEMPLATE_Q", "TEMPLATE_U"}) {
    if (intensity) add(name, unit);
  }
  TableSink& table = file.add_table("RHT", columns, header);
  std::array<std::vector<float>, 2> weighted;
  for (Index first = 0; first < result.power.size(); first += kPixelsAtOnce) {
    const Index count = std::min(kPixelsAtOnce, result.power.size() - first);
    std::vector<const float*> parts = {result.power.data() + first, result.angle.data() + first,
                                       result.q.data() + first, result.u.data() + first};
    if (intensity) parts.push_back(intensity + first);
    for (std::size_t k = 0; intensity && k < weighted.size(); ++k) {
      weighted.at(k).resize(count);
      for (Index i = 0; i < count; ++i) {
        weighted.at(k)[i] =
            intensity[first + i] * (parts[0][i] > 0 ? parts[2 + k][i] / parts[0][i] : 0);
      }
      parts.push_back(weighted.at(k).data());
    }
    std::vector<ConstAnyView> values;
    values.reserve(parts.size());
    for (const float* part : parts)
      values.emplace_back(View<const float>{part, repeat, count / repeat});
    table.append(values);
  }
}

}  // namespace

const ImageFile& open_map(Session& session, const std::string& name, const std::string& part,
                          const std::string& column, std::unique_ptr<ImageFile>& table) {
  try {
    return session.open(name, part);
  } catch (const FileError&) {
    const std::string path = session.path_of(name);
    if (std::error_code ignored; !fs::is_regular_file(path, ignored)) throw;
    table = io::open_healpix(path, part.empty() ? session.usual_part(name) : part, column,
                             session.open_options());
    if (!table) throw;
    return *table;
  }
}

bool is_on_sphere(const RhtFlags& flags, const ImageFile& map) {
  return !flags.healpix.empty() || io::word_of(map.header(), "PIXTYPE") == "healpix";
}

Outcome transform_sphere(Session& session, const RhtFlags& flags, const ImageFile& map) {
  constexpr Index kUsualRepeat = 1024;
  refuse_flags({{"smr", !flags.smr.empty()},
                {"drht", flags.options.drht},
                {"method", flags.options.method != RhtMethod::clark},
                {"spectra", flags.spectra},
                {"masks", flags.masks},
                {"channels", !flags.channels.empty()},
                {"bin", flags.bin.has_value()},
                {"template_fwhm", !flags.template_fwhm.empty()}},
               "a HEALPix map");
  const HealpixOrder order = healpix_order_of(map, flags.input, flags.healpix);
  SphereRhtOptions options{degrees_of("wlen", flags.wlen, map),
                           degrees_of("fwhm", flags.fwhm, map),
                           flags.options.thresh,
                           flags.angles.value_or(SphereRhtOptions{}.angles),
                           flags.options.missing,
                           flags.options.fill > 0};
  std::array<std::unique_ptr<ImageFile>, 2> tables;
  const auto companion = [&](const std::string& name, std::unique_ptr<ImageFile>& table) {
    if (name.empty()) return HealpixMap{};
    const ImageFile& own = open_map(session, name, session.flags().mask_hdu, {}, table);
    const std::string ours = frame_letter_of(map);
    if (const std::string its = frame_letter_of(own);
        !its.empty() && !ours.empty() && its != ours) {
      throw DataError(fmt::format(
          "{} has COORDSYS {}, and the map {}: rotate it to the map's frame", name, its, ours));
    }
    return HealpixMap{
        &own, healpix_order_of(own, name, order == HealpixOrder::nested ? "nested" : "ring")};
  };
  const HealpixMap mask = companion(flags.mask, tables[0]);
  const HealpixMap signal_mask = companion(flags.signal_mask, tables[1]);
  const auto file = session.create_output();
  Outcome outcome;
  outcome.details["on_sphere"] = true;
  for (int k = 0; k < options.angles; ++k) {
    outcome.details["theta"].push_back(std::numbers::pi * k / options.angles);
  }
  if (session.only_checks()) return outcome;

  const SphereRhtResult result =
      rht_on_sphere({&map, order}, options, session.execution(), mask, signal_mask);
  const Job job(session.execution());
  const Image<float> pixels = flags.dust_template || session.previews_now()
                                  ? read_healpix(job, map, options.missing)
                                  : Image<float>();
  const bool in_rows =
      result.power.size() % kUsualRepeat != 0 || io::has_extension(session.output_path(), ".csv");
  write_sphere(*file, sphere_header(map, order, options, result), result,
               flags.dust_template ? pixels.data() : nullptr, map.description().unit,
               in_rows ? 1 : kUsualRepeat);
  file->commit();
  if (session.previews_now()) {
    session.draw(
        [&](Session& now) { return draw_sphere(job, pixels, result, order, now.preview_side(2)); });
  }
  outcome.summary = {{"wlen_arcmin", 60 * result.wlen},
                     {"fwhm_arcmin", 60 * result.fwhm},
                     {"ntheta", options.angles}};
  if (flags.wlen.empty()) {
    session.note(
        fmt::format("wlen is {:.4g} arcmin, and fwhm {:.4g}", 60 * result.wlen, 60 * result.fwhm));
  }
  report_filaments(session, result.summary, outcome.summary);
  return outcome;
}

}  // namespace etendue::jobs
