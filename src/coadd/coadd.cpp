// Coadding: each frame onto the grid, its weight, and what the engine is told.
#include <fmt/format.h>

#include <deque>
#include <mutex>
#include <utility>

#include "coadd/combine.hpp"
#include "coadd/options.hpp"
#include "coadd/sky.hpp"
#include "coadd/smoothed_noise.hpp"
#include "core/adapters/frame_sink.hpp"
#include "core/adapters/scaled_source.hpp"
#include "core/sinks.hpp"
#include "engine/frame_source.hpp"
#include "engine/scratch.hpp"
#include "etendue/error.hpp"
#include "filters/exposure/hot_pixels.hpp"
#include "filters/exposure/noise_excess.hpp"
#include "filters/exposure/tiles.hpp"
#include "filters/missing/mended.hpp"
#include "filters/resampling/warp.hpp"
#include "filters/robust.hpp"

namespace etendue {
namespace {

using coaddition::Combination;

constexpr Index kMostCoadded = std::numeric_limits<std::int16_t>::max();
constexpr double kResampleSeconds = 8e-9;  // For a pixel of a frame, on one thread.
constexpr double kCombineSeconds = 2e-9;
constexpr double kLowerQuartile = 0.25;
constexpr double kUpperQuartile = 0.75;

// One frame of the stack, to write to as well.
class StackSlot final : public engine::FrameSource, public Sink {
 public:
  StackSlot(engine::Scratch& stack, Index slot) : FrameSource(stack, slot), sink_(stack, slot) {}

  using FrameSource::in_memory;
  std::optional<AnyView> in_memory(Index frame) override { return sink_.in_memory(frame); }
  void write(Index frame, Index first_row, ConstAnyView rows) override {
    sink_.write(frame, first_row, rows);
  }

 private:
  FrameSink sink_;
};

// A star of the same flux in other seeing is higher, or has more light in its wings, by about the
// ratio of the areas.
double seeing_tolerance(double fwhm, double sharp, double blurred) {
  constexpr double kMargin = 1.5;
  return std::max(kMargin * std::pow(std::max(blurred / fwhm, fwhm / sharp), 2) - 1, 1.0);
}

}  // namespace

Parameters parameters_of(CoaddOptions& options) {
  return {{options.clip,
           {"clip", 0, "CLIP", "Deviations from the median that a pixel may have; 0 keeps all", 0,
            1e6}}};
}

Parameters parameters_of(FieldOptions& options) {
  return {{options.gain,
           {"gain", 0, "", "Electrons per unit of each frame, in place of its header's", 1e-100}},
          {options.saturation,
           {"saturation", 0, "", "Level at which each frame saturates, in place of its header's"}},
          filters::missing_parameter(options.missing)};
}

struct Coadder::State {
  struct StackedFrame {
    CoaddFrame frame;
    std::vector<double> sky;  // In the frame's units, as is the saturation.
    double saturation = 0;
    double gain = 0;                     // On the grid's flux scale.
    std::optional<double> gain_of_sums;  // Likewise.
    double known_sum_ratio = 1;
    bool smoothed = false;
    double own_noise = frame.noise;    // As the frame alone shows it, which may include stars.
    double pixel_noise = frame.noise;  // Without them.
    Index slot = 0;

    // A gain that was not given comes from the frame's noise.
    double gain_of_pixels(double sum_ratio) const {
      return gain_of_sums ? *gain_of_sums * sum_ratio : gain * std::pow(own_noise / frame.noise, 2);
    }
  };

  CoaddOptions options;
  StarField grid;
  coaddition::SkyMatcher sky;
  gpu::Context* context;
  engine::Scratch stack;
  std::mutex mutex = {};
  Index slots = 0;
  std::map<Index, StackedFrame> frames = {};
  std::optional<double> sum_ratio = {};  // Of those, once it has been asked for.

  // As a frame lies in the stack.
  static ExposureModel model_of(const StackedFrame& stacked) {
    const double noise = stacked.pixel_noise * stacked.frame.scale;
    return {.sky = stacked.sky.front(),
            .noise = noise,
            .least_noise = noise,
            .gain = stacked.gain / stacked.frame.scale};
  }

  // The coadd has the least of their sum ratios, so that no frame is clipped for its own noise.
  // One that was smoothed more counts as noisier by the rest.
  double measure_smoothed_noise() {
    std::deque<StackSlot> images;
    std::vector<coaddition::NoisyFrame> all;
    for (const auto& [number, of] : frames) {
      all.push_back({{images.emplace_back(stack, of.slot), of.sky, of.frame.scale, of.own_noise},
                     of.frame.fwhm,
                     1 / of.frame.alignment.scale,
                     of.smoothed,
                     of.known_sum_ratio});
    }
    const std::vector<coaddition::FrameNoise> noises = coaddition::noises_of(all);
    const double least = std::ranges::min(noises, {}, &coaddition::FrameNoise::sum_ratio).sum_ratio;
    auto next = noises.begin();
    for (auto& [number, stacked] : frames) {
      const auto [noise, ratio] = *next++;
      stacked.pixel_noise = noise;
      stacked.frame.noise = noise * std::sqrt(ratio / least);
    }
    return least;
  }

