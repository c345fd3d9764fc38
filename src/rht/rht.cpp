// The transform's public functions: the checks, and the passes over the image.
#include "etendue/rht.hpp"

#include <fmt/format.h>

#include <cmath>
#include <mutex>
#include <numbers>

#include "core/adapters/derived_source.hpp"
#include "core/adapters/frame_subset.hpp"
#include "core/adapters/masked_source.hpp"
#include "core/sinks.hpp"
#include "engine/driver.hpp"
#include "engine/padding.hpp"
#include "engine/scratch.hpp"
#include "filters/missing/mended.hpp"
#include "rht/lines_simd.hpp"
#include "rht/operation.hpp"
#include "rht/options.hpp"
#include "rht/parts.hpp"
#include "rht/stokes.hpp"

namespace etendue {
namespace {

using namespace filaments;

void require_room_for_window(const Shape& shape, const RhtOptions& options) {
  const bool juvela = options.method == RhtMethod::juvela;
  const int needed = options.wlen + (juvela ? 2 : 2 * options.smr);
  if (std::min(shape.width, shape.height) < needed) {
    throw DataError(fmt::format(
        "the image ({} x {}) is smaller than the window: wlen {}{} needs {} pixels each way",
        shape.width, shape.height, options.wlen,
        juvela ? "" : fmt::format(" with smr {}", options.smr), needed));
  }
}

double backprojection_factor(const Plan& plan, Word peak) {
  if (plan.options.method == RhtMethod::juvela) {
    return std::numbers::pi / plan.angles() / plan.sum_scale;
  }
  return peak > 0 ? 1.0 / peak : 0.0;
}

// An image with a border of its own reflections.
engine::PaddedRows mirrored(const Source& image, PixelType type, Index border) {
  const engine::Input input{.source = &image,
                            .halo = border,
                            .edge = engine::Edge::reflect,
                            .type = type,
                            .pitch = image.shape().width + 2 * border};
  return {input, {0, 1}, input.around({0, image.shape().height})};
}

// 1 where the mask is neither zero nor NaN. Null if there is no mask.
std::unique_ptr<Source> keep_of(const Source* mask) {
  if (!mask) return nullptr;
  return each_pixel<std::uint8_t>(*mask, [](double value) { return std::abs(value) > 0; });
}

// Scratch of one frame, which each frame fills in turn.
class HeldFrame final : public Sink {
 public:
  explicit HeldFrame(const Shape& shape)
      : scratch_({shape.width, shape.height}, PixelType::float32, {}, "the backprojection") {}

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    scratch_.write(0, first_row, rows);
  }
  void read(Index first_row, AnyView rows) const { scratch_.read(0, first_row, rows); }

 private:
  engine::Scratch scratch_;
};

// Clark's backprojection is divided by its frame's peak. For a frame in several strips, the CPU
// holds the sums back until that is known. On a GPU, or on several devices, it is quicker to count
// twice.
class Walk {
 public:
  Walk(const Job& job, const Source& image, const RhtOutputs& outputs, const RhtOptions& options,
       const Source* mask, const Source* signal_mask, PixelType stored)
      : job_(job),
        plan_(options, stored),
        masked_(image, mask),
        keep_(keep_of(signal_mask)),
        setup_{plan_, image.shape(), outputs, static_cast<bool>(outputs.spectra)},
        peaks_(setup_.shape.frames) {
    require_room_for_window(setup_.shape, options);
  }

  /// After `transform`: the power that a backprojection of 1 stands for.
  double unit_of_backprojection(Index frame) const {
    const double factor = backprojection_factor(plan_, peaks_.at(frame));
    return factor > 0 ? 1 / (factor * plan_.sum_scale) : 0;
  }

  Peaks survey() {
    engine::Driver driver(job_, operation());
    survey(driver);
    return peaks_;
  }

