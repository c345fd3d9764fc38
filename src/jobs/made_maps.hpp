// The maps that `hog` makes from its inputs before it compares them, and `rht` from its masks.
#pragma once

#include <array>
#include <list>

#include "engine/scratch.hpp"
#include "etendue/hog.hpp"
#include "filters/missing/mended.hpp"
#include "filters/smoothing/smoothing.hpp"
#include "sky/bearings.hpp"

namespace etendue::jobs {

using MapPair = std::array<const Source*, 2>;

/// Each result lives as long as this object: in memory while there is room, and then on the disk.
class MadeMaps {
 public:
  explicit MadeMaps(const Execution& execution)
      : execution_(execution), job_(execution), room_(job_.memory() / 2) {}

  const Job& job() const { return job_; }
  const Source* keep(std::unique_ptr<Source> map) {
    return maps_.emplace_back(std::move(map)).get();
  }
  engine::Scratch& scratch(const Shape& shape);

  /// Null, and a map that serves every channel, pass through.
  const Source* chosen(const Source* cube, const std::optional<HogChannels>& channels);

  /// With NaN for padding.
  const Source* mended(const Source& map, const std::optional<double>& missing,
                       const std::string& name);

  /// After those maps have been read.
  void report_padding() const;

  const Source* smoothed(const Source& map, const filters::Covariance& covariance);

  /// On the grid `to` of frames like `shape`. Values are kept, as those of a surface brightness
  /// are. Throws `DataError` with `name` if none of that grid is covered.
  const Source* resampled(const Source& map, const sky::Grid& from, const sky::Grid& to,
                          const Shape& shape, Resampling kind, const std::string& name);

  /// `change` of each pixel's two values, taken as one complex number, and of its bearing if there
  /// are any. The second map may be null.
  using Change = std::function<sky::Bearing::Complex(sky::Bearing::Complex, const sky::Bearing&)>;
  MapPair changed(MapPair maps, const sky::Bearings* bearings, const Change& change);

 private:
  Execution execution_;
  Job job_;
  Index room_;
  std::vector<std::unique_ptr<Source>> maps_;
  std::list<filters::Mended> mended_;
  std::vector<std::string> mended_names_;
};

}  // namespace etendue::jobs
