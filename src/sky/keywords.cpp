#include "sky/keywords.hpp"

#include <algorithm>

namespace etendue::sky {
namespace {

// Keywords that go on with a number or a letter: the standard's, SIP's, Paper IV's, those of DSS
// plates, IRAF's, and the GeoTIFF tags.
constexpr std::string_view kNumberedStems[] = {
    "CTYPE", "CUNIT", "CRPIX", "CRVAL", "CDELT", "CROTA", "CNAME", "CRDER",   "CSYER",
    "CD",    "PC",    "PV",    "PS",    "PROJP", "A_",    "B_",    "AP_",     "BP_",
    "DP",    "DQ",    "CPDIS", "CQDIS", "CPERR", "CQERR", "D2IM",  "D2IMDIS", "D2IMERR",
    "AMDX",  "AMDY",  "PPO",   "CNPIX", "WAT",   "LTV",   "LTM"};
constexpr std::string_view kWholeStems[] = {
    "WCSAXES",  "WCSNAME",  "LONPOLE",  "LATPOLE",  "RADESYS",  "RADECSYS", "EQUINOX",  "EPOCH",
    "A_ORDER",  "B_ORDER",  "AP_ORDER", "BP_ORDER", "A_DMAX",   "B_DMAX",   "PLTRA",    "PLTDEC",
    "PLTSCALE", "XPIXELSZ", "YPIXELSZ", "PIXSCALE", "GEOSCALE", "GEOTIES",  "GEOTRANS", "GEOKEYS",
    "GEOREALS", "GEOTEXT",  "AXISCORR", "D2IMERR",  "D2IMEXT",  "NPOLEXT"};

bool is_of_the_grid(std::string_view card) {
  const std::string_view keyword = card.substr(0, 8);
  const std::size_t number =
      keyword.find_first_of("0123456789", keyword.starts_with("D2IM") ? 4 : 0);
  return std::ranges::any_of(kWholeStems, [&](auto stem) { return keyword.starts_with(stem); }) ||
         (number != keyword.npos &&
          std::ranges::count(kNumberedStems, keyword.substr(0, number)) > 0);
}

void append_cards(const Header& from, bool of_the_grid, Header& to) {
  bool wanted = false;
  for (const std::string& card : from.cards()) {
    if (!card.starts_with("CONTINUE")) wanted = is_of_the_grid(card) == of_the_grid;
    if (wanted) to.append(card);
  }
}

}  // namespace

Header with_wcs_of(const Header& grid, const Header& rest) {
  Header header;
  append_cards(grid, true, header);
  append_cards(rest, false, header);
  header.set_extensions(grid.extensions());
  return header;
}

}  // namespace etendue::sky
