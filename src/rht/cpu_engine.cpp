#include <algorithm>
#include <array>
#include <optional>

#include "rht/bitmap_simd.hpp"
#include "rht/engine.hpp"
#include "rht/lines_simd.hpp"

namespace etendue::filaments {
namespace {

// A float map on its way to a sink, if there is one.
class MapWriter {
 public:
  MapWriter(Sink* sink, Index width) {
    if (sink) writer_.emplace(*sink, PixelType::float32, width);
  }
  View<float> begin(Index frame, Rows rows) {
    return writer_ ? writer_->begin(frame, rows).as<float>() : View<float>{};
  }
  void finish(const Job& job) {
    if (writer_) writer_->finish(job);
  }

 private:
  std::optional<RowWriter> writer_;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(const Setup& setup, Index rows)
      : setup_(setup),
        layout_(setup.plan, setup.image.shape().width),
        tree_(setup.plan),
        reader_(setup.image, setup.plan.pixel),
        backprojection_(setup.outputs.backprojection, layout_.width),
        angle_(setup.outputs.angle, layout_.width),
        q_(setup.outputs.q, layout_.width),
        u_(setup.outputs.u, layout_.width),
        bitmap_scratch_(setup.job.threads()),
        line_scratch_(setup.job.threads()) {
    for (auto& plane : planes_) plane.resize(layout_.pitch * layout_.all_bands(rows));
    if (setup.keep_excess) excess_ = {layout_.excess_per_band(), Layout::own_bands(rows)};
  }

  void make_bitmap(Index frame, Rows strip) override {
    frame_ = frame;
    strip_ = strip;
    compare_with_means();
    if (setup_.keep) apply_keep();
    for_each_tile([&](Index band, Index x, int /*worker*/) {
      const Index at = band * layout_.pitch + x;
      if (setup_.dense) {
        std::fill_n(origin(kUsable) + at, std::min<Index>(kTileWidth, layout_.width - x), ~Word{0});
      } else {
        erode_tile(setup_.plan.erosion_disc, origin(kSmoothed) + at, layout_.pitch,
                   origin(kUsable) + at);
      }
    });
  }

  Totals survey() override { return count({}); }

  Totals transform() override {
    // The sums wait in the backprojection's own memory until their scale is known.
    sums_ = AnyView(backprojection_.begin(frame_, strip_)).as<Word>();
    const HostPass pass{.sums = sums_,
                        .angle = angle_.begin(frame_, strip_),
                        .q = q_.begin(frame_, strip_),
                        .u = u_.begin(frame_, strip_),
                        .excess = excess_.data()};
    const Totals totals = run_passes(setup_, pass, [&](const HostPass& p) { return count(p); });
    for (MapWriter* map : {&angle_, &q_, &u_}) map->finish(setup_.job);
    return totals;
  }

  void write_backprojection(std::optional<double> factor) override {
    for_each_chunk(setup_.job, {0, sums_.height}, sums_.width * 4, [&](Rows part, int /*worker*/) {
      if (factor) scale_sums(sums_.rows(part.first, part.count), *factor);
    });
    backprojection_.finish(setup_.job);
  }

  const Word* plane(Plane which) override { return origin(which); }
  const Word* excess() override { return excess_.data(); }

 private:
  Word* origin(Plane which) { return &planes_.at(which)[layout_.origin()]; }

  template <class Visit>
  void for_each_tile(const Visit& visit) {
    const Index tiles = Layout::own_bands(strip_.count) * layout_.tiles;
    setup_.job.parallel_apart(tiles, setup_.job.threads(), tiles, [&](Index i, int worker) {
      visit(i / layout_.tiles, i % layout_.tiles * kTileWidth, worker);
    });
  }

  void compare_with_means() {
    const Rows input = setup_.input_rows(strip_);
    const ConstAnyView pixels = reader_.read(setup_.job, frame_, input);
    const Index bands = layout_.all_bands(strip_.count);
    const Index across = ceil_div(layout_.width, kBitmapColumns);
    setup_.job.parallel_for(ceil_div(bands, kBitmapBands) * across, [&](Index i, int worker) {
      const Index band = i / across * kBitmapBands;
      const Index x = i % across * kBitmapColumns;
      const auto corner = [&](Plane which) {
        return View<Word>{&planes_.at(which)[band * layout_.pitch + layout_.margin + x],
                          kBitmapColumns, kBitmapBands, layout_.pitch};
      };
      make_bitmap_block(setup_.plan,
                        {.pixels = pixels,
                         .first_row = input.first,
                         .image_height = setup_.image.shape().height,
                         .x = x,
                         .y = layout_.top_row(strip_) + band * kBandRows,
                         .bands = std::min<Index>(kBitmapBands, bands - band),
                         .on = corner(kOn),
                         .smoothed = corner(kSmoothed)},
                        bitmap_scratch_[worker]);
    });
  }

  void apply_keep() {
    const Rows input = setup_.input_rows(strip_);
    RowReader reader(*setup_.keep, PixelType::uint8);
    const auto keep = reader.read(setup_.job, frame_, input).as<const std::uint8_t>();
    const Rows reached = strip_.grown(setup_.plan.radius, setup_.image.shape().height);
    for (Index y = reached.first; y < reached.end(); ++y) {
      const Index row = y - layout_.top_row(strip_);
      Word* on = &planes_[kOn][row / kBandRows * layout_.pitch + layout_.margin];
      for (Index x = 0; x < layout_.width; ++x) {
        if (keep.row(y - input.first)[x] == 0) on[x] &= ~(Word{1} << (row % kBandRows));
      }
    }
  }

  Totals count(const HostPass& pass) {
    std::vector<Totals> by_worker(setup_.job.threads());
    for_each_tile([&](Index band, Index x, int worker) {
      const Index rows = std::min<Index>(kBandRows, strip_.count - band * kBandRows);
      const Totals tile =
          count_lines(setup_.plan, layout_,
                      {tree_, band, x, rows, origin(kOn), origin(kUsable), origin(kListed)}, pass,
                      line_scratch_[worker]);
      by_worker[worker].add(tile);
      setup_.job.advance(static_cast<double>(rows) / static_cast<double>(layout_.tiles));
    });
    Totals totals;
    for (const Totals& part : by_worker) totals.add(part);
    return totals;
  }

  Setup setup_;
  Layout layout_;
  LineTree tree_;
  RowReader reader_;
  MapWriter backprojection_;
  MapWriter angle_;
  MapWriter q_;
  MapWriter u_;
  std::array<std::vector<Word>, kPlanes> planes_;
  Image<Word> excess_;
  std::vector<BitmapScratch> bitmap_scratch_;
  std::vector<Image<Word>> line_scratch_;
  Index frame_ = 0;
  Rows strip_;
  View<Word> sums_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup, Index rows) {
  return std::make_unique<CpuEngine>(setup, rows);
}

}  // namespace etendue::filaments
