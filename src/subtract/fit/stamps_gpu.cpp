#include "core/math.hpp"
#include "filters/algebra/algebra_simd.hpp"
#include "gpu/queue.hpp"
#include "subtract/fit/stamps.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

constexpr Index kProductTile = 16;
constexpr Index kMostBatchBytes = Index{512} << 20;

// The stamps as an image, with a row for each: the record that stamps.cl describes.
class StampRecords final : public Source {
 public:
  StampRecords(const Pairing& pairing, std::span<const Stamp> stamps)
      : stamps_(stamps),
        source_pixels_(pairing.source_side() * pairing.source_side()),
        width_(source_pixels_ + 2 * pairing.side() * pairing.side() + 1) {}

  Shape shape() const override { return {width_, std::ssize(stamps_)}; }
  PixelType type() const override { return PixelType::float32; }

  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    for (Index y = 0; y < rows.height; ++y) {
      const Stamp& stamp = stamps_[first_row + y];
      float* to = std::copy_n(stamp.source.pixels.begin(), source_pixels_, rows.as<float>().row(y));
      to = std::copy(stamp.root_weight.begin(), stamp.root_weight.end(), to);
      *std::copy(stamp.goal.begin(), stamp.goal.end(), to) = stamp.source_level;
    }
  }

 private:
  std::span<const Stamp> stamps_;
  Index source_pixels_;
  Index width_;
};

struct BatchBuffers {
  Index stamps;
  gpu::Buffer records;
  gpu::Buffer across;
  gpu::Buffer design;
  gpu::Buffer products;
};

}  // namespace

void stamp_products_on_gpu(const Job& job, gpu::Context& context, const Pairing& pairing,
                           const Basis& basis, std::span<const Stamp> stamps, Sink& products) {
  constexpr Index kGroup = kProductTile * kProductTile;
  const StampRecords records(pairing, stamps);
  const Index count = basis.size() + 2;
  const Index pixels = pairing.side() * pairing.side();
  const Index plane = pairing.source_side() * pairing.side();
  const Index stamp_bytes =
      4 * records.shape().width + 8 * (basis.filter_count() * plane + count * (pixels + count));

  gpu::Queue queue(context, job);
  const gpu::Buffer filters = queue.upload(basis.filters());
  const gpu::Buffer functions = queue.upload(basis.functions());
  const BatchBuffers batch =
      gpu::with_memory_that_fits(std::min(queue.memory() / 2, kMostBatchBytes), [&](Index budget) {
        const Index n = std::clamp<Index>(budget / stamp_bytes, 1, std::ssize(stamps));
        return BatchBuffers{n, queue.allocate<float>(n * records.shape().width),
                            queue.allocate<double>(n * basis.filter_count() * plane),
                            queue.allocate<double>(n * count * pixels),
                            queue.allocate<double>(n * packed(count, 0))};
      });

  const auto program = gpu::Program{"subtract/kernels/stamps.cl"}.define("TILE", kProductTile);
  for (Index first = 0; first < std::ssize(stamps); first += batch.stamps) {
    const Index n = std::min(batch.stamps, std::ssize(stamps) - first);
    queue.upload_rows(batch.records, records, 0, {first, n}, PixelType::float32);
    queue.launch(program, "filter_across",
                 {{ceil_div(plane, kGroup), basis.filter_count(), n}, {kGroup}},
                 {{"records", batch.records},
                  {"side", pairing.side()},
                  {"source_side", pairing.source_side()},
                  {"filters", filters},
                  {"filter_count", basis.filter_count()},
                  {"across", batch.across}});
    queue.launch(program, "filter_down", {{ceil_div(pixels, kGroup), count, n}, {kGroup}},
                 {{"records", batch.records},
                  {"side", pairing.side()},
                  {"source_side", pairing.source_side()},
                  {"filters", filters},
                  {"filter_count", basis.filter_count()},
                  {"across", batch.across},
                  {"functions", functions},
                  {"count", count},
                  {"design", batch.design}});
    const Index tiles = ceil_div(count, kProductTile);
    queue.launch(program, "multiply_rows", {{tiles, tiles, n}, {kProductTile, kProductTile}},
                 {{"design", batch.design},
                  {"count", count},
                  {"pixels", pixels},
                  {"products", batch.products}});
    queue.download_rows(products, 0, {first, n}, batch.products, PixelType::float64,
                        packed(count, 0));
  }
}

}  // namespace etendue::subtraction
