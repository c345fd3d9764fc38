#include <algorithm>

#include "hog/engine.hpp"
#include "hog/noise_simd.hpp"
#include "hog/products_simd.hpp"
#include "hog/tiles_simd.hpp"

namespace etendue::gradients {
namespace {

// One band of some channels of one side.
class BandStore {
 public:
  static Index bytes(const Plan& plan, int side, Index channels, Index rows) {
    return plan.sides.at(side).frames_held(channels) * (rows + 2 * plan.radius) * plan.pitch() * 4;
  }

  BandStore(const Plan& plan, int side, Index channels, Index rows)
      : plan_(plan), number_(side), side_(plan.sides.at(side)), rows_(rows + 2 * plan.radius) {
    for (int role = 0; role < kRoles; ++role) {
      layers_.at(role) = {plan.pitch(), side_.layers.at(role).frames(channels) * rows_};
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
  Index top(Role role, Index index) const {
    return side_.layers.at(role).per_channel() ? index * rows_ : 0;
  }

  void load(Role role, const Variant& variant, Index index, Rows rows) {
    if (!side_.has(role) || (role == kNoise && variant.copy < 0)) return;
    const Slab slab(plan_, side_, role, {variant.channels.first + index, 1}, rows, variant.flip);
    slab.read(0, 0, layers_.at(role).view().rows(top(role, index), slab.shape().height));
  }

  const Plan& plan_;
  int number_;
  const Side& side_;
  Index rows_;
  std::array<Image<float>, kRoles> layers_;
};

// Each thread takes whole bands, from reading to sums.
class CpuPairEngine final : public Engine {
 public:
  explicit CpuPairEngine(const Setup& setup)
      : setup_(setup), bands_(cut_into_bands(setup.cells, kWidestCpuTile, 64)) {
    const Plan& plan = setup.plan;
    const Index rows = highest(bands_);
    const Index bytes = BandStore::bytes(plan, 0, 1, rows) + BandStore::bytes(plan, 1, 1, rows) +
                        kScratchPerPixel * rows * plan.width;
    largest_block(setup, setup.job.memory(), [&](Block) { return bytes; });
    workers_.resize(std::min<Index>(setup.job.threads(), setup.job.memory() / bytes));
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

  std::vector<Sums> sum_band(const Pass& pass, const Band& band, std::vector<BandStore>& stores) {
    const Plan& plan = setup_.plan;
    for (int side = 0; side < 2; ++side) {
      if (stores.size() < 2) stores.emplace_back(plan, side, 1, highest(bands_));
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
  std::vector<std::vector<BandStore>> workers_;
};

// Tile by tile, the threads share out the channels' features, and then the products.
class CpuCubeEngine final : public Engine {
 public:
  explicit CpuCubeEngine(const Setup& setup)
      : setup_(setup),
        recipe_(setup.recipe),
        bands_(cut_into_bands(setup.cells, 64, 32)),
        // An odd number of cache lines keeps the channels in different sets of the cache.
        stride_(feature_length(widest(bands_), highest(bands_)) | kMaxLanes),
        block_(largest_block(setup, setup.job.memory(), [&](Block each) { return bytes(each); })),
        products_(block_[0] * block_[1], setup.slots()) {
    for (int side = 0; side < 2; ++side) {
      stores_.emplace_back(setup.plan, side, block_.at(side), highest(bands_));
      features_.at(side) = {stride_, recipe_.features.at(side) * block_.at(side)};
      summaries_.at(side).resize(block_.at(side));
    }
  }

  Block block() const override { return block_; }

  Totals run(const Pass& pass) override {
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    Totals totals = setup_.new_totals(pass.pairs());
    for (const Band& band : bands_) {
      for (int side = 0; side < 2; ++side)
        stores_[side].load_shared(pass.sides.at(side), band.rows);
      for_each_channel([&](int side, Index i) {
        stores_[side].load_channel(pass.sides.at(side), i, band.rows);
      });
      for (const Tile& tile : band.tiles) {
        for_each_channel([&](int side, Index i) { describe(tile, side, i); });
        multiply(feature_length(tile.width, tile.height));
        setup_.job.parallel_for(ceil_div(counts_[0], kRowsToAdd), [&](Index part, int /*worker*/) {
          const Index end = std::min((part + 1) * kRowsToAdd, counts_[0]);
          for (Index i = part * kRowsToAdd; i < end; ++i) accumulate(i, tile.cell, totals);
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
  static constexpr Index kRowsToAdd = 16;

  Index bytes(Block block) const {
    Index total = block[0] * block[1] * setup_.slots() * 4;
    for (int side = 0; side < 2; ++side) {
      total += BandStore::bytes(setup_.plan, side, block.at(side), highest(bands_)) +
               block.at(side) * recipe_.features.at(side) * stride_ * 4;
    }
    return total;
  }

  void for_each_channel(const std::function<void(int, Index)>& task) const {
    setup_.job.parallel_for(counts_[0] + counts_[1], [&](Index i, int /*worker*/) {
      task(i < counts_[0] ? 0 : 1, i < counts_[0] ? i : i - counts_[0]);
    });
  }

  void describe(const Tile& tile, int side, Index channel) {
    const View<float> features{features_.at(side).row(channel), stride_, recipe_.features.at(side),
                               stride_ * block_.at(side)};
    summaries_.at(side)[channel] =
        make_features(setup_.plan, tile, stores_[side].pixels(channel), recipe_.complete, features);
  }

  void multiply(Index length) {
    const Index down = ceil_div(counts_[0], kLeftPerTask);
    const Index across = ceil_div(counts_[1], kRightPerTask);
    setup_.job.parallel_for(setup_.slots() * down * across, [&](Index task, int /*worker*/) {
      const Index i = task / across % down * kLeftPerTask;
      const Index j = task % across * kRightPerTask;
      multiply_part(task / (down * across), {i, std::min(kLeftPerTask, counts_[0] - i)},
                    {j, std::min(kRightPerTask, counts_[1] - j)}, length);
    });
  }

  // A feature of some channels. If it is the same for all, as kUsable mostly is, one will do.
  View<const float> operand(int side, int feature, Rows channels, Index length) const {
    const auto first = summaries_.at(side).begin() + channels.first;
    const bool same = feature == kUsable && std::all_of(first, first + channels.count,
                                                        [](auto& each) { return each.all_usable; });
    return {features_.at(side).row(feature * block_.at(side) + channels.first), length,
            same ? 1 : channels.count, stride_};
  }

  void multiply_part(Index slot, Rows left, Rows right, Index length) {
    const Product& product = recipe_.products[slot];
    const View<float> part{products_.row(slot) + left.first * counts_[1] + right.first, right.count,
                           left.count, counts_[1]};
    for (Index i = 0; i < part.height; ++i) std::fill_n(part.row(i), part.width, 0.0F);
    const View<const float> a = operand(0, product.left, left, length);
    const View<const float> b = operand(1, product.right, right, length);
    add_products(a, b, 1, part);
    for (Index i = 0; i < part.height; ++i) {
      if (i >= a.height) std::copy_n(part.row(0), part.width, part.row(i));
      std::fill(part.row(i) + b.height, part.row(i) + part.width, part.row(i)[0]);
    }
    if (product.sign == 0) return;
    add_products(operand(0, product.other_left, left, length),
                 operand(1, product.other_right, right, length), static_cast<float>(product.sign),
                 part);
  }

  // Adds the tile's products for one channel of the first side.
  void accumulate(Index i, Index cell, Totals& totals) const {
    const Index first = i * counts_[1];
    for (Index slot = 0; slot < setup_.slots(); ++slot) {
      if (slot >= kAB && slot <= kBB) continue;
      const float* from = products_.row(slot) + first;
      const auto add_to = [&](double* to) {
        for (Index j = 0; j < counts_[1]; ++j) to[j] += from[j];
      };
      add_to(&totals.sums[slot * totals.pairs + first]);
      if (slot <= kWeight) add_to(&totals.cells[(cell * 2 + slot) * totals.pairs + first]);
    }
    if (!recipe_.complete) return;
    const Level one = summaries_[0][i].level;
    for (Index pair = first; pair < first + counts_[1]; ++pair) {
      const Level two = summaries_[1][pair - first].level;
      const auto product = [&](Sum sum) -> double { return products_.row(sum)[pair]; };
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
  Image<float> products_;  // [slot][pair]
  Block counts_{};         // Channels in the present pass.
  std::vector<BandStore> stores_;
  std::array<Image<float>, 2> features_;  // [feature][channel][pixel]
  std::array<std::vector<TileSummary>, 2> summaries_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup) {
  if (setup.plan.is_pair()) return std::make_unique<CpuPairEngine>(setup);
  return std::make_unique<CpuCubeEngine>(setup);
}

}  // namespace etendue::gradients
