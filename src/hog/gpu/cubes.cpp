// Cubes on the GPU. A strip's tiles go in batches: their features, their products, and the sums of
// those.
#include "engine/ordinary.hpp"
#include "engine/pacer.hpp"
#include "hog/gpu/side.hpp"

namespace etendue::gradients {
namespace {

constexpr Index kFeatureThreads = 96;
constexpr Index kPairsInGroup = 64;
constexpr Index kCubeTileSide = 64;
constexpr Index kLargestBatch = 4096;
constexpr Index kLevelNumbers = 4;  // A `Level`, and two sums.
constexpr Index kMomentNumbers = sizeof(Moments) / sizeof(double);

struct Batching {
  explicit Batching(const Work& work)
      : size(work.setup.cells.fit({kCubeTileSide, kCubeTileSide})),
        length(round_up(size.width, kPatch) * round_up(size.height, kPatch)),
        tile_bytes(work.setup.tile_bytes(work.block, length)),
        tiles(std::clamp<Index>(std::min(work.batch_bytes / tile_bytes,
                                         work.setup.cells.most_tiles(work.setup.plan.height, size)),
                                1, kLargestBatch)) {}

  TileSize size;
  Index length;  // Room for one feature of one tile.
  Index tile_bytes;
  Index tiles;  // At a time.
};

class GpuCubes final : public engine::Worker {
 public:
  GpuCubes(Work& work, const engine::Site& site)
      : work_(work),
        setup_(work.setup),
        plan_(setup_.plan),
        recipe_(setup_.recipe),
        queue_(*site.queue),
        batch_(work),
        features_program_(
            filter_program("hog/kernels/features.cl", plan_, kFeatureThreads, kCubeTileSide, queue_)
                .define("COMPLETE", recipe_.complete ? 1 : 0)),
        products_program_(gpu::Program{"hog/kernels/products.cl"}
                              .define("SIDE", side_threads())
                              .define("QUADS", quads())),
        sides_{GpuSide(work, 0, site), GpuSide(work, 1, site)} {
    for (int side = 0; side < 2; ++side) {
      const Index channels = batch_.tiles * work.block.at(side);
      features_.at(side) =
          queue_.allocate<float>(channels * recipe_.features.at(side) * batch_.length);
      levels_.at(side) = queue_.allocate<float>(kLevelNumbers * channels);
      tile_moments_.at(side) = queue_.allocate<float>(kMomentNumbers * channels);
      moments_.at(side) = queue_.allocate<Moments>(
          setup_.cells.rimmed ? setup_.cells.count() * work.block.at(side) : 0);
    }
    const Index pairs = work.block[0] * work.block[1];
    products_ = queue_.allocate<float>(batch_.tiles * setup_.slots() * pairs);
    sums_ = queue_.allocate<double>((setup_.slots() + kScatters) * pairs);
    cells_ = queue_.allocate<double>(setup_.cells.count() * 2 * pairs);
    gaps_ = queue_.allocate<std::uint32_t>(batch_.tiles);
    tiles_ = queue_.allocate<Tile>(setup_.cells.most_tiles(site.rows, batch_.size));
    taps_ = queue_.upload(plan_.taps);
    products_table_ = queue_.upload(recipe_.products);
  }

