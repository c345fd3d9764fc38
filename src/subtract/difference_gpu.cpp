#include <numeric>

#include "core/math.hpp"
#include "subtract/difference.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

constexpr const char* kDifferenceKernels = "subtract/kernels/difference.cl";

// How far the frame's edges reach into it.
struct Margins {
  Index left = 0;
  Index right = 0;
  Index top = 0;
  Index bottom = 0;
};

Margins margins_of(const std::vector<Rows>& reach) {
  Margins margins;
  const Index radius = std::ssize(reach) / 2;
  for (Index v = -radius; v <= radius; ++v) {
    const Rows span = reach[v + radius];
    if (span.count == 0) continue;
    margins = {std::max(margins.left, span.end() - 1), std::max(margins.right, -span.first),
               std::max(margins.top, v), std::max(margins.bottom, -v)};
  }
  return margins;
}

class GpuDifference final : public engine::Worker {
 public:
  static StripCost cost(const DifferencePlan& plan) {
    const Index pitch = padded_pitch(plan);
    return {(4 * 4 + 2) * pitch, (2 * 4 + 1) * pitch * extra_rows(plan)};
  }

  GpuDifference(const DifferencePlan& plan, std::atomic<Index>& masked, const engine::Site& site)
      : queue_(*site.queue),
        plan_(plan),
        masked_(masked),
        width_(site.width),
        source_(queue_, plan.roles.source, plan.roles.source_model),
        target_(queue_, plan.roles.target, plan.roles.target_model),
        difference_(part_for(plan.difference, site.rows)),
        variance_(part_for(plan.variance, site.rows)),
        defects_(queue_.allocate<std::uint8_t>((site.rows + 2 * plan.halo()) * padded_pitch(plan))),
        spread_(queue_.allocate<std::uint32_t>(ceil_div(site.rows * width_, 4))),
        counts_(queue_.allocate<std::int32_t>(site.rows)),
        divisor_(queue_.upload(plan.divisor.table)) {
    std::vector<Rows> reach = plan.reach.bad;
    reach.insert(reach.end(), plan.reach.saturated.begin(), plan.reach.saturated.end());
    reach_ = queue_.upload(reach);
  }

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    source_.load(queue_, tile, kSourceInput, rows);
    target_.load(queue_, tile, kTargetInput, rows);
    queue_.fill(spread_, 0);
    queue_.fill(counts_, 0);
    prepare_source(rows);
    for (const Part* part : {&difference_, &variance_}) {
      if (part->convolution) part->convolution->run(part->padded, {}, part->convolved, rows);
    }
    finish(tile);
    const auto counts = queue_.download<std::int32_t>(counts_, rows.count);
    masked_ += std::accumulate(counts.begin(), counts.end(), Index{0});
  }

 private:
  // All empty if it is not wanted.
  struct Part {
    std::optional<GpuConvolution> convolution;
    engine::GpuView padded;
    engine::GpuView convolved;
  };

  static Index result_pitch(const DifferencePlan& plan) {
    return round_up(plan.shape.width, GpuConvolution::kPitchStep);
  }
  static Index border(const DifferencePlan& plan) {
    return GpuConvolution::border(plan.difference.taps);
  }
  static Index padded_pitch(const DifferencePlan& plan) {
    return result_pitch(plan) + 2 * border(plan);
  }
  static Index extra_rows(const DifferencePlan& plan) {
    return 2 * plan.halo() + GpuConvolution::spare_rows(plan.difference.taps);
  }

  Part part_for(const DifferencePart& part, Index rows) const {
    if (!part.wanted) return {};
    const Index pitch = padded_pitch(plan_);
    return {GpuConvolution(queue_, part.taps),
            {queue_.allocate<float>((rows + extra_rows(plan_)) * pitch),
             plan_.halo() * pitch + border(plan_), pitch},
            {queue_.allocate<float>(rows * result_pitch(plan_)), 0, result_pitch(plan_)}};
  }

  void prepare_source(Rows rows) {
    const bool is_science = plan_.roles.reversed;
    const auto launch = [&](const char* kernel, std::vector<gpu::Argument> arguments) {
      arguments.insert(arguments.end(), {{"width", width_},
                                         {"height", plan_.shape.height},
                                         {"first_row", rows.first},
                                         {"radius", plan_.halo()},
                                         {"border", border(plan_)},
                                         {"pitch", padded_pitch(plan_)},
                                         {"bad_bit", mask_bit(false, is_science)},
                                         {"pixels", difference_.padded.buffer},
                                         {"variances", variance_.padded.buffer},
                                         {"defects", defects_}});
      launch_on_rows(queue_, kDifferenceKernels, kernel, rows.count + 2 * plan_.halo(), arguments);
    };
    launch("pad_source", {{"image", source_.image},
                          {"mask", source_.mask},
                          {"map", source_.map},
                          {"layouts", source_.layout},
                          {"saturated_bit", mask_bit(true, is_science)}});
    launch("treat_defects",
           {{"sky", plan_.roles.source_model.sky}, {"reach", reach_}, {"spread", spread_}});
  }

  void finish(engine::Tile& tile) {
    const Rows rows = tile.rows();
    const bool is_science = !plan_.roles.reversed;
    const Margins margins = margins_of(plan_.reach.edge);
    const VaryingTaps& taps = plan_.difference.taps;
    const engine::GpuView difference = tile.gpu_output(kDifferenceOutput);
    const engine::GpuView variance = tile.gpu_output(kVarianceOutput);
    const engine::GpuView bits = tile.gpu_output(kMaskOutput);
    const engine::GpuView matched = tile.gpu_output(kMatchedOutput);
    launch_on_rows(queue_, kDifferenceKernels, "finish_rows", rows.count,
                   {{"image", target_.image},
                    {"mask", target_.mask},
                    {"map", target_.map},
                    {"layouts", target_.layout},
                    {"width", width_},
                    {"spread", spread_},
                    {"bad_bit", mask_bit(false, is_science)},
                    {"saturated_bit", mask_bit(true, is_science)},
                    {"edge_bit", kNearEdge},
                    {"left", margins.left},
                    {"right", width_ - margins.right},
                    {"top", margins.top - rows.first},
                    {"bottom", plan_.shape.height - margins.bottom - rows.first},
                    {"pixels", difference_.convolved.buffer},
                    {"variances", variance_.convolved.buffer},
                    {"pitch", result_pitch(plan_)},
                    {"factor", plan_.difference.factor},
                    {"variance_factor", plan_.variance.factor},
                    {"divisor", divisor_},
                    {"x_centre", taps.x_axis.centre},
                    {"x_scale", taps.x_axis.scale},
                    {"y_centre", taps.y_axis.from(rows.first).centre},
                    {"y_scale", taps.y_axis.scale},
                    {"difference", difference.buffer},
                    {"difference_start", difference.start},
                    {"difference_pitch", difference.pitch},
                    {"variance", variance.buffer},
                    {"variance_start", variance.start},
                    {"variance_pitch", variance.pitch},
                    {"variance_bytes", size_of(plan_.variance.type)},
                    {"bits", bits.buffer},
                    {"bits_start", bits.start},
                    {"bits_pitch", bits.pitch},
                    {"matched", matched.buffer},
                    {"matched_start", matched.start},
                    {"matched_pitch", matched.pitch},
                    {"reversed", plan_.roles.reversed ? 1 : 0},
                    {"kernel_error", plan_.kernel_error},
                    {"filtered_saturation", plan_.only_filters ? kFilteredSaturation : 0.0F},
                    {"counts", counts_}});
  }

  gpu::Queue& queue_;
  const DifferencePlan& plan_;
  std::atomic<Index>& masked_;
  Index width_;
  GpuExposure source_;
  GpuExposure target_;
  Part difference_;
  Part variance_;
  gpu::Buffer defects_;  // The padded source's, as bits of the mask.
  gpu::Buffer spread_;   // Those as far as they reach.
  gpu::Buffer counts_;
  gpu::Buffer divisor_;
  gpu::Buffer reach_;
};

}  // namespace

engine::Method difference_on_gpu(const DifferencePlan& plan, std::atomic<Index>& masked) {
  return {.make = engine::worker<GpuDifference>(plan, masked),
          .scratch = GpuDifference::cost(plan),
          .most_rows = GpuConvolution::kMostRows};
}

}  // namespace etendue::subtraction
