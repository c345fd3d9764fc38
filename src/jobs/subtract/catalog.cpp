#include "jobs/subtract/catalog.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "detect/catalog.hpp"
#include "filters/resampling/warp.hpp"
#include "jobs/subtract/regions.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {
namespace {

constexpr Index kLargestPositionList = Index{256} << 20;

// Catalogues write J2000 for ICRS as well as for FK5, so on an image in either it is the image's.
std::optional<sky::Grid> grid_for_list(const Header& science,
                                       const std::optional<sky::Frame>& named) {
  const auto grid = sky::Grid::on_sky(science);
  const auto own = sky::ra_dec_frame(science);
  if (!grid || !own) return std::nullopt;
  const bool as_image = !named || (named == sky::Frame::named("J2000") && own->is_j2000());
  return grid->in(as_image ? *own : *named);
}

}  // namespace

std::vector<Point> pixels_unless_mosaic(const Session& session, const std::string& name,
                                        std::vector<Point> pixels) {
  if (!session.chip()) return pixels;
  throw ArgumentError(fmt::format(
      "the pixels of {} could be those of any chip: give ra and dec, or choose a chip with --hdu",
      name));
}

io::PositionList read_position_list(Session& session, const std::string& path,
                                    io::OtherColumns others) {
  session.files().add_input(path);
  const File file(path);
  if (file.size() > kLargestPositionList)
    throw file_error("read", path, "a list of positions may have at most 256 MB");
  std::string text(file.size(), '\0');
  file.read(0, text.data(), file.size());
  try {
    return io::parse_positions(text, others);
  } catch (const DataError& error) {
    throw file_error("read", path, error.what());
  }
}

std::vector<Point> read_positions(Session& session, const std::string& path,
                                  const Header& science) {
  if (path.empty()) return {};
  return positions_in(session, path, read_position_list(session, path, io::OtherColumns::ignored),
                      science, "the science image");
}

std::vector<Point> positions_in(Session& session, const std::string& path, io::PositionList list,
                                const Header& image, std::string_view role) {
  try {
    const bool on_sky = !list.sky.empty() || !list.sky_problem.empty();
    const auto grid = on_sky ? grid_for_list(image, list.frame) : std::nullopt;
    if (grid && list.sky.empty()) throw DataError(list.sky_problem);
    if (!grid && list.pixels.empty())
      throw DataError(
          fmt::format("it gives ra and dec, or their like, but {} has no WCS for them", role));
    if (!grid) return pixels_unless_mosaic(session, path, list.pixels);
    const sky::Warn warn = [&](const std::string& message) { session.warn(message); };
    grid->warn_of_lookup_tables(fmt::format("the positions from {}", path), warn);
    if (const auto& frame = grid->frame(); !list.frame && frame && !frame->is_j2000()) {
      warn(fmt::format(
          "the ra and dec of {} are taken in the image's frame, {}: if they are for J2000, head "
          "them RAJ2000 and DEJ2000",
          path, frame->name()));
    }
    grid->to_pixels(list.sky);
    if (Session::Chip* chip = session.chip()) {
      const auto is_on_chip = [&](Point place) { return filters::is_inside(place, chip->shape); };
      std::vector<bool>& has = chip->has_places[path];
      has.resize(list.sky.size());
      std::transform(list.sky.begin(), list.sky.end(), has.begin(), is_on_chip);
      std::erase_if(list.sky, std::not_fn(is_on_chip));
    }
    return list.sky;
  } catch (const DataError& error) {
    throw file_error("read", path, error.what());
  }
}

std::unique_ptr<OutputFile> create_catalog(Session& session, const std::string& path) {
  if (names_regions(path)) return create_regions(path, session.if_exists());
  const std::string extension = lower_case(fs::path(path).extension().string());
  for (const char* table : {".csv", ".fits", ".fit", ".fts", ".gz", ".h5", ".hdf5"}) {
    if (extension == table || HeldFiles::is_output(path)) return session.create(path);
  }
  throw ArgumentError(fmt::format("the catalogue {} must end in .csv, .fits, .h5 or .reg", path));
}

void write_catalog(Session& session, OutputFile& file, std::span<const Candidate> candidates,
                   const Header& science, Header cards) {
  const detection::CatalogColumns catalog(candidates,
                                          sky::map_to_ra_dec(science, session.execution().warn));
  std::vector<Column> columns;
  std::vector<ConstAnyView> values;
  for (const auto& [name, unit, column] : catalog.entries()) {
    columns.push_back(
        {name, column.type, 1, unit == "flux" ? science.text("BUNIT").value_or("") : unit});
    values.push_back(column);
  }
  if (const auto frame = sky::ra_dec_frame(science)) frame->store(cards);
  cards.add_comment("Coordinates are zero-based: x is the column and y the row.");
  cards.add_comment("Flags: 1 edge, 2 mask, 4 dipole, 8 bright star, 16 sharp, 32 extended,");
  cards.add_comment("64 forced, 128 a hole in the other image.");
  cards.add_comment("partner: the row, from 0, of a moving object's other place.");
  TableSink& table = file.add_table("CATALOG", columns, cards);
  if (!candidates.empty()) table.append(values);
}

}  // namespace etendue::jobs
