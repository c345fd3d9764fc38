// A pair of maps on the GPU: the sums of each tile, and then those of each cell.
#include "hog/gpu/side.hpp"

namespace etendue::gradients {
namespace {

constexpr Index kPairThreads = 128;

// The slots, the Moments of each side, and a count that is 0 if the pixels are ordinary.
Index sums_of_pair_tile(const Setup& setup) {
  return setup.slots() + Index{2 * sizeof(Moments) / sizeof(double)} + 1;
}

TileSize size_of_pair_tiles(const Setup& setup) {
  constexpr Index kWidestHaloBesideTile = 32;  // Each thread then filters one column.
  constexpr Index kLeastPixelsForHighTiles = 1 << 24;
  const Plan& plan = setup.plan;
  const Index halo = round_up(2 * plan.radius, kPatch);
  return setup.cells.fit({kPairThreads - (halo <= kWidestHaloBesideTile ? halo : 0),
                          plan.width * plan.height >= kLeastPixelsForHighTiles ? 128 : 32});
}

class GpuPair final : public engine::Worker {
 public:
  GpuPair(Work& work, const engine::Site& site)
      : work_(work),
        setup_(work.setup),
        queue_(*site.queue),
        size_(size_of_pair_tiles(setup_)),
        program_(
            filter_program("hog/kernels/pair.cl", setup_.plan, kPairThreads, kPairThreads, queue_)
                .define("SUMS", setup_.slots())),
        sides_{GpuSide(work, 0, site), GpuSide(work, 1, site)},
        taps_(queue_.upload(setup_.plan.taps)),
        columns_(setup_.cells.cut_columns(size_)),
        cuts_(queue_.allocate<std::int32_t>(
            std::ssize(columns_.edges) + std::ssize(columns_.firsts) +
            ceil_div(site.rows, size_.height) + 2 * std::ssize(setup_.cells.y))),
        tile_sums_(queue_.allocate<double>(setup_.cells.most_tiles(site.rows, size_) *
                                           sums_of_pair_tile(setup_))),
        cell_sums_(queue_.allocate<double>(setup_.cells.count() * sums_of_pair_tile(setup_))) {}

  void run(engine::Tile& strip) override {
    const Rows rows = strip.rows();
    const Rows cells = setup_.cells.reached_by(rows);
    const Cuts down = setup_.cells.cut_rows(rows, size_);
    std::vector<std::int32_t> table;
    for (const auto* part : {&columns_.edges, &down.edges, &columns_.firsts, &down.firsts})
      table.insert(table.end(), part->begin(), part->end());
    queue_.upload(cuts_, table.data(), 4 * std::ssize(table));
    sum_tiles(strip, down.count());
    queue_.launch(program_, "sum_cells", {{cells.count}, {32}},
                  {{"tile_sums", tile_sums_},
                   {"cuts", cuts_},
                   {"columns", columns_.count()},
                   {"rows", down.count()},
                   {"across", setup_.cells.across()},
                   {"cell_sums", cell_sums_}});

    Totals totals = work_.new_totals(rows);
    const Index each = sums_of_pair_tile(setup_);
    const auto sums = queue_.download<double>(cell_sums_, cells.count * each);
    totals.ordinary = sides_[0].is_in_place() && sides_[1].is_in_place();
    for (Index i = 0; i < cells.count; ++i) {
      totals.ordinary &= sums[(i + 1) * each - 1] == 0;
      totals.add(cells.first + i, std::span(sums).subspan(i * each));
      const double* m = &sums[i * each + setup_.slots()];
      totals.add_moments(cells.first + i, {Moments{m[0], m[1], m[2]}, Moments{m[3], m[4], m[5]}});
    }
    work_.add(rows, std::move(totals));
    queue_.job().advance(static_cast<double>(rows.count));
  }

 private:
  void sum_tiles(engine::Tile& strip, Index rows) {
    const Plan& plan = setup_.plan;
    const GpuStrip first = sides_[0].load(strip);
    const GpuStrip second = sides_[1].load(strip);
    const auto map = [&](Map which) {
      if (!work_.pass.writes_maps) return engine::GpuView{};
      return strip.gpu_output(which).from(0, -strip.rows().first);
    };
    const engine::GpuView phi = map(kPhi);
    const engine::GpuView cosines = map(kCos2phi);
    queue_.launch(program_, "sum_pair", {{columns_.count() * rows}, {kPairThreads}},
                  {{"cuts", cuts_},
                   {"columns", columns_.count()},
                   {"map_width", plan.width},
                   {"map_height", plan.height},
                   {"top", first.top},
                   {"pitch", plan.pitch()},
                   {"taps", taps_},
                   {"radius", plan.radius},
                   {"pixels1", first.pixels.buffer},
                   {"start1", first.pixels.start},
                   {"pitch1", first.pixels.pitch},
                   {"inset1", first.inset},
                   {"vector_y1", first.layers[kVectorY].buffer},
                   {"mask1", first.layers[kMask].buffer},
                   {"threshold1", plan.sides[0].threshold},
                   {"pixels2", second.pixels.buffer},
                   {"start2", second.pixels.start},
                   {"pitch2", second.pixels.pitch},
                   {"inset2", second.inset},
                   {"vector_y", second.layers[kVectorY].buffer},
                   {"mask2", second.layers[kMask].buffer},
                   {"threshold2", plan.sides[1].threshold},
                   {"weights", first.layers[kWeights].buffer},
                   {"phi", phi.buffer},
                   {"phi_start", phi.start},
                   {"phi_pitch", phi.pitch},
                   {"cosines", cosines.buffer},
                   {"cosines_start", cosines.start},
                   {"cosines_pitch", cosines.pitch},
                   {"tile_sums", tile_sums_}});
  }

  Work& work_;
  const Setup& setup_;
  gpu::Queue& queue_;
  TileSize size_;
  gpu::Program program_;
  std::array<GpuSide, 2> sides_;
  gpu::Buffer taps_;
  const Cuts columns_;
  gpu::Buffer cuts_;
  gpu::Buffer tile_sums_;
  gpu::Buffer cell_sums_;
};

}  // namespace

engine::Method pair_on_gpu(Work& work) {
  const Setup& setup = work.setup;
  const TileSize size = size_of_pair_tiles(setup);
  const Index tile_bytes = 8 * sums_of_pair_tile(setup);
  const Index all_tiles = setup.cells.most_tiles(setup.plan.height, size);
  engine::Method method{.make = engine::worker<GpuPair>(work),
                        .scratch = {.per_row = ceil_div(all_tiles * tile_bytes, setup.plan.height),
                                    .fixed = setup.cells.count() * tile_bytes,
                                    .step = size.height}};
  GpuSide::declare(work, method);
  return method;
}

}  // namespace etendue::gradients
