// Despeckling and normalising on a GPU. Kernels address pixels by their rows in the frame.
#include <fmt/format.h>

#include <cmath>

#include "core/math.hpp"
#include "neutron/launch.hpp"
#include "neutron/spots/noise.hpp"
#include "neutron/worker.hpp"

namespace etendue::neutron {
namespace {

using engine::GpuView;
using gpu::Buffer;

constexpr Index kSpan = 64;  // Pixels each way that a group classifies.
constexpr Index kMostFrames = 256;
constexpr Index kCountStride = 32;  // Atomic sums in one cache line would wait for each other.

std::string exact(float value) {
  return fmt::format("{:.9e}f", value);
}

// Pixels round a group's own whose class it needs too.
int ring_of(const Plan& plan) {
  return plan.method == DespeckleMethod::li ? 3 : plan.dilate ? 1 : 0;
}

gpu::Program despeckle_program(const Plan& plan, PixelType type, const gpu::Context& context) {
  gpu::Program program = typed_program("despeckle", type, context).define("RING", ring_of(plan));
  if (plan.follows_noise()) {
    return program.define("METHOD_AUTO", 1)
        .define("PATH_LENGTH", rule::kPathLength)
        .define("SURROUND_RANK", rule::kSurroundRank)
        .define("SKIRT", exact(rule::kSkirt))
        .define("SHARPNESS", exact(rule::kSharpness))
        .define("LINE_MARGIN", exact(rule::kLineMargin))
        .define("TEXTURE", exact(rule::kTexture));
  }
  if (plan.windows[1].offsets.empty()) return program.define("METHOD_OUTLIER", 1);
  for (int i = 0; i <= 4; ++i) {
    if (i > 0) program.define(fmt::format("SMOOTH{}", i), exact(plan.smooth.at(i)));
    program.define(fmt::format("CURVE{}", i), exact(plan.curve.at(i)));
  }
  for (const int size : {1, 2}) {
    std::string steps;
    for (const auto& [low, high] : plan.windows.at(size).network) {
      steps += fmt::format("STEP({},{})", low, high);
    }
    program.define(fmt::format("NETWORK{}", 3 + 2 * size), steps);
  }
  return program.define("METHOD_LI", plan.method == DespeckleMethod::li ? 1 : 0);
}

gpu::Program time_program(PixelType type, const gpu::Context& context) {
  const auto lowest = with_pixel_type(type, []<class T>(T) {
    return std::is_integral_v<T> ? static_cast<float>(std::numeric_limits<T>::lowest()) : 0;
  });
  return typed_program("along_time", type, context)
      .define("LOWEST", exact(lowest))
      .define("TIME_SAMPLES", kTimeSamples)
      .define("SAMPLE_GAP", kSampleGap)
      .define("DRIFT", rule::kDrift)
      .define("DRIFT_MARGIN", exact(rule::kDriftMargin))
      .define("OVER_DRIFT", exact(rule::kOverDrift))
      .define("SKIRT", exact(rule::kSkirt));
}

class GpuWorker final : public FrameWorker {
 public:
  GpuWorker(const Setup& setup, const engine::Site& site)
      : FrameWorker(setup),
        shape_(setup.shape),
        area_(setup.dose_area()),
        queue_(*site.queue),
        noise_program_(typed_program("noise", setup.type, queue_.context())),
        divide_program_(typed_program("normalize", setup.type, queue_.context())) {
    if (const Plan* plan = setup.plan) {
      clean_program_ = despeckle_program(*plan, setup.type, queue_.context());
      changed_ = queue_.allocate<std::uint32_t>(site.frames * kCountStride);
      window_ = queue_.upload(plan->windows[0].offsets);
      if (plan->follows_noise()) {
        samples_ = queue_.allocate<NoiseSample>(site.frames * kNoiseSamples);
        tables_ = queue_.allocate<NoiseTable>(site.frames);
        const bool spills = 8 * kNoiseSamples + 1024 > queue_.context().properties().shared_bytes;
        noise_program_.define("SPILL_KEYS", spills ? 1 : 0);
        spill_ = queue_.allocate<std::uint64_t>(spills ? site.frames * kNoiseSamples : 0);
      }
    }
    if (!setup.windows.empty()) {
      time_program_ = time_program(setup.type, queue_.context());
      neighbours_ = queue_.allocate<Neighbours>(site.frames);
      time_samples_ = queue_.allocate<TimeSample>(site.frames * kTimeSamples);
      time_rules_ = queue_.allocate<TimeRule>(site.frames);
    }
    if (setup.holds_cleaned()) {
      const Index stride = (site.rows + 2 * setup.fill_halo()) * shape_.width;
      held_ = {queue_.allocate<std::byte>(site.frames * stride * size_of(setup.type)), 0,
               shape_.width, stride};
    }
    if (setup.calibration && setup.wants_frames) {
      undefined_ = queue_.allocate<std::uint32_t>(site.frames);
      doses_ = queue_.allocate<double>(site.frames);
    }
    if (!area_.empty()) row_sums_ = queue_.allocate<DoseRow>(site.frames * area_.rows.count);
  }

