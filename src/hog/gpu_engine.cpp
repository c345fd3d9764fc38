#include <algorithm>
#include <numeric>

#include "core/math.hpp"
#include "hog/device_side.hpp"

namespace etendue::gradients {
namespace {

using gpu::Buffer;

// Compiling for one radius pays only if there is much to do, and the windows fit in registers.
bool worth_unrolling(const Plan& plan) {
  const Index channels = plan.sides[0].channels.count() + plan.sides[1].channels.count();
  return plan.radius <= 24 && plan.width * plan.height * channels * plan.copies(0) >= 1 << 21;
}

gpu::Program filter_program(const char* file, const Plan& plan, Index threads, Index tile_width) {
  const bool unrolled = worth_unrolling(plan);
  return gpu::Program{file}
      .define("GROUP", threads)
      .define("TILE_WIDTH", tile_width)
      .define("UNROLLED", unrolled ? 1 : 0)
      .define("REACH", unrolled            ? plan.radius
                       : plan.radius <= 64 ? 64
                                           : kLargestRadius);
}

// Bands joined into strips of at most `rows` rows, with the tiles of each cell together.
std::vector<Band> join_bands(const std::vector<Band>& bands, Index rows) {
  std::vector<Band> strips;
  for (const Band& band : bands) {
    if (strips.empty() || strips.back().rows.count + band.rows.count > rows) {
      strips.push_back({{band.rows.first, 0}, {}});
    }
    strips.back().rows.count += band.rows.count;
    strips.back().tiles.insert(strips.back().tiles.end(), band.tiles.begin(), band.tiles.end());
  }
  for (Band& strip : strips) {
    std::stable_sort(strip.tiles.begin(), strip.tiles.end(),
                     [](const Tile& a, const Tile& b) { return a.cell < b.cell; });
  }
  return strips;
}

// What both engines have: the strips, and the two sides of the present one on the device.
class GpuEngine : public Engine {
 protected:
  GpuEngine(const Setup& setup, gpu::Context& context)
      : setup_(setup),
        plan_(setup.plan),
        queue_(context, setup.job),
        taps_(queue_.upload(plan_.taps)) {}

  Index input_bytes(Block block, Index rows) const {
    return DeviceSide::bytes(plan_, 0, block[0], rows) +
           DeviceSide::bytes(plan_, 1, block[1], rows);
  }

  // Strips as high as fit, with `extra` more bytes for each of their rows.
  void make_strips(const std::vector<Band>& bands, Block block, Index budget, Index extra) {
    const Index fixed = input_bytes(block, 0);
    const Index rows = (budget - fixed) / (input_bytes(block, 1) - fixed + extra);
    strips_ = join_bands(bands, rows);
    for (int side = 0; side < 2; ++side) {
      sides_.emplace_back(queue_, plan_, side, block.at(side), highest(strips_));
    }
    for (const Band& strip : strips_) {
      tiles_.push_back(queue_.upload(strip.tiles));
      most_tiles_ = std::max<Index>(most_tiles_, std::ssize(strip.tiles));
    }
  }

  void load(const Pass& pass, Rows rows) {
    for (int side = 0; side < 2; ++side) sides_[side].load(pass.sides.at(side), rows);
  }

  const Setup& setup_;
  const Plan& plan_;
  gpu::Queue queue_;
  Buffer taps_;
  std::vector<Band> strips_;
  std::vector<Buffer> tiles_;  // Of each strip.
  Index most_tiles_ = 0;
  std::vector<DeviceSide> sides_;
};

class GpuPairEngine final : public GpuEngine {
 public:
  GpuPairEngine(const Setup& setup, gpu::Context& context, Index budget)
      : GpuEngine(setup, context),
        program_(filter_program("hog/kernels/pair.cl", plan_, kThreads, kThreads)
                     .define("SUMS", setup.slots())) {
    // A narrow halo fits beside its tile, so that each thread filters one column.
    const Index width = kThreads - (plan_.radius <= 16 ? round_up(2 * plan_.radius, kPatch) : 0);
    const Index height = plan_.width * plan_.height >= 1 << 24 ? 128 : 32;
    const std::vector<Band> bands = cut_into_bands(setup.cells, width, height);
    const Index phi_row = setup.wants_phi ? plan_.width * 4 : 0;
    const Index rows = highest(bands);
    largest_block(setup, budget,
                  [&](Block one) { return input_bytes(one, rows) + rows * phi_row; });
    make_strips(bands, {1, 1}, budget, phi_row);
    phi_ = queue_.allocate<std::byte>(highest(strips_) * phi_row);
    tile_sums_ = queue_.allocate<double>(most_tiles_ * setup.slots());
    cell_sums_ = queue_.allocate<double>(setup.cells.count() * setup.slots());
    for (const Band& strip : strips_) {
      std::vector<std::int32_t> starts(setup.cells.count() + 1);
      for (const Tile& tile : strip.tiles) ++starts[tile.cell + 1];
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      starts_.push_back(queue_.upload(starts));
    }
  }

