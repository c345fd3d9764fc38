#include "jobs/survey/references.hpp"

#include <fmt/format.h>

#include <set>

#include "core/adapters/scaled_source.hpp"
#include "core/text.hpp"
#include "jobs/survey/templates.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {
namespace {

Reference coadd_of(const FrameList& list, Frame& grid, const std::vector<Frame*>& frames) {
  const Execution& execution = list.execution();
  const auto coadder = stack_frames(list, grid, frames, {});
  const CoaddSummary summary = coadder->summary();
  const auto room = engine::Room::part_of(Job(execution), list.context(), 8);
  const auto scratch = [&](PixelType type) {
    return std::make_shared<engine::Scratch>(grid.shape, type, room, "the reference");
  };
  const auto image = scratch(PixelType::float32);
  const auto variance = scratch(summary.variance_type);
  const auto unclipped = scratch(PixelType::float32);
  ScaledSink of_pixels(*variance, 1 / summary.sum_ratio);
  Sink* variance_sink = summary.sum_ratio == 1 ? static_cast<Sink*>(variance.get()) : &of_pixels;
  coadder->write({image.get(), variance_sink, nullptr, unclipped.get()}, execution);
  Reference reference{fmt::format("a coadd of {}", count_of(std::ssize(summary.frames), "frame")),
                      frames.front()->filter,
                      coadd_header(list, grid, summary),
                      {image, nullptr, variance},
                      {}};
  const Description stated = describe(reference.header, {});
  reference.field = measure_stars(reference.pixels.exposure(),
                                  {stated.gain, stated.saturation, kNoMissingValue}, execution);
  for (const auto& [number, frame] : summary.frames)
    reference.members[number] = {frame.weight, frame.fwhm};
  reference.own_image = image;
  reference.unclipped = unclipped;
  return reference;
}

bool has_wcs(const Frame* frame) {
  return sky::ra_dec_frame(frame->header).has_value();
}

}  // namespace

Reference open_reference(Session& session, FrameList& list, Frame& file) {
  const Execution& execution = list.execution();
  Reference reference{file.name, file.filter, file.header, list.open(file, execution), {}};
  const bool whole =
      (file.part.empty() || file.part == "0") && session.open_part(file.file, {}).chips().empty();
  const ImageFile* variance = whole ? session.find_part(file.file, "VARIANCE") : nullptr;
  if (variance && variance->shape() == file.shape)
    reference.pixels.variance =
        list.loaded({std::shared_ptr<void>(), session.as_variance(variance)}, execution);
  try {
    reference.field = list.measured(file, reference.pixels.exposure(), execution);
  } catch (const DataError& error) {
    throw DataError(fmt::format("{} cannot be the reference: {}", file.name, error.what()));
  }
  return reference;
}

std::vector<Reference> build_references(FrameList& list, Frame& grid) {
  measure_frames(list, {&grid});
  if (!grid.field)
    throw DataError(fmt::format("{} cannot be the grid: {}", grid.name, grid.problem));
  std::vector<Reference> references;
  for (const std::string& filter : list.filters()) {
    std::vector<Frame*> frames = list.usable();
    std::erase_if(frames, [&](const Frame* frame) { return frame->filter != filter; });
    const std::vector<Frame*> best = best_for_template(list, grid, frames);
    if (best.size() > 1) {
      references.push_back(coadd_of(list, grid, best));
      continue;
    }
    for (Frame* frame : frames) {
      frame->problem = std::ranges::count(best, frame) > 0
                           ? "no other frame of its field and filter is there to compare it with"
                           : fmt::format("its stars do not match those of {}", grid.name);
    }
  }
  list.require_usable();
  return references;
}

Frame& grid_for_lists(Session& session, FrameList& list, std::span<const StarList* const> lists) {
  const std::vector<Frame*> sharpest = by_seeing(list.usable());
  std::vector<Frame*> candidates = sharpest;
  const bool on_sky = std::ranges::any_of(candidates, has_wcs);
  const auto in_pixels = std::ranges::find_if(lists, [&](const StarList* each) {
    return each->has_pixels() && !(on_sky && each->has_sky());
  });
  if (in_pixels == lists.end()) {
    if (on_sky) std::erase_if(candidates, std::not_fn(has_wcs));
    return first_that_matches(list, candidates, sharpest);
  }
  Frame& first = list.frames().front();
  if (!first.problem.empty()) {
    throw DataError(
        fmt::format("{} has pixels, and the first frame is unusable ({}): name their "
                    "image with --grid",
                    (*in_pixels)->name(), first.problem));
  }
  session.warn(
      fmt::format("the pixels of {} are taken to be those of {}: --grid names another image",
                  (*in_pixels)->name(), first.name));
  return first;
}

bool correct_wcs(Session& session, std::span<Reference> references, Frame& grid,
                 const StarList& stars) {
  if (!stars.has_sky() || !has_wcs(&grid) || !grid.header.contains("CRPIX1")) return false;
  const auto offset =
      light_curves::offset_from_list(references.front().field, stars.pixels_in(grid.header));
  if (!offset) return false;
  const auto shift = [&](Header& header) {
    header.set("CRPIX1", header.number("CRPIX1").value_or(0) + offset->x);
    header.set("CRPIX2", header.number("CRPIX2").value_or(0) + offset->y);
  };
  shift(grid.header);
  for (Reference& reference : references) shift(reference.header);
  session.warn(fmt::format(
      "the WCS of {} was moved by ({:.2f}, {:.2f}) pixels to fit the stars of {}: give positions "
      "that were read from it as x and y",
      grid.name, offset->x, offset->y, stars.name()));
  return true;
}

void calibrate(Session& session, std::span<Reference> references, const StarList& stars,
               const std::string& column, const Execution& execution) {
  std::set<std::string> used;
  for (Reference& reference : references) {
    const std::string heading = stars.magnitude_column(reference.filter, column);
    if (!used.insert(heading).second && column.empty()) {
      throw DataError(
          fmt::format("the column {0} of {1} would calibrate several filters: head a column after "
                      "each, as in r_mag, choose frames with --filter, or give --mag-column {0}",
                      heading, stars.name()));
    }
    try {
      reference.zero_point =
          light_curves::find_zero_point(reference.pixels.exposure(), reference.field,
                                        stars.standards(reference.header, heading), execution);
    } catch (const DataError& error) {
      throw DataError(fmt::format("{} gives no zero point: {}", stars.name(), error.what()));
    }
    session.note(fmt::format("the reference's zero point is {:.3f} +- {:.3f}, from {} in column {}",
                             reference.zero_point.value, reference.zero_point.error,
                             count_of(reference.zero_point.count, "star"), heading));
  }
}

}  // namespace etendue::jobs
