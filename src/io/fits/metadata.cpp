#include "io/fits/metadata.hpp"

#include <set>

#include "core/text.hpp"
#include "io/card.hpp"

namespace etendue::io {
namespace {

bool is_wcs_keyword(std::string_view keyword) {
  return is_among(keyword.substr(0, keyword.find_first_of("0123456789")),
                  "WCSAXES CTYPE CUNIT CRPIX CRVAL CDELT CROTA CD PC PV PS");
}

// A HIERARCH card goes by its long name.
std::string name_on(const std::string& card) {
  const auto hierarch = hierarch_of(card);
  return hierarch ? hierarch->first : std::string(keyword_of(card));
}

}  // namespace

Header metadata_of(const Header& own, const Header& primary) {
  Header header;
  const auto copy = [&](const Header& from, const auto& is_wanted) {
    bool keep = false;
    for (const std::string& card : from.cards()) {
      const std::string_view keyword = keyword_of(card);
      if (keyword != "CONTINUE") keep = !is_structural(keyword) && is_wanted(card);
      if (keep) header.append(card);
    }
  };
  if (primary.number("NAXIS") == 0 && own.text("INHERIT") != "F") {
    std::set<std::string> names;
    for (const std::string& card : own.cards()) {
      if (value_of(card) || hierarch_of(card)) names.insert(name_on(card));
    }
    copy(primary, [&](const std::string& card) {
      const std::string name = name_on(card);
      return !names.contains(name) && !(names.contains("CTYPE1") && is_wcs_keyword(name));
    });
  }
  copy(own, [](const std::string& /*card*/) { return true; });
  header.set_extensions(own.extensions());
  return header;
}

}  // namespace etendue::io
