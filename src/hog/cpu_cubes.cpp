// The CPU's engine for cubes: each channel's features, tile by tile, and then their products.
#include <algorithm>
#include <atomic>

#include "hog/band_store.hpp"
#include "hog/products_simd.hpp"

namespace etendue::gradients {
namespace {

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

// A team's tiles, and the run of cells that they lie in.
struct Share {
  std::vector<Band> bands;
  Index first_cell = 0;
  Index cells = 0;
  Index work = 0;
};

// Threads that take some tiles together, a few at a time: they share out the channels' features,
// and then the products. The job's threads are split among the `running` teams, so those of a
// team that has finished join the rest.
class Team {
 public:
  Team(const Setup& setup, const CubeLayout& layout, Share share, const std::atomic<int>& running,
       Arena& arena)
      : setup_(setup),
        recipe_(setup.recipe),
        running_(running),
        share_(std::move(share)),
        stride_(layout.stride),
        block_(layout.block),
        batch_(layout.batch) {
    for (int side = 0; side < 2; ++side) {
      stores_.emplace_back(setup.plan, side, block_.at(side), layout.rows, arena);
      for (TileWork& work : batch_) {
        work.features.at(side) = arena.take(stride_, recipe_.features.at(side) * block_.at(side));
        work.levels.at(side).resize(block_.at(side));
        work.all_usable.at(side).resize(block_.at(side));
      }
    }
    const Index room = round_up(block_[0] * block_[1], kMaxLanes);
    for (TileWork& work : batch_) work.products = arena.take(room, setup.slots());
  }

  const Share& share() const { return share_; }

  // Empty totals with room for the share's cells. Call it on the job's own thread: the heap of a
  // worker gives such blocks back to the system, and would fault them in again for each pass.
  Totals reserve_totals(const Pass& pass) const {
    Totals totals{pass.pairs(), {}, {}};
    totals.sums.reserve(setup_.slots() * pass.pairs());
    totals.cells.reserve(2 * share_.cells * pass.pairs());
    return totals;
  }

  void run(const Pass& pass, Totals& totals) {
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    totals.sums.resize(setup_.slots() * pairs());
    totals.cells.resize(2 * share_.cells * pairs());
    for (const Band& band : share_.bands) {
      for (int side = 0; side < 2; ++side) {
        stores_[side].load_shared(pass.sides.at(side), band.rows);
      }
      for (std::size_t first = 0; first < band.tiles.size(); first += batch_.size()) {
        const std::span batch(batch_.data(), std::min(batch_.size(), band.tiles.size() - first));
        for (std::size_t i = 0; i < batch.size(); ++i) batch[i].tile = band.tiles[first + i];
        for_each_channel([&](int side, Index i) {
          if (first == 0) stores_[side].load_channel(pass.sides.at(side), i, band.rows);
          for (TileWork& work : batch) describe(work, band.rows, side, i);
        });
        find_products(batch);
        add_up(batch, totals);
      }
    }
  }

 private:
  // The channels of each side in one task of a product, whose features fit the second cache.
  static constexpr Index kLeftPerTask = 60;
  static constexpr Index kRightPerTask = 64;
  static constexpr Index kRowsToAdd = 8;

  struct TileWork {
    Tile tile;
    std::array<View<float>, 2> features;  // [feature][channel][pixel]
    std::array<std::vector<Level>, 2> levels;
    std::array<std::vector<char>, 2> all_usable;
    View<float> products;  // [slot][pair]
  };

  Index pairs() const { return counts_[0] * counts_[1]; }
  int threads() const { return setup_.job.threads() / running_; }

  void for_each_channel(const std::function<void(int, Index)>& task) const {
    setup_.job.parallel_for(counts_[0] + counts_[1], threads(), [&](Index i, int /*worker*/) {
      task(i < counts_[0] ? 0 : 1, i < counts_[0] ? i : i - counts_[0]);
    });
  }

  void describe(TileWork& work, Rows band, int side, Index channel) const {
    const View<float> features{work.features.at(side).row(channel), stride_,
                               recipe_.features.at(side), stride_ * block_.at(side)};
    const Index row = work.tile.y - band.first;
    const Index next = std::min(channel + 1, counts_.at(side) - 1);
    const TileSummary summary =
        make_features(setup_.plan, work.tile, stores_[side].pixels(channel, row), recipe_.complete,
                      features, Lookahead(stores_[side].under(work.tile, next, row)));
    work.levels.at(side)[channel] = summary.level;
    work.all_usable.at(side)[channel] = summary.all_usable ? 1 : 0;
  }

