// Cubes on the CPU: each channel's features, tile by tile, and then their products.
#include <algorithm>

#include "core/cancellation.hpp"
#include "hog/cpu/band_store.hpp"
#include "hog/cpu/products_simd.hpp"

namespace etendue::gradients {
namespace {

constexpr Index kWidestCubeTile = 64;
constexpr Index kHighestCubeBand = 32;

// The sizes of a worker's buffers, and how many workers there should be.
struct CubeLayout {
  explicit CubeLayout(const Work& work) : size(tile_size(work.setup)) {
    constexpr Index kBatchBytesPerThread = 2 << 20;
    const Setup& setup = work.setup;
    // An odd number of cache lines keeps the channels in different sets of the cache.
    stride = feature_room(size.width, size.height) | kMaxLanes;
    const Index tile_bytes = setup.tile_bytes(work.block, stride);
    bytes = BandStore::bytes(setup.plan, 0, work.block[0], kHighestCubeBand) +
            BandStore::bytes(setup.plan, 1, work.block[1], kHighestCubeBand);
    const Index planes = setup.slots() + 4 * setup.cells.across();
    const Index strip_totals = 8 * planes * work.block[0] * work.block[1];
    workers = count_workers(work, bytes + tile_bytes + 2 * strip_totals);
    threads = setup.job.threads() / workers;
    const Index for_batch = std::min(kBatchBytesPerThread * threads, work.batch_bytes / workers);
    batch = std::max<Index>(
        std::min(for_batch / tile_bytes, setup.cells.most_tiles(kHighestCubeBand, size)), 1);
    bytes += batch * tile_bytes;
    totals_bytes = workers > 1 ? 2 * strip_totals : 0;
  }

  // Low tiles keep the features of a few channels near the processor. With many channels none can,
  // and high tiles have fewer products to add up. Tiles are summed in float, so their shape must
  // not depend on threads or memory.
  static TileSize tile_size(const Setup& setup) {
    constexpr Index kCacheBytes = 4 << 20;
    const TileSize low = setup.cells.fit({kWidestCubeTile, kHighestCubeBand / 2});
    const Block channels = {setup.plan.sides[0].channels.count(),
                            setup.plan.sides[1].channels.count()};
    if (setup.tile_bytes(channels, low.width * low.height) <= kCacheBytes) return low;
    return setup.cells.fit({kWidestCubeTile, kHighestCubeBand});
  }

  // In a small job a tile is over too soon for threads to share it well, so several workers take
  // a part of the map each. Their buffers must be faulted in, which should take little beside that.
  int count_workers(const Work& work, Index bytes_each) const {
    constexpr Index kMostPixels = 1 << 24;
    constexpr double kFreeBytes = 36 << 20;
    constexpr double kBytesPerSecondOfWork = 3e8;
    const Setup& setup = work.setup;
    const Plan& plan = setup.plan;
    if (plan.width * plan.height * (work.block[0] + work.block[1]) > kMostPixels) return 1;
    const double worth = kFreeBytes + kBytesPerSecondOfWork * cost_of(plan).cpu_seconds;
    const Index fit = std::min(work.batch_bytes, static_cast<Index>(worth)) / bytes_each;
    const Index most = std::min(fit, ceil_div(plan.height, kHighestCubeBand));
    auto count = static_cast<int>(std::clamp<Index>(most, 1, setup.job.threads()));
    while (setup.job.threads() % count != 0) --count;
    return count;
  }

  TileSize size;
  Index stride = 0;  // From one channel's feature to the next.
  Index batch = 1;   // Tiles at a time.
  Index bytes = 0;
  Index totals_bytes = 0;
  int workers = 1;
  int threads = 1;  // Of each worker.
};

// Its threads take a few tiles at a time: they share out the channels' features, and then the
// products.
class CpuCubes final : public engine::Worker {
 public:
  CpuCubes(Work& work, const engine::Site& site)
      : work_(work),
        setup_(work.setup),
        recipe_(setup_.recipe),
        job_(site.job),
        layout_(work),
        block_(work.block),
        arena_(layout_.bytes),
        batch_(layout_.batch) {
    for (int side = 0; side < 2; ++side) {
      const Index channels = block_.at(side);
      stores_.emplace_back(setup_, side, channels, kHighestCubeBand, arena_);
      for (TileWork& each : batch_) {
        each.features.at(side) = arena_.take(layout_.stride, recipe_.features.at(side) * channels);
        each.levels.at(side).resize(channels);
        each.moments.at(side).resize(channels);
      }
    }
    const Index room = round_up(block_[0] * block_[1], kMaxLanes);
    for (TileWork& each : batch_) each.products = arena_.take(room, setup_.slots());
  }

  void run(engine::Tile& strip) override {
    const Rows rows = strip.rows();
    counts_ = {work_.pass.sides[0].channels.count, work_.pass.sides[1].channels.count};
    Totals totals = work_.new_totals(rows);
    for (Index y = rows.first; y < rows.end(); y += kHighestCubeBand) {
      add_band({y, std::min(kHighestCubeBand, rows.end() - y)}, totals);
    }
    work_.add(rows, std::move(totals));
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
    std::array<std::vector<Moments>, 2> moments;
    View<float> products;  // [slot][pair]
  };

  Index pairs() const { return counts_[0] * counts_[1]; }
  int threads() const { return layout_.threads; }

