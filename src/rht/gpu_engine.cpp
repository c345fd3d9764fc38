#include <fmt/format.h>

#include <array>

#include "gpu/queue.hpp"
#include "rht/engine.hpp"

namespace etendue::filaments {
namespace {

using gpu::Buffer;
using DevicePass = LinePass<Buffer, Buffer, Buffer>;

constexpr Index kBandsPerGroup = 8;  // Of the bitmap: more of them share one halo.
constexpr Index kSharedWords = 12000;
constexpr Index kScaleThreads = 256;
constexpr Index kScalePerThread = 4;

gpu::Program bitmap_program(const Plan& plan) {
  const bool juvela = plan.options.method == RhtMethod::juvela;
  return gpu::Program{juvela ? "rht/kernels/bitmap_juvela.cl" : "rht/kernels/bitmap_clark.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("BANDS_PER_GROUP", kBandsPerGroup)
      .define("DOUBLE_PIXELS", plan.pixel == PixelType::float64 ? 1 : 0)
      .define("SMR", plan.options.smr)
      .define("AREA", plan.mean_area)
      .define("HALF_WIDTHS", fmt::format("{}", fmt::join(plan.mean_disc, ",")));
}

bool shifts_fit(const Plan& plan) {
  return plan.tile_words() <= kSharedWords;
}

// In the form that kernels/lines.cl explains.
std::vector<std::int32_t> device_taps(const Plan& plan) {
  std::vector<std::int32_t> taps = plan.taps;
  if (shifts_fit(plan)) return taps;
  const auto top_bands = static_cast<int>(ceil_div(plan.radius, kBandRows));
  for (std::int32_t& tap : taps) {
    const int dy = tap / 4 / plan.tile_pitch() - plan.radius;
    const int word = (1 + top_bands + (dy >> 5)) * plan.tile_pitch() + tap / 4 % plan.tile_pitch();
    tap = dy > plan.radius ? 0 : 128 * word + (dy & 31);
  }
  return taps;
}

gpu::Program lines_program(const Plan& plan) {
  const Index band_words = (2 * ceil_div(plan.radius, kBandRows) + 3) * plan.tile_pitch();
  return gpu::Program{"rht/kernels/lines.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("RADIUS", plan.radius)
      .define("BITS", plan.count_bits)
      .define("TILE_OF_SHIFTS", shifts_fit(plan) ? 1 : 0)
      .define("TILE_OF_BANDS", band_words <= kSharedWords ? 1 : 0);
}

gpu::Program planes_program() {
  return gpu::Program{"rht/kernels/planes.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("SCALE_THREADS", kScaleThreads)
      .define("SCALE_PER_THREAD", kScalePerThread);
}

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Setup& setup, Index rows, gpu::Context& context)
      : setup_(setup),
        plan_(setup.plan),
        layout_(plan_, setup.image.shape().width),
        queue_(context, setup.job),
        taps_(queue_.upload(device_taps(plan_))),
        lines_(queue_.upload(plan_.lines)),
        ray_lines_(queue_.upload(plan_.ray_lines)),
        erosion_disc_(queue_.upload(plan_.erosion_disc)),
        totals_(queue_.allocate<Word>(2)) {
    const Index halo = plan_.radius + plan_.options.smr;
    const Index input = std::min(rows + 2 * halo, setup.image.shape().height) * layout_.width;
    pixels_ = queue_.allocate<std::byte>(input * size_of(plan_.pixel));
    if (setup.keep) keep_ = queue_.allocate<std::uint8_t>(input);
    for (Buffer& plane : planes_) {
      plane = queue_.allocate<Word>(layout_.pitch * layout_.all_bands(rows));
      queue_.fill(plane, 0);
    }
    const auto map_for = [&](const Sink* sink) {
      return queue_.allocate<float>(sink ? rows * layout_.width : 0);
    };
    pass_.sums = map_for(setup.outputs.backprojection);
    pass_.angle = map_for(setup.outputs.angle);
    pass_.q = map_for(setup.outputs.q);
    pass_.u = map_for(setup.outputs.u);
    if (setup.keep_excess) {
      host_excess_ = {layout_.excess_per_band(), Layout::own_bands(rows)};
      pass_.excess = queue_.allocate<Word>(host_excess_.size());
    }
  }

  void make_bitmap(Index frame, Rows strip) override {
    frame_ = frame;
    strip_ = strip;
    const Rows input = setup_.input_rows(strip);
    queue_.upload_rows(pixels_, setup_.image, frame, input, plan_.pixel);
    if (setup_.keep) queue_.upload_rows(keep_, *setup_.keep, frame, input, PixelType::uint8);
    if (plan_.options.method == RhtMethod::juvela) {
      compare_as_juvela(input);
    } else {
      compare_as_clark(input);
    }
    if (setup_.dense) return queue_.fill(planes_[kUsable], 0xff);
    queue_.launch(planes_program(), "erode", own_tiles(),
                  {{"smoothed", planes_[kSmoothed]},
                   {"usable", planes_[kUsable]},
                   {"origin", layout_.origin()},
                   {"pitch", layout_.pitch},
                   {"disc", erosion_disc_},
                   {"radius", plan_.erosion_disc.front()}});
  }

  Totals survey() override { return count({}); }

  Totals transform() override {
    const Totals totals = run_passes(setup_, pass_, [&](const DevicePass& p) { return count(p); });
    write(setup_.outputs.angle, pass_.angle);
    write(setup_.outputs.q, pass_.q);
    write(setup_.outputs.u, pass_.u);
    return totals;
  }

  void write_backprojection(std::optional<double> factor) override {
    const Index count = strip_.count * layout_.width;
    if (factor) {
      queue_.launch(planes_program(), "scale_sums",
                    {{ceil_div(count, kScaleThreads * kScalePerThread)}, {kScaleThreads}},
                    {{"sums", pass_.sums}, {"count", count}, {"factor", *factor}});
    }
    write(setup_.outputs.backprojection, pass_.sums);
  }

  const Word* plane(Plane which) override {
    host_planes_.at(which) =
        queue_.download<Word>(planes_.at(which), layout_.pitch * layout_.all_bands(strip_.count));
    return &host_planes_.at(which)[layout_.origin()];
  }

  const Word* excess() override {
    queue_.download(host_excess_.data(), pass_.excess,
                    Layout::own_bands(strip_.count) * layout_.excess_per_band() * 4);
    return host_excess_.data();
  }

 private:
  gpu::Grid own_tiles() const {
    return {{layout_.tiles, Layout::own_bands(strip_.count)}, {kTileWidth}};
  }

  void compare_as_clark(Rows input) {
    const Index bands = layout_.all_bands(strip_.count);
    queue_.launch(bitmap_program(plan_), "clark_bitmap",
                  {{layout_.tiles, ceil_div(bands, kBandsPerGroup)}, {kTileWidth}},
                  {{"pixels", pixels_},
                   {"keep", keep_},
                   {"width", layout_.width},
                   {"rows", input.count},
                   {"top", layout_.top_row(strip_) - input.first},
                   {"sum_error", plan_.sum_error},
                   {"on", planes_[kOn]},
                   {"smoothed", planes_[kSmoothed]},
                   {"bands", bands},
                   {"pitch", layout_.pitch},
                   {"margin", layout_.margin}});
  }

  void compare_as_juvela(Rows input) {
    const Index height = setup_.image.shape().height;
    queue_.launch(bitmap_program(plan_), "juvela_bitmap",
                  {{layout_.tiles, layout_.all_bands(strip_.count)}, {kTileWidth}},
                  {{"pixels", pixels_},
                   {"width", layout_.width},
                   {"rows", input.count},
                   {"top", layout_.top_row(strip_) - input.first},
                   {"radius", plan_.radius},
                   {"frame_top", plan_.radius + 1 - input.first},
                   {"frame_end", height - plan_.radius - input.first},
                   {"on", planes_[kOn]},
                   {"smoothed", planes_[kSmoothed]},
                   {"pitch", layout_.pitch},
                   {"margin", layout_.margin}});
  }

  Totals count(const DevicePass& pass) {
    queue_.fill(totals_, 0);
    queue_.launch(lines_program(plan_), "count_lines", own_tiles(),
                  {{"on", planes_[kOn]},
                   {"usable", planes_[kUsable]},
                   {"listed", planes_[kListed]},
                   {"origin", layout_.origin()},
                   {"pitch", layout_.pitch},
                   {"width", layout_.width},
                   {"rows", strip_.count},
                   {"lines", pass.rays ? ray_lines_ : lines_},
                   {"angles", plan_.angles()},
                   {"taps", taps_},
                   {"angle_scale", pass.rays ? 1.0 : 0.5},
                   {"unlisted_angle", unlisted_angle(plan_)},
                   {"sums", pass.sums},
                   {"angle", pass.angle},
                   {"stokes_q", pass.q},
                   {"stokes_u", pass.u},
                   {"excess", pass.excess},
                   {"excess_bits", plan_.excess_bits},
                   {"totals", totals_}});
    const std::vector<Word> totals = queue_.download<Word>(totals_, 2);
    setup_.job.advance(static_cast<double>(strip_.count));
    return {totals[0], totals[1]};
  }

  void write(Sink* sink, const Buffer& map) {
    if (sink) queue_.download_rows(*sink, frame_, strip_, map, PixelType::float32, layout_.width);
  }

  Setup setup_;
  const Plan& plan_;
  Layout layout_;
  gpu::Queue queue_;
  Buffer taps_;
  Buffer lines_;
  Buffer ray_lines_;
  Buffer erosion_disc_;
  Buffer totals_;
  Buffer pixels_;
  Buffer keep_;
  std::array<Buffer, kPlanes> planes_;
  DevicePass pass_;
  std::array<std::vector<Word>, kPlanes> host_planes_;
  Image<Word> host_excess_;
  Index frame_ = 0;
  Rows strip_;
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(const Setup& setup, Index rows, gpu::Context& context) {
  return std::make_unique<GpuEngine>(setup, rows, context);
}

}  // namespace etendue::filaments
