// A pair of maps on the CPU. Each thread takes whole strips, from reading to sums.
#include <cmath>

#include "core/cancellation.hpp"
#include "engine/checked_source.hpp"
#include "hog/cpu/band_store.hpp"

namespace etendue::gradients {
namespace {

TileSize size_on_cpu(const Setup& setup) {
  constexpr Index kHighest = 64;
  return setup.cells.fit({kWidestCpuTile, kHighest});
}

Index bytes_of_pair(const Plan& plan, Index rows) {
  return BandStore::bytes(plan, 0, 1, rows) + BandStore::bytes(plan, 1, 1, rows);
}

class CpuPair final : public engine::Worker {
 public:
  CpuPair(Work& work, const engine::Site& site)
      : work_(work),
        job_(site.job),
        size_(size_on_cpu(work.setup)),
        arena_(bytes_of_pair(work.setup.plan, site.rows)),
        stores_{BandStore(work.setup, 0, 1, site.rows, arena_),
                BandStore(work.setup, 1, 1, site.rows, arena_)} {}

  void run(engine::Tile& strip) override {
    const Rows rows = strip.rows();
    for (int side = 0; side < 2; ++side) {
      stores_.at(side).load_shared(work_.pass.sides.at(side), rows);
      stores_.at(side).load_channel(work_.pass.sides.at(side), 0, rows);
    }
    const View<float> cosines = work_.pass.writes_maps ? strip.output(kCos2phi) : View<float>{};
    View<float> phi = work_.pass.writes_maps ? strip.output(kPhi) : View<float>{};
    if (!phi.data) phi = cosines;

    Totals totals = work_.new_totals(rows);
    for (const Tile& tile : work_.setup.cells.tiles(rows, size_)) {
      const Index row = tile.y - rows.first;
      const PairSums found = sum_pair(
          work_.setup.plan, tile, stores_[0].pixels(0, row), stores_[1].pixels(0, row),
          phi.data ? phi.rows(row, tile.height) : phi, {ahead_of(tile, 0), ahead_of(tile, 1)});
      totals.add(tile.cell, found.sums);
      totals.add_moments(tile.cell, found.moments);
      check_cancelled();
    }
    for (Index y = 0; cosines.data && y < rows.count; ++y) {
      std::transform(phi.row(y), phi.row(y) + phi.width, cosines.row(y),
                     [](float angle) { return std::cos(2 * angle); });
    }
    work_.add(rows, std::move(totals));
    job_.advance(static_cast<double>(rows.count));
  }

 private:
  // The pixels below a tile in the strip that this thread will most likely take next.
  Lookahead ahead_of(const Tile& tile, int side) const {
    const Plan& plan = work_.setup.plan;
    const auto& array = arrays_.at(side);
    const Rows rows = Rows{tile.y + job_.threads() * size_.height + plan.radius, tile.height}.grown(
        0, plan.height);
    if (!array || rows.count <= 0) return {};
    return Lookahead(columns_of(array->rows(rows.first, rows.count), tile.x, tile.width));
  }

  std::optional<ConstAnyView> array_of(int side) const {
    return engine::unchecked(*work_.setup.plan.sides.at(side).layers[kPixels].source).in_memory(0);
  }

  Work& work_;
  const Job& job_;
  TileSize size_;
  Arena arena_;
  std::array<BandStore, 2> stores_;
  std::array<std::optional<ConstAnyView>, 2> arrays_ = {array_of(0), array_of(1)};
};

}  // namespace

engine::Method pair_on_cpu(Work& work) {
  const Index rows = size_on_cpu(work.setup).height;
  return {.make = engine::worker<CpuPair>(work),
          .scratch = {.fixed = bytes_of_pair(work.setup.plan, rows), .step = rows},
          .best_rows = rows};
}

}  // namespace etendue::gradients
