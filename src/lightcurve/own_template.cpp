#include "lightcurve/own_template.hpp"

#include "core/rows.hpp"

namespace etendue::light_curves {

void restore_places(const Job& job, const Source& clipped, const Source& plain,
                    std::span<const Point> places, double fwhm, Sink& result) {
  constexpr double kReachInFwhm = 3;
  constexpr double kOffAnyFrame = 1e9;
  const double reach = kReachInFwhm * fwhm;
  const Shape shape = clipped.shape();
  for_each_chunk(job, {0, shape.height}, 8 * shape.width, [&](Rows rows, int /*worker*/) {
    Image<float> kept;
    Image<float> all;
    for (const auto [x, y] : places) {
      if (!(std::abs(x) + std::abs(y) < kOffAnyFrame)) continue;
      const auto span = [&](double middle, Index size) {
        return Rows{std::lround(middle), 1}.grown(std::lround(reach), size);
      };
      const Rows across = span(x, shape.width);
      const Rows down = span(y - static_cast<double>(rows.first), rows.count);
      if (across.count == 0 || down.count == 0) continue;
      if (kept.size() == 0) {
        clipped.read(0, rows.first, (kept = {shape.width, rows.count}).view());
        plain.read(0, rows.first, (all = {shape.width, rows.count}).view());
      }
      for (Index j = down.first; j < down.end(); ++j)
        std::copy_n(all.row(j) + across.first, across.count, kept.row(j) + across.first);
    }
    if (kept.size() > 0) result.write(0, rows.first, kept.view());
  });
}

// A source whose variance exceeds a star's, s^2, by d is measured short by d / (2 s^2) of its flux.
// The template's part of a source is such a one, and it is subtracted.
void allow_for_members(Curves& curves, std::span<const Index> frames,
                       const std::map<Index, Member>& members) {
  constexpr double kUncertainShare = 0.5;
  double area = 0;
  for (const auto& [frame, member] : members) area += member.weight * member.fwhm * member.fwhm;
  for (std::size_t place = 0; place < curves.front().size(); ++place) {
    double excess = 0;
    for (const auto& [frame, member] : members) {
      const double flux = curves[frame][place].flux;
      if (std::isfinite(flux)) excess += member.weight * flux * (member.fwhm * member.fwhm - area);
    }
    for (const Index frame : frames) {
      CurvePoint& point = curves[frame][place];
      const double added = excess / (2 * std::fmax(point.fwhm * point.fwhm, area));
      point.flux -= added;
      point.flux_err = std::hypot(point.flux_err, kUncertainShare * added);
    }
  }
}

}  // namespace etendue::light_curves