  void add_band(Rows band, Totals& totals) {
    const auto& variants = work_.pass.sides;
    for (int side = 0; side < 2; ++side) stores_[side].load_shared(variants.at(side), band);
    const std::vector<Tile> tiles = setup_.cells.tiles(band, layout_.size);
    for (std::size_t first = 0; first < tiles.size(); first += batch_.size()) {
      const std::span batch(batch_.data(), std::min(batch_.size(), tiles.size() - first));
      for (std::size_t i = 0; i < batch.size(); ++i) batch[i].tile = tiles[first + i];
      for_each_channel([&](int side, Index i) {
        if (first == 0) stores_[side].load_channel(variants.at(side), i, band);
        for (TileWork& work : batch) describe(work, band, side, i);
      });
      find_products(batch);
      add_up(batch, totals);
      check_cancelled();
    }
  }

  void for_each_channel(const std::function<void(int, Index)>& task) const {
    job_.parallel_for(counts_[0] + counts_[1], threads(), [&](Index i, int /*worker*/) {
      task(i < counts_[0] ? 0 : 1, i < counts_[0] ? i : i - counts_[0]);
    });
  }

  void describe(TileWork& work, Rows band, int side, Index channel) const {
    const View<float> features{work.features.at(side).row(channel), layout_.stride,
                               recipe_.features.at(side), layout_.stride * block_.at(side)};
    const Index row = work.tile.y - band.first;
    const Index next = std::min(channel + 1, counts_.at(side) - 1);
    const TileSummary summary =
        make_features(setup_.plan, work.tile, stores_[side].pixels(channel, row), recipe_.complete,
                      features, Lookahead(stores_[side].under(work.tile, next, row)));
    work.levels.at(side)[channel] = summary.level;
    work.moments.at(side)[channel] = summary.moments;
  }

  void find_products(std::span<TileWork> batch) const {
    const Index down = ceil_div(counts_[0], kLeftPerTask);
    const Index across = ceil_div(counts_[1], kRightPerTask);
    const Index per_tile = setup_.slots() * down * across;
    job_.parallel_for(std::ssize(batch) * per_tile, threads(), [&](Index task, int /*worker*/) {
      const Index i = task / across % down * kLeftPerTask;
      const Index j = task % across * kRightPerTask;
      multiply_part(batch[task / per_tile], task % per_tile / (down * across),
                    {i, std::min(kLeftPerTask, counts_[0] - i)},
                    {j, std::min(kRightPerTask, counts_[1] - j)});
    });
  }

  // A feature of some channels. If it is the same for all, as kUsable mostly is, one will do.
  View<const float> operand(const TileWork& work, int side, int feature, Rows channels) const {
    const auto moments = std::span(work.moments.at(side)).subspan(channels.first, channels.count);
    const bool same = feature == kUsable && std::ranges::all_of(moments, [&](const Moments& each) {
                        return each.count == work.tile.width * work.tile.height;
                      });
    return {work.features.at(side).row(feature * block_.at(side) + channels.first),
            feature_length(work.tile.width, work.tile.height), same ? 1 : channels.count,
            layout_.stride};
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
    job_.parallel_for(ceil_div(counts_[0], kRowsToAdd), threads(), [&](Index part, int) {
      const Index end = std::min((part + 1) * kRowsToAdd, counts_[0]);
      for (Index i = part * kRowsToAdd; i < end; ++i) {
        for (const TileWork& work : batch) accumulate(work, i, totals);
      }
    });
    for (const TileWork& work : batch) {
      for (int side = 0; side < 2 && work_.wants_moments(); ++side) {
        Moments* cell = &totals.moments.at(side)[work.tile.cell * counts_.at(side)];
        for (Index i = 0; i < counts_.at(side); ++i) cell[i] += work.moments.at(side)[i];
      }
      const Index done = Index{work.tile.width} * work.tile.height * pairs();
      job_.advance(static_cast<double>(done) / static_cast<double>(setup_.plan.width));
    }
  }

  // Adds the tile's products for one channel of the first side.
  void accumulate(const TileWork& work, Index i, Totals& totals) const {
    const Index first = i * counts_[1];
    const Index cell = work.tile.cell - totals.first_cell;
    const View<const float> products = work.products.columns(first, counts_[1]);
    const View<double> sums{&totals.sums[first], counts_[1], setup_.slots(), pairs()};
    add_products(products, sums,
                 {&totals.cells[2 * cell * pairs() + first], counts_[1], 2, pairs()});
    if (!recipe_.complete) return;
    add_value_products(products, setup_.plan.weighted() ? kCount : kWeight, work.levels[0][i],
                       work.levels[1], sums);
  }

  Work& work_;
  const Setup& setup_;
  const Recipe& recipe_;
  const Job& job_;
  CubeLayout layout_;
  Block block_;
  Block counts_{};  // Channels in the present pass.
  Arena arena_;
  std::vector<BandStore> stores_;
  std::vector<TileWork> batch_;
};

}  // namespace

engine::Method cubes_on_cpu(Work& work) {
  const CubeLayout layout(work);
  const Index step = layout.size.height;
  // Where each thread is a worker, small strips even out their shares.
  const Index rows = layout.threads == 1 ? step : ceil_div(work.setup.plan.height, layout.workers);
  return {.make = engine::worker<CpuCubes>(work),
          .scratch = {.fixed = layout.bytes + layout.totals_bytes, .step = step},
          .best_rows = layout.workers == 1 ? 0 : rows};
}

}  // namespace etendue::gradients
