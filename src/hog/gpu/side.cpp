#include "hog/gpu/side.hpp"

#include <utility>

#include "engine/ordinary.hpp"

namespace etendue::gradients {
namespace {

// The kernels reach a filter's rows with offsets of type int.
constexpr Index kLongestPitch = Index{1} << 21;

// The caller's own pixels, if they need nothing but the nearest pixel for what lies beyond them.
const gpu::ResidentPixels* in_place(const Setup& setup, int number) {
  const Side& side = setup.plan.sides.at(number);
  if (!setup.plan.home || side.noisy() || side.has(kVectorY)) return nullptr;
  const engine::Input input = setup.input(number, kPixels);
  if (input.edge != engine::Edge::nearest || input.flip_x || input.flip_y || input.has_levels()) {
    return nullptr;
  }
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(*input.source, *setup.plan.home);
  return pixels && pixels->type == input.type && pixels->pitch < kLongestPitch ? pixels : nullptr;
}

Index noisy_bytes(const Work& work, int side, Index rows) {
  const Plan& plan = work.setup.plan;
  if (!plan.sides.at(side).noisy()) return 0;
  return (work.block.at(side) * (rows + 2 * plan.radius) + 2 * kPatch) * plan.pitch() * 4;
}

}  // namespace

void GpuSide::declare(const Work& work, engine::Method& method) {
  for (int side = 0; side < 2; ++side) {
    for (const Role role : kAllRoles) {
      engine::Input input = work.setup.input(side, role);
      input.frames = work.setup.plan.sides.at(side).layers.at(role).frames(work.block.at(side));
      input.spare_rows = kPatch;  // A tile's last patch may reach below the strip.
      if (role == kPixels && in_place(work.setup, side)) input.source = nullptr;
      method.inputs.push_back(input);
    }
    method.scratch.fixed += noisy_bytes(work, side, 0);
    method.scratch.per_row += noisy_bytes(work, side, 1) - noisy_bytes(work, side, 0);
  }
}

GpuSide::GpuSide(const Work& work, int side, const engine::Site& site)
    : work_(work),
      plan_(work.setup.plan),
      number_(side),
      queue_(*site.queue),
      noisy_(queue_.allocate<std::byte>(noisy_bytes(work, side, site.rows))) {
  if (noisy_.size() == 0) return;
  columns_ = queue_.upload(plan_.columns);
  rows_ = queue_.upload(plan_.rows);
}

GpuStrip GpuSide::load(engine::Tile& strip) {
  const Variant& variant = work_.pass.sides.at(number_);
  const Rows rows = strip.rows();
  GpuStrip loaded;
  loaded.top = rows.first - kPatch;
  for (const Role role : kAllRoles) {
    loaded.layers.at(role) = strip.reader(number_ * kRoles + role).on_gpu(variant.channels, rows);
  }
  loaded.pixels = loaded.layers[kPixels].from(-plan_.radius, -plan_.radius - rows.first);
  if (const gpu::ResidentPixels* own = in_place(work_.setup, number_)) {
    const engine::GpuView first{own->buffer, own->index_of(variant.channels.first), own->pitch,
                                own->frame_stride};
    loaded.pixels = first.from(-plan_.radius, -plan_.radius);
    loaded.inset = plan_.radius;
  }
  if (variant.copy >= 0) {
    add_noise(loaded, rows);
    loaded.pixels.buffer = noisy_;
  }
  return loaded;
}

bool GpuSide::is_in_place() const {
  return in_place(work_.setup, number_) != nullptr;
}

void GpuSide::add_noise(const GpuStrip& loaded, Rows rows) {
  constexpr Index kThreads = 128;
  const Side& side = plan_.sides.at(number_);
  const Variant& variant = work_.pass.sides.at(number_);
  const std::array wanted{variant.copy, variant.channels.first, rows.first};
  if (std::exchange(noise_of_, wanted) == wanted) return;
  queue_.launch({"hog/kernels/noise.cl"}, "add_noise",
                {{rows.count + 2 * Index{plan_.radius}, variant.channels.count}, {kThreads}},
                {{"pixels", loaded.pixels.buffer},
                 {"noisy", noisy_},
                 {"start", kPatch * plan_.pitch()},
                 {"stride", loaded.pixels.frame_stride},
                 {"pitch", plan_.pitch()},
                 {"columns", columns_},
                 {"rows", rows_},
                 {"top", rows.first},
                 {"width", plan_.width},
                 {"seed", plan_.options.seed},
                 {"stream", noise_stream(number_, variant.copy)},
                 {"first_frame", side.frame(variant.channels.first)},
                 {"frame_step", side.channels.step},
                 {"level", side.noise},
                 {"levels", loaded.layers[kNoise].buffer},
                 {"level_stride", loaded.layers[kNoise].frame_stride}});
}

gpu::Program filter_program(const char* file, const Plan& plan, Index threads, Index tile_width,
                            const gpu::Queue& queue) {
  // Compiling for one radius pays only if there is much to do, and the windows fit in registers.
  constexpr int kLargestUnrolledRadius = 24;
  constexpr Index kLeastPixelsToUnroll = 1 << 21;
  constexpr int kUsualReach = 64;
  const Index channels = plan.sides[0].channels.count() + plan.sides[1].channels.count();
  const bool unrolled =
      plan.radius <= kLargestUnrolledRadius &&
      plan.width * plan.height * channels * plan.copies(0) >= kLeastPixelsToUnroll;
  const int reach = std::max<int>(std::bit_ceil<unsigned>(plan.radius), kUsualReach);
  return engine::seeing_ordinary({file})
      .define("GROUP", threads)
      .define("TILE_WIDTH", tile_width)
      .define("TAPS_AT_ONCE", queue.context().properties().is_cpu ? 1 : 8)
      .define("FIRST_VECTORS", !unrolled || plan.sides[0].has(kVectorY) ? 1 : 0)
      .define("UNROLLED", unrolled ? 1 : 0)
      .define("REACH", unrolled ? plan.radius : reach);
}

}  // namespace etendue::gradients