  // For `Combination::variances`. Frames are measured in twos, and the last with the first.
  std::vector<float> variances_by_cell(const Job& job, double unit) {
    std::vector<const StackedFrame*> all;
    for (const auto& [number, stacked] : frames) all.push_back(&stacked);
    const Index count = std::ssize(all);
    const Index cells = std::ssize(filters::CellMap(grid.shape, 0).values);
    std::vector<float> variances(cells * (count + 1));
    for (Index first = 0; first < count; first += 2) {
      const std::array pair = {all[first], all[(first + 1) % count]};
      const auto figures =
          filters::measure_cells(job, StackSlot(stack, pair[0]->slot), model_of(*pair[0]),
                                 StackSlot(stack, pair[1]->slot), model_of(*pair[1]));
      const filters::CellMap correlations = filters::wide_correlations(job, figures, grid.shape);
      for (int which = 0; which < 2 && first + which < count; ++which) {
        const filters::CellMap excess = filters::noise_excess(
            job, figures, correlations, grid.shape, model_of(*pair.at(which)), true, which);
        const auto usual = static_cast<float>(std::pow(pair.at(which)->frame.noise / unit, 2));
        for (Index i = 0; i < cells; ++i) {
          const float more = excess.values[i];
          variances[i * (count + 1) + first + which] = more == 0 ? usual : usual * std::exp(more);
        }
      }
    }
    for (auto cell = variances.begin(); cell != variances.end(); cell += count + 1) {
      cell[count] =
          static_cast<float>(filters::quantile(std::vector(cell, cell + count), kUpperQuartile));
    }
    return variances;
  }

