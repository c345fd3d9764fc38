#include "neutron/spots/along_time.hpp"

#include <cmath>

#include "neutron/rows_simd.hpp"

namespace etendue::neutron {
namespace {

constexpr Index kRun = 2 * rule::kDrift + 1;

template <class T>
float pixel_at(const FrameRows& frame, Index x, Index y) {
  const auto value = static_cast<float>(reinterpret_cast<const T*>(frame.row(y))[x]);
  return std::is_integral_v<T> || std::isfinite(value) ? value : kMissing;
}

// The least and the most within `reach`, as far as the frame goes.
template <class T>
std::array<float, 2> extremes_round(const FrameRows& frame, Index x, Index y, Index reach) {
  using Value = std::conditional_t<std::is_integral_v<T>, T, float>;
  const auto at = [&](Index column, Index row) -> Value {
    if constexpr (std::is_integral_v<T>) return reinterpret_cast<const T*>(frame.row(row))[column];
    return static_cast<Value>(pixel_at<T>(frame, column, row));
  };
  Value least = at(x, y);
  Value most = least;
  const Index left = std::max<Index>(x - reach, 0);
  const Index right = std::min(x + reach, frame.pixels.width - 1);
  const Index bottom = std::min(y + reach, frame.frame_height - 1);
  for (Index row = std::max<Index>(y - reach, 0); row <= bottom; ++row) {
    for (Index start = left; start <= right; start += kRun) {
#pragma GCC unroll 5  // A loop of unknown length costs more to set up than to run.
      for (Index i = 0; i < kRun; ++i) {
        const Value value = at(std::min(start + i, right), row);
        least = std::min(least, value);
        most = std::max(most, value);
      }
    }
  }
  return {static_cast<float>(least), static_cast<float>(most)};
}

// The ways to read one type of pixel.
struct PixelAccess {
  explicit PixelAccess(PixelType type) {
    with_pixel_type(type, [this]<class T>(T) {
      at = pixel_at<T>;
      extremes = extremes_round<T>;
    });
  }

  decltype(&pixel_at<float>) at = nullptr;
  decltype(&extremes_round<float>) extremes = nullptr;
};

class HitFinder {
 public:
  HitFinder(const FramesInTime& frames, const TimeRule& rule, float sigmas)
      : frames_(frames), rule_(rule), sigmas_(sigmas), read_(frames[0].pixels.type) {}

  // Whether it is brighter than anything that could have moved there.
  bool is_seed(Index x, Index y) const {
    const Comparison c = compare(x, y);
    if (!(c.pixel < kMissing && c.pixel - c.high > sigmas_ * c.noise)) return false;
    for (const int i : {0, 1}) {
      const float most = read_.extremes(frames_.at(i + 1), x, y, reach_for(rule_.steps.at(i)))[1];
      // A feature is not equally bright wherever it falls among the pixels.
      const float feature = levelled(most, i);
      const float margin = rule::kDriftMargin * std::max(feature - c.high, 0.0F);
      if (c.pixel - feature > rule::kOverDrift * sigmas_ * c.noise + margin) return true;
    }
    return false;
  }

  // Beside a seed, a hit has a faint skirt, and a CCD's amplifier undershoots.
  void add_if_spoilt(Index x, Index y, std::vector<Hit>& hits) const {
    const Comparison c = compare(x, y);
    if (!(c.pixel < kMissing && c.high < kMissing)) return;
    if (c.pixel - c.high > rule::kSkirt * c.noise || c.low - c.pixel > sigmas_ * c.noise) {
      const float value = 0.5F * c.low + 0.5F * c.high;
      hits.push_back({x, y, is_float(frames_[0].pixels.type) ? value : std::rint(value)});
    }
  }

 private:
  struct Comparison {
    float pixel;
    float low;  // The neighbours' middle two.
    float high;
    float noise;
  };

  float levelled(float value, int i) const { return value * rule_.gains[i] + rule_.offsets[i]; }

