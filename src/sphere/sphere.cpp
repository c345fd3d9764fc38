// The transform's steps. Only the sums along arcs differ between devices.
#include "etendue/sphere.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/adapters/derived_source.hpp"
#include "core/math.hpp"
#include "filters/level.hpp"
#include "filters/missing/mended.hpp"
#include "filters/separable/gaussian.hpp"
#include "filters/smoothing/smoothing.hpp"
#include "sky/units.hpp"
#include "sphere/arcs.hpp"

namespace etendue {
namespace sphere {
namespace {

constexpr Index kPixelsPerTask = 1 << 16;

// A missing pixel is a small hole if this share of its local mean's weight is there.
constexpr float kWeightAboutHole = 0.88F;

// A pixel no further above its mean than this part of it is the rounding of a flat area.
constexpr float kRoundingOfMean = 2e-6F;

struct Sizes {
  double wlen;  // Radians.
  double fwhm;
};

Sizes sizes_of(const SphereRhtOptions& options, const sky::Healpix& grid) {
  constexpr double kUsualDegrees = 1.25;
  constexpr double kUsualNside = 1024;  // On coarser maps the window keeps its pixels.
  constexpr double kLongestUsual = 60;
  constexpr double kUsualFwhm = 0.4;
  constexpr double kMostPixels = 1001;
  const double usual =
      kUsualDegrees * std::max(kUsualNside / static_cast<double>(grid.nside()), 1.0);
  const double wlen = options.wlen.value_or(std::min(usual, kLongestUsual));
  const double fwhm = options.fwhm.value_or(kUsualFwhm * wlen);
  const double pixel = grid.pixel_size() / sky::kRadiansPerDegree;
  const auto require = [&](std::string_view name, double value, double least, double most) {
    most = std::min(most, kMostPixels * pixel);
    if (value >= least * pixel && value <= most) return;
    throw ArgumentError(fmt::format(
        "{} is {:.4g} arcmin, but at nside {} it must be from {:.4g} to {:.4g} ({} pixels or more)",
        name, 60 * value, grid.nside(), 60 * least * pixel, 60 * most, least));
  };
  require("wlen", wlen, 3, 120);
  require("fwhm", fwhm, 1.5, 50);
  if (!(options.thresh >= 0 && options.thresh <= 1))
    throw ArgumentError("thresh must be from 0 to 1");
  if (options.angles < 2 || options.angles > 1000)
    throw ArgumentError("angles must be from 2 to 1000");
  return {wlen * sky::kRadiansPerDegree, fwhm * sky::kRadiansPerDegree};
}

sky::Healpix grid_of(const HealpixMap& map, std::string_view role) {
  const Shape shape = map.pixels->shape();
  const Index pixels = shape.width * shape.height * shape.frames;
  const auto grid = sky::Healpix::of(pixels);
  if (!grid) {
    throw DataError(fmt::format("{} has {} pixels, and not 12 nside^2 with nside up to {}", role,
                                pixels, sky::Healpix::kLargestNside));
  }
  if (map.order == HealpixOrder::nested &&
      !std::has_single_bit(static_cast<std::uint64_t>(grid->nside()))) {
    throw DataError(
        fmt::format("{} is nested, but its nside {} is no power of two", role, grid->nside()));
  }
  return *grid;
}

// Calls `task(index, place in RING order)` for every pixel of a map in this order.
template <class Task>
void for_each_pixel(const Job& job, const sky::Healpix& grid, HealpixOrder order,
                    const Task& task) {
  job.parallel_for(ceil_div(grid.pixels(), kPixelsPerTask), [&](Index part, int /*worker*/) {
    const Index end = std::min((part + 1) * kPixelsPerTask, grid.pixels());
    for (Index i = part * kPixelsPerTask; i < end; ++i) {
      task(i, order == HealpixOrder::nested ? grid.ring_index_of_nested(i) : i);
    }
  });
}

// In the order in which they are stored, less `level`.
Image<float> read_all(const Job& job, const Source& map, double level = 0) {
  const Shape shape = map.shape();
  Image<float> pixels(shape.width, shape.height * shape.frames);
  for (Index frame = 0; frame < shape.frames; ++frame) {
    for_each_chunk(job, {0, shape.height}, 8 * shape.width, [&](Rows rows, int /*worker*/) {
      const Image<double> values = rows_as<double>(map, frame, rows);
      std::transform(values.data(), values.data() + values.size(),
                     pixels.row(frame * shape.height + rows.first),
                     [level](double value) { return static_cast<float>(value - level); });
    });
  }
  return pixels;
}

Plane as_plane(const Job& job, const Layout& layout, Image<float> pixels, HealpixOrder order) {
  if (order == HealpixOrder::nested) {
    Image<float> in_rings(pixels.size(), 1);
    for_each_pixel(job, layout.grid, order,
                   [&](Index i, Index place) { in_rings.data()[place] = pixels.data()[i]; });
    pixels = std::move(in_rings);
  }
  Plane plane = layout.new_plane();
  layout.for_each_ring(job, [&](const Ring& ring) {
    const Index wraps = &ring - &layout.rings[1];
    std::copy_n(pixels.data() + ring.start - wraps * kWrap, ring.count, plane.data() + ring.start);
  });
  return plane;
}

Image<float> from_plane(const Job& job, const Layout& layout, Plane plane, HealpixOrder order) {
  Image<float> pixels(layout.grid.pixels(), 1);
  layout.for_each_ring(job, [&](const Ring& ring) {
    const Index wraps = &ring - &layout.rings[1];
    std::copy_n(plane.data() + ring.start, ring.count, pixels.data() + ring.start - wraps * kWrap);
  });
  if (order == HealpixOrder::ring) return pixels;
  plane = {pixels.size(), 1};
  for_each_pixel(job, layout.grid, order,
                 [&](Index i, Index place) { plane.data()[i] = pixels.data()[place]; });
  return plane;
}

// A map is much smoother in its own order than in the other.
void warn_of_order(const Job& job, const sky::Healpix& grid, const Image<float>& pixels,
                   HealpixOrder order) {
  constexpr Index kProbes = 2000;
  constexpr Index kLeastNside = 32;
  constexpr double kClearShare = 0.7;
  const Index nside = grid.nside();
  if (nside < kLeastNside || !std::has_single_bit(static_cast<std::uint64_t>(nside))) return;
  double compared = 0;
  double nested_is_smoother = 0;
  for (Index probe = 0; probe < kProbes; ++probe) {
    // Two pixels that touch across the middle of a base pixel, and are far apart in either order.
    const Index square = nside * nside / 16;
    const Index along = probe / 12 * 7919 % (nside / 4);
    Index bits = 0;
    for (Index bit = 0; along >> bit != 0; ++bit) bits |= (along >> bit & 1) << (2 * bit + 1);
    const Index quarter = probe / 12 % 4;
    const Index corner = (probe % 12 * 16 + quarter / 2 * 8 + quarter % 2 * 2) * square + bits;
    const Index first = corner + square + (square - 1) / 3;
    const Index second = corner + 4 * square;
    const float* at = pixels.data();
    const float as_nested = std::abs(at[first] - at[second]);
    const float as_ring =
        std::abs(at[grid.ring_index_of_nested(first)] - at[grid.ring_index_of_nested(second)]);
    compared += as_nested < as_ring || as_nested > as_ring ? 1 : 0;
    nested_is_smoother += as_nested < as_ring ? 1 : 0;
  }
  const bool nested = order == HealpixOrder::nested;
  if (compared > kProbes / 10.0 &&
      (nested ? compared - nested_is_smoother : nested_is_smoother) > kClearShare * compared) {
    job.warn(fmt::format("the map is taken as {}, but is smoother as {}: check its order",
                         nested ? "NESTED" : "RING", nested ? "RING" : "NESTED"));
  }
}

class SphereTransform {
 public:
  SphereTransform(const Job& job, const sky::Healpix& grid, const SphereRhtOptions& options)
      : job_(job), layout_(grid), options_(options), sizes_(sizes_of(options, grid)) {
    constexpr Index kBytesForPixel = 24;
    if (const Index bytes = kBytesForPixel * layout_.size; bytes > job.memory() / 3 * 4) {
      throw ArgumentError(fmt::format("a map of nside {} needs more memory: allow {}M",
                                      grid.nside(), (bytes / 4 * 5 >> 20) + 1));
    }
    make_arcs();
    const auto pixels = static_cast<double>(grid.pixels());
    context_ =
        gpu::choose(job, {pixels * kSecondsPerSample * static_cast<double>(arcs_.samples.size()),
                          pixels * kBytesForPixel});
    try {
      if (context_) summer_ = arcs_on_gpu(job, layout_, *context_);
    } catch (const gpu::OutOfMemory&) {
      if (job.device().backend != Backend::automatic) throw;
      context_ = nullptr;
    }
    if (!summer_) summer_ = arcs_on_cpu(job, layout_);
  }