  Totals run(const Pass& pass) override {
    const Index cells = setup_.cells.count();
    Totals totals = setup_.new_totals(1);
    for (std::size_t i = 0; i < strips_.size(); ++i) {
      const Rows rows = strips_[i].rows;
      load(pass, rows);
      sum_tiles(i, pass.phi ? phi_ : Buffer());
      queue_.launch(program_, "sum_cells", {{cells}, {32}},
                    {{"tile_sums", tile_sums_}, {"starts", starts_[i]}, {"cell_sums", cell_sums_}});
      const std::vector<double> sums = queue_.download<double>(cell_sums_, cells * setup_.slots());
      for (Index cell = 0; cell < cells; ++cell) {
        add_tile(totals, cell, std::span(sums).subspan(cell * setup_.slots()));
      }
      if (pass.phi) queue_.download_rows(*pass.phi, 0, rows, phi_, PixelType::float32, plan_.width);
      setup_.job.advance(static_cast<double>(rows.count));
    }
    return totals;
  }

 private:
  static constexpr Index kThreads = 128;

  void sum_tiles(std::size_t strip, const Buffer& phi) {
    queue_.launch(program_, "sum_pair", {{std::ssize(strips_[strip].tiles)}, {kThreads}},
                  {{"tiles", tiles_[strip]},
                   {"top", strips_[strip].rows.first},
                   {"pitch", plan_.pitch()},
                   {"taps", taps_},
                   {"radius", plan_.radius},
                   {"pixels1", sides_[0][kPixels]},
                   {"mask1", sides_[0][kMask]},
                   {"threshold1", plan_.sides[0].threshold},
                   {"pixels2", sides_[1][kPixels]},
                   {"vector_y", sides_[1][kVectorY]},
                   {"mask2", sides_[1][kMask]},
                   {"threshold2", plan_.sides[1].threshold},
                   {"weights", sides_[0][kWeights]},
                   {"phi", phi},
                   {"phi_pitch", plan_.width},
                   {"tile_sums", tile_sums_}});
  }

  gpu::Program program_;
  Buffer phi_;
  Buffer tile_sums_;
  Buffer cell_sums_;
  std::vector<Buffer> starts_;  // For each strip, the first tile of each cell.
};

// Takes a strip's tiles in batches: their features, their products, and the sums of those.
class GpuCubeEngine final : public GpuEngine {
 public:
  GpuCubeEngine(const Setup& setup, gpu::Context& context, Index budget)
      : GpuEngine(setup, context),
        recipe_(setup.recipe),
        products_table_(queue_.upload(recipe_.products)),
        features_program_(filter_program("hog/kernels/features.cl", plan_, kThreads, kTileSide)
                              .define("COMPLETE", recipe_.complete ? 1 : 0)) {
    const std::vector<Band> bands = cut_into_bands(setup.cells, kTileSide, kTileSide);
    length_ = round_up(widest(bands), kPatch) * round_up(highest(bands), kPatch);
    const auto least = [&](Block each) {
      return input_bytes(each, highest(bands)) + tile_bytes(each);
    };
    block_ = largest_block(setup, budget, least);

    // Half of what is to spare goes to larger batches, and the rest to higher strips.
    budget -= bytes_of_totals(setup, block_);
    const Index for_batches = std::min((budget - least(block_)) / 2, kLargestBatchBytes);
    batch_ = std::min(1 + for_batches / tile_bytes(block_), kLargestBatch);
    make_strips(bands, block_, budget - batch_ * tile_bytes(block_), 0);
    batch_ = std::min(batch_, most_tiles_);

    for (int side = 0; side < 2; ++side) {
      const Index channels = batch_ * block_.at(side);
      features_.at(side) = queue_.allocate<float>(channels * recipe_.features.at(side) * length_);
      levels_.at(side) = queue_.allocate<Level>(channels);
    }
    const Index pairs = block_[0] * block_[1];
    gaps_ = queue_.allocate<std::uint32_t>(batch_);
    products_ = queue_.allocate<float>(batch_ * setup.slots() * pairs);
    sums_ = queue_.allocate<double>(setup.slots() * pairs);
    cells_ = queue_.allocate<double>(setup.cells.count() * 2 * pairs);
  }

  Block block() const override { return block_; }

