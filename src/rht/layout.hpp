// Where the bits of a strip lie in memory, on every back end.
#pragma once

#include "core/math.hpp"
#include "core/rows.hpp"
#include "rht/plan.hpp"

namespace etendue::filaments {

enum Plane { kOn, kSmoothed, kUsable, kListed, kPlanes };

/// Columns whose excess planes lie together.
inline constexpr int kExcessColumns = 16;

/// A plane is rows of words, called bands. Bit b of a word is row b of its band. The strip's own
/// bands have a border, wide enough for the window, that is zero where the image ends.
struct Layout {
  Layout(const Plan& plan, Index image_width)
      : width(image_width),
        tiles(ceil_div(width, kTileWidth)),
        margin(round_up(plan.radius, kExcessColumns)),
        pitch(tiles * kTileWidth + 2 * margin),
        top_bands(ceil_div(plan.radius, kBandRows)),
        excess_block(Index{plan.angles()} * plan.excess_bits * kExcessColumns) {}

  static Index own_bands(Index rows) { return ceil_div(rows, kBandRows); }
  Index all_bands(Index rows) const { return own_bands(rows) + 2 * top_bands + 1; }

  /// The word for column 0 of the strip's first band.
  Index origin() const { return top_bands * pitch + margin; }

  /// The image row in bit 0 of the plane's first band; it may be negative.
  Index top_row(Rows strip) const { return strip.first - top_bands * kBandRows; }

  /// Excess words lie as [own band][x / 16][angle][bit][x % 16].
  Index excess_per_band() const { return tiles * (kTileWidth / kExcessColumns) * excess_block; }
  Index excess_at(Index band, Index x) const {
    return band * excess_per_band() + x / kExcessColumns * excess_block + x % kExcessColumns;
  }

  Index width;
  Index tiles;
  Index margin;
  Index pitch;
  Index top_bands;
  Index excess_block;
};

}  // namespace etendue::filaments
