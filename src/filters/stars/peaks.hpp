// Finding stars and their centres, for alignment, the fit and the PSF alike.
#pragma once

#include <optional>

#include "filters/exposure/exposure.hpp"

namespace etendue::filters {

struct Peak {
  Pixel at;
  float value = 0;
  float height = 0;  ///< Of its 3 x 3 mean above its surroundings.
};

/// Peaks that are too wide to be hot pixels, the highest first, and at most one in each small cell
/// of the frame. Masks are not looked at. An image that lies on a GPU is searched there.
std::vector<Peak> find_peaks(const Job& job, const Exposure& exposure, const ExposureModel& model);

/// A star under a round Gaussian window of its own width.
struct Centroid {
  Point at;          ///< From the middle of the cutout.
  double sigma = 0;  ///< The window's: the star's, but within 1 pixel and a third of the cutout.
  double width = 0;  ///< The star's sigma.
  double flux = 0;   ///< Under the window: half of a Gaussian star's.
};

/// Empty if there is no round star near the middle, or its core or much of its window is bad.
std::optional<Centroid> centre_on(const Cutout& cutout, double level);

}  // namespace etendue::filters
