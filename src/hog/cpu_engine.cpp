#include <algorithm>
#include <stdexcept>

#include "hog/engine.hpp"
#include "hog/noise_simd.hpp"
#include "hog/products_simd.hpp"
#include "hog/tiles_simd.hpp"

namespace etendue::gradients {
namespace {

// An engine's buffers, cut from one allocation. That gets huge pages where separate ones would
// not, and faulting in small pages costs a small job as much as its arithmetic.
class Arena {
 public:
  Arena() = default;
  explicit Arena(Index bytes) : floats_(bytes / 4, 1) {}

  View<float> take(Index width, Index height) {
    const View<float> part{floats_.data() + used_, width, height};
    used_ += width * height;
    if (used_ > floats_.size()) throw std::logic_error("hog's buffers exceed their estimate");
    return part;
  }

 private:
  Image<float> floats_;
  Index used_ = 0;
};

// One band of some channels of one side.
class BandStore {
 public:
  static Index bytes(const Plan& plan, int side, Index channels, Index rows) {
    return plan.sides.at(side).frames_held(channels) * rows_held(plan, rows) * plan.pitch() * 4;
  }

  BandStore(const Plan& plan, int side, Index channels, Index rows, Arena& arena)
      : plan_(plan), number_(side), side_(plan.sides.at(side)), rows_(rows_held(plan, rows)) {
    for (int role = 0; role < kRoles; ++role) {
      layers_.at(role) = arena.take(plan.pitch(), side_.layers.at(role).frames(channels) * rows_);
    }
  }

  // The layers that serve every channel. They come first, as the noise map may be one.
  void load_shared(const Variant& variant, Rows rows) {
    for (const Role role : {kMask, kNoise, kWeights}) {
      if (!side_.layers.at(role).per_channel()) load(role, variant, 0, rows);
    }
  }

  // `index` counts from the variant's first channel.
  void load_channel(const Variant& variant, Index index, Rows rows) {
    for (const Role role : {kPixels, kVectorY, kMask, kNoise, kWeights}) {
      if (role <= kVectorY || side_.layers.at(role).per_channel()) load(role, variant, index, rows);
    }
    if (variant.copy < 0) return;
    NoiseRow noise{
        static_cast<std::uint32_t>(plan_.options.seed), noise_stream(number_, variant.copy),
        static_cast<std::uint32_t>(side_.frame(variant.channels.first + index)), 0, side_.noise};
    for (Index y = 0; y < rows.count + 2 * plan_.radius; ++y) {
      const Index shown = plan_.rows[rows.first + y];
      if (shown < 0) continue;
      noise.first_pixel = static_cast<std::uint32_t>(shown * plan_.width);
      if (side_.has(kNoise)) noise.levels = layers_[kNoise].row(top(kNoise, index) + y);
      add_noise(noise, plan_.columns, layers_[kPixels].row(top(kPixels, index) + y));
    }
  }

  BandPixels pixels(Index index) const {
    BandPixels band{{}, side_.threshold};
    for (const Role role : {kPixels, kVectorY, kMask, kWeights}) {
      if (side_.has(role)) band.layers.at(role) = layers_.at(role).row(top(role, index));
    }
    return band;
  }

 private:
  static Index rows_held(const Plan& plan, Index rows) {
    return round_up(rows, kRowsAtOnce) + 2 * Index{plan.radius};
  }

  Index top(Role role, Index index) const {
    return side_.layers.at(role).per_channel() ? index * rows_ : 0;
  }

  void load(Role role, const Variant& variant, Index index, Rows rows) {
    if (!side_.has(role) || (role == kNoise && variant.copy < 0)) return;
    const Slab slab(plan_, side_, role, {variant.channels.first + index, 1}, rows, variant.flip);
    slab.read(0, 0, layers_.at(role).rows(top(role, index), slab.shape().height));
  }