  void run(engine::Tile& strip) override {
    const Pass& pass = work_.pass;
    const Rows rows = strip.rows();
    counts_ = {pass.sides[0].channels.count, pass.sides[1].channels.count};
    queue_.fill(sums_, 0);
    if (pass.detail != Detail::none) queue_.fill(cells_, 0);
    for (int side = 0; side < 2 && work_.wants_moments(); ++side) queue_.fill(moments_.at(side), 0);
    const std::vector<Tile> tiles = setup_.cells.tiles(rows, batch_.size);
    const Index count = std::ssize(tiles);
    queue_.upload(tiles_, tiles.data(), count * Index{sizeof(Tile)});
    const std::array loaded{sides_[0].load(strip), sides_[1].load(strip)};

    // Of all the work of one pass over every pair.
    const double share = static_cast<double>(batch_.length * pass.pairs()) /
                         static_cast<double>(plan_.width * plan_.height * plan_.pairs());
    const double seconds_per_tile = share * cost_of(plan_).cpu_seconds / plan_.passes();
    engine::Pacer pacer(queue_);
    const engine::Voucher voucher(queue_, sides_[0].is_in_place() && sides_[1].is_in_place());
    for (Index first = 0; first < count; first += batch_.tiles) {
      const Rows batch{first, std::min(batch_.tiles, count - first)};
      queue_.fill(gaps_, 0);
      for (int side = 0; side < 2; ++side) describe(loaded.at(side), batch, side, voucher);
      multiply(batch);
      accumulate(batch, pass.detail != Detail::none ? cells_ : gpu::Buffer());
      if (batch.end() < count) pacer.add(static_cast<double>(batch.count) * seconds_per_tile);
    }
    Totals totals = download(rows);
    totals.ordinary = voucher.vouches();
    work_.add(rows, std::move(totals));
    queue_.job().advance(static_cast<double>(rows.count * pass.pairs()));
  }

 private:
  Index pairs() const { return counts_[0] * counts_[1]; }

  // Threads along each side of a group. Large squares would be mostly empty for few channels.
  Index side_threads() const {
    constexpr Index kLargeSquareBytes = 33 << 10;
    const bool fits = queue_.context().properties().shared_bytes >= kLargeSquareBytes;
    return fits && std::min(work_.block[0], work_.block[1]) > 64 ? 16 : 8;
  }
  Index quads() const { return side_threads() / 8; }

  // The cells outweigh the rest many times, so they stay here if their scatter will do.
  Totals download(Rows rows) {
    const bool reduced = work_.pass.detail == Detail::scatter && rows.count == plan_.height;
    if (reduced) {
      queue_.launch(products_program_, "find_scatter",
                    {{ceil_div(pairs(), kPairsInGroup)}, {kPairsInGroup}},
                    {{"cells", cells_},
                     {"across", setup_.cells.across()},
                     {"down", setup_.cells.count() / setup_.cells.across()},
                     {"left", moments_[0]},
                     {"left_channels", counts_[0]},
                     {"right", moments_[1]},
                     {"right_channels", counts_[1]},
                     {"centred", plan_.has_vectors() ? 0 : 1},
                     {"slots", setup_.slots()},
                     {"sums", sums_}});
    }
    const bool with_cells = !reduced && work_.pass.detail != Detail::none;
    Totals totals = work_.new_totals(with_cells ? rows : Rows{});
    totals.scatter.resize(reduced ? kScatters * pairs() : 0);
    const auto fetch = [&]<class T>(std::vector<T>& to, const gpu::Buffer& from,
                                    Index first_plane) {
      queue_.download(to.data(), from, std::ssize(to) * Index{sizeof(T)},
                      8 * first_plane * pairs());
    };
    const std::array<std::function<void()>, 5> transfers = {
        [&] { fetch(totals.sums, sums_, 0); },
        [&] { fetch(totals.scatter, sums_, setup_.slots()); },
        [&] { fetch(totals.cells, cells_, 2 * totals.first_cell); },
        [&] { fetch(totals.moments[0], moments_[0], 0); },
        [&] { fetch(totals.moments[1], moments_[1], 0); }};
    queue_.finish();
    queue_.job().parallel_for(std::ssize(transfers),
                              [&](Index i, int /*worker*/) { transfers.at(i)(); });
    return totals;
  }

