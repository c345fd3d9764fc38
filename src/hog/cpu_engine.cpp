#include <algorithm>
#include <atomic>
#include <numeric>

#include "hog/band_store.hpp"
#include "hog/products_simd.hpp"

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

// The sizes of the buffers for cubes.
struct CubeLayout {
  Index band_bytes(const Setup& setup) const {
    return BandStore::bytes(setup.plan, 0, block[0], rows) +
           BandStore::bytes(setup.plan, 1, block[1], rows);
  }
  Index bytes(const Setup& setup) const {
    return band_bytes(setup) + batch * setup.tile_bytes(block, stride);
  }

  Index rows = 0;    // Of the highest band.
  Index stride = 0;  // From one channel's feature to the next.
  Block block{};
  Index batch = 1;  // Tiles at a time.
};

// Threads that take some tiles together, a few at a time: they share out the channels' features,
// and then the products. The job's threads are split among the `running` teams, so those of a
// team that has finished join the rest.
class Team {
 public:
  Team(const Setup& setup, const CubeLayout& layout, const std::atomic<int>& running, Arena& arena)
      : setup_(setup),
        recipe_(setup.recipe),
        running_(running),
        stride_(layout.stride),
        block_(layout.block),
        batch_(layout.batch) {
    for (int side = 0; side < 2; ++side) {
      stores_.emplace_back(setup.plan, side, block_.at(side), layout.rows, arena);
      for (TileWork& work : batch_) {
        work.features.at(side) = arena.take(stride_, recipe_.features.at(side) * block_.at(side));
        work.summaries.at(side).resize(block_.at(side));
      }
    }
    const Index room = round_up(block_[0] * block_[1], kMaxLanes);
    for (TileWork& work : batch_) work.products = arena.take(room, setup.slots());
  }

  // Adds to the members of a `Totals`. No other team may have tiles in the same cells.
  void run(const Pass& pass, const std::vector<Band>& bands, std::span<double> sums,
           std::span<double> cells) {
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    sums_ = sums;
    cells_ = cells;
    for (const Band& band : bands) {
      for (int side = 0; side < 2; ++side) {
        stores_[side].load_shared(pass.sides.at(side), band.rows);
      }
      for (std::size_t first = 0; first < band.tiles.size(); first += batch_.size()) {
        const std::span batch(batch_.data(), std::min(batch_.size(), band.tiles.size() - first));
        for (std::size_t i = 0; i < batch.size(); ++i) batch[i].tile = band.tiles[first + i];
        for_each_channel([&](int side, Index i) {
          if (first == 0) stores_[side].load_channel(pass.sides.at(side), i, band.rows);
          for (TileWork& work : batch) describe(work, side, i);
        });
        multiply(batch);
        add_up(batch);
      }
    }
  }

 private:
  // The channels of each side in one task of a product, whose features fit the second cache.
  static constexpr Index kLeftPerTask = 60;
  static constexpr Index kRightPerTask = 32;
  static constexpr Index kRowsToAdd = 8;

  struct TileWork {
    Tile tile;
    std::array<View<float>, 2> features;  // [feature][channel][pixel]
    std::array<std::vector<TileSummary>, 2> summaries;
    View<float> products;  // [slot][pair]
  };

  Index pairs() const { return counts_[0] * counts_[1]; }
  int threads() const { return setup_.job.threads() / running_; }

  void for_each_channel(const std::function<void(int, Index)>& task) const {
    setup_.job.parallel_for(counts_[0] + counts_[1], threads(), [&](Index i, int /*worker*/) {
      task(i < counts_[0] ? 0 : 1, i < counts_[0] ? i : i - counts_[0]);
    });
  }

  void describe(TileWork& work, int side, Index channel) const {
    const View<float> features{work.features.at(side).row(channel), stride_,
                               recipe_.features.at(side), stride_ * block_.at(side)};
    work.summaries.at(side)[channel] = make_features(
        setup_.plan, work.tile, stores_[side].pixels(channel), recipe_.complete, features,
        Lookahead(stores_[side].under(work.tile, std::min(channel + 1, counts_.at(side) - 1))));
  }

  void multiply(std::span<TileWork> batch) const {
    const Index down = ceil_div(counts_[0], kLeftPerTask);
    const Index across = ceil_div(counts_[1], kRightPerTask);
    const Index per_tile = setup_.slots() * down * across;
    setup_.job.parallel_for(
        std::ssize(batch) * per_tile, threads(), [&](Index task, int /*worker*/) {
          const Index i = task / across % down * kLeftPerTask;
          const Index j = task % across * kRightPerTask;
          multiply_part(batch[task / per_tile], task % per_tile / (down * across),
                        {i, std::min(kLeftPerTask, counts_[0] - i)},
                        {j, std::min(kRightPerTask, counts_[1] - j)});
        });
  }