  void find_products(std::span<TileWork> batch) const {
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
    const auto usable = std::span(work.all_usable.at(side)).subspan(channels.first, channels.count);
    const bool same = feature == kUsable && std::ranges::all_of(usable, std::identity());
    return {work.features.at(side).row(feature * block_.at(side) + channels.first),
            feature_length(work.tile.width, work.tile.height), same ? 1 : channels.count, stride_};
  }

  void multiply_part(TileWork& work, Index slot, Rows left, Rows right) const {
    const auto factors = [&](int of_left, int of_right) {
      return Factors{operand(work, 0, of_left, left), operand(work, 1, of_right, right)};
    };
    const auto terms_of = [&](Index each) {
      const Product& product = recipe_.products[std::min(each, setup_.slots() - 1)];
      const Factors first = factors(product.left, product.right);
      return Terms{first, product.sign,
                   product.sign == 0 ? first : factors(product.other_left, product.other_right)};
    };
    const View<float> part{work.products.row(slot) + left.first * counts_[1] + right.first,
                           right.count, left.count, counts_[1]};
    const Terms terms = terms_of(slot);
    const View<float> distinct =
        part.rows(0, terms.first.left.height).columns(0, terms.first.right.height);
    multiply(terms, distinct, terms_of(slot + 1));
    for (Index i = 0; i < part.height; ++i) {
      if (i >= distinct.height) {
        std::copy_n(part.row(0), part.width, part.row(i));
      } else {
        std::fill(part.row(i) + distinct.width, part.row(i) + part.width, part.row(i)[0]);
      }
    }
  }

  void add_up(std::span<const TileWork> batch, Totals& totals) const {
    setup_.job.parallel_for(ceil_div(counts_[0], kRowsToAdd), threads(), [&](Index part, int) {
      const Index end = std::min((part + 1) * kRowsToAdd, counts_[0]);
      for (Index i = part * kRowsToAdd; i < end; ++i) {
        for (const TileWork& work : batch) accumulate(work, i, totals);
      }
    });
    for (const TileWork& work : batch) {
      const Index done = Index{work.tile.width} * work.tile.height * pairs();
      setup_.job.advance(static_cast<double>(done) / static_cast<double>(setup_.plan.width));
    }
  }

  // Adds the tile's products for one channel of the first side.
  void accumulate(const TileWork& work, Index i, Totals& totals) const {
    const Index first = i * counts_[1];
    const Index cell = work.tile.cell - share_.first_cell;
    const View<const float> products = work.products.columns(first, counts_[1]);
    const View<double> sums{&totals.sums[first], counts_[1], setup_.slots(), pairs()};
    add_products(products, sums,
                 {&totals.cells[2 * cell * pairs() + first], counts_[1], 2, pairs()});
    if (!recipe_.complete) return;
    add_value_products(products, setup_.plan.weighted() ? kCount : kWeight, work.levels[0][i],
                       work.levels[1], sums);
  }

  const Setup& setup_;
  const Recipe& recipe_;
  const std::atomic<int>& running_;
  Share share_;
  Index stride_;
  Block block_;
  Block counts_{};  // Channels in the present pass.
  std::vector<BandStore> stores_;
  std::vector<TileWork> batch_;
};

constexpr Index kWidestCubeTile = 64;
constexpr Index kHighestCubeBand = 32;

// Low tiles keep the features of a few channels near the processor. With many channels none can,
// and high tiles have fewer products to add up. Tiles are summed in float, so their shape must not
// depend on threads or memory.
Index tile_height(const Setup& setup, Index width) {
  constexpr Index kLow = kHighestCubeBand / 2;
  constexpr Index kCacheBytes = 4 << 20;
  const Block channels = {setup.plan.sides[0].channels.count(),
                          setup.plan.sides[1].channels.count()};
  return setup.tile_bytes(channels, width * kLow) <= kCacheBytes ? kLow : kHighestCubeBand;
}

// Filters take whole vectors of several rows, and cost about as much as the products.
Index work_of(const Tile& tile) {
  constexpr Index kOverhead = 128;
  return kOverhead + round_up(tile.width, kMaxLanes) * round_up(tile.height, kRowsAtOnce) +
         feature_length(tile.width, tile.height);
}

// The bands' tiles in `count` runs of about equal work. Each run has only the rows that it needs.
std::vector<Share> share_out(const std::vector<Band>& bands, Index count) {
  Index total = 0;
  for (const Band& band : bands) {
    for (const Tile& tile : band.tiles) total += work_of(tile);
  }
  std::vector<Share> shares(count);
  Index done = 0;
  for (const Band& band : bands) {
    for (const Tile& tile : band.tiles) {
      const Index work = work_of(tile);
      const Index due = (done + work / 2) * count / total;
      // A narrow tile may yet fit the run before, if that has its rows.
      const auto fits = [&](const Share& other) {
        return !other.bands.empty() && other.bands.back().rows.end() == tile.y + tile.height &&
               (other.work + work / 2) * count < total;
      };
      Share& share = shares[due > 0 && fits(shares[due - 1]) ? due - 1 : due];
      done += work;
      share.work += work;
      if (share.bands.empty()) share.first_cell = band.tiles.front().cell;
      if (share.bands.empty() || share.bands.back().rows.first < band.rows.first) {
        share.bands.push_back({{tile.y, 0}, {}});
      }
      Band& part = share.bands.back();
      part.rows.count = tile.y + tile.height - part.rows.first;
      part.tiles.push_back(tile);
      share.cells = band.tiles.back().cell + 1 - share.first_cell;
    }
  }
  return shares;
}

class CpuCubeEngine final : public Engine {
 public:
  explicit CpuCubeEngine(const Setup& setup) : setup_(setup) {
    std::vector<Band> bands = cut_into_bands(setup.cells, kWidestCubeTile, kHighestCubeBand);
    const Index height = std::min(tile_height(setup, widest(bands)), highest(bands));
    for (Band& band : bands) slice_tiles(band, height);
    // An odd number of cache lines keeps the channels in different sets of the cache.
    layout_ = {highest(bands), feature_room(widest(bands), height) | kMaxLanes};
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
    std::vector<Share> shares = share_out(bands, teams);
    // The first team's totals receive the others'.
    shares[0] = {std::move(shares[0].bands), 0, setup.cells.count()};
    for (Share& share : shares) {
      teams_.emplace_back(setup, layout_, std::move(share), running_, arena_);
    }
  }

