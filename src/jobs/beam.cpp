#include "jobs/beam.hpp"

#include "core/text.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {

double widen_beam(Header& header, const Shape& shape, double fwhm) {
  const auto pixel = sky::typical_pixel(header, shape);
  if (!pixel) return 1;
  const double added = fwhm * sky::side_of(*pixel);
  const Description description = describe(header, {shape.height, shape.width});
  const Beam own = description.beam.value_or(Beam{});
  const Beam wider{std::hypot(own.major, added), std::hypot(own.minor, added), own.angle};
  header.set("BMAJ", wider.major);
  header.set("BMIN", wider.minor);
  header.set("BPA", wider.angle);
  const bool per_beam =
      own.major > 0 && lower_case(description.unit).find("beam") != std::string::npos;
  return per_beam ? wider.major * wider.minor / (own.major * own.minor) : 1;
}

}  // namespace etendue::jobs