  // A feature of some channels. If it is the same for all, as kUsable mostly is, one will do.
  View<const float> operand(const TileWork& work, int side, int feature, Rows channels) const {
    const auto first = work.summaries.at(side).begin() + channels.first;
    const bool same = feature == kUsable && std::all_of(first, first + channels.count,
                                                        [](auto& each) { return each.all_usable; });
    return {work.features.at(side).row(feature * block_.at(side) + channels.first),
            feature_length(work.tile.width, work.tile.height), same ? 1 : channels.count, stride_};
  }

  void multiply_part(TileWork& work, Index slot, Rows left, Rows right) const {
    const Product& product = recipe_.products[slot];
    const View<float> part{work.products.row(slot) + left.first * counts_[1] + right.first,
                           right.count, left.count, counts_[1]};
    for (Index i = 0; i < part.height; ++i) std::fill_n(part.row(i), part.width, 0.0F);
    const auto factors = [&](int of_left, int of_right) {
      return Factors{operand(work, 0, of_left, left), operand(work, 1, of_right, right)};
    };
    const Product& later = recipe_.products[std::min(slot + 1, setup_.slots() - 1)];
    const Factors first = factors(product.left, product.right);
    const Factors next = factors(later.left, later.right);
    const Factors second =
        product.sign == 0 ? next : factors(product.other_left, product.other_right);
    add_products(first, 1, part, second);
    for (Index i = 0; i < part.height; ++i) {
      if (i >= first.left.height) std::copy_n(part.row(0), part.width, part.row(i));
      std::fill(part.row(i) + first.right.height, part.row(i) + part.width, part.row(i)[0]);
    }
    if (product.sign != 0) add_products(second, static_cast<float>(product.sign), part, next);
  }

  void add_up(std::span<const TileWork> batch) const {
    setup_.job.parallel_for(ceil_div(counts_[0], kRowsToAdd), threads(), [&](Index part, int) {
      const Index end = std::min((part + 1) * kRowsToAdd, counts_[0]);
      for (Index i = part * kRowsToAdd; i < end; ++i) {
        for (const TileWork& work : batch) accumulate(work, i);
      }
    });
    for (const TileWork& work : batch) {
      const Index done = Index{work.tile.width} * work.tile.height * pairs();
      setup_.job.advance(static_cast<double>(done) / static_cast<double>(setup_.plan.width));
    }
  }

  // Adds the tile's products for one channel of the first side.
  void accumulate(const TileWork& work, Index i) const {
    const Index first = i * counts_[1];
    for (Index slot = 0; slot < setup_.slots(); ++slot) {
      if (slot >= kAB && slot <= kBB) continue;
      const float* from = work.products.row(slot) + first;
      const auto add_to = [&](double* to) {
        for (Index j = 0; j < counts_[1]; ++j) to[j] += from[j];
      };
      add_to(&sums_[slot * pairs() + first]);
      if (slot <= kWeight) add_to(&cells_[(work.tile.cell * 2 + slot) * pairs() + first]);
    }
    if (!recipe_.complete) return;
    const Level one = work.summaries[0][i].level;
    for (Index pair = first; pair < first + counts_[1]; ++pair) {
      const Level two = work.summaries[1][pair - first].level;
      const auto product = [&](Sum sum) -> double { return work.products.row(sum)[pair]; };
      const auto sum = [&](Sum which) -> double& { return sums_[which * pairs() + pair]; };
      const double n = product(setup_.plan.weighted() ? kCount : kWeight);
      const double a = product(kA) * one.scale;
      const double b = product(kB) * two.scale;
      sum(kA) += a + n * one.centre;
      sum(kB) += b + n * two.centre;
      sum(kAB) +=
          product(kAB) * one.scale * two.scale + b * one.centre + (a + n * one.centre) * two.centre;
      sum(kAA) += product(kAA) * one.scale * one.scale + (2 * a + n * one.centre) * one.centre;
      sum(kBB) += product(kBB) * two.scale * two.scale + (2 * b + n * two.centre) * two.centre;
    }
  }

  const Setup& setup_;
  const Recipe& recipe_;
  const std::atomic<int>& running_;
  Index stride_;
  Block block_;
  Block counts_{};  // Channels in the present pass.
  std::span<double> sums_;
  std::span<double> cells_;
  std::vector<BandStore> stores_;
  std::vector<TileWork> batch_;
};

