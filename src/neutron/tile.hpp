// The piece of a frame that one CPU thread cleans at a time, as floats with a halo.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "core/lookahead.hpp"
#include "core/simd.hpp"
#include "neutron/noise.hpp"
#include "neutron/plan.hpp"

namespace etendue::neutron {

inline constexpr int kTileWidth = 256;
inline constexpr int kTileHeight = 64;
inline constexpr int kTilePitch = kTileWidth + 3 * kMaxLanes;  ///< Room for whole vectors.

inline constexpr Index kTileCells = Index{kTilePitch} * (kTileHeight + 2 * kHalo);

/// A value for each pixel of a tile and its halo. Pixel (x, y) is at()[y * kTilePitch + x].
template <class T>
struct TilePlane {
  T* at(int x = 0, int y = 0) { return &cells[(y + kHalo) * kTilePitch + kMaxLanes + x]; }

  alignas(64) std::array<T, kTileCells> cells{};
};

/// Pixels of a tile or its halo, as y * kTilePitch + x.
struct TileList {
  void add(int place) { places[count++] = place; }

  /// Fills the last vector with a pixel that is safe to read.
  void pad() { std::fill_n(&places[count], kMaxLanes, 0); }

  std::array<std::int32_t, kTileCells> places;
  int count = 0;
};

struct Tile {
  /// Part of a tile's row or column, which may reach into the halo.
  struct Span {
    int first;
    int end;
  };

  /// The tile's columns or rows and `ring` more on each side, as far as the frame has them.
  Span columns(int ring) const { return clipped(left, width, frame.width, ring); }
  Span rows(int ring) const { return clipped(top, height, frame.height, ring); }

  /// Takes the tile at (x, y) from `source`, which holds the frame's rows from `first_row`.
  void load(ConstAnyView source, Index first_row, Index frame_height, Index x, Rows own);

  /// Sets the part of the halo that is outside the frame.
  void extend(Border border);

  /// A method calls this for each row of its dense pass.
  void look_ahead() {
    for (Lookahead& pixels_of_next : next) pixels_of_next.fetch_row();
  }

  /// A pixel that changes, and its new value.
  struct Fix {
    std::int32_t place;
    float value;
  };

  Shape frame;
  Index left = 0;
  Index top = 0;
  int width = 0;
  int height = 0;
  TilePlane<float> pixels;
  std::vector<Fix> fixes;
  std::array<Lookahead, 2> next;  ///< The next tile's input and output.

  // Scratch space.
  TilePlane<float> response;
  TilePlane<std::uint8_t> classes;  ///< Zero between tiles.
  TileList classified;
  std::array<TileList, 3> lists;

 private:
  static Span clipped(Index start, int count, Index size, int ring) {
    return {static_cast<int>(std::max<Index>(-ring, -start)),
            static_cast<int>(std::min<Index>(count + ring, size - start))};
  }
};

// Each adds to the fixes of a tile that has been loaded.
void find_spots_by_thresholds(const Plan& plan, Tile& tile);
void find_spots_by_noise(const Plan& plan, const NoiseTable& noise, Tile& tile);

/// Fixes that turn every pixel into the median of its window.
void find_medians(const Window& window, Tile& tile);

}  // namespace etendue::neutron
