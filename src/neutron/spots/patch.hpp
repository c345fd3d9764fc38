// The piece of a frame that one CPU thread cleans at a time, as floats with a halo.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "core/lookahead.hpp"
#include "core/simd.hpp"
#include "neutron/frame_rows.hpp"
#include "neutron/spots/noise.hpp"
#include "neutron/spots/plan.hpp"

namespace etendue::neutron {

inline constexpr int kPatchWidth = 256;
inline constexpr int kPatchHeight = 64;
inline constexpr int kPatchPitch = kPatchWidth + 3 * kMaxLanes;  ///< Room for whole vectors.

inline constexpr Index kPatchCells = Index{kPatchPitch} * (kPatchHeight + 2 * kHalo);

/// A value for each pixel of a patch and its halo. Pixel (x, y) is at()[y * kPatchPitch + x].
template <class T>
struct PatchPlane {
  T* at(int x = 0, int y = 0) { return &cells[(y + kHalo) * kPatchPitch + kMaxLanes + x]; }

  alignas(64) std::array<T, kPatchCells> cells{};
};

/// Pixels of a patch or its halo, as y * kPatchPitch + x.
struct PatchList {
  void add(int place) { places[count++] = place; }

  /// Fills the last vector with a pixel that is safe to read.
  void pad() { std::fill_n(&places[count], kMaxLanes, 0); }

  std::array<std::int32_t, kPatchCells> places;
  int count = 0;
};

struct Patch {
  /// Part of a patch's row or column, which may reach into the halo.
  struct Span {
    int first;
    int end;
  };

  /// The patch's columns or rows and `ring` more on each side, as far as the frame has them.
  Span columns(int ring) const { return clipped(left, width, frame.width, ring); }
  Span rows(int ring) const { return clipped(top, height, frame.height, ring); }

  /// Takes the patch at (x, y) of a frame.
  void load(const FrameRows& source, Index x, Rows own);

  /// Sets the part of the halo that is outside the frame.
  void extend(engine::Edge edge);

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
  PatchPlane<float> pixels;
  std::vector<Fix> fixes;
  std::array<Lookahead, 2> next;  ///< The next patch's input and output.

  // Scratch space.
  PatchPlane<float> response;
  PatchPlane<std::uint8_t> classes;  ///< Zero between patches.
  PatchPlane<std::int32_t> numbers;  ///< Of pixels in a list, if that has them there.
  std::vector<float> heights;
  PatchList classified;
  std::array<PatchList, 3> lists;

 private:
  static Span clipped(Index start, int count, Index size, int ring) {
    return {static_cast<int>(std::max<Index>(-ring, -start)),
            static_cast<int>(std::min<Index>(count + ring, size - start))};
  }
};

// Each adds to the fixes of a patch that has been loaded.
void find_spots_by_thresholds(const Plan& plan, Patch& patch);
void find_spots_by_noise(const Plan& plan, const NoiseTable& noise, bool hot_only, Patch& patch);

/// Fixes that turn every pixel into the median of its window.
void find_medians(const Window& window, Patch& patch);

}  // namespace etendue::neutron
