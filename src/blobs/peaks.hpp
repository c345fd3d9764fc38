// What a search of scale space looks for and finds, on any back end.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "blobs/scale.hpp"

namespace etendue::spots {

/// A local extreme of the response. kernels/peak.cl has the same words.
struct Peak {
  std::int32_t x = 0;
  std::int32_t y = 0;
  float sign = 1;                 ///< -1 if dark. The values below are multiplied by it.
  std::array<float, 9> box = {};  ///< The 3 x 3 pixels about it, by rows.
  float finer = 0;                ///< At the same pixel of the next scales; NaN if there is none.
  float coarser = 0;
  float before = 0;  ///< At the same pixel of the next planes; its own value if there is none.
  float after = 0;
  std::int32_t z = 0;
  std::int32_t scale = 0;
};

/// How the image lies about a peak. kernels/form.cl writes the same words.
struct Form {
  /// Of the window in which noise is measured, and of its middle, which has a spot's own shot
  /// noise.
  static constexpr Index kRoughRadius = 4;
  static constexpr Index kOwnRadius = 2;
  static constexpr Index kOwnSide = 2 * kOwnRadius + 1;
  static constexpr Index kRoughPixels =
      (2 * kRoughRadius + 1) * (2 * kRoughRadius + 1) - kOwnSide * kOwnSide;

  /// Derivatives of the image smoothed at the peak's scale, in units of the scale's widths.
  float xx = 0, yy = 0, zz = 0, xy = 0, xz = 0, yz = 0, x = 0, y = 0;

  /// In the same units, the slopes on either side of it.
  float left = 0, right = 0, above = 0, below = 0;

  /// As `zz`, of the background about it.
  float zz_about = 0;

  /// The mask of noise_map.hpp: what it gives at the peak, and its root mean square outside the
  /// middle and in it.
  float sharpness = 0;
  float roughness = 0;
  float grain = 0;
};

/// `pixel_in(dz)` is the peak's pixel in a plane so far from its own, amid enough others.
Form measure_form(const Scale& scale, const std::function<const float*(Index)>& pixel_in,
                  Index pitch);

/// A threshold that may follow the noise.
struct Level {
  float at(float noise) const { return fixed + in_noise * noise; }

  float fixed = 0;
  float in_noise = 0;
};

/// A peak exceeds its level, and no value that adjoins it in position and scale is greater. A value
/// of another scale counts only if it exceeds that scale's level.
struct PeakRule {
  std::array<Level, 3> levels;  ///< Of the finer scale, its own, and the coarser.
  bool bright = true;
  bool dark = false;
};

/// Peaks are compared with their neighbours, so planes have a border. At the frame's edge it holds
/// the mirror image of the response, which ties with the edge and so changes nothing.
inline constexpr Index kPlaneBorder = 1;

/// Appends the place and sign of each value of `plane` that exceeds `level` and is not below one of
/// the 8 about it. The border lies outside the view, and from there on each row has room for whole
/// steps of the filter and one vector more.
void find_summits(const PeakRule& rule, float level, View<const float> plane,
                  std::vector<Peak>& peaks);

/// The responses at the finer, the own and the coarser scale, each in the plane before, the own and
/// that after. All are laid out alike, or null.
struct Surroundings {
  std::array<std::array<const float*, 3>, 3> planes = {};
  Index stride = 0;
};

/// Whether a summit is a peak. If so, it gets its values.
bool complete_peak(const PeakRule& rule, float noise, const Surroundings& about, Peak& peak);

}  // namespace etendue::spots
