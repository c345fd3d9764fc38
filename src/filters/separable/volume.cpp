#include "filters/separable/volume.hpp"

#include "core/cancellation.hpp"
#include "core/math.hpp"
#include "filters/level.hpp"
#include "filters/robust.hpp"
#include "filters/separable/separable_gpu.hpp"

namespace etendue::filters {

engine::Input volume_input(const Source& source, Index reach, Index planes) {
  engine::Input input = filter_input(source, reach, engine::Edge::reflect);
  input.frames = std::min(planes, source.shape().frames);
  return input;
}

std::vector<double> volume_levels(const Job& job, const Source& volume) {
  std::vector<double> levels = levels_of(job, volume);
  std::ranges::fill(levels, quantile(levels, 0.5));
  return levels;
}

StripCost PlaneWindow::cost(const engine::Input& input, Index passes) {
  const Index row = 4 * input.copy_pitch();
  return {passes * row, 2 * row * (passes * input.halo + input.frames * input.spare_rows)};
}

Index PlaneWindow::most_rows(const engine::Input& input, const Job& job, Index usual) {
  constexpr Index kPixelsForThread = 1 << 15;
  constexpr Index kLeastRowsForThread = 32;
  constexpr Index kLeastHalos = 4;
  if (!engine::unchecked(*input.source).in_memory(0)) return usual;
  const Index rows = std::max(kPixelsForThread / input.source->shape().width, kLeastRowsForThread);
  return std::min(std::max(rows * job.threads(), kLeastHalos * input.halo), usual);
}

PlaneWindow::PlaneWindow(const engine::Input& input, const engine::Site& site, Index passes)
    : input_(input),
      job_(site.job),
      planes_(input.frames),
      room_(input.copy_pitch(), passes * (site.rows + 2 * input.halo) + 2 * input.spare_rows) {
  // The filters read more than they use, and stray bits may be denormals, which are slow.
  for_each_chunk(job_, {0, room_.height()}, 4 * room_.width(), [&](Rows rows, int /*worker*/) {
    std::fill_n(room_.row(rows.first), rows.count * room_.width(), 0.0F);
  });
  for (Index i = 0; i < passes; ++i) {
    const Index top = input.spare_rows + i * (site.rows + 2 * input.halo) + input.halo;
    results_.push_back(room_.view().rows(top, site.rows).columns(input.halo, site.width));
  }
}

Index PlaneWindow::slot_of(Index z) const {
  return reflected(z, input_.source->shape().frames) % input_.frames;
}

void PlaneWindow::filter(engine::Tile& tile, Index z, std::span<const Taps> passes) {
  constexpr Index kRowsAtOnce = 8;
  const Index reach = std::ranges::max_element(passes, {}, &Taps::radius)->radius;
  const Index halo = input_.halo;
  const Rows held = Rows{z, 1}.grown(reach, input_.source->shape().frames);
  for (Index i = held.first; i < held.end(); ++i) {
    planes_[slot_of(i)] = tile.reader(0).on_host(i, tile.rows(), slot_of(i)).as<const float>();
  }
  const Index rows = tile.rows().count;
  for (View<float>& result : results_) result.height = rows;
  job_.parallel_for(ceil_div(rows + 2 * halo, kRowsAtOnce), [&](Index task, int /*worker*/) {
    const Index top = task * kRowsAtOnce - halo;
    const auto part = [&](auto view) {
      return view.rows(top, std::min(kRowsAtOnce, rows + halo - top))
          .columns(-halo, view.width + 2 * halo);
    };
    std::vector<View<const float>> frames;
    for (Index i = z - reach; i <= z + reach; ++i) frames.push_back(part(plane(i)));
    std::vector<View<float>> to(results_.size());
    std::ranges::transform(results_, to.begin(), part);
    filter_frames(passes, frames, to);
    check_cancelled();
  });
}

Index PlaneSlab::planes_for(const Job& job, const Shape& shape, Index reach, Index copies) {
  constexpr Index kEnoughVoxels = 1 << 25;
  constexpr Index kLeastPlanes = 8;    // Or those that two slabs both read cost too much.
  constexpr Index kMostPlanes = 4096;  // Well within the second dimension of a grid.
  constexpr Index kLeastRows = 64;
  const Index row = shape.width + 2 * reach;
  const Index busy =
      std::clamp(kEnoughVoxels / (row * (shape.height + 2 * reach)), kLeastPlanes, kMostPlanes);
  const Index fitting = job.memory() / 4 / (4 * copies * row * (kLeastRows + 2 * reach));
  return ceil_div(shape.frames, ceil_div(shape.frames, std::clamp<Index>(fitting, 1, busy)));
}

StripCost PlaneSlab::cost(const engine::Input& input, Index planes) {
  const Index row = 4 * input.copy_pitch();
  return {planes * row, 2 * row * (planes * input.halo + input.spare_rows)};
}

PlaneSlab::PlaneSlab(const engine::Input& input, const engine::Site& site, Index planes)
    : input_(input), queue_(*site.queue) {
  const StripCost bytes = cost(input, planes);
  room_ = queue_.allocate<std::byte>(bytes.fixed + bytes.per_row * site.rows);
}

void PlaneSlab::load(engine::Tile& tile, Rows planes, Index reach) {
  const Rows held = planes.grown(reach, input_.source->shape().frames);
  planes_ = planes;
  pixels_ = tile.reader(0).on_gpu(held, tile.rows());
  pixels_.frame_stride = input_.around(tile.rows()).count * pixels_.pitch;
  pixels_.start += (planes.first - held.first) * pixels_.frame_stride;
}

engine::GpuView PlaneSlab::filter(const Taps& taps, const gpu::Buffer& weights) {
  const Index halo = input_.halo;
  const engine::GpuView to{room_, input_.spare_rows * pixels_.pitch, pixels_.pitch,
                           pixels_.frame_stride};
  filter_frames(queue_, taps, weights, pixels_.from(-halo, -halo), pixels_.frame_stride, to,
                planes_, input_.source->shape().frames);
  return to.from(halo, halo);
}

}  // namespace etendue::filters
