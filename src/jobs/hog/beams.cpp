#include "jobs/hog/beams.hpp"

#include <algorithm>
#include <cmath>

#include "sky/units.hpp"

namespace etendue::jobs {
namespace {

constexpr double kSameBeam = 0.02;  // Of the FWHM.

// East is x and north is y, in square degrees.
filters::Covariance covariance_of(const Beam& beam) {
  const double major = filters::Covariance::round(beam.major).xx;
  const double minor = filters::Covariance::round(beam.minor).xx;
  const double east = std::sin(beam.angle * sky::kRadiansPerDegree);
  const double north = std::cos(beam.angle * sky::kRadiansPerDegree);
  return {major * east * east + minor * north * north, major * north * north + minor * east * east,
          (major - minor) * east * north};
}

}  // namespace

bool same_beams(const Beam& one, const Beam& two) {
  const filters::Covariance a = covariance_of(one);
  const filters::Covariance b = covariance_of(two);
  return std::max({std::abs(a.xx - b.xx), std::abs(a.yy - b.yy), std::abs(a.xy - b.xy)}) <=
         2 * kSameBeam * std::max(a.xx, a.yy);
}

filters::Covariance widening(const Beam& from, const Beam& to, const sky::Jacobian& pixel) {
  const filters::Covariance narrow = covariance_of(from);
  const filters::Covariance wide = covariance_of(to);
  const Point east = pixel.solve({1, 0});
  const Point north = pixel.solve({0, 1});
  const auto between = [&](double Point::*a, double Point::*b) {
    return (wide.xx - narrow.xx) * east.*a * east.*b + (wide.yy - narrow.yy) * north.*a * north.*b +
           (wide.xy - narrow.xy) * (east.*a * north.*b + north.*a * east.*b);
  };
  return {between(&Point::x, &Point::x), between(&Point::y, &Point::y),
          between(&Point::x, &Point::y)};
}

}  // namespace etendue::jobs
