// The point sources of one site, and the steady light under them.
#pragma once

#include "detect/photometry.hpp"

namespace etendue::detection {

inline double length(Point a, Point b = {}) {
  return std::sqrt((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y));
}

inline Point offset_of(Index dx, Index dy) {
  return {static_cast<double>(dx), static_cast<double>(dy)};
}

/// A point source in a scene.
struct Component {
  Point start;  ///< From the middle.
  bool fixed = false;
  Point at = start;
  double flux = 0;
  filters::Cutout profile = {};
};

/// The sources are fitted by least squares, one at a time, to what the others leave. No weight
/// follows a source's own light, which would bias its flux.
struct Scene {
  Scene(const Photometer& photometer, Site place);

  /// False if a stronger source has taken the place of the site's own.
  bool fit(std::span<const Extreme> nearby, std::optional<Point> forced);

  /// Calls `visit(dx, dy)` for the usable pixels near a source, less those on the scene's border.
  template <class Visit>
  void for_window(Point centre, const Visit& visit) const {
    const Index limit = residual.half() - 1;
    const filters::Pixel middle{std::lround(centre.x), std::lround(centre.y)};
    for (Index dy = std::max(middle.y - owner.window, -limit);
         dy <= std::min(middle.y + owner.window, limit); ++dy) {
      for (Index dx = std::max(middle.x - owner.window, -limit);
           dx <= std::min(middle.x + owner.window, limit); ++dx) {
        if (!std::isnan(residual.about(dx, dy))) visit(dx, dy);
      }
    }
  }

  /// The deviation of a pixel of an exposure's sky here, in the difference's units.
  double sky_noise(bool of_source) const;

  const Photometer& owner;
  Site site;  ///< Without its cosmic rays, unless it is of one.
  const filters::Roles& roles;
  filters::Terms terms;
  VaryingKernel kernel;
  double kernel_sum;
  LocalPsf psf;
  filters::Cutout residual;
  std::vector<Component> components;
  Component* own = nullptr;

  /// The reference as the difference would show it unsubtracted, above the frame's sky.
  filters::Cutout light;

  double profile_squares = 0;  ///< Of the site's own source, in its window.
  double noise = 0;            ///< Of its flux.
  double host_error = 0;
  double surroundings = 0;  ///< The difference's level in a ring about it, above the frame's.

 private:
  void take_off_hits();
  void take_off(const Component& component, double sign);
  bool add(Point start, float sign);
  void refit(Component& component);
  void find_light();
  void measure_own();
  double noise_of_sum(const filters::Cutout& weights) const;
};

/// The reasons for doubt that a fitted scene shows.
struct Flagging {
  int flags = 0;         ///< As in `Candidate`.
  double sharpness = 0;  ///< As in `Measurement`.
};

Flagging flagging_of(const Scene& scene);

}  // namespace etendue::detection