  Block block() const override { return layout_.block; }

  Totals run(const Pass& pass) override {
    std::vector<Totals> parts;
    parts.reserve(teams_.size());
    for (const Team& team : teams_) parts.push_back(team.reserve_totals(pass));
    running_ = static_cast<int>(teams_.size());
    setup_.job.parallel_for(std::ssize(teams_), [&](Index i, int /*worker*/) {
      teams_[i].run(pass, parts[i]);
      --running_;
    });
    merge(parts);
    return std::move(parts[0]);
  }

 private:
  static constexpr Index kBatchBytesPerThread = 2 << 20;
  static constexpr double kFreeBytes = 36 << 20;
  static constexpr double kBytesPerSecondOfWork = 3e8;
  static constexpr Index kMostPixelsForTeams = 1 << 24;

  // Adds the other teams' totals to the first's, a plane of pairs at a time.
  void merge(std::vector<Totals>& parts) const {
    const Index pairs = parts[0].pairs;
    const Index planes = setup_.slots() + 2 * setup_.cells.count();
    setup_.job.parallel_for(
        planes, static_cast<int>(parts.size()), [&](Index plane, int /*worker*/) {
          const auto in = [&](std::size_t team) -> double* {
            if (plane < setup_.slots()) return &parts[team].sums[plane * pairs];
            const Share& share = teams_[team].share();
            const Index own = plane - setup_.slots() - 2 * share.first_cell;
            return own >= 0 && own < 2 * share.cells ? &parts[team].cells[own * pairs] : nullptr;
          };
          for (std::size_t team = 1; team < parts.size(); ++team) {
            if (const double* from = in(team))
              std::transform(from, from + pairs, in(0), in(0), std::plus());
          }
        });
  }

  // In a small job a tile is over too soon for threads to share it well, so several teams take
  // a part of the map each. A large job has one team, which can be cancelled at any tile.
  int count_teams(Index bytes_each) const {
    const Index pixels = setup_.plan.width * setup_.plan.height * (block()[0] + block()[1]);
    if (pixels > kMostPixelsForTeams) return 1;
    // Each team's buffers must be faulted in, which should take little beside the work.
    const double worth = kFreeBytes + kBytesPerSecondOfWork * cost_of(setup_.plan).cpu_seconds;
    const Index fit = std::min(setup_.memory(), static_cast<Index>(worth)) / bytes_each;
    auto teams = static_cast<int>(
        std::clamp<Index>(std::min<Index>(fit, ceil_div(setup_.plan.height, kHighestCubeBand)), 1,
                          setup_.job.threads()));
    while (setup_.job.threads() % teams != 0) --teams;
    return teams;
  }

  const Setup& setup_;
  CubeLayout layout_;
  Arena arena_;
  std::atomic<int> running_ = 0;
  std::vector<Team> teams_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_cube_engine(const Setup& setup) {
  return std::make_unique<CpuCubeEngine>(setup);
}

}  // namespace etendue::gradients
