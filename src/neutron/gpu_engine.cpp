// Every plane on the device has one layout: a slot for each frame, which starts at the strip's
// first row of input. The dark and the open beam have one slot.
#include <fmt/format.h>

#include <cmath>

#include "core/math.hpp"
#include "gpu/queue.hpp"
#include "neutron/engine.hpp"
#include "neutron/noise.hpp"

namespace etendue::neutron {
namespace {

using gpu::Buffer;

constexpr Index kSpan = 64;  // Pixels each way that a group classifies.
constexpr Index kGroup = 256;

std::string exact(float value) {
  return fmt::format("{:.9e}f", value);
}

gpu::Program typed_program(const std::string& name, PixelType type, const gpu::Context& context) {
  static constexpr std::array kNames = {"u8",  "signed char", "u16", "short", "u32",
                                        "int", "u64",         "i64", "float", "double"};
  const std::string largest = with_pixel_type(type, []<class T>(T) {
    return std::is_integral_v<T> ? fmt::format("{}u", +std::numeric_limits<T>::max()) : "0";
  });
  return gpu::Program{"neutron/kernels/" + name + ".cl"}
      .define("PIXEL", kNames.at(static_cast<std::size_t>(type)))
      .define("ON_CPU", context.properties().is_cpu ? 1 : 0)
      .define("FLOATING", is_float(type) ? 1 : 0)
      .define("LARGEST", largest)
      .define("SAMPLES", kNoiseSamples)
      .define("KNOTS", kNoiseGroups)
      .define("CELLS", kNoiseCells)
      .define("FILL_REACH", kFillReach);
}

// Pixels round a group's own whose class it needs too.
int ring_of(const Plan& plan) {
  return plan.method == DespeckleMethod::li ? 3 : plan.dilate ? 1 : 0;
}

gpu::Program despeckle_program(const Plan& plan, PixelType type, const gpu::Context& context) {
  gpu::Program program = typed_program("despeckle", type, context).define("RING", ring_of(plan));
  if (plan.method == DespeckleMethod::automatic) {
    return program.define("METHOD_AUTO", 1)
        .define("PATH_LENGTH", rule::kPathLength)
        .define("SURROUND_RANK", rule::kSurroundRank)
        .define("SKIRT", exact(rule::kSkirt))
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

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Setup& setup, const Share& share, gpu::Context& context)
      : setup_(setup),
        shape_(setup.source.shape()),
        type_(setup.source.type()),
        area_(setup.dose_area()),
        stride_(share.rows * shape_.width),
        queue_(context, setup.job),
        noise_program_(typed_program("noise", type_, context)),
        divide_program_(typed_program("normalize", type_, context)) {
    const Index pixels = share.slots * stride_;
    input_ = cleaned_ = queue_.allocate<std::byte>(pixels * size_of(type_));
    if (setup.outputs.spots) spots_ = queue_.allocate<std::uint8_t>(pixels);
    if (const Plan* plan = setup.plan) {
      clean_program_ = despeckle_program(*plan, type_, context);
      cleaned_ = queue_.allocate<std::byte>(input_.size());
      changed_ = queue_.allocate<std::uint32_t>(share.slots);
      window_ = queue_.upload(plan->windows[0].offsets);
      if (plan->method == DespeckleMethod::automatic) {
        samples_ = queue_.allocate<NoiseSample>(share.slots * kNoiseSamples);
        tables_ = queue_.allocate<NoiseTable>(share.slots);
        queue_.fill(samples_, 0);
      }
    }
    if (setup.calibration) {
      dark_ = queue_.allocate<float>(stride_);
      open_ = queue_.allocate<float>(stride_);
      result_ = queue_.allocate<float>(pixels);
      undefined_ = queue_.allocate<std::uint32_t>(share.slots);
      row_sums_ = queue_.allocate<double>(2 * share.slots * area_.rows.count);
      doses_ = queue_.upload(std::vector<double>(share.slots, 1));
    }
  }

  void load(Index slot, Index frame, const Strip& strip) override {
    queue_.upload_rows(input_, setup_.source, frame, strip.input, type_,
                       slot * stride_ * size_of(type_));
  }

  void sample_noise(Index slots, const Strip& strip) override {
    queue_.launch(noise_program_, "sample_noise", {{kNoiseSamples / kGroup, slots}, {kGroup}},
                  {{"pixels", input_},
                   {"stride", stride_},
                   {"width", shape_.width},
                   {"height", shape_.height},
                   {"input_first", strip.input.first},
                   {"own_first", strip.own.first},
                   {"own_end", strip.own.end()},
                   {"samples", samples_}});
  }

  void fit_noise(Index slots) override {
    queue_.launch(noise_program_, "fit_noise", {{slots}, {kGroup}},
                  {{"samples", samples_}, {"least", least_noise(type_)}, {"tables", tables_}});
  }

  void clean(Index slots, const Strip& strip) override {
    const Plan& plan = *setup_.plan;
    const Index step = kSpan - 2 * Index{ring_of(plan)};
    queue_.fill(changed_, 0);
    queue_.launch(clean_program_, "despeckle",
                  {{ceil_div(shape_.width, step), ceil_div(strip.cleaned.count, step), slots},
                   {kSpan, kGroup / kSpan}},
                  {{"pixels", input_},
                   {"cleaned", cleaned_},
                   {"spots", spots_},
                   {"changed", changed_},
                   {"stride", stride_},
                   {"width", shape_.width},
                   {"height", shape_.height},
                   {"input_first", strip.input.first},
                   {"input_end", strip.input.end()},
                   {"first", strip.cleaned.first},
                   {"end", strip.cleaned.end()},
                   {"own_first", strip.own.first},
                   {"own_end", strip.own.end()},
                   {"mirrored", plan.border == Border::mirror},
                   {"t3", plan.thresholds[0]},
                   {"t5", plan.thresholds[1]},
                   {"t7", plan.thresholds[2]},
                   {"sigmas", plan.sigmas},
                   {"tables", tables_},
                   {"window", window_},
                   {"area", plan.windows[0].offsets.size()}});
  }

  void sample_dose(Index slots, const Strip& strip) override {
    const Rows rows = area_.within(strip.own);
    load_maps(strip);
    queue_.launch(divide_program_, "sum_dose_rows", {{rows.count, slots}, {kGroup}},
                  {{"pixels", cleaned_},
                   {"dark", dark_},
                   {"open", open_},
                   {"stride", stride_},
                   {"width", shape_.width},
                   {"input_first", strip.input.first},
                   {"first", rows.first},
                   {"left", area_.left},
                   {"columns", area_.width},
                   {"top", area_.rows.first},
                   {"rows", area_.rows.count},
                   {"least", setup_.floor()},
                   {"sums", row_sums_}});
  }

  void fit_dose(Index slots) override {
    queue_.launch(divide_program_, "total_dose", {{slots}, {kGroup}},
                  {{"sums", row_sums_},
                   {"rows", area_.rows.count},
                   {"scale", setup_.calibration->dose_scale},
                   {"doses", doses_}});
  }

  void divide(Index slots, const Strip& strip) override {
    constexpr Index kPerThread = 8;
    const Index count = strip.own.count * shape_.width;
    queue_.fill(undefined_, 0);
    if (!setup_.outputs.frames) return;
    load_maps(strip);
    queue_.launch(divide_program_, "divide",
                  {{ceil_div(count, kGroup * kPerThread), slots}, {kGroup}},
                  {{"pixels", cleaned_},
                   {"dark", dark_},
                   {"open", open_},
                   {"doses", doses_},
                   {"stride", stride_},
                   {"width", shape_.width},
                   {"height", shape_.height},
                   {"input_first", strip.input.first},
                   {"own_first", strip.own.first},
                   {"own_end", strip.own.end()},
                   {"per_thread", kPerThread},
                   {"least", setup_.floor()},
                   {"fill", setup_.fills()},
                   {"take_log", setup_.calibration->options.log},
                   {"result", result_},
                   {"undefined", undefined_}});
  }

  std::vector<Tally> tallies(Index slots) override {
    std::vector<Tally> tallies(slots);
    const auto fetch = [&]<class T, class Member>(const Buffer& from, T, Member Tally::*member) {
      if (from.size() == 0) return;
      const std::vector<T> values = queue_.download<T>(from, slots);
      for (Index slot = 0; slot < slots; ++slot) tallies[slot].*member = values[slot];
    };
    fetch(changed_, std::uint32_t{}, &Tally::changed);
    fetch(undefined_, std::uint32_t{}, &Tally::undefined);
    fetch(doses_, double{}, &Tally::dose);
    return tallies;
  }

  void store(Index slot, Index frame, const Strip& strip) override {
    const Index first = slot * stride_ + (strip.own.first - strip.input.first) * shape_.width;
    const auto write = [&](Sink* sink, const Buffer& from, PixelType type) {
      if (!sink) return;
      queue_.download_rows(*sink, frame, strip.own, from, type, shape_.width,
                           first * size_of(type));
    };
    if (setup_.calibration) {
      write(setup_.outputs.frames, result_, PixelType::float32);
    } else {
      write(setup_.outputs.frames, cleaned_, type_);
    }
    write(setup_.outputs.spots, spots_, PixelType::uint8);
  }

 private:
  // With one strip, once for all frames.
  void load_maps(const Strip& strip) {
    if (std::exchange(mapped_, &strip) == &strip) return;
    queue_.upload_rows(dark_, *setup_.calibration->dark, 0, strip.input, PixelType::float32);
    queue_.upload_rows(open_, *setup_.calibration->open, 0, strip.input, PixelType::float32);
  }

  Setup setup_;
  Shape shape_;
  PixelType type_;
  DoseArea area_;
  Index stride_;
  gpu::Queue queue_;
  gpu::Program noise_program_;
  gpu::Program divide_program_;
  gpu::Program clean_program_;
  Buffer input_;
  Buffer cleaned_;
  Buffer spots_;
  Buffer changed_;
  Buffer window_;
  Buffer samples_;
  Buffer tables_;
  const Strip* mapped_ = nullptr;  // Whose rows `dark_` and `open_` hold.
  Buffer dark_;
  Buffer open_;
  Buffer result_;
  Buffer undefined_;
  Buffer row_sums_;
  Buffer doses_;
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(const Setup& setup, const Share& share,
                                        gpu::Context& context) {
  return std::make_unique<GpuEngine>(setup, share, context);
}

}  // namespace etendue::neutron
