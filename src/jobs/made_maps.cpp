#include "jobs/made_maps.hpp"

#include <fmt/format.h>

#include <set>

#include "core/adapters/derived_source.hpp"
#include "core/adapters/frame_sink.hpp"
#include "core/adapters/frame_subset.hpp"
#include "filters/summary.hpp"

namespace etendue::jobs {

engine::Scratch& MadeMaps::scratch(const Shape& shape) {
  const Index bytes = 4 * shape.width * shape.height * shape.frames;
  const bool fits = bytes <= room_;
  if (fits) room_ -= bytes;
  auto made = std::make_unique<engine::Scratch>(
      shape, PixelType::float32, engine::Room::in_memory_if(fits), "a matched input");
  engine::Scratch& map = *made;
  keep(std::move(made));
  return map;
}

const Source* MadeMaps::chosen(const Source* cube, const std::optional<HogChannels>& channels) {
  if (!cube || !channels || cube->shape().frames == 1) return cube;
  std::vector<Index> frames;
  for (Index i = channels->first; i <= channels->last; i += channels->step) frames.push_back(i);
  return keep(std::make_unique<FrameSubset>(*cube, std::move(frames)));
}

const Source* MadeMaps::mended(const Source& map, const std::optional<double>& missing,
                               const std::string& name) {
  mended_names_.push_back(name);
  return &mended_.emplace_back(job_, map, filters::rule_for_comparing(missing)).source();
}

void MadeMaps::report_padding() const {
  std::set<std::string> told;
  auto name = mended_names_.begin();
  for (const filters::Mended& each : mended_) {
    if (!told.contains(*name) && each.report(*name)) told.insert(*name);
    ++name;
  }
}

const Source* MadeMaps::smoothed(const Source& map, const filters::Covariance& covariance) {
  engine::Scratch& result = scratch(map.shape());
  filters::smooth(job_, map, covariance, result);
  return &result;
}

// Resampling keeps sums, so the result is divided by that of a map of ones.
const Source* MadeMaps::resampled(const Source& map, const sky::Grid& from, const sky::Grid& to,
                                  const Shape& shape, Resampling kind, const std::string& name) {
  const sky::Grid converted = to.in(from.frame().value_or(sky::Frame{}));
  const PixelMap to_map = [&](std::span<Point> points) {
    converted.to_world(points);
    from.to_pixels(points);
  };
  const Shape frame{shape.width, shape.height};
  const DerivedSource<float> ones({map.shape().width, map.shape().height},
                                  [](Index /*frame*/, Rows /*rows*/, std::span<float> pixels) {
                                    std::ranges::fill(pixels, 1);
                                  });
  engine::Scratch& areas = scratch(frame);
  resample(ones, to_map, frame, areas, kind, execution_);
  if (filters::summarise(job_, areas).nan_count == frame.width * frame.height) {
    throw DataError(
        fmt::format("{} covers no part of the other input's sky: to compare pixel by pixel, remove "
                    "its WCS or give hog --ignore-wcs",
                    name));
  }
  engine::Scratch& sums = scratch({frame.width, frame.height, map.shape().frames});
  for (Index i = 0; i < map.shape().frames; ++i) {
    FrameSink one(sums, i);
    resample(FrameSubset(map, {i}), to_map, frame, one, kind, execution_);
  }
  return keep(std::make_unique<DerivedSource<float>>(
      sums.shape(), [&sums, &areas](Index index, Rows rows, std::span<float> pixels) {
        const Image<float> sum = rows_as<float>(sums, index, rows);
        const Image<float> area = rows_as<float>(areas, 0, rows);
        std::transform(sum.data(), sum.data() + sum.size(), area.data(), pixels.begin(),
                       std::divides());
      }));
}

MapPair MadeMaps::changed(MapPair maps, const sky::Bearings* bearings, const Change& change) {
  const Shape shape = maps[0]->shape();
  const std::array results = {&scratch(shape), &scratch(shape)};
  for (Index frame = 0; frame < shape.frames; ++frame) {
    for_each_chunk(job_, {0, shape.height}, 16 * shape.width, [&](Rows rows, int /*worker*/) {
      std::array values = {rows_as<double>(*maps[0], frame, rows),
                           rows_as<double>(*maps[maps[1] ? 1 : 0], frame, rows)};
      std::vector<sky::Bearing> row(shape.width);
      for (Index y = 0; y < rows.count; ++y) {
        if (bearings) row = bearings->row(rows.first + y);
        double* real = values[0].row(y);
        double* imaginary = values[1].row(y);
        for (Index x = 0; x < shape.width; ++x) {
          const sky::Bearing::Complex made = change({real[x], imaginary[x]}, row[x]);
          real[x] = made.real();
          imaginary[x] = made.imag();
        }
      }
      for (const int i : {0, 1}) results.at(i)->write(frame, rows.first, values.at(i).view());
    });
  }
  return {results[0], results[1]};
}

}  // namespace etendue::jobs