  Combination combination(const Job& job, const CoaddSummary& summary) {
    std::vector<double> noises;
    std::vector<double> widths;
    for (const auto& [number, frame] : summary.frames) {
      noises.push_back(frame.noise);
      widths.push_back(frame.fwhm);
    }
    const double unit = filters::quantile(noises, kUpperQuartile);
    const double sharp = filters::quantile(widths, kLowerQuartile);
    const double blurred = filters::quantile(widths, kUpperQuartile);
    const auto f = [](double value) { return static_cast<float>(value); };
    Combination all{
        .terms = {},
        .shape = grid.shape,
        .slots = slots,
        .clip_squared = options.clip > 0 ? f(options.clip * options.clip) : INFINITY,
        .saturation = filters::threshold_for(summary.model.saturation),
        .unit = f(unit),
        .variance_unit =
            f(summary.sum_ratio * (summary.variance_type == PixelType::float32 ? unit * unit : 1)),
        .variances = variances_by_cell(job, unit)};
    for (const auto& [number, frame] : summary.frames) {
      const StackedFrame& stacked = frames.at(number);
      coaddition::Term& term = all.terms.emplace_back(
          coaddition::Term{.sky = {},
                           .saturation = filters::threshold_for(stacked.saturation),
                           .factor = f(1 / (frame.scale * unit)),
                           .weight = f(frame.weight),
                           .light = f(1 / (stacked.gain_of_pixels(summary.sum_ratio) * unit)),
                           .tolerance = f(seeing_tolerance(frame.fwhm, sharp, blurred)),
                           .slot = static_cast<std::int32_t>(stacked.slot)});
      std::ranges::transform(stacked.sky, term.sky.begin(), f);
    }
    return all;
  }
};

Coadder::Coadder(const Exposure& grid, StarField field, Index most_frames,
                 const CoaddOptions& options, const Execution& execution) {
  check_ranges(options);
  if (most_frames < 1 || most_frames > kMostCoadded) {
    throw ArgumentError(fmt::format("a coadd takes 1 to {} frames", kMostCoadded));
  }
  const Shape shape = grid.image.shape();
  if (shape != field.shape) throw ArgumentError("the stars are those of another image");
  const Job job(execution);
  const auto pixels = static_cast<double>(shape.width * shape.height * most_frames);
  gpu::Context* context = filters::preferred_by(job, grid.image);
  if (!context) context = gpu::choose(job, {pixels * kResampleSeconds, pixels * 4});
  filters::Mended image(job, grid.image, {field.missing});
  coaddition::SkyMatcher sky(job, {image.source_for_cutouts(), grid.mask}, field.model);
  state_.reset(new State{options,
                         std::move(field),
                         std::move(sky),
                         context,
                         {{shape.width, shape.height, most_frames},
                          PixelType::float32,
                          engine::Room::part_of(job, context, 2),
                          "the aligned frames"}});
}

Coadder::~Coadder() = default;

void Coadder::add(Index number, const Exposure& frame, const StarField& field,
                  const Execution& execution, const PixelMap& guess) {
  if (frame.image.shape() != field.shape) {
    throw ArgumentError("the stars are those of another image");
  }
  State& state = *state_;
  const Job job(execution);
  const Alignment alignment = find_alignment(state.grid, field, execution, guess);
  const double scale = flux_ratio(state.grid, field, alignment).value;
  filters::Mended image(job, frame.image, {field.missing});
  const filters::WithoutHotPixels clean({image.source_for_cutouts(), frame.mask, frame.variance},
                                        field.hot_pixels);
  const Exposure own = clean.exposure();
  State::StackedFrame stacked{
      .frame = {alignment, scale, field.model.fwhm / alignment.scale,
                field.model.noise * alignment.scale / scale},
      .sky = state.sky.sky_of(job, own, field, alignment, scale),
      .saturation = field.model.saturation * alignment.scale * alignment.scale,
      .gain = field.model.gain * scale,
      .gain_of_sums = field.gain_of_sums,
      .known_sum_ratio = field.sum_ratio,
      .smoothed = filters::is_smoothed(job, own, field.model)};
  if (stacked.gain_of_sums) *stacked.gain_of_sums *= scale;
  {
    const std::lock_guard lock(state.mutex);
    if (state.slots == state.stack.shape().frames || state.frames.contains(number)) {
      throw ArgumentError(fmt::format("the coadd is full, or has a frame {} already", number));
    }
    stacked.slot = state.slots++;
  }
  StackSlot slot(state.stack, stacked.slot);
  filters::resample_exposure(job, state.context, own, field.model, alignment.to_reference,
                             state.grid.shape, slot, Resampling::flux,
                             filters::threshold_for(stacked.saturation), field.surface_brightness);
  const std::lock_guard lock(state.mutex);
  state.frames.emplace(number, std::move(stacked));
  state.sum_ratio.reset();
}

// A weight follows the signal-to-noise ratio of a faint star, and never a pixel's own value.
CoaddSummary Coadder::summary() const {
  const auto& frames = state_->frames;
  if (frames.empty()) throw DataError("there is no frame to coadd");
  CoaddSummary summary;
  {
    const std::lock_guard lock(state_->mutex);
    if (!state_->sum_ratio) state_->sum_ratio = state_->measure_smoothed_noise();
    summary.sum_ratio = *state_->sum_ratio;
  }
  const double unit = frames.begin()->second.frame.noise;
  const auto merit = [unit](const CoaddFrame& f) { return std::pow(f.noise / unit * f.fwhm, -2); };
  double total = 0;
  for (const auto& [number, stacked] : frames) total += merit(stacked.frame);
  ExposureModel& model = summary.model;
  double light = 0;
  double saturating = 0;
  for (const auto& [number, stacked] : frames) {
    CoaddFrame& frame = summary.frames[number] = stacked.frame;
    frame.weight = merit(frame) / total;
    model.noise = std::hypot(model.noise, frame.weight * frame.noise);
    model.fwhm += frame.weight * frame.fwhm;
    light += frame.weight * frame.weight / stacked.gain_of_pixels(summary.sum_ratio);
    if (std::isinf(stacked.saturation)) continue;
    model.saturation += frame.weight * (stacked.saturation - stacked.sky.front()) / frame.scale;
    saturating += frame.weight;
  }
  model.gain = 1 / light;
  model.least_noise = model.noise;
  model.saturation =
      saturating > 0 ? double{filters::threshold_for(model.saturation / saturating)} : INFINITY;
  if (!float_holds_variance(model.noise * model.noise)) summary.variance_type = PixelType::float64;
  return summary;
}

Device Coadder::write(const CoaddOutputs& outputs, const Execution& execution) const {
  if (!outputs.image) throw ArgumentError("give a sink for the image");
  const Shape shape = state_->grid.shape;
  check_sinks(shape, {outputs.image, outputs.variance, outputs.count, outputs.unclipped}, {});
  const CoaddSummary whole = summary();
  const Job job(execution);
  Combination combination = state_->combination(job, whole);
  std::optional<ScaledSink> rescaled;
  if (outputs.variance && whole.variance_type == PixelType::float64)
    rescaled.emplace(*outputs.variance, std::pow(double{combination.unit}, 2));

  const auto pixels = static_cast<double>(shape.width * shape.height * combination.slots);
  const bool on_gpu = state_->stack.resident() != nullptr;
  const bool in_memory = state_->stack.in_memory(0).has_value();
  const Index stack_bytes = shape.width * shape.height * state_->stack.shape().frames * 4;
  engine::Operation operation{
      .shape = shape,
      .inputs = {{.source = &state_->stack,
                  .halo = coaddition::kPeakReach,
                  .frames = combination.slots}},
      .outputs = {{outputs.image},
                  {rescaled ? &*rescaled : outputs.variance},
                  {outputs.count, PixelType::int16}},
      .cost = {pixels * kCombineSeconds, on_gpu ? 0 : pixels * 4},
      .cpu = coaddition::cpu_method(combination),
      .gpu = coaddition::gpu_method(combination),
      .reserved_bytes = in_memory ? std::min(stack_bytes, job.memory() / 2) : 0};
  Device device = filters::run_near_inputs(job, operation);
  if (!outputs.unclipped) return device;
  combination.clip_squared = INFINITY;
  operation.outputs = {{outputs.unclipped}, {}, {nullptr, PixelType::int16}};
  return filters::run_near_inputs(job, std::move(operation));
}

}  // namespace etendue
