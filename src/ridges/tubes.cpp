#include "ridges/tubes.hpp"

#include <cmath>

#include "core/math.hpp"
#include "engine/driver.hpp"
#include "filters/level.hpp"
#include "filters/separable/volume.hpp"

namespace etendue::ridge {
namespace {

// NOLINTBEGIN
namespace tube {
#define FUNCTION inline
#define GLOBAL
#define NAN_F NAN
#include "ridges/kernels/tube.cl"
#undef FUNCTION
#undef GLOBAL
#undef NAN_F
}  // namespace tube
// NOLINTEND

// A tile goes through the planes in order, and the threads share each.
class CpuTubeFinder final : public engine::Worker {
 public:
  static constexpr Index kRowsInTask = 24;

  static Index bytes_of_thread(const TubePass& tubes) {
    return filters::CpuFilter::bytes(tubes.input.halo) +
           4 * kPlanes * kRowsInTask * round_up(tubes.shape.width, filters::kFilterStep);
  }
  static Index threads_for(const TubePass& tubes, const Job& job) {
    return std::clamp<Index>(job.memory() / 3 / bytes_of_thread(tubes), 1, job.threads());
  }

  CpuTubeFinder(const TubePass& tubes, const engine::Site& site)
      : tubes_(tubes),
        job_(site.job),
        window_(tubes.input, site, 3 * std::ssize(tubes.scales)),
        threads_(threads_for(tubes, job_)) {
    for (const TubeScale& scale : tubes.scales) {
      std::ranges::copy(scale.across_planes, std::back_inserter(passes_));
    }
  }

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    for (Index z = 0; z < tubes_.shape.frames; ++z) {
      window_.filter(tile, z, passes_);
      Maps maps;
      for (Index i = 0; i < std::ssize(maps); ++i) {
        maps.at(i) = tile.writer(i).on_host(z, rows).as<float>();
      }
      job_.parallel_for(
          ceil_div(rows.count, kRowsInTask), static_cast<int>(threads_.size()),
          [&](Index task, int worker) {
            const Rows part = Rows{task * kRowsInTask, kRowsInTask}.grown(0, rows.count);
            work(z, rows.first, part, maps, threads_[worker]);
          });
      tile.finish();
      if (!tubes_.pass.surveyed) job_.advance(static_cast<double>(rows.count));
    }
  }

 private:
  static constexpr Index kPlanes = 7;  // The Hessian, and the best of Sato's responses so far.
  using Maps = std::array<View<float>, 4>;

  struct Thread {
    float* row(Index plane, Index y) { return planes.row(plane * kRowsInTask + y); }
    tube::Hessian hessian(Index x, Index y) {
      return {row(0, y)[x], row(1, y)[x], row(2, y)[x], row(3, y)[x], row(4, y)[x], row(5, y)[x]};
    }

    filters::CpuFilter filter;
    Image<float> planes;
  };

  // `part` counts from the tile's first row, which is the frame's `top`.
  void work(Index z, Index top, Rows part, const Maps& maps, Thread& own) const {
    const Index width = tubes_.shape.width;
    if (own.planes.size() == 0) {
      own.planes = {round_up(width, filters::kFilterStep), kPlanes * kRowsInTask};
    }
    for (Index scale = 0; scale < std::ssize(tubes_.scales); ++scale) {
      for (Index i = 0; i < std::ssize(TubeScale::kOrdersAlongZ); ++i) {
        const View<const float> from = window_.result(3 * scale + TubeScale::kOrdersAlongZ.at(i));
        own.filter.apply(tubes_.scales[scale].filters[i], from.row(part.first), from.stride,
                         {own.row(i, 0), width, part.count, own.planes.width()});
      }
      if (tubes_.pass.surveyed) return survey(z, {top + part.first, part.count}, own);
      respond(scale, window_.plane(z), part, maps, own);
    }
  }

