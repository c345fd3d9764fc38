#include "io/observation/beam_history.hpp"

#include "core/text.hpp"
#include "io/card.hpp"

namespace etendue::io {

// "HISTORY AIPS   CLEAN BMAJ=  1.3889E-03 BMIN=  1.3889E-03 BPA=   0.00", in degrees.
std::optional<Beam> beam_in_history(const Header& header) {
  std::optional<Beam> last;
  for (const std::string_view card : header.cards()) {
    if (!card.starts_with("HISTORY AIPS") || card.find("CLEAN BMAJ=") == card.npos) continue;
    const auto after = [&](std::string_view name) {
      const std::size_t at = card.find(name);
      const std::string_view rest = at == card.npos ? "" : trim(card.substr(at + name.size()));
      return parse_card_number(rest.substr(0, rest.find(' '))).value_or(0);
    };
    const Beam beam{after("BMAJ="), after("BMIN="), after("BPA=")};
    if (beam.major > 0 && beam.minor > 0) last = beam;
  }
  return last;
}

}  // namespace etendue::io
