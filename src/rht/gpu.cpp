#include <fmt/ranges.h>

#include <array>

#include "engine/pacer.hpp"
#include "rht/counter.hpp"
#include "rht/rolling.hpp"

namespace etendue::filaments {
namespace {

using engine::GpuView;
using gpu::Buffer;
using DevicePass = LinePass<GpuView, GpuView, Buffer>;

constexpr Index kBandsPerGroup = 8;  // Of the bitmap: more of them share one halo.
constexpr Index kScaleThreads = 256;
constexpr Index kScalePerThread = 4;
constexpr Index kTotals = 4;  // The peak, and the pixels that are listed, observed and covered.

gpu::Program bitmap_program(const Plan& plan, const gpu::Queue& queue) {
  const bool juvela = plan.options.method == RhtMethod::juvela;
  return gpu::Program{juvela ? "rht/kernels/bitmap_juvela.cl" : "rht/kernels/bitmap_clark.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("BANDS_PER_GROUP", kBandsPerGroup)
      .define("DOUBLE_PIXELS", plan.pixel == PixelType::float64 ? 1 : 0)
      .define("ON_CPU", queue.context().properties().is_cpu ? 1 : 0)
      .define("SMR", plan.options.smr)
      .define("AREA", plan.mean_area)
      .define("HALF_WIDTHS", fmt::format("{}", fmt::join(plan.mean_disc, ",")));
}

bool fits_shared(Index words, const gpu::Queue& queue) {
  constexpr Index kOtherBytes = 1152;
  return 4 * words + kOtherBytes <= queue.context().properties().shared_bytes;
}

bool fits_shifts(const Plan& plan, const gpu::Queue& queue) {
  return 4 * plan.tile_words() <= 1 << 16 && fits_shared(plan.tile_words(), queue);
}

// In the form that kernels/lines.cl explains: each step has the first taps of its pairs and then
// the second, or each pair shares a word.
std::vector<std::int32_t> device_taps(const Plan& plan, std::vector<std::int32_t> taps,
                                      const gpu::Queue& queue) {
  std::vector<std::int32_t> steps;
  if (fits_shifts(plan, queue)) {
    for (std::size_t i = 0; i < taps.size(); i += 2) steps.push_back(taps[i] | taps[i + 1] << 16);
    return steps;
  }
  const auto top_bands = static_cast<int>(ceil_div(plan.radius, kBandRows));
  for (std::int32_t& tap : taps) {
    const int dy = tap / 4 / plan.tile_pitch() - plan.radius;
    const int word = (1 + top_bands + (dy >> 5)) * plan.tile_pitch() + tap / 4 % plan.tile_pitch();
    tap = dy > plan.radius ? 0 : 128 * word + (dy & 31);
  }
  for (std::size_t step = 0; step < taps.size(); step += kTapsPerStep) {
    for (const int i : {0, 2, 4, 6, 1, 3, 5, 7}) steps.push_back(taps[step + i]);
  }
  return steps;
}

// Each bit of each line's start as a word of its own, in whole quads.
std::vector<std::int32_t> start_planes(const Plan& plan, const std::vector<Line>& lines) {
  std::vector<std::int32_t> planes;
  for (const Line& line : lines) {
    for (int bit = 0; bit < round_up(plan.count_bits + 1, 4); ++bit) {
      planes.push_back(-(line.start >> bit & 1));
    }
  }
  return planes;
}

gpu::Program lines_program(const Plan& plan, bool rolling, const gpu::Queue& queue) {
  const Index band_words = (2 * ceil_div(plan.radius, kBandRows) + 3) * plan.tile_pitch();
  return gpu::Program{"rht/kernels/lines.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("RADIUS", plan.radius)
      .define("BITS", plan.count_bits)
      .define("EXCESS_BITS", plan.excess_bits)
      .define("ROLLING", rolling ? 1 : 0)
      .define("TILE_OF_SHIFTS", fits_shifts(plan, queue) ? 1 : 0)
      .define("TILE_OF_BANDS", fits_shared(band_words, queue) ? 1 : 0);
}

gpu::Program planes_program() {
  return gpu::Program{"rht/kernels/planes.cl"}
      .define("TILE_WIDTH", kTileWidth)
      .define("SCALE_THREADS", kScaleThreads)
      .define("SCALE_PER_THREAD", kScalePerThread);
}

class GpuCounter final : public Counter {
 public:
  GpuCounter(const Setup& setup, const engine::Site& site)
      : setup_(setup),
        plan_(setup.plan),
        layout_(plan_, site.width),
        queue_(*site.queue),
        pacer_(queue_),
        erosion_disc_(queue_.upload(plan_.erosion_disc)),
        totals_(queue_.allocate<Word>(kTotals)) {
    for (Buffer& plane : planes_) {
      plane = queue_.allocate<Word>(layout_.pitch * layout_.all_bands(site.rows));
      queue_.fill(plane, 0);
    }
    if (setup.keep_excess) {
      host_excess_ = {layout_.excess_per_band(), Layout::own_bands(site.rows)};
      excess_ = queue_.allocate<Word>(host_excess_.size());
    }
  }

  void make_bitmap(engine::Tile& tile) override {
    strip_ = tile.rows();
    const Rows input = setup_.input_rows(strip_);
    pixels_ = tile.gpu_input(kImage);
    const GpuView pixels = pixels_.from(0, input.first - strip_.first);
    if (plan_.options.method == RhtMethod::juvela) {
      compare_as_juvela(pixels, input);
    } else {
      compare_as_clark(pixels, input);
    }
    if (const GpuView keep = tile.gpu_input(kKeep); keep.buffer.size() > 0) {
      queue_.launch(planes_program(), "apply_keep",
                    {{layout_.tiles, layout_.all_bands(strip_.count)}, {kTileWidth}},
                    {{"keep", keep.buffer},
                     {"start", keep.from(0, input.first - strip_.first).start},
                     {"keep_pitch", keep.pitch},
                     {"width", layout_.width},
                     {"rows", input.count},
                     {"top", layout_.top_row(strip_) - input.first},
                     {"on", planes_[kOn]},
                     {"pitch", layout_.pitch},
                     {"margin", layout_.margin}});
    }
    if (setup_.dense) return queue_.fill(planes_[kUsable], 0xff);
    queue_.launch(planes_program(), "erode",
                  {{layout_.tiles, Layout::own_bands(strip_.count)}, {kTileWidth}},
                  {{"smoothed", planes_[kSmoothed]},
                   {"usable", planes_[kUsable]},
                   {"origin", layout_.origin()},
                   {"pitch", layout_.pitch},
                   {"disc", erosion_disc_},
                   {"radius", plan_.erosion_disc.front()}});
  }

  Totals survey() override { return count({}); }

  Totals transform(engine::Tile& tile) override {
    sums_ = tile.gpu_output(kSums);
    const DevicePass pass{.sums = sums_,
                          .angle = tile.gpu_output(kAngle),
                          .q = tile.gpu_output(kQ),
                          .u = tile.gpu_output(kU),
                          .excess = excess_};
    return run_passes(setup_, pass, [&](const DevicePass& p) { return count(p); });
  }

  Coverage cover() override { return coverage_; }

  void scale(double factor) override {
    const Index across = ceil_div(layout_.width, kScaleThreads * kScalePerThread);
    queue_.launch(planes_program(), "scale_sums", {{across * strip_.count}, {kScaleThreads}},
                  {{"sums", sums_.buffer},
                   {"start", sums_.start},
                   {"pitch", sums_.pitch},
                   {"width", layout_.width},
                   {"groups_across", across},
                   {"factor", factor}});
  }

  const Word* plane(Plane which) override {
    host_planes_.at(which) =
        queue_.download<Word>(planes_.at(which), layout_.pitch * layout_.all_bands(strip_.count));
    return &host_planes_.at(which)[layout_.origin()];
  }

  const Word* excess() override {
    queue_.download(host_excess_.data(), excess_,
                    Layout::own_bands(strip_.count) * layout_.excess_per_band() * 4);
    return host_excess_.data();
  }

 private:
  // Calls `launch` for runs of `count` rows of groups, each of which takes so long for a pixel.
  template <class Launch>
  void in_paces(Index count, Index bands_each, double seconds, const Launch& launch) {
    const double each = seconds * static_cast<double>(layout_.width * kBandRows * bands_each);
    const double fit = engine::Pacer::longest_launch(queue_.context()) / each;
    const auto step = static_cast<Index>(std::clamp(fit, 1.0, static_cast<double>(count)));
    for (Index first = 0; first < count; first += step) {
      launch(Rows{first, std::min(step, count - first)});
      pacer_.add(each * static_cast<double>(step));
    }
  }

  void compare_as_clark(const GpuView& pixels, Rows input) {
    const Index bands = layout_.all_bands(strip_.count);
    in_paces(ceil_div(bands, kBandsPerGroup), kBandsPerGroup, plan_.seconds_for_bitmap(),
             [&](Rows groups) {
               queue_.launch(bitmap_program(plan_, queue_), "clark_bitmap",
                             {{layout_.tiles, groups.count}, {kTileWidth}},
                             {{"pixels", pixels.buffer},
                              {"start", pixels.start},
                              {"pixel_pitch", pixels.pitch},
                              {"first_group", groups.first},
                              {"width", layout_.width},
                              {"rows", input.count},
                              {"top", layout_.top_row(strip_) - input.first},
                              {"sum_error", plan_.sum_error},
                              {"on", planes_[kOn]},
                              {"smoothed", planes_[kSmoothed]},
                              {"bands", bands},
                              {"pitch", layout_.pitch},
                              {"margin", layout_.margin}});
             });
  }

  void compare_as_juvela(const GpuView& pixels, Rows input) {
    const Index height = setup_.shape.height;
    in_paces(layout_.all_bands(strip_.count), 1, plan_.seconds_for_bitmap(), [&](Rows bands) {
      queue_.launch(bitmap_program(plan_, queue_), "juvela_bitmap",
                    {{layout_.tiles, bands.count}, {kTileWidth}},
                    {{"pixels", pixels.buffer},
                     {"start", pixels.start},
                     {"pixel_pitch", pixels.pitch},
                     {"first_band", bands.first},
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
    });
  }

  // This waits until the GPU is busy with the first bitmap.
  void prepare_lines() {
    const auto rolling = rolling_lines(plan_);
    const std::vector<Line>& lines = rolling ? rolling->lines : plan_.lines;
    lines_program_ = lines_program(plan_, rolling.has_value(), queue_);
    taps_ = queue_.upload(device_taps(plan_, rolling ? rolling->taps : plan_.taps, queue_));
    starts_ = queue_.upload(start_planes(plan_, lines));
    lines_ = queue_.upload(lines);
    ray_lines_ = queue_.upload(plan_.ray_lines);
  }

  Totals count(const DevicePass& pass) {
    if (lines_.size() == 0) prepare_lines();
    queue_.fill(totals_, 0);
    in_paces(Layout::own_bands(strip_.count), 1, plan_.seconds_for_lines(), [&](Rows bands) {
      queue_.launch(lines_program_, "count_lines", {{layout_.tiles, bands.count}, {kTileWidth}},
                    {{"first_band", bands.first},
                     {"on", planes_[kOn]},
                     {"usable", planes_[kUsable]},
                     {"listed", planes_[kListed]},
                     {"origin", layout_.origin()},
                     {"pitch", layout_.pitch},
                     {"width", layout_.width},
                     {"rows", strip_.count},
                     {"lines", pass.rays ? ray_lines_ : lines_},
                     {"angles", plan_.angles()},
                     {"taps", taps_},
                     {"starts", starts_},
                     {"angle_scale", pass.rays ? 1.0 : 0.5},
                     {"unlisted_angle", unlisted_angle(plan_)},
                     {"sums", pass.sums.buffer},
                     {"sums_start", pass.sums.start},
                     {"sums_pitch", pass.sums.pitch},
                     {"angle", pass.angle.buffer},
                     {"angle_start", pass.angle.start},
                     {"angle_pitch", pass.angle.pitch},
                     {"stokes_q", pass.q.buffer},
                     {"q_start", pass.q.start},
                     {"q_pitch", pass.q.pitch},
                     {"stokes_u", pass.u.buffer},
                     {"u_start", pass.u.start},
                     {"u_pitch", pass.u.pitch},
                     {"excess", pass.excess},
                     {"totals", totals_}});
    });
    queue_.launch(planes_program(), "cover",
                  {{layout_.tiles, Layout::own_bands(strip_.count)}, {kTileWidth}},
                  {{"pixels", pixels_.buffer},
                   {"words", size_of(plan_.pixel) / 4},
                   {"start", pixels_.start},
                   {"pixel_pitch", pixels_.pitch},
                   {"width", layout_.width},
                   {"rows", strip_.count},
                   {"usable", planes_[kUsable]},
                   {"origin", layout_.origin()},
                   {"pitch", layout_.pitch},
                   {"totals", totals_}});
    const std::vector<Word> totals = queue_.download<Word>(totals_, kTotals);
    coverage_ = {totals[2], totals[3]};
    queue_.job().advance(static_cast<double>(strip_.count));
    return {totals[0], totals[1]};
  }

  const Setup& setup_;
  const Plan& plan_;
  Layout layout_;
  gpu::Queue& queue_;
  engine::Pacer pacer_;
  gpu::Program lines_program_;
  Buffer taps_;
  Buffer starts_;
  Buffer lines_;
  Buffer ray_lines_;
  Buffer erosion_disc_;
  Buffer totals_;
  Buffer excess_;
  std::array<Buffer, kPlanes> planes_;
  GpuView pixels_;
  GpuView sums_;
  std::array<std::vector<Word>, kPlanes> host_planes_;
  Image<Word> host_excess_;
  Rows strip_;
  Coverage coverage_;  // It comes with the totals, which saves a wait.
};

}  // namespace

std::unique_ptr<Counter> make_gpu_counter(const Setup& setup, const engine::Site& site) {
  return std::make_unique<GpuCounter>(setup, site);
}

}  // namespace etendue::filaments