  void survey(Index z, Rows rows, Thread& own) const {
    const Pass& pass = tubes_.pass;
    const Rows counted = pass.surveyed_in(rows);
    double largest = 0;
    for (Index y = counted.first; y < counted.end(); ++y) {
      for (Index x = pass.columns.first; x < pass.columns.end(); ++x) {
        largest = std::max(largest, tube::norm_of(own.hessian(x, y)));
      }
    }
    pass.surveyed(z, static_cast<float>(largest));
  }

  void respond(Index scale, View<const float> pixels, Rows part, const Maps& maps,
               Thread& own) const {
    const Pass& pass = tubes_.pass;
    const tube::TubeRule rule = {scale == 0,
                                 pass.frangi(),
                                 static_cast<float>(tubes_.scales[scale].sigma),
                                 kRounding,
                                 pass.blob_factor(),
                                 tubes_.sheet_factor(),
                                 pass.inverse_gamma(0)};
    for (Index y = 0; y < part.count; ++y) {
      for (Index x = 0; x < pixels.width; ++x) {
        const auto at = [&](int i) {
          return maps[i].data ? maps[i].row(part.first + y) + x : nullptr;
        };
        tube::add_scale(own.hessian(x, y), pixels.row(part.first + y)[x], rule,
                        {at(0), own.row(kPlanes - 1, y) + x, at(1), at(2), at(3)});
      }
    }
  }

  const TubePass& tubes_;
  const Job& job_;
  filters::PlaneWindow window_;
  std::vector<filters::Taps> passes_;
  std::vector<Thread> threads_;
};

}  // namespace

TubeScale::TubeScale(const filters::Hessian& in_plane, const filters::Aspect& aspect)
    : sigma(in_plane.sigma), filters{in_plane.xx, in_plane.xy, in_plane.yy} {
  for (int order = 0; order < 3; ++order) {
    across_planes.emplace_back(filters::weights_in_length(sigma, aspect.z, order));
  }
  for (const auto& [along_x, along_y] : {std::pair{1, 0}, {0, 1}, {0, 0}}) {
    filters.emplace_back(filters::exact_weights(sigma, along_x),
                         filters::weights_in_length(sigma, aspect.y, along_y));
  }
}

Device run_on_volume(const Job& job, const Source& volume, const Pass& pass) {
  constexpr double kSecondsForFormulas = 5e-8;
  TubePass tubes{pass, volume.shape()};
  const Shape& shape = tubes.shape;
  double seconds = 0;
  for (const filters::Hessian& scale : pass.scales) {
    tubes.scales.emplace_back(scale, aspect_of(pass.options));
    seconds += 9 * filters::filter_seconds(scale.xx) + kSecondsForFormulas;
  }
  tubes.input =
      filters::volume_input(volume, pass.scales.back().xx.radius, 2 * tubes.reach_z() + 1);
  tubes.input.factor = pass.options.polarity == RidgePolarity::bright ? 1 : -1;
  std::vector<double> levels;
  if (!fits_float(volume.type())) {
    tubes.input.levels = levels = filters::volume_levels(job, volume);
  }
  const auto voxels = static_cast<double>(shape.width * shape.height * shape.frames);
  const auto [response, angle, sigma, tilt] = tubes.sinks();
  engine::Driver driver(
      job,
      {.shape = {shape.width, shape.height},
       .inputs = {tubes.input},
       .outputs = {{response}, {angle}, {sigma}, {tilt}},
       .cost = {voxels * seconds, voxels * (angle ? 20 : 8)},
       .cpu = {.make = engine::worker<CpuTubeFinder>(tubes),
               .scratch = filters::PlaneWindow::cost(tubes.input, 3 * std::ssize(tubes.scales)),
               .shared_bytes =
                   CpuTubeFinder::threads_for(tubes, job) * CpuTubeFinder::bytes_of_thread(tubes)},
       .gpu = gpu_tube_method(tubes, job),
       .cut = engine::Cut::reluctantly,
       .progress_per_row = 0});
  if (!pass.surveyed) job.expect(static_cast<double>(shape.height * shape.frames));
  driver.run();
  return driver.device();
}

}  // namespace etendue::ridge
