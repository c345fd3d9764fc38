// Distortions that are tabulated in FITS extensions, as Hubble's are. wcslib does not apply them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "etendue/subtract.hpp"
#include "sky/wcs_cards.hpp"

namespace etendue::sky {

/// How far pixels move along one axis. It is linear between its nodes, and level beyond them.
struct LookupTable {
  struct Nodes {
    int image_axis = 0;  ///< 0 for x.
    Index count = 1;
    double first = 0;  ///< The pixel at which the first lies.
    double step = 1;
  };

  double at(Point pixel) const;

  std::array<Nodes, 2> nodes;
  std::vector<double> shifts;
};

struct LookupTables {
  using Pair = std::array<std::optional<LookupTable>, 2>;  ///< For x and y.

  Pair detector;  ///< These come before all else.
  Pair optics;    ///< These are added to a polynomial of the same pixels, such as SIP's.

  /// The most that a pixel is moved by tables which the header names but lacks: infinite if it does
  /// not say.
  double lacking = 0;
  std::string identity;  ///< What it says of those: equal for the same tables.
};

Point shift_by(const LookupTables::Pair& tables, Point pixel);

/// Takes their cards out of `cards`, which are those of `header`.
LookupTables take_lookup_tables(const Header& header, WcsCards& cards);

}  // namespace etendue::sky
