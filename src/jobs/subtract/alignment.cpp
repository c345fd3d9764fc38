#include "jobs/subtract/alignment.hpp"

#include <fmt/format.h>

#include "jobs/subtract/catalog.hpp"

namespace etendue::jobs {

std::vector<Point> open_positions(Session& session, const std::string& name,
                                  const Header& science) {
  if (!session.held() || !session.held()->has_input(name)) {
    return read_positions(session, name, science);
  }
  const ImageFile& rows = session.open_part(name, {});
  const Shape shape = rows.shape();
  if (shape.width != 2 || shape.frames != 1) {
    throw ArgumentError(fmt::format("{} must be rows of (x, y)", name));
  }
  std::vector<Point> points(shape.height);
  rows.read(0, 0, View<double>{&points.front().x, 2, shape.height});
  return pixels_unless_mosaic(session, name, std::move(points));
}

Json report_alignment(Session& session, const Alignment& alignment) {
  session.note(fmt::format("aligned on {} stars to {:.3f} pixels, with {:.0f}% overlap",
                           alignment.stars, alignment.rms, 100 * alignment.overlap));
  return {{"stars", alignment.stars},       {"rms", alignment.rms},
          {"overlap", alignment.overlap},   {"scale", alignment.scale},
          {"rotation", alignment.rotation}, {"mirrored", alignment.mirrored}};
}

void record_alignment(const Alignment& alignment, Header& header) {
  header.set("ALNSTARS", alignment.stars, "Stars on which the reference was aligned");
  header.set("ALNRMS", alignment.rms, "Their scatter in reference pixels");
  header.set("OVERLAP", alignment.overlap, "Part of the frame that the reference covers");
}

}  // namespace etendue::jobs