// The bands' tiles in `count` shares of about equal work, each of which is a run of whole cells.
std::vector<std::vector<Band>> share_out(const std::vector<Band>& bands, Index cells, Index count) {
  constexpr Index kTileOverhead = 300;   // Its halo and its sums cost as much as this many pixels.
  std::vector<Index> before(cells + 1);  // The work before each cell.
  for (const Band& band : bands) {
    for (const Tile& tile : band.tiles)
      before[tile.cell + 1] += feature_length(tile.width, tile.height) + kTileOverhead;
  }
  std::partial_sum(before.begin(), before.end(), before.begin());
  std::vector<std::vector<Band>> shares(count);
  for (const Band& band : bands) {
    for (const Tile& tile : band.tiles) {
      const Index middle = (before[tile.cell] + before[tile.cell + 1]) / 2;
      std::vector<Band>& share = shares[middle * count / before.back()];
      if (share.empty() || share.back().rows.first != band.rows.first)
        share.push_back({band.rows, {}});
      share.back().tiles.push_back(tile);
    }
  }
  return shares;
}

class CpuCubeEngine final : public Engine {
 public:
  explicit CpuCubeEngine(const Setup& setup) : setup_(setup) {
    const std::vector<Band> bands = cut_into_bands(setup.cells, 64, 32);
    // An odd number of cache lines keeps the channels in different sets of the cache.
    layout_ = {highest(bands), feature_room(widest(bands), highest(bands)) | kMaxLanes};
    layout_.block = largest_block(setup, setup.memory(), [&](Block each) {
      return CubeLayout{layout_.rows, layout_.stride, each}.bytes(setup);
    });
    const Index least = layout_.bytes(setup) + bytes_of_totals(setup, layout_.block);
    const int teams = count_teams(least);
    const int threads = setup.job.threads() / teams;
    const Index tile_bytes = setup.tile_bytes(layout_.block, layout_.stride);
    layout_.batch = std::min({1 + (setup.memory() / teams - least) / tile_bytes,
                              std::max<Index>(kBatchBytesPerThread * threads / tile_bytes, 1),
                              static_cast<Index>(bands.front().tiles.size())});
    arena_ = Arena(teams * layout_.bytes(setup));
    for (int i = 0; i < teams; ++i) teams_.emplace_back(setup, layout_, running_, arena_);
    shares_ = share_out(bands, setup.cells.count(), teams);
  }

  Block block() const override { return layout_.block; }

  Totals run(const Pass& pass) override {
    Totals totals = setup_.new_totals(pass.pairs());
    std::vector<std::vector<double>> others(teams_.size() - 1, totals.sums);
    running_ = static_cast<int>(teams_.size());
    setup_.job.parallel_for(std::ssize(teams_), [&](Index i, int /*worker*/) {
      teams_[i].run(pass, shares_[i], i == 0 ? totals.sums : others[i - 1], totals.cells);
      --running_;
    });
    for (const std::vector<double>& sums : others) {
      for (std::size_t i = 0; i < sums.size(); ++i) totals.sums[i] += sums[i];
    }
    return totals;
  }

 private:
  static constexpr Index kBatchBytesPerThread = 2 << 20;
  static constexpr Index kMostBytesForTeams = 36 << 20;
  static constexpr Index kMostPixelsForTeams = 1 << 24;

  // In a small job a tile is over too soon for threads to share it well, so several teams take
  // a part of the map each. A large job has one team, which can be cancelled at any tile.
  int count_teams(Index bytes_each) const {
    const Index pixels = setup_.plan.width * setup_.plan.height * (block()[0] + block()[1]);
    if (pixels > kMostPixelsForTeams) return 1;
    const Index fit = std::min(setup_.memory(), kMostBytesForTeams) / bytes_each;
    auto teams = static_cast<int>(std::clamp<Index>(
        std::min<Index>(fit, std::ssize(setup_.cells.y) - 1), 1, setup_.job.threads()));
    while (setup_.job.threads() % teams != 0) --teams;
    return teams;
  }

  const Setup& setup_;
  CubeLayout layout_;
  Arena arena_;
  std::atomic<int> running_ = 0;
  std::vector<Team> teams_;
  std::vector<std::vector<Band>> shares_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup) {
  if (setup.plan.is_pair()) return std::make_unique<CpuPairEngine>(setup);
  return std::make_unique<CpuCubeEngine>(setup);
}

}  // namespace etendue::gradients