  SphereRhtResult run(const HealpixMap& map, const HealpixMap& mask,
                      const HealpixMap& signal_mask) {
    job_.expect(static_cast<double>(layout_.grid.rings()));
    Plane values = read_map(map);
    if (mask.pixels) blank_outside(mask, NAN, values);
    Plane marks = mark(values);
    if (signal_mask.pixels) blank_outside(signal_mask, 0, marks);
    layout_.wrap(job_, marks);
    Powers powers = summer_->transform(marks, arcs_, static_cast<float>(options_.thresh));

    SphereRhtResult result;
    result.summary = finish(values, powers, marks);
    values = {};
    result.angle = from_plane(job_, layout_, std::move(marks), map.order);
    result.power = from_plane(job_, layout_, std::move(powers[0]), map.order);
    result.q = from_plane(job_, layout_, std::move(powers[1]), map.order);
    result.u = from_plane(job_, layout_, std::move(powers[2]), map.order);
    result.wlen = sizes_.wlen / sky::kRadiansPerDegree;
    result.fwhm = sizes_.fwhm / sky::kRadiansPerDegree;
    return result;
  }

 private:
  // A Gaussian along the great circle to the east and then along the meridian is round, at the
  // poles too.
  void make_arcs() {
    constexpr double kVarianceOfSampling = 1.0 / 3;  // In square pixels.
    const double pixel = layout_.grid.pixel_size();
    const double wanted = filters::Covariance::round(sizes_.fwhm / pixel).xx;
    const double sigma = std::sqrt(std::max(wanted - kVarianceOfSampling, kVarianceOfSampling));
    const std::vector<double> weights =
        filters::gaussian_weights(sigma, 0, filters::gaussian_radius(sigma));
    along_east_.add(std::numbers::pi / 2, pixel, weights);
    along_north_.add(0, pixel, weights);
    const double steps = 2 * std::round(sizes_.wlen / 2 / pixel);
    for (int k = 0; k < options_.angles; ++k) {
      arcs_.add(std::numbers::pi * k / options_.angles, sizes_.wlen / steps,
                std::vector(static_cast<std::size_t>(steps) + 1, 1 / (steps + 1)));
    }
  }

