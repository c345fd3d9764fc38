#include "core/math.hpp"
#include "curvature/workers.hpp"

namespace etendue::surface {
namespace {

Index smoothed_pitch(const Setup& setup) {
  return setup.smoothing ? round_up(setup.shape.width, filters::kFilterStep) : 0;
}

class CpuMapper final : public engine::Worker {
 public:
  CpuMapper(const Setup& setup, const engine::Site& site)
      : setup_(setup), smoothed_(smoothed_pitch(setup), site.rows + 2 * kStencilReach) {}

  void run(engine::Tile& tile) override {
    tile.reader(0).use_on_host(tile.frame(), tile.rows(), [&](ConstAnyView pixels) {
      return map(tile, pixels.as<const float>());
    });
  }

 private:
  Rows map(engine::Tile& tile, View<const float> pixels) {
    const Rows rows = setup_.with_stencil(tile.rows());
    View<const float> heights = pixels.rows(rows.first - tile.rows().first, rows.count);
    if (setup_.smoothing) {
      const View<float> smoothed = smoothed_.view().rows(0, rows.count).columns(0, heights.width);
      filter_.apply(*setup_.smoothing, heights.data, heights.stride, smoothed);
      heights = smoothed;
    }
    MapViews maps = {};
    for (Index i = 0; i < std::ssize(setup_.kinds); ++i) {
      maps.at(static_cast<std::size_t>(setup_.kinds[i])) = tile.output(i);
    }
    const Rows ordinary = make_maps({heights, rows.first, setup_.shape.height}, setup_.steps,
                                    tile.rows(), maps, setup_.past_cache);
    return setup_.smoothing ? Rows{} : ordinary;
  }

  const Setup& setup_;
  filters::CpuFilter filter_;
  Image<float> smoothed_;
};

}  // namespace

engine::Method cpu_method(const Setup& setup) {
  // With the stencil's, a whole batch of the filter. Without one, what stays in the cache.
  const Index least_rows = setup.smoothing ? 44 : 16;
  constexpr Index kLeastPixels = 1 << 17;
  const Index radius = setup.smoothing ? setup.smoothing->radius : 0;
  const Index row = 4 * smoothed_pitch(setup);
  const Index lines = setup.smoothing ? filters::CpuFilter::bytes(radius) : 0;
  return {.make = engine::worker<CpuMapper>(setup),
          .scratch = {row, 2 * kStencilReach * row + lines},
          .best_rows = std::max({least_rows, 2 * radius, kLeastPixels / setup.shape.width})};
}

}  // namespace etendue::surface
