// The transform's public functions: checks, the choice of device, and the walk over strips.
#include "etendue/rht.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "core/masked_source.hpp"
#include "gpu/queue.hpp"
#include "rht/bitmap_simd.hpp"
#include "rht/engine.hpp"
#include "rht/unpack.hpp"

namespace etendue {
namespace {

using namespace filaments;

// These keep a strip's count of pixels within a word, and its bands within a GPU's grid.
constexpr Index kLargestStripBytes = Index{8} << 30;
constexpr Index kLargestStripRows = 1 << 20;

struct Work {
  std::vector<Rows> strips;
  std::unique_ptr<Engine> engine;
  Device device;
};

StripCost strip_cost(const Setup& setup, bool on_gpu) {
  const Plan& plan = setup.plan;
  const RhtOutputs& outputs = setup.outputs;
  const Layout layout(plan, setup.image.shape().width);
  const int copies = on_gpu ? 2 : 1;  // Planes are on the device and on the host.
  const Index input_row = layout.width * (size_of(plan.pixel) + (setup.keep ? 1 : 0));
  const Index band_bytes = layout.pitch * kPlanes * 4 * copies;

  StripCost cost{.per_row = input_row + ceil_div(band_bytes, kBandRows),
                 .fixed = input_row * 2 * (plan.radius + plan.options.smr) +
                          band_bytes * layout.all_bands(0) + Unpacker::memory_needed(setup),
                 .step = kBandRows};
  for (const Sink* map : {outputs.backprojection, outputs.angle, outputs.q, outputs.u}) {
    if (map) cost.per_row += layout.width * 4;
  }
  if (setup.keep_excess) cost.per_row += layout.excess_per_band() * 4 / kBandRows * copies;
  if (!on_gpu) {
    const Index halo = 4 * Index{plan.options.smr};
    const Index bitmap_tile = (kBitmapColumns + halo) * (Index{kBitmapBands} * kBandRows + halo);
    cost.fixed += setup.job.threads() * (bitmap_tile * 16 + Index{plan.tile_words()} * 4);
  }
  return cost;
}

Work prepare(const Setup& setup) {
  const Shape shape = setup.image.shape();
  const Plan& plan = setup.plan;
  const auto pixels = static_cast<double>(shape.width * shape.height * shape.frames);
  const double seconds_per_pixel =
      3e-12 * static_cast<double>(plan.taps.size()) + (plan.options.method == RhtMethod::juvela
                                                           ? 5e-11 * plan.mean_area
                                                           : 3e-10 * plan.options.smr);
  const double excess_bytes = setup.keep_excess ? plan.angles() * plan.excess_bits / 8.0 : 0;
  gpu::Context* context =
      gpu::choose(setup.job, {pixels * seconds_per_pixel, pixels * (12 + excess_bytes)});

  const StripCost cost = strip_cost(setup, context != nullptr);
  const auto attempt = [&](Index budget) {
    budget = std::min({budget, kLargestStripBytes, cost.fixed + cost.per_row * kLargestStripRows});
    Work work{plan_strips(shape.height, cost, budget), nullptr, gpu::device_of(context)};
    const Index rows = work.strips.front().count;
    work.engine = context ? make_gpu_engine(setup, rows, *context) : make_cpu_engine(setup, rows);
    return work;
  };
  if (!context) return attempt(setup.job.memory());
  return gpu::with_memory_that_fits(gpu::Queue(*context, setup.job).memory(), attempt);
}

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
class MirroredSource final : public Source {
 public:
  MirroredSource(const Source& image, Index border) : image_(image), border_(border) {}

  Shape shape() const override {
    return {image_.shape().width + 2 * border_, image_.shape().height + 2 * border_};
  }
  PixelType type() const override { return image_.type(); }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const Shape inner = image_.shape();
    const Index size = size_of(rows.type);
    for (Index y = 0; y < rows.height; ++y) {
      std::byte* row = rows.row(y) + border_ * size;
      image_.read(frame, mirror(first_row + y - border_, inner.height),
                  {row, rows.type, inner.width, 1});
      for (Index i = 0; i < border_; ++i) {
        for (const Index x : {-1 - i, inner.width + i}) {
          std::memcpy(row + x * size, row + mirror(x, inner.width) * size, size);
        }
      }
    }
  }

 private:
  const Source& image_;
  Index border_;
};

// 1 where the mask is neither zero nor NaN.
Image<std::uint8_t> read_keep(const Source& mask) {
  Image<std::uint8_t> keep(mask.shape().width, mask.shape().height);
  RowReader reader(mask, PixelType::float64);
  for (Index y = 0; y < keep.height(); ++y) {
    const double* row = reader.read(0, {y, 1}).as<const double>().data;
    std::transform(row, row + keep.width(), keep.row(y), [](double v) { return std::abs(v) > 0; });
  }
  return keep;
}

}  // namespace

RhtSummary rht(const Source& image, const RhtOutputs& outputs, const RhtOptions& options,
               const Execution& execution, const Source* mask) {
  const Job job(execution);
  const Plan plan(options, image.type());
  const Shape shape = image.shape();
  require_room_for_window(shape, options);
  const MaskedSource masked(image, mask, options.missing);
  const Setup setup{job, plan, masked, outputs, static_cast<bool>(outputs.spectra)};
  const auto [strips, engine, device] = prepare(setup);
  Unpacker unpacker(setup);

  // A frame in several strips is counted twice, as its peak must be known before any is written.
  const bool survey_first =
      strips.size() > 1 && outputs.backprojection && options.method == RhtMethod::clark;
  const int passes = 1 + (survey_first ? 1 : 0) + (options.drht && setup.wants_stokes() ? 1 : 0);
  job.expect(static_cast<double>(shape.frames * shape.height * passes));

  RhtSummary summary{0, device};
  for (Index frame = 0; frame < shape.frames; ++frame) {
    Word peak = 0;
    if (survey_first) {
      for (const Rows strip : strips) {
        engine->make_bitmap(frame, strip);
        peak = std::max(peak, engine->survey().peak);
      }
    }
    for (const Rows strip : strips) {
      engine->make_bitmap(frame, strip);
      const Totals totals = engine->transform();
      summary.listed += totals.listed;
      peak = std::max(peak, totals.peak);
      if (outputs.backprojection) engine->write_backprojection(backprojection_factor(plan, peak));
      if (outputs.flags) unpacker.write_flags(*engine, frame, strip);
      if (outputs.spectra) unpacker.send_spectra(*engine, frame, strip);
    }
  }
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

  // Discs are symmetric, so mirroring the image mirrors its bitmap too.
  const Index border = plan.radius + options.smr;
  const MaskedSource masked(image, nullptr, options.missing);
  const MirroredSource mirrored(masked, border);
  const Image<std::uint8_t> keep = mask ? read_keep(*mask) : Image<std::uint8_t>{};
  const MemorySource keep_source(keep.view());
  const MirroredSource mirrored_keep(keep_source, border);
  const RhtOutputs no_maps;
  const Setup setup{job, plan, mirrored, no_maps, true, true, mask ? &mirrored_keep : nullptr};
  const Work work = prepare(setup);
  const Unpacker unpacker(setup);

  job.expect(static_cast<double>(mirrored.shape().height));
  for (const Rows strip : work.strips) {
    work.engine->make_bitmap(0, strip);
    work.engine->transform();
    unpacker.fill_cube(*work.engine, strip, border, cube);
  }
}

}  // namespace etendue