  Comparison compare(Index x, Index y) const {
    std::array<float, rule::kNeighbours> v{};
    for (int i = 0; i < rule::kNeighbours; ++i) v[i] = levelled(read_.at(frames_[i + 1], x, y), i);
    const float a = std::max(std::min(v[0], v[1]), std::min(v[2], v[3]));
    const float b = std::min(std::max(v[0], v[1]), std::max(v[2], v[3]));
    // A saturated pixel or a gap's marker does not follow the beam, and is left as a missing one
    // is.
    const float pixel = read_.at(frames_[0], x, y);
    const bool stuck = pixel == read_.at(frames_[1], x, y) && pixel == read_.at(frames_[2], x, y);
    return {stuck ? kMissing : pixel, std::min(a, b), std::max(a, b),
            rule_.noise.at(0.5F * a + 0.5F * b)};
  }

  const FramesInTime& frames_;
  const TimeRule& rule_;
  float sigmas_;
  PixelAccess read_;
};

}  // namespace

void sample_in_time(const FramesInTime& frames, const Neighbours& neighbours, Rows own,
                    std::vector<TimeSample>& samples) {
  const PixelAccess read(frames[0].pixels.type);
  const Shape shape = frames[0].shape();
  const Index size = size_of(frames[0].pixels.type);
  samples.resize(kTimeSamples);
  for (std::uint32_t i = 0; i < kTimeSamples; ++i) {
    const auto [x, y] = sample_place(i, kTimeSamples, shape);
    if (y < own.first || y >= own.end()) continue;
    // Each sample lies in cache lines of its own, so those of a later one are asked for now.
    constexpr std::uint32_t kAhead = 3;
    if (const auto [next_x, next_y] = sample_place(i + kAhead, kTimeSamples, shape);
        next_y < own.end()) {
      const Rows around = Rows{next_y, 1}.grown(rule::kDrift, shape.height);
      for (std::size_t j = 0; j < frames.size(); ++j) {
        const Rows wanted = j == 1 || j == 2 ? around : Rows{next_y, 1};
        for (Index row = wanted.first; row < wanted.end(); ++row) {
          __builtin_prefetch(frames[j].row(row) + next_x * size);
        }
      }
    }
    const Index beside =
        x + kSampleGap < shape.width ? x + kSampleGap : std::max<Index>(x - kSampleGap, 0);
    for (std::size_t j = 0; j < frames.size(); ++j) {
      samples[i].pairs[j] = {read.at(frames[j], x, y), read.at(frames[j], beside, y)};
    }
    for (const int j : {0, 1}) {
      const auto [least, most] = read.extremes(frames[j + 1], x, y, reach_for(neighbours.steps[j]));
      samples[i].least[j] = least;
      samples[i].most[j] = most;
    }
  }
}

std::vector<Hit> find_hits(const FramesInTime& frames, const TimeRule& rule, float sigmas,
                           Rows rows) {
  const Shape shape = frames[0].shape();
  const HitFinder finder(frames, rule, sigmas);
  const bool direct =
      frames[0].pixels.type == PixelType::uint16 || frames[0].pixels.type == PixelType::float32;
  Image<float> floats(shape.width, direct ? 0 : std::ssize(frames));
  std::vector<Index> columns;
  std::vector<Hit> hits;
  const auto spread_from = [&](Index x, Index y) {
    const Rows across = Rows{x, 1}.grown(1, shape.width);
    for (Index row = std::max(y - 1, rows.first); row < std::min(y + 2, rows.end()); ++row) {
      for (Index i = across.first; i < across.end(); ++i) finder.add_if_spoilt(i, row, hits);
    }
  };
  const Rows searched = rows.grown(1, shape.height);
  for (Index y = searched.first; y < searched.end(); ++y) {
    std::array<ConstAnyView, rule::kNeighbours + 1> row;
    for (Index i = 0; i < std::ssize(frames); ++i) {
      row[i] = frames[i].rows({y, 1});
      if (direct) continue;
      convert(row[i], floats.view().rows(i, 1));
      row[i] = floats.view().rows(i, 1);
    }
    columns.clear();
    list_standing_out(row, rule, sigmas, columns);
    for (const Index x : columns) {
      if (finder.is_seed(x, y)) spread_from(x, y);
    }
  }
  return hits;
}

}  // namespace etendue::neutron
