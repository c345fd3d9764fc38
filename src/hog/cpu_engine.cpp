// The CPU's engine for a pair of maps.
#include <algorithm>

#include "hog/band_store.hpp"

namespace etendue::gradients {
namespace {

// Each thread takes whole bands, from reading to sums.
class CpuPairEngine final : public Engine {
 public:
  explicit CpuPairEngine(const Setup& setup)
      : setup_(setup), bands_(cut_into_bands(setup.cells, kWidestCpuTile, 64)) {
    const Plan& plan = setup.plan;
    const Index rows = highest(bands_);
    const Index held = BandStore::bytes(plan, 0, 1, rows) + BandStore::bytes(plan, 1, 1, rows);
    const Index bytes = held + kScratchPerPixel * rows * plan.width;
    largest_block(setup, setup.memory(), [&](Block) { return bytes; });
    const auto workers =
        std::min<Index>({setup.job.threads(), setup.memory() / bytes, std::ssize(bands_)});
    arena_ = Arena(workers * held);
    for (Index i = 0; i < workers; ++i) {
      workers_.push_back(
          {BandStore(plan, 0, 1, rows, arena_), BandStore(plan, 1, 1, rows, arena_)});
    }
  }

  Totals run(const Pass& pass) override {
    std::vector<std::vector<Sums>> sums(bands_.size());
    setup_.job.parallel_for(
        std::ssize(bands_), static_cast<int>(workers_.size()),
        [&](Index i, int worker) { sums[i] = sum_band(pass, bands_[i], workers_[worker]); });
    Totals totals = setup_.new_totals(1);
    for (std::size_t i = 0; i < bands_.size(); ++i) {
      for (std::size_t t = 0; t < sums[i].size(); ++t) {
        add_tile(totals, bands_[i].tiles[t].cell, sums[i][t]);
      }
    }
    return totals;
  }

 private:
  static constexpr Index kScratchPerPixel = 16;  // The angle map, and rows read as double.

  std::vector<Sums> sum_band(const Pass& pass, const Band& band, std::array<BandStore, 2>& stores) {
    const Plan& plan = setup_.plan;
    for (int side = 0; side < 2; ++side) {
      stores[side].load_shared(pass.sides.at(side), band.rows);
      stores[side].load_channel(pass.sides.at(side), 0, band.rows);
    }
    Image<float> phi = pass.phi ? Image<float>(plan.width, band.rows.count) : Image<float>();
    std::vector<Sums> sums;
    sums.reserve(band.tiles.size());
    for (const Tile& tile : band.tiles) {
      sums.push_back(sum_pair(plan, tile, stores[0].pixels(0), stores[1].pixels(0), phi.view()));
    }
    if (pass.phi) pass.phi->write(0, band.rows.first, phi.view());
    setup_.job.advance(static_cast<double>(band.rows.count));
    return sums;
  }

  const Setup& setup_;
  std::vector<Band> bands_;
  Arena arena_;
  std::vector<std::array<BandStore, 2>> workers_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup) {
  if (setup.plan.is_pair()) return std::make_unique<CpuPairEngine>(setup);
  return make_cpu_cube_engine(setup);
}

}  // namespace etendue::gradients