 private:
  void sample_noise(engine::Tile& tile) override {
    launch(queue_, noise_program_, "sample_noise",
           {{kNoiseSamples / kGroup, tile.frames().count}, {kGroup}},
           {{"pixels", input(tile, kFramesInput)}},
           {{"width", shape_.width},
            {"height", shape_.height},
            {"first", tile.rows().first},
            {"end", tile.rows().end()},
            {"samples", samples_}});
    if (setup_.windows.empty()) return;
    std::vector<Neighbours> neighbours;
    for (Index frame = tile.frame(); frame < tile.frames().end(); ++frame) {
      neighbours.push_back(setup_.neighbours(frame));
    }
    send(neighbours_, neighbours);
    launch(queue_, time_program_, "sample_in_time",
           {{kTimeSamples / kGroup, tile.frames().count}, {kGroup}},
           {{"pixels", input(tile, kFramesInput)}},
           {{"width", shape_.width},
            {"height", shape_.height},
            {"first", tile.rows().first},
            {"end", tile.rows().end()},
            {"neighbours", neighbours_},
            {"samples", time_samples_}});
  }

  void fit_noise(engine::Tile& tile) override {
    const Index count = tile.frames().count;
    const float least = least_noise(setup_.type);
    queue_.launch(noise_program_, "fit_noise", {{count}, {kGroup}},
                  {{"samples", samples_},
                   {"least", least},
                   {"seek_events", setup_.plan->method == DespeckleMethod::automatic},
                   {"spill", spill_},
                   {"tables", tables_}});
    if (setup_.windows.empty()) return;
    Image<TimeSample> samples(kTimeSamples, count);
    queue_.download(samples.data(), time_samples_, samples.size() * Index{sizeof(TimeSample)});
    const auto tables = queue_.download<NoiseTable>(tables_, count);
    // The GPU would be idle while the host judges, so it presumes that every frame is alike.
    std::vector<TimeRule> rules(count, {.alike = 1, .noise = {}});
    const bool presumes = tile.strips().size() == 1;
    if (presumes) {
      send(time_rules_, rules);
      clean_alone(tile, true);
    }
    queue_.job().parallel_for(count, [&](Index i, int /*worker*/) {
      rules[i] = compare_frames({samples.row(i), kTimeSamples}, setup_.neighbours(tile.frame() + i),
                                tables[i], least, shape_);
      setup_.counts[tile.frame() + i].along_time = rules[i].alike != 0;
    });
    send(time_rules_, rules);
    cleaned_alone_ = presumes && std::ranges::all_of(rules, &TimeRule::alike);
  }

  NamedViews views_to_clean(engine::Tile& tile, bool for_good) {
    const Rows rows = setup_.rows_to_clean(tile.rows());
    cleaned_ = setup_.holds_cleaned() ? held_.from(0, -rows.first) : output(tile, kFramesOutput);
    return {{"pixels", input(tile, kFramesInput)},
            {"cleaned", cleaned_},
            {"spots", for_good ? output(tile, kSpotsOutput) : GpuView{}}};
  }