  RhtSummary transform(const Peaks& given) {
    if (!given.empty()) peaks_ = given;
    engine::Driver driver(job_, operation());
    const Device device = driver.device();
    const bool lacks_peaks = given.empty() && setup_.outputs.backprojection &&
                             plan_.options.method == RhtMethod::clark && driver.cuts_frames();
    const bool holds = lacks_peaks && device.backend == Backend::cpu && device.others.empty();
    const bool surveys = lacks_peaks && !holds;
    const int passes =
        1 + (surveys ? 1 : 0) + (plan_.options.drht && setup_.wants_stokes() ? 1 : 0);
    job_.expect(static_cast<double>(setup_.shape.frames * setup_.shape.height * passes));
    if (surveys) survey(driver);
    step_ = [&](engine::Tile& tile, Counter& counter, Unpacker& unpacker) {
      const Totals totals = counter.transform(tile);
      listed_ += totals.listed;
      const Coverage coverage = counter.cover();
      observed_ += coverage.observed;
      covered_ += coverage.covered;
      const Word peak = raise_peak(tile.frame(), totals.peak);
      const RhtOutputs& outputs = setup_.outputs;
      if (outputs.backprojection && !holds) counter.scale(backprojection_factor(plan_, peak));
      if (outputs.flags) unpacker.write_flags(counter, tile.frame(), tile.rows());
      if (outputs.spectra) unpacker.send_spectra(counter, tile.frame(), tile.rows());
    };
    if (holds) {
      transform_and_scale(*setup_.outputs.backprojection);
    } else {
      driver.run();
    }
    return {listed_, device, observed_, covered_};
  }

 private:
  engine::Operation operation() const {
    return operation_of(job_, setup_, step_, masked_.plainest(), keep_.get());
  }

  Word raise_peak(Index frame, Word peak) {
    const std::lock_guard lock(mutex_);
    return peaks_.at(frame) = std::max(peaks_.at(frame), peak);
  }

  void survey(engine::Driver& driver) {
    step_ = [&](engine::Tile& tile, Counter& counter, Unpacker& /*unpacker*/) {
      raise_peak(tile.frame(), counter.survey().peak);
    };
    driver.run();
  }

  // On the CPU. The sums wait in the result itself if that lies in memory, and else on the disk.
  void transform_and_scale(Sink& result) {
    const Shape shape = setup_.shape;
    engine::Operation counting = operation();
    std::optional<HeldFrame> held;
    if (const auto pixels = result.in_memory(0); !pixels || pixels->type != PixelType::float32) {
      counting.outputs[kSums].sink = &held.emplace(shape);
    }
    engine::Driver driver(job_, counting, nullptr);
    for (Index frame = 0; frame < shape.frames; ++frame) {
      driver.run({frame, 1});
      const double factor = backprojection_factor(plan_, peaks_[frame]);
      for_each_chunk(job_, {0, shape.height}, shape.width * 4, [&](Rows part, int /*worker*/) {
        RowWriter writer(result, PixelType::float32, shape.width);
        const AnyView rows = writer.begin(frame, part);
        if (held) held->read(part.first, rows);
        scale_sums(rows.as<Word>(), factor);
        writer.finish();
      });
    }
  }

  const Job& job_;
  Plan plan_;
  MaskedSource masked_;
  std::unique_ptr<Source> keep_;
  Setup setup_;
  Step step_;
  std::mutex mutex_;
  Peaks peaks_;
  std::atomic<Index> listed_ = 0;
  std::atomic<Index> observed_ = 0;
  std::atomic<Index> covered_ = 0;
};

// `stored` is the type that the image had before it was mended.
RhtSummary transform_frames(const Job& job, const Source& image, const RhtOutputs& outputs,
                            const RhtOptions& options, const Source* mask, const RhtSky& sky,
                            const Part& part, PixelType stored) {
  if (mask) require_matching_shape(image, *mask, "the mask");
  if (sky.signal_mask) require_matching_shape(image, *sky.signal_mask, "the signal mask");
  SkyStokes stokes(job, image.shape(), outputs, sky, part);
  if (!stokes.has_work()) {
    return Walk(job, image, outputs, options, mask, sky.signal_mask, stored).transform(part.peaks);
  }
  RhtSummary all;
  for (Index frame = 0; frame < image.shape().frames; ++frame) {
    const auto one_of = [frame](const Source* cube) {
      return cube ? std::make_unique<FrameSubset>(*cube,
                                                  std::vector{cube->shape().frames > 1 ? frame : 0})
                  : nullptr;
    };
    const std::array inputs = {one_of(&image), one_of(mask), one_of(sky.signal_mask)};
    Walk walk(job, *inputs[0], stokes.begin(frame), options, inputs[1].get(), inputs[2].get(),
              stored);
    const RhtSummary found =
        walk.transform(part.peaks.empty() ? Peaks{} : Peaks{part.peaks.at(frame)});
    stokes.add(frame, MaskedSource(*inputs[0], inputs[1].get()).plainest(),
               walk.unit_of_backprojection(0));
    all = {all.listed + found.listed, found.device, all.observed + found.observed,
           all.covered + found.covered};
  }
  return all;
}

}  // namespace

