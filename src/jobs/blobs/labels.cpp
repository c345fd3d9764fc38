#include "jobs/blobs/labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/pixels.hpp"

namespace etendue::jobs {
namespace {

Index label_from(double value) {
  constexpr double kLargestExact = 0x1p53;
  if (std::isnan(value)) return 0;
  if (value != std::floor(value) || std::abs(value) > kLargestExact) {
    throw DataError(fmt::format("labels must be whole numbers, and one is {}", value));
  }
  return static_cast<Index>(value);
}

}  // namespace

CellLabels::CellLabels(const ImageFile& labels, const ImageFile& image, const Volumes& volumes)
    : labels_(labels) {
  if (labels.description().from_colour) {
    throw DataError("the labels are a picture in colour: give an image of the cells' numbers");
  }
  const Shape own = labels.shape();
  const Shape all = image.shape();
  const std::vector<FrameAxis> axes = image.description().frame_axes();
  const auto channels = std::ranges::find(axes, "c", &FrameAxis::name);
  // Each named axis of the labels, and the image's of that name.
  std::vector<std::pair<FrameAxis, FrameAxis>> shared;
  Index named_frames = 1;
  for (const FrameAxis& axis : labels.description().frame_axes()) {
    const auto same = std::ranges::find(axes, axis.name, &FrameAxis::name);
    if (same == axes.end() || same->length != axis.length) continue;
    shared.emplace_back(axis, *same);
    named_frames *= axis.length;
  }
  if (named_frames == own.frames) {
    frame_for_ = [shared](Index frame) {
      Index place = 0;
      for (const auto& [axis, of_image] : shared) place += of_image.place_of(frame) * axis.stride;
      return place;
    };
  } else if (own.frames == all.frames) {
    frame_for_ = std::identity();
  } else if (channels != axes.end() && own.frames * channels->length == all.frames) {
    frame_for_ = [c = *channels](Index frame) {
      return frame / (c.stride * c.length) * c.stride + frame % c.stride;
    };
  } else if (own.frames == volumes.along.length) {
    frame_for_ = [z = volumes.along](Index frame) { return z.place_of(frame); };
  }
  if (own.width != all.width || own.height != all.height || !frame_for_) {
    throw DataError(fmt::format("the labels are {}, which does not fit the image's {}",
                                describe(own), describe(all)));
  }
}

CellLabels::Found CellLabels::look_up(std::span<const Blob> blobs,
                                      const std::vector<Index>& frames) const {
  constexpr Index kRowsAtOnce = 64;
  const Shape shape = labels_.shape();
  // One frame of labels serves every plane, and its pixels count once.
  const Index planes =
      frame_for_(frames.front()) == frame_for_(frames.back()) ? 1 : std::ssize(frames);
  const auto row_of = [&](Index i) { return std::pair(blobs[i].z % planes, blobs[i].y); };
  std::vector<Index> order(blobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, row_of);

  Found found{std::vector<Index>(blobs.size()), {}};
  std::map<Index, CellCount> cells;
  RowReader reader(labels_, PixelType::float64);
  auto next = order.begin();
  for (Index z = 0; z < planes; ++z) {
    for (Index top = 0; top < shape.height; top += kRowsAtOnce) {
      const Rows strip{top, std::min(kRowsAtOnce, shape.height - top)};
      const auto rows = reader.read(frame_for_(frames[z]), strip).as<const double>();
      for (Index y = 0; y < strip.count; ++y) {
        const double* end = rows.row(y) + shape.width;
        for (const double* run = rows.row(y); run != end;) {
          const double* after =
              std::find_if(run + 1, end, [&](double each) { return each != *run; });
          cells[label_from(*run)].pixels += after - run;
          run = after;
        }
      }
      for (; next != order.end() && row_of(*next) < std::pair(z, strip.end()); ++next) {
        found.labels[*next] = label_from(rows.row(blobs[*next].y - top)[blobs[*next].x]);
        ++cells[found.labels[*next]].count;
      }
    }
  }
  for (const auto& [label, cell] : cells) {
    if (label != 0) found.cells.push_back({label, cell.count, cell.pixels});
  }
  return found;
}

}  // namespace etendue::jobs