  Totals run(const Pass& pass) override {
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    queue_.fill(sums_, 0);
    if (pass.wants_cells) queue_.fill(cells_, 0);
    for (std::size_t i = 0; i < strips_.size(); ++i) {
      load(pass, strips_[i].rows);
      const Index count = std::ssize(strips_[i].tiles);
      for (Index first = 0; first < count; first += batch_) {
        const Rows tiles{first, std::min(batch_, count - first)};
        queue_.fill(gaps_, 0);
        for (int side = 0; side < 2; ++side) describe(i, tiles, side);
        multiply(i, tiles);
        accumulate(i, tiles, pass.wants_cells ? cells_ : Buffer());
      }
      setup_.job.advance(static_cast<double>(strips_[i].rows.count * pass.pairs()));
    }
    const Index cells = pass.wants_cells ? setup_.cells.count() : 0;
    return {pass.pairs(), queue_.download<double>(sums_, setup_.slots() * pass.pairs()),
            queue_.download<double>(cells_, cells * 2 * pass.pairs())};
  }

 private:
  static constexpr Index kThreads = 96;
  static constexpr Index kTileSide = 64;
  static constexpr Index kLargestBatch = 4096;
  static constexpr Index kLargestBatchBytes = Index{2} << 30;

  Index tile_bytes(Block block) const { return setup_.tile_bytes(block, length_); }

  // Threads along each side of a group. Large squares would be mostly empty for few channels.
  Index side_threads() const { return std::min(block_[0], block_[1]) > 64 ? 16 : 8; }
  Index quads() const { return side_threads() / 8; }

  gpu::Program products_program() const {
    return gpu::Program{"hog/kernels/products.cl"}
        .define("SIDE", side_threads())
        .define("QUADS", quads());
  }

  void describe(std::size_t strip, Rows tiles, int side) {
    const DeviceSide& input = sides_[side];
    queue_.launch(features_program_, "make_features", {{tiles.count, counts_.at(side)}, {kThreads}},
                  {{"tiles", tiles_[strip]},
                   {"first_tile", tiles.first},
                   {"top", strips_[strip].rows.first},
                   {"pitch", plan_.pitch()},
                   {"taps", taps_},
                   {"radius", plan_.radius},
                   {"pixels", input[kPixels]},
                   {"vector_y", input[kVectorY]},
                   {"stride", input.stride(kPixels)},
                   {"mask", input[kMask]},
                   {"mask_stride", input.stride(kMask)},
                   {"weights", input[kWeights]},
                   {"weight_stride", input.stride(kWeights)},
                   {"threshold", plan_.sides.at(side).threshold},
                   {"channels", counts_.at(side)},
                   {"feature_count", recipe_.features.at(side)},
                   {"length", length_},
                   {"features", features_.at(side)},
                   {"levels", levels_.at(side)},
                   {"gaps", gaps_}});
  }

  void multiply(std::size_t strip, Rows tiles) {
    const Index edge = side_threads() * 4 * quads();
    const Index squares = ceil_div(counts_[0], edge) * ceil_div(counts_[1], edge);
    queue_.launch(products_program(), "multiply",
                  {{squares, tiles.count, setup_.slots()}, {side_threads() * side_threads()}},
                  {{"tiles", tiles_[strip]},
                   {"first_tile", tiles.first},
                   {"recipe", products_table_},
                   {"slots", setup_.slots()},
                   {"left", features_[0]},
                   {"left_channels", counts_[0]},
                   {"left_features", recipe_.features[0]},
                   {"right", features_[1]},
                   {"right_channels", counts_[1]},
                   {"right_features", recipe_.features[1]},
                   {"length", length_},
                   {"gaps", gaps_},
                   {"products", products_}});
  }

  void accumulate(std::size_t strip, Rows tiles, const Buffer& cells) {
    queue_.launch(products_program(), "accumulate",
                  {{ceil_div(counts_[0] * counts_[1], 64), setup_.slots()}, {64}},
                  {{"tiles", tiles_[strip]},
                   {"first_tile", tiles.first},
                   {"tile_count", tiles.count},
                   {"products", products_},
                   {"slots", setup_.slots()},
                   {"count_slot", static_cast<int>(plan_.weighted() ? kCount : kWeight)},
                   {"left_levels", levels_[0]},
                   {"left_channels", counts_[0]},
                   {"right_levels", levels_[1]},
                   {"right_channels", counts_[1]},
                   {"sums", sums_},
                   {"cells", cells}});
  }

  const Recipe& recipe_;
  Buffer products_table_;
  gpu::Program features_program_;
  Index length_ = 0;  // Room for one feature of one tile.
  Block block_{};
  Block counts_{};  // Channels in the present pass.
  Index batch_ = 0;
  std::array<Buffer, 2> features_;
  std::array<Buffer, 2> levels_;
  Buffer gaps_;
  Buffer products_;
  Buffer sums_;
  Buffer cells_;
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(const Setup& setup, gpu::Context& context) {
  return gpu::with_memory_that_fits(
      gpu::Queue(context, setup.job).memory(), [&](Index budget) -> std::unique_ptr<Engine> {
        if (setup.plan.is_pair()) return std::make_unique<GpuPairEngine>(setup, context, budget);
        return std::make_unique<GpuCubeEngine>(setup, context, budget);
      });
}

}  // namespace etendue::gradients