Peaks filaments::survey_part(const Source& image, const RhtOptions& options,
                             const Execution& execution, const Source* mask,
                             const Source* signal_mask) {
  return Walk(Job(execution), image, {}, options, mask, signal_mask, image.type()).survey();
}

RhtSummary filaments::transform_part(const Source& image, const RhtOutputs& outputs,
                                     const RhtOptions& options, const Execution& execution,
                                     const Source* mask, const RhtSky& sky, const Part& part) {
  return transform_frames(Job(execution), image, outputs, options, mask, sky, part, image.type());
}

RhtSummary rht(const Source& image, const RhtOutputs& outputs, const RhtOptions& options,
               const Execution& execution, const Source* mask, const RhtSky& sky) {
  check_sinks(image.shape(),
              {outputs.backprojection, outputs.angle, outputs.q, outputs.u, outputs.flags},
              {&image, mask, sky.signal_mask});
  check_sinks({image.shape().width, image.shape().height},
              {outputs.template_i, outputs.template_q, outputs.template_u},
              {&image, mask, sky.signal_mask});
  validate(options);
  const Job job(execution);
  filters::Mended mended(job, image, {options.missing, options.fill});
  RhtSummary summary =
      transform_frames(job, mended.source(), outputs, options, mask, sky, {}, image.type());
  mended.report("the map");
  return summary;
}

RhtMaps rht(ConstAnyView image, const RhtOptions& options, const Execution& execution) {
  RhtMaps maps{{image.width, image.height}, {image.width, image.height}};
  MemorySink backprojection(maps.backprojection.view());
  MemorySink angle(maps.angle.view());
  RhtOutputs outputs;
  outputs.backprojection = &backprojection;
  outputs.angle = &angle;
  rht(MemorySource(image), outputs, options, execution);
  return maps;
}

void rht_cube(const Source& image, View<double> cube, const RhtOptions& options,
              const Execution& execution, const Source* mask) {
  const Job job(execution);
  const Plan plan(options, image.type());
  const Shape shape = image.shape();
  if (options.method != RhtMethod::clark) throw ArgumentError("the dense cube needs method clark");
  if (shape.frames != 1 || shape.width * shape.height == 0) {
    throw DataError(fmt::format("the dense cube needs one image, not {} pixels", describe(shape)));
  }
  if (cube.height != shape.width * shape.height || cube.width != plan.angles()) {
    throw ArgumentError(fmt::format("the cube must have {} rows of {} angles",
                                    shape.width * shape.height, plan.angles()));
  }
  if (mask) require_matching_shape(image, *mask, "the mask");
  MemorySink result(cube);
  check_sinks({cube.width, cube.height}, {&result}, {&image, mask});

  // Discs are symmetric, so mirroring the image mirrors its bitmap too.
  const Index border = plan.radius + options.smr;
  filters::Mended mended(job, image, {options.missing, options.fill});
  const engine::PaddedRows padded = mirrored(mended.source(), plan.pixel, border);
  const std::unique_ptr<Source> keep = keep_of(mask);
  const engine::PaddedRows padded_keep = mirrored(keep ? *keep : image, PixelType::uint8, border);
  const RhtOutputs no_maps;
  const Setup setup{plan, padded.shape(), no_maps, true, true};
  const Step step = [&](engine::Tile& tile, Counter& counter, Unpacker& unpacker) {
    counter.transform(tile);
    unpacker.fill_cube(counter, tile.rows(), border, cube);
  };
  job.expect(static_cast<double>(setup.shape.height));
  engine::Driver(job, operation_of(job, setup, step, padded, mask ? &padded_keep : nullptr)).run();
  mended.report("the map");
}

}  // namespace etendue