  const Plan& plan_;
  int number_;
  const Side& side_;
  Index rows_;
  std::array<View<float>, kRoles> layers_;
};

// Each thread takes whole bands, from reading to sums.
class CpuPairEngine final : public Engine {
 public:
  explicit CpuPairEngine(const Setup& setup)
      : setup_(setup), bands_(cut_into_bands(setup.cells, kWidestCpuTile, 64)) {
    const Plan& plan = setup.plan;
    const Index rows = highest(bands_);
    const Index held = BandStore::bytes(plan, 0, 1, rows) + BandStore::bytes(plan, 1, 1, rows);
    const Index bytes = held + kScratchPerPixel * rows * plan.width;
    largest_block(setup, setup.job.memory(), [&](Block) { return bytes; });
    const auto workers =
        std::min<Index>({setup.job.threads(), setup.job.memory() / bytes, std::ssize(bands_)});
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

// For a few tiles at a time, the threads share out the channels' features, and then the products.
class CpuCubeEngine final : public Engine {
 public:
  explicit CpuCubeEngine(const Setup& setup)
      : setup_(setup),
        recipe_(setup.recipe),
        bands_(cut_into_bands(setup.cells, 64, 32)),
        // An odd number of cache lines keeps the channels in different sets of the cache.
        stride_(feature_length(widest(bands_), highest(bands_)) | kMaxLanes),
        block_(largest_block(setup, setup.job.memory(),
                             [&](Block each) { return band_bytes(each) + tile_bytes(each); })) {
    const Index spare = setup.job.memory() - band_bytes(block_) - bytes_of_totals(setup, block_);
    const Index fit =
        std::min(spare, kBatchBytesPerThread * setup.job.threads()) / tile_bytes(block_);
    batch_.resize(std::clamp<Index>(fit, 1, std::ssize(bands_.front().tiles)));
    arena_ = Arena(band_bytes(block_) + std::ssize(batch_) * tile_bytes(block_));
    for (int side = 0; side < 2; ++side) {
      stores_.emplace_back(setup.plan, side, block_.at(side), highest(bands_), arena_);
      for (TileWork& work : batch_) {
        work.features.at(side) = arena_.take(stride_, recipe_.features.at(side) * block_.at(side));
        work.summaries.at(side).resize(block_.at(side));
      }
    }
    for (TileWork& work : batch_) work.products = arena_.take(block_[0] * block_[1], setup.slots());
  }

  Block block() const override { return block_; }

  Totals run(const Pass& pass) override {
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    Totals totals = setup_.new_totals(pass.pairs());
    for (const Band& band : bands_) {
      for (int side = 0; side < 2; ++side)
        stores_[side].load_shared(pass.sides.at(side), band.rows);
      for (std::size_t first = 0; first < band.tiles.size(); first += batch_.size()) {
        const std::span batch(batch_.data(), std::min(batch_.size(), band.tiles.size() - first));
        for (std::size_t i = 0; i < batch.size(); ++i) batch[i].tile = band.tiles[first + i];
        for_each_channel([&](int side, Index i) {
          if (first == 0) stores_[side].load_channel(pass.sides.at(side), i, band.rows);
          for (TileWork& work : batch) describe(work, side, i);
        });
        multiply(batch);
        setup_.job.parallel_for(ceil_div(counts_[0], kRowsToAdd), [&](Index part, int /*worker*/) {
          for (Index i = part * kRowsToAdd; i < std::min((part + 1) * kRowsToAdd, counts_[0]);
               ++i) {
            for (const TileWork& work : batch) accumulate(work, i, totals);
          }
        });
      }
      setup_.job.advance(static_cast<double>(band.rows.count * pass.pairs()));
    }
    return totals;
  }

 private:
  // The channels of each side in one task of a product, whose features fit the second cache.
  static constexpr Index kLeftPerTask = 64;
  static constexpr Index kRightPerTask = 30;
  static constexpr Index kRowsToAdd = 8;
  static constexpr Index kBatchBytesPerThread = 2 << 20;

  struct TileWork {
    Tile tile;
    std::array<View<float>, 2> features;  // [feature][channel][pixel]
    std::array<std::vector<TileSummary>, 2> summaries;
    View<float> products;  // [slot][pair]
  };

  Index band_bytes(Block block) const {
    return BandStore::bytes(setup_.plan, 0, block[0], highest(bands_)) +
           BandStore::bytes(setup_.plan, 1, block[1], highest(bands_));
  }

  Index tile_bytes(Block block) const { return setup_.tile_bytes(block, stride_); }

  void for_each_channel(const std::function<void(int, Index)>& task) const {
    setup_.job.parallel_for(counts_[0] + counts_[1], [&](Index i, int /*worker*/) {
      task(i < counts_[0] ? 0 : 1, i < counts_[0] ? i : i - counts_[0]);
    });
  }

  void describe(TileWork& work, int side, Index channel) const {
    const View<float> features{work.features.at(side).row(channel), stride_,
                               recipe_.features.at(side), stride_ * block_.at(side)};
    work.summaries.at(side)[channel] = make_features(
        setup_.plan, work.tile, stores_[side].pixels(channel), recipe_.complete, features);
  }

  void multiply(std::span<TileWork> batch) const {
    const Index down = ceil_div(counts_[0], kLeftPerTask);
    const Index across = ceil_div(counts_[1], kRightPerTask);
    const Index per_tile = setup_.slots() * down * across;
    setup_.job.parallel_for(std::ssize(batch) * per_tile, [&](Index task, int /*worker*/) {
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
    const View<const float> a = operand(work, 0, product.left, left);
    const View<const float> b = operand(work, 1, product.right, right);
    add_products(a, b, 1, part);
    for (Index i = 0; i < part.height; ++i) {
      if (i >= a.height) std::copy_n(part.row(0), part.width, part.row(i));
      std::fill(part.row(i) + b.height, part.row(i) + part.width, part.row(i)[0]);
    }
    if (product.sign == 0) return;
    add_products(operand(work, 0, product.other_left, left),
                 operand(work, 1, product.other_right, right), static_cast<float>(product.sign),
                 part);
  }

  // Adds the tile's products for one channel of the first side.
  void accumulate(const TileWork& work, Index i, Totals& totals) const {
    const Index first = i * counts_[1];
    for (Index slot = 0; slot < setup_.slots(); ++slot) {
      if (slot >= kAB && slot <= kBB) continue;
      const float* from = work.products.row(slot) + first;
      const auto add_to = [&](double* to) {
        for (Index j = 0; j < counts_[1]; ++j) to[j] += from[j];
      };
      add_to(&totals.sums[slot * totals.pairs + first]);
      if (slot <= kWeight)
        add_to(&totals.cells[(work.tile.cell * 2 + slot) * totals.pairs + first]);
    }
    if (!recipe_.complete) return;
    const Level one = work.summaries[0][i].level;
    for (Index pair = first; pair < first + counts_[1]; ++pair) {
      const Level two = work.summaries[1][pair - first].level;
      const auto product = [&](Sum sum) -> double { return work.products.row(sum)[pair]; };
      const auto sum = [&](Sum which) -> double& {
        return totals.sums[which * totals.pairs + pair];
      };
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
  std::vector<Band> bands_;
  Index stride_;
  Block block_;
  Block counts_{};  // Channels in the present pass.
  Arena arena_;
  std::vector<BandStore> stores_;
  std::vector<TileWork> batch_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup) {
  if (setup.plan.is_pair()) return std::make_unique<CpuPairEngine>(setup);
  return std::make_unique<CpuCubeEngine>(setup);
}

}  // namespace etendue::gradients