  template <class Task>
  void for_each_place(const Task& task) const {
    layout_.for_each_ring(job_, [&](const Ring& ring) {
      for (Index i = ring.start; i < ring.start + ring.count; ++i) task(i);
    });
  }

  Plane read_map(const HealpixMap& map) const {
    filters::Mended mended(job_, *map.pixels, {options_.missing});
    const Source& own = mended.source();
    Image<float> pixels = read_all(job_, own, filters::levels_of(job_, own).front());
    mended.report("the map");
    warn_of_order(job_, layout_.grid, pixels, map.order);
    return as_plane(job_, layout_, std::move(pixels), map.order);
  }

  // Blocking marks stay. HEALPix's blank is outside too.
  void blank_outside(const HealpixMap& mask, float value, Plane& plane) const {
    constexpr float kBeyondBlank = -1e30F;
    const Plane kept = as_plane(job_, layout_, read_all(job_, *mask.pixels), mask.order);
    for_each_place([&](Index i) {
      const bool inside = kept.data()[i] != 0 && kept.data()[i] > kBeyondBlank;
      if (!inside && plane.data()[i] != kBlocking) plane.data()[i] = value;
    });
  }

  Plane smoothed(const Plane& values, bool as_weights) const {
    Plane plane = layout_.new_plane();
    for_each_place([&](Index i) {
      const float value = values.data()[i];
      plane.data()[i] = !std::isfinite(value) ? 0 : as_weights ? 1 : value;
    });
    layout_.wrap(job_, plane);
    summer_->convolve(plane, along_east_, along_north_);
    return plane;
  }