  void describe(const GpuStrip& input, Rows tiles, int side, const engine::Voucher& voucher) {
    const auto& layers = input.layers;
    queue_.launch(features_program_, "make_features",
                  {{tiles.count, counts_.at(side)}, {kFeatureThreads}},
                  {{"tiles", tiles_},
                   {"first_tile", tiles.first},
                   {"map_width", plan_.width},
                   {"map_height", plan_.height},
                   {"top", input.top},
                   {"pitch", plan_.pitch()},
                   {"taps", taps_},
                   {"radius", plan_.radius},
                   {"pixels", input.pixels.buffer},
                   {"start", input.pixels.start},
                   {"pixel_pitch", input.pixels.pitch},
                   {"inset", input.inset},
                   {"vector_y", layers[kVectorY].buffer},
                   {"stride", input.pixels.frame_stride},
                   {"mask", layers[kMask].buffer},
                   {"mask_stride", layers[kMask].frame_stride},
                   {"weights", layers[kWeights].buffer},
                   {"weight_stride", layers[kWeights].frame_stride},
                   {"threshold", plan_.sides.at(side).threshold},
                   {"channels", counts_.at(side)},
                   {"feature_count", recipe_.features.at(side)},
                   {"length", batch_.length},
                   {"features", features_.at(side)},
                   {"levels", levels_.at(side)},
                   {"gaps", gaps_},
                   {"tile_moments", tile_moments_.at(side)},
                   {"unusual", voucher.unusual()}});
    if (!work_.wants_moments()) return;
    const Index length = kMomentNumbers * counts_.at(side);
    queue_.launch(products_program_, "add_moments",
                  {{ceil_div(length, kPairsInGroup), setup_.cells.count()}, {kPairsInGroup}},
                  {{"tiles", tiles_},
                   {"first_tile", tiles.first},
                   {"tile_count", tiles.count},
                   {"tile_moments", tile_moments_.at(side)},
                   {"length", length},
                   {"moments", moments_.at(side)}});
  }

  void multiply(Rows tiles) {
    const Index edge = side_threads() * 4 * quads();
    const Index squares = ceil_div(counts_[0], edge) * ceil_div(counts_[1], edge);
    queue_.launch(products_program_, "multiply",
                  {{squares, tiles.count, setup_.slots()}, {side_threads() * side_threads()}},
                  {{"tiles", tiles_},
                   {"first_tile", tiles.first},
                   {"recipe", products_table_},
                   {"slots", setup_.slots()},
                   {"left", features_[0]},
                   {"left_channels", counts_[0]},
                   {"left_features", recipe_.features[0]},
                   {"right", features_[1]},
                   {"right_channels", counts_[1]},
                   {"right_features", recipe_.features[1]},
                   {"length", batch_.length},
                   {"gaps", gaps_},
                   {"products", products_}});
  }

  void accumulate(Rows tiles, const gpu::Buffer& cells) {
    queue_.launch(products_program_, "accumulate",
                  {{ceil_div(pairs(), kPairsInGroup), setup_.slots()}, {kPairsInGroup}},
                  {{"tiles", tiles_},
                   {"first_tile", tiles.first},
                   {"tile_count", tiles.count},
                   {"products", products_},
                   {"slots", setup_.slots()},
                   {"count_slot", static_cast<int>(plan_.weighted() ? kCount : kWeight)},
                   {"left_levels", levels_[0]},
                   {"left_moments", tile_moments_[0]},
                   {"left_channels", counts_[0]},
                   {"right_levels", levels_[1]},
                   {"right_moments", tile_moments_[1]},
                   {"right_channels", counts_[1]},
                   {"sums", sums_},
                   {"cells", cells}});
  }

  Work& work_;
  const Setup& setup_;
  const Plan& plan_;
  const Recipe& recipe_;
  gpu::Queue& queue_;
  Batching batch_;
  gpu::Program features_program_;
  gpu::Program products_program_;
  std::array<GpuSide, 2> sides_;
  Block counts_{};  // Channels in the present pass.
  std::array<gpu::Buffer, 2> features_;
  std::array<gpu::Buffer, 2> levels_;
  std::array<gpu::Buffer, 2> tile_moments_;
  std::array<gpu::Buffer, 2> moments_;  // By cell.
  gpu::Buffer products_;
  gpu::Buffer sums_;  // And after them, the scatter.
  gpu::Buffer cells_;
  gpu::Buffer gaps_;
  gpu::Buffer tiles_;
  gpu::Buffer taps_;
  gpu::Buffer products_table_;
};

}  // namespace

engine::Method cubes_on_gpu(Work& work) {
  const Batching batch(work);
  engine::Method method{
      .make = engine::worker<GpuCubes>(work),
      .scratch = {.fixed = batch.tiles * batch.tile_bytes, .step = batch.size.height}};
  GpuSide::declare(work, method);
  return method;
}

}  // namespace etendue::gradients
