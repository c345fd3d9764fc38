// A reference's zero point, from stars of known magnitude.
#pragma once

#include "etendue/star_field.hpp"
#include "filters/photometry/estimate.hpp"

namespace etendue::light_curves {

/// Fluxes are given as if one count were this magnitude.
inline constexpr double kFluxZeroPoint = 25;

inline constexpr double kMagnitudesPerLog = 1.0857362047581294;

struct StandardStar {
  Point at;  ///< In the reference.
  double magnitude = 0;
  double error = 0;
};

/// From where a list has the field's stars to where they are, if that is sure and enough to matter.
std::optional<Point> offset_from_list(const StarField& field, std::span<const Point> listed);

/// Throws `DataError` if the stars are not where the list has them, or none can be measured.
filters::Estimate find_zero_point(const Exposure& reference, const StarField& field,
                                  std::vector<StandardStar> stars, const Execution& execution);

}  // namespace etendue::light_curves