  // 1 above the local mean and 0 below it. A small hole has the threshold, and so decides nothing.
  Plane mark(const Plane& values) const {
    std::atomic<bool> has_gaps = false;
    for_each_place([&](Index i) {
      if (!std::isfinite(values.data()[i])) has_gaps.store(true, std::memory_order_relaxed);
    });
    Plane marks = smoothed(values, false);
    const Plane weights = has_gaps ? smoothed(values, true) : Plane();
    const float hole = options_.fill ? static_cast<float>(options_.thresh) : kBlocking;
    for_each_place([&, has_weights = has_gaps.load()](Index i) {
      const float value = values.data()[i];
      const float weight = has_weights ? weights.data()[i] : 1;
      const float mean = marks.data()[i] / weight;
      if (std::isfinite(value)) {
        marks.data()[i] = value - mean > kRoundingOfMean * std::abs(mean) ? 1 : 0;
      } else {
        marks.data()[i] = weight >= kWeightAboutHole ? hole : kBlocking;
      }
    });
    return marks;
  }

  // Clears what is blocked, fills `angles`, and counts.
  RhtSummary finish(const Plane& values, Powers& powers, Plane& angles) const {
    constexpr float kRoundingOfPower =
        1e-5F;  // An arc that is all on must not pass a threshold of 1.
    std::atomic<Index> listed = 0;
    std::atomic<Index> observed = 0;
    std::atomic<Index> covered = 0;
    layout_.for_each_ring(job_, [&](const Ring& ring) {
      RhtSummary own;
      for (Index i = ring.start; i < ring.start + ring.count; ++i) {
        const float power = powers[0].data()[i];
        const bool present = std::isfinite(values.data()[i]);
        own.observed += present ? 1 : 0;
        own.covered += present && power >= 0 ? 1 : 0;
        if (power > kRoundingOfPower) {
          ++own.listed;
          angles.data()[i] = std::atan2(powers[2].data()[i], powers[1].data()[i]) / 2;
        } else {
          angles.data()[i] = NAN;
          for (Plane& plane : powers) plane.data()[i] = 0;
        }
      }
      listed += own.listed;
      observed += own.observed;
      covered += own.covered;
    });
    return {listed, gpu::device_of(context_), observed, covered};
  }

  const Job& job_;
  Layout layout_;
  const SphereRhtOptions& options_;
  Sizes sizes_;
  gpu::Context* context_ = nullptr;
  Arcs along_east_;
  Arcs along_north_;
  Arcs arcs_;
  std::unique_ptr<ArcSummer> summer_;
};

}  // namespace
}  // namespace sphere

SphereRhtResult rht_on_sphere(const HealpixMap& map, const SphereRhtOptions& options,
                              const Execution& execution, const HealpixMap& mask,
                              const HealpixMap& signal_mask) {
  if (!map.pixels) throw ArgumentError("give a map");
  const sky::Healpix grid = sphere::grid_of(map, "the map");
  for (const HealpixMap* each : {&mask, &signal_mask}) {
    const Index nside = each->pixels ? sphere::grid_of(*each, "a mask").nside() : grid.nside();
    if (nside != grid.nside()) {
      throw DataError(fmt::format("a mask has nside {}, but the map has {}", nside, grid.nside()));
    }
  }
  const Job job(execution);
  return sphere::SphereTransform(job, grid, options).run(map, mask, signal_mask);
}

}  // namespace etendue
