#include "io/tables/position_columns.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <vector>
namespace etendue::io {
namespace {

// Of x and of y, or of the longitude and the latitude, as `plain_heading` gives them.
constexpr std::array<std::string_view, 2> kPixelNames = {
    "x xpix xpixel xcentroid xcenter xfit ximage xwinimage xpsfimage xmodelimage",
    "y ypix ypixel ycentroid ycenter yfit yimage ywinimage ypsfimage ymodelimage"};
constexpr std::array<std::string_view, 2> kGalacticNames = {"glon glondeg l ldeg gall lii",
                                                            "glat glatdeg b bdeg galb bii"};
constexpr std::array<std::string_view, 2> kBareEquatorialNames = {"ra radeg", "dec decdeg dedeg"};
// The name of a frame follows these.
constexpr std::array<std::string_view, 2> kEquatorialStems = {
    "ra radeg alpha alphawin alphapsf", "dec decdeg de dedeg delta deltawin deltapsf"};

std::string letters_and_digits(std::string_view text) {
  std::string word = lower_case(text);
  std::erase_if(word, [](unsigned char c) { return std::isalnum(c) == 0; });
  return word;
}

bool names_an_angle(std::string_view heading) {
  const std::string unit = lower_case(heading);
  return unit.find("arc") != unit.npos || unit.find("deg") != unit.npos;
}

// "j2000", "1950", "icrsdeg" and the like. Other numbers, as in "ra_1", are no equinoxes.
std::optional<sky::Frame> frame_in_heading(std::string word) {
  constexpr double kEarliestEquinox = 1800;
  constexpr double kLatestEquinox = 2100;
  for (const std::string_view unit : {"degrees", "deg"}) {
    if (const std::size_t at = word.find(unit); at != word.npos) word.erase(at, unit.size());
  }
  if (word.ends_with("19500") || word.ends_with("20000")) word.pop_back();  // From "1950.0".
  const auto frame = sky::Frame::named(word);
  const bool plausible = frame && (frame->equinox == 0 || (frame->equinox >= kEarliestEquinox &&
                                                           frame->equinox <= kLatestEquinox));
  return plausible ? frame : std::nullopt;
}

std::optional<sky::Frame> frame_after_stem(const std::string& word, std::string_view stems) {
  for (const std::string_view stem : split(stems, ' ')) {
    if (!word.starts_with(stem)) continue;
    if (auto frame = frame_in_heading(word.substr(stem.size()))) return frame;
  }
  return std::nullopt;
}

struct SkyColumn {
  std::size_t column;
  std::optional<sky::Frame> frame;

  bool is_galactic() const { return frame && !frame->equatorial(); }
};

// The longitudes (axis 0) or the latitudes (axis 1).
std::vector<SkyColumn> sky_columns(std::span<const std::string> headings, std::size_t axis) {
  std::vector<SkyColumn> found;
  for (std::size_t column = 0; column < headings.size(); ++column) {
    const std::string word = plain_heading(headings[column]);
    auto frame = frame_after_stem(word, kEquatorialStems.at(axis));
    if (!frame)
      frame = frame_after_stem(letters_and_digits(headings[column]), kEquatorialStems.at(axis));
    if (is_among(word, kGalacticNames.at(axis))) frame = {sky::Frame::System::galactic};
    if (frame || is_among(word, kBareEquatorialNames.at(axis))) found.push_back({column, frame});
  }
  return found;
}

// The first right ascension that has a declination. Galactic columns serve only alone, as lists
// that have others too often give them coarsely, and l and b may mean something else.
void choose_sky_pair(std::span<const std::string> headings, PositionColumns& layout) {
  enum Rank { kOneFrame, kOneNamesIt, kGalactic, kNone };
  Rank best = kNone;
  const std::vector<SkyColumn> latitudes = sky_columns(headings, 1);
  for (const SkyColumn& across : sky_columns(headings, 0)) {
    for (const SkyColumn& up : latitudes) {
      if (across.is_galactic() != up.is_galactic() || (up.is_galactic() && layout.pixels)) continue;
      const bool alike = across.frame == up.frame;
      const Rank rank = up.is_galactic() ? kGalactic : alike ? kOneFrame : kOneNamesIt;
      if (rank >= best || (!alike && across.frame && up.frame)) continue;
      best = rank;
      layout.on_sky = {across.column, up.column};
      layout.frame = across.frame ? across.frame : up.frame;
    }
  }
}

}  // namespace

std::string plain_heading(std::string_view heading) {
  return letters_and_digits(heading.substr(0, heading.find_first_of("([")));
}

PositionColumns PositionColumns::of(std::span<const std::string> headings) {
  const auto first_of = [&](std::string_view names) -> std::size_t {
    const auto is_named = [&](const auto& each) { return is_among(plain_heading(each), names); };
    return std::ranges::find_if(headings, is_named) - headings.begin();
  };
  PositionColumns layout;
  if (const Pair pair = {first_of(kPixelNames[0]), first_of(kPixelNames[1])};
      std::ranges::max(pair) < headings.size()) {
    layout.pixels = pair;
    for (const std::size_t column : pair) {
      const std::string& heading = headings[column];
      if (plain_heading(heading).ends_with("image") || heading.starts_with("XCENTER"))
        layout.origin = 1;
      layout.angular |= names_an_angle(heading);
    }
  }
  choose_sky_pair(headings, layout);
  return layout;
}

}  // namespace etendue::io
