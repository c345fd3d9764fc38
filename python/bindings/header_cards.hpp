// Headers as they come from astropy.
#pragma once

#include <string>

#include "etendue/header.hpp"

namespace etendue::python {

/// `cards` is 80 characters for each.
inline Header header_of_cards(const std::string& cards) {
  Header header;
  for (std::size_t at = 0; at < cards.size(); at += 80) header.append(cards.substr(at, 80));
  return header;
}

}  // namespace etendue::python
