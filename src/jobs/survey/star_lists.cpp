#include "jobs/survey/star_lists.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "core/text.hpp"
#include "io/observation/filter_names.hpp"
#include "jobs/subtract/catalog.hpp"

namespace etendue::jobs {
namespace {

// Catalogues write 99 or -999 for a magnitude that they lack.
constexpr double kBrightestMagnitude = -30;
constexpr double kFaintestMagnitude = 40;

io::PositionList list_in_memory(Session& session, const std::string& name) {
  static constexpr std::array kUsual = {"x", "y", "mag", "mag_err"};
  const ImageFile& rows = session.open_part(name, {});
  const Shape shape = rows.shape();
  std::string text = rows.header().text("COLUMNS").value_or("");
  if (shape.frames != 1 ||
      (text.empty() && (shape.width < 2 || shape.width > std::ssize(kUsual)))) {
    throw ArgumentError(fmt::format("{} must be rows of x, y and perhaps mag and mag_err", name));
  }
  if (text.empty()) text = fmt::format("{}", fmt::join(std::span(kUsual).first(shape.width), ","));
  std::vector<double> row(shape.width);
  for (Index y = 0; y < shape.height; ++y) {
    rows.read(0, y, View<double>{row.data(), shape.width, 1});
    text += fmt::format("\n{}", fmt::join(row, ","));
  }
  try {
    return io::parse_positions(text, io::OtherColumns::kept);
  } catch (const DataError& error) {
    throw ArgumentError(fmt::format("{} is no list of positions: {}", name, error.what()));
  }
}

// "r" is the band of "ZTF_r", "SDSS r'" and "r.00000".
std::vector<std::string> bands_of(const std::string& filter) {
  if (filter.empty()) return {};
  const std::string_view marks = " _-./";
  return {filter, filter.substr(filter.find_last_of(marks) + 1),
          filter.substr(0, filter.find_first_of(marks)), io::band_of(filter)};
}

// Its letters and digits, without a unit in brackets.
std::string letters_of(std::string heading) {
  heading.resize(std::min(heading.find_first_of("(["), heading.size()));
  std::erase_if(heading, [](unsigned char c) { return std::isalnum(c) == 0; });
  return heading;
}

// Capitals decide only between headings that are otherwise alike, as Cousins's Rmag and Sloan's
// rmag are. Null if there is none.
const io::PositionList::Column* column_like(const io::PositionList& list, const std::string& name) {
  const std::string wanted = letters_of(name);
  const io::PositionList::Column* best = nullptr;
  Index most = -1;
  for (const auto& column : list.columns) {
    const std::string own = letters_of(column.heading);
    if (own.empty() || lower_case(own) != lower_case(wanted)) continue;
    const Index alike = std::transform_reduce(own.begin(), own.end(), wanted.begin(), Index{0},
                                              std::plus(), std::equal_to());
    if (alike > most) best = &column;
    most = std::max(most, alike);
  }
  return best;
}

// Sloan's u, g, r and i are not Johnson's U, Gaia's G, or Cousins's R and I. Capitals do not tell
// in a heading that has no others, or after a survey's name.
bool is_of_other_system(const std::string& filter, const std::string& heading) {
  const std::string band = io::band_of(filter);
  const std::string start = lower_case(filter.substr(0, 4));
  const bool telling = filter.size() <= 2 || is_among(start, "bess cous john");
  if (!telling || !is_among(lower_case(band), "u g r i") || heading == upper_case(heading))
    return false;
  std::string own = letters_of(heading);
  if (lower_case(own).starts_with("mag")) own.erase(0, 3);
  return !own.starts_with(band) && lower_case(own).starts_with(lower_case(band));
}

}  // namespace

StarList::StarList(Session& session, std::string name)
    : session_(session),
      name_(std::move(name)),
      list_(session.is_held(name_) ? list_in_memory(session, name_)
                                   : read_position_list(session, name_, io::OtherColumns::kept)) {}

std::vector<Point> StarList::pixels_in(const Header& image) const {
  return positions_in(session_, name_, list_, image, "the reference");
}

std::string StarList::magnitude_column(const std::string& filter, const std::string& chosen) const {
  const auto is_coordinate = [&](const std::string& name) {
    return name == "x" || name == "y" || (name == "b" && column_like(list_, "l"));
  };
  std::vector<std::string> wanted;
  for (const std::string& spelt : bands_of(filter)) {
    const std::string band = letters_of(spelt);
    wanted.insert(wanted.end(), {band + "mag", "mag" + band, band + "MeanPSFMag"});
    if (!is_coordinate(lower_case(band))) wanted.push_back(band);
  }
  wanted.insert(wanted.end(), {"mag", "magnitude"});
  if (!chosen.empty()) wanted = {chosen};
  std::string doubtful;
  for (const std::string& name : wanted) {
    const auto* column = column_like(list_, name);
    if (!column) continue;
    if (!chosen.empty() || !is_of_other_system(filter, column->heading)) return column->heading;
    if (doubtful.empty()) doubtful = column->heading;
  }
  if (!doubtful.empty()) {
    throw DataError(fmt::format(
        "the column {0} of {1} may be of another system than the filter {2}: if it will do, give "
        "--mag-column {0}",
        doubtful, name_, filter));
  }
  if (!chosen.empty()) throw DataError(fmt::format("{} has no column {}", name_, chosen));
  throw DataError(fmt::format("{} has no column headed mag{}: name one with --mag-column", name_,
                              filter.empty() ? "" : ", or after the filter " + filter));
}

std::vector<light_curves::StandardStar> StarList::standards(const Header& image,
                                                            const std::string& column) const {
  const auto* magnitudes = column_like(list_, column);
  if (!magnitudes) throw DataError(fmt::format("{} has no column {}", name_, column));
  const std::string stem = letters_of(column);
  const io::PositionList::Column* errors = nullptr;
  for (const std::string& name : {stem + "err", "e" + stem, "err" + stem, stem + "error"}) {
    if (!errors) errors = column_like(list_, name);
  }
  const std::vector<Point> places = pixels_in(image);
  std::vector<light_curves::StandardStar> stars;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const double magnitude = magnitudes->values[i];
    if (magnitude > kBrightestMagnitude && magnitude < kFaintestMagnitude)
      stars.push_back({places[i], magnitude, errors ? errors->values[i] : 0});
  }
  return stars;
}

}  // namespace etendue::jobs