  // Of frames that are like their neighbours, it takes only the hot pixels.
  void clean_alone(engine::Tile& tile, bool for_good) {
    const Plan& plan = *setup_.plan;
    const Rows rows = setup_.rows_to_clean(tile.rows());
    const Rows known = rows.grown(kHalo, shape_.height);
    const Index step = kSpan - 2 * Index{ring_of(plan)};
    queue_.fill(changed_, 0);
    launch(queue_, clean_program_, "despeckle",
           {{ceil_div(shape_.width, step), ceil_div(rows.count, step), tile.frames().count},
            {kSpan, kGroup / kSpan}},
           views_to_clean(tile, for_good),
           {{"changed", changed_},
            {"width", shape_.width},
            {"height", shape_.height},
            {"input_first", known.first},
            {"input_end", known.end()},
            {"first", rows.first},
            {"end", rows.end()},
            {"own_first", tile.rows().first},
            {"own_end", tile.rows().end()},
            {"edge", static_cast<int>(plan.edge)},
            {"t3", plan.thresholds[0]},
            {"t5", plan.thresholds[1]},
            {"t7", plan.thresholds[2]},
            {"sigmas", plan.sigmas},
            {"tables", tables_},
            {"window", window_},
            {"area", plan.windows[0].offsets.size()},
            {"time_rules", time_rules_}});
  }

  void clean(engine::Tile& tile, bool for_good) override {
    if (!cleaned_alone_) clean_alone(tile, for_good);
    if (setup_.windows.empty()) return;
    constexpr Index kStep = kSpan - 2;
    const Rows rows = setup_.rows_to_clean(tile.rows());
    const Index frames = tile.frames().count;
    launch(queue_, time_program_, "replace_hits",
           {{frames * ceil_div(shape_.width, kStep), ceil_div(rows.count, kStep)}, {kSpan}},
           views_to_clean(tile, for_good),
           {{"changed", changed_},
            {"frames", frames},
            {"width", shape_.width},
            {"height", shape_.height},
            {"first", rows.first},
            {"end", rows.end()},
            {"own_first", tile.rows().first},
            {"own_end", tile.rows().end()},
            {"sigmas", setup_.plan->sigmas},
            {"rules", time_rules_}});
  }

  void sample_dose(engine::Tile& tile) override {
    const Rows rows = area_.within(tile.rows());
    launch(queue_, divide_program_, "sum_dose_rows",
           {{rows.count, tile.frames().count, 2}, {kGroup}}, views_to_divide(tile),
           {{"first", rows.first},
            {"left", area_.left},
            {"columns", area_.width},
            {"top", area_.rows.first},
            {"rows", area_.rows.count},
            {"least", setup_.floor()},
            {"ceiling", setup_.ceiling},
            {"sums", row_sums_}});
  }

  std::vector<DoseRow> take_dose_rows(Index frames) override {
    return queue_.download<DoseRow>(row_sums_, frames * area_.rows.count);
  }

  void divide(engine::Tile& tile) override {
    constexpr Index kRowsInGroup = 32;
    NamedViews views = views_to_divide(tile);
    std::vector<double> doses;
    for (const FrameCounts& frame : setup_.counts.subspan(tile.frame(), tile.frames().count)) {
      doses.push_back(frame.dose.ratio);
    }
    send(doses_, doses);
    views.emplace_back("scatter", input(tile, kScatterInput));
    views.emplace_back("result", output(tile, kFramesOutput));
    const Index across = ceil_div(shape_.width, kSpan);
    queue_.fill(undefined_, 0);
    launch(queue_, divide_program_, "divide",
           {{across * ceil_div(tile.rows().count, kRowsInGroup), tile.frames().count},
            {kSpan, kGroup / kSpan}},
           views,
           {{"doses", doses_},
            {"width", shape_.width},
            {"height", shape_.height},
            {"first", tile.rows().first},
            {"end", tile.rows().end()},
            {"groups_across", across},
            {"rows_in_group", kRowsInGroup},
            {"least", setup_.floor()},
            {"ceiling", setup_.ceiling},
            {"fill", setup_.fills()},
            {"take_log", setup_.log},
            {"undefined", undefined_}});
  }

