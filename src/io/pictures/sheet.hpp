// Several pictures as one, each under its title.
#pragma once

#include <span>
#include <string>

#include "io/pictures/picture.hpp"

namespace etendue::io {

struct TitledPicture {
  std::string title;
  Picture picture;
};

/// In rows of `across`, each with the room of the largest.
Picture sheet_of(std::span<const TitledPicture> panels, Index across);

}  // namespace etendue::io