  std::vector<FrameCounts> take_counts(Index frames) override {
    std::vector<FrameCounts> counts(frames);
    const auto fetch = [&](const Buffer& from, Index stride, Index FrameCounts::*to) {
      if (from.size() == 0) return;
      const auto values = queue_.download<std::uint32_t>(from, frames * stride);
      for (Index i = 0; i < frames; ++i) counts[i].*to = values[i * stride];
    };
    fetch(changed_, kCountStride, &FrameCounts::changed);
    fetch(undefined_, 1, &FrameCounts::undefined);
    return counts;
  }

  template <class T>
  void send(const Buffer& to, const std::vector<T>& values) {
    queue_.upload(to, values.data(), std::ssize(values) * Index{sizeof(T)});
  }

  // The frames' neighbours lie before and after the tile's own.
  GpuView input(engine::Tile& tile, Index i) const {
    Rows frames = tile.frames();
    if (i == kFramesInput && !setup_.windows.empty()) {
      const Index first = setup_.windows[frames.first].first;
      frames = {first, setup_.windows[frames.end() - 1].end() - first};
    }
    GpuView view = tile.reader(i).on_gpu(frames, tile.rows()).from(0, -tile.rows().first);
    view.start += (tile.frame() - frames.first) * view.frame_stride;
    return view;
  }
  static GpuView output(engine::Tile& tile, Index i) {
    return tile.gpu_output(i).from(0, -tile.rows().first);
  }

  NamedViews views_to_divide(engine::Tile& tile) const {
    return {{"pixels", setup_.plan ? cleaned_ : input(tile, kFramesInput)},
            {"dark", input(tile, kDarkInput)},
            {"open", input(tile, kOpenInput)}};
  }

  Shape shape_;
  Rectangle area_;
  gpu::Queue& queue_;
  gpu::Program noise_program_;
  gpu::Program divide_program_;
  gpu::Program clean_program_;
  gpu::Program time_program_;
  GpuView held_;
  GpuView cleaned_;
  bool cleaned_alone_ = false;  // The tile has been through `clean_alone` already.
  Buffer changed_;
  Buffer window_;
  Buffer samples_;
  Buffer spill_;
  Buffer tables_;
  Buffer neighbours_;
  Buffer time_samples_;
  Buffer time_rules_;
  Buffer undefined_;
  Buffer row_sums_;
  Buffer doses_;
};

}  // namespace

gpu::Program typed_program(const std::string& name, PixelType type, const gpu::Context& context) {
  const std::string largest = with_pixel_type(type, []<class T>(T) {
    return std::is_integral_v<T> ? fmt::format("{}u", +std::numeric_limits<T>::max()) : "0";
  });
  return gpu::Program{"neutron/kernels/" + name + ".cl"}
      .define("PIXEL", gpu::type_in_kernels(type))
      .define("ON_CPU", context.properties().is_cpu ? 1 : 0)
      .define("FLOATING", is_float(type) ? 1 : 0)
      .define("LARGEST", largest)
      .define("SAMPLES", kNoiseSamples)
      .define("KNOTS", kNoiseGroups)
      .define("CELLS", kNoiseCells)
      .define("EVENT_SIGMAS", exact(kEventSigmas))
      .define("EVENT_RARITY", kEventRarity)
      .define("EVENTS_IN_GROUP", kEventsInGroup)
      .define("TIME_RULE_WORDS", static_cast<int>(sizeof(TimeRule) / 4))
      .define("COUNT_STRIDE", kCountStride)
      .define("FILL_REACH", kFillReach);
}

engine::Method gpu_method(const Setup& setup) {
  return {.make = engine::worker<GpuWorker>(setup),
          .scratch = setup.cost_of_cleaned(),
          .most_frames = kMostFrames};
}

}  // namespace etendue::neutron
