// Applying a fit. The difference and its variance are each one fused convolution, between sources
// that fill bad pixels and a sink that masks.
#include <atomic>
#include <limits>

#include "subtract/defects.hpp"
#include "subtract/kernel_shape.hpp"
#include "subtract/options.hpp"

namespace etendue {
namespace {

using namespace subtraction;

// An exposure's variance over that of its sky, which float32 holds whatever the image's units.
class RelativeVarianceSource final : public Source {
 public:
  RelativeVarianceSource(const Exposure& exposure, const ExposureModel& model)
      : exposure_(exposure), model_(model) {}

  Shape shape() const override { return exposure_.image.shape(); }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const View<float> result = rows.as<float>();
    if (!exposure_.variance) {
      exposure_.image.read(frame, first_row, rows);
      for (Index y = 0; y < rows.height; ++y) {
        std::transform(result.row(y), result.row(y) + rows.width, result.row(y),
                       RelativeVariance(model_));
      }
      return;
    }
    const double scale = 1 / (model_.noise * model_.noise);
    RowReader reader(*exposure_.variance, PixelType::float64);
    for (Index y = 0; y < rows.height; ++y) {
      const double* map = reader.read(frame, {first_row + y, 1}).as<const double>().data;
      std::transform(map, map + rows.width, result.row(y),
                     [scale](double value) { return static_cast<float>(value * scale); });
    }
  }

 private:
  const Exposure& exposure_;
  const ExposureModel& model_;
};

// How a convolution's result comes to science units: times `factor`, over `divisor` to a `power`.
struct Units {
  double factor = 1;
  std::vector<double> divisor;  // A polynomial; none if empty.
  int power = 1;
  PixelType type = PixelType::float32;
};

class FinishingSink final : public Sink {
 public:
  FinishingSink(Sink& sink, const Shape& shape, const DifferenceMask& mask, Units units)
      : sink_(sink), shape_(shape), mask_(mask), units_(std::move(units)) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    constexpr Index kStep = 16;  // Bounds the buffer, if the sink needs one.
    RowWriter writer(sink_, units_.type, shape_.width);
    for (Index first = 0; first < rows.height; first += kStep) {
      const AnyView to =
          writer.begin(frame, {first_row + first, std::min(kStep, rows.height - first)});
      for (Index y = 0; y < to.height; ++y) {
        const float* from = rows.as<const float>().row(first + y);
        if (units_.type == PixelType::float32) {
          finish_row(from, first_row + first + y, to.as<float>().row(y));
        } else {
          finish_row(from, first_row + first + y, to.as<double>().row(y));
        }
      }
      writer.finish();
    }
  }

 private:
  template <class T>
  void finish_row(const float* from, Index y, T* to) const {
    const auto width = static_cast<int>(shape_.width);
    if (units_.divisor.empty()) {
      const auto factor = static_cast<T>(units_.factor);
      for (int x = 0; x < width; ++x) to[x] = from[x] * factor;
    } else {
      const Axis across(shape_.width);
      const Terms down = terms_at(1, Axis(shape_.height)(y));
      std::array<double, kMaxOrder + 1> c{};
      for (int term = 0; term < std::ssize(units_.divisor); ++term)
        c.at(powers_of(term).x) += units_.divisor[term] * down[term];
      const double factor = units_.factor;
      const double squaring = units_.power - 1;
      for (int x = 0; x < width; ++x) {
        const double at = (x - across.centre) * across.scale;
        const double divisor = c[0] + at * (c[1] + at * (c[2] + at * c[3]));
        to[x] =
            static_cast<T>(from[x] * factor / (divisor * (squaring * divisor + (1 - squaring))));
      }
    }
    mask_.for_each_span(y, [to](Rows span, std::uint8_t /*bit*/) {
      std::fill_n(to + span.first, span.count, std::numeric_limits<T>::quiet_NaN());
    });
  }

  Sink& sink_;
  Shape shape_;
  const DifferenceMask& mask_;
  Units units_;
};

// Returns the number of masked pixels. `sink` may be null.
Index write_mask(const Job& job, const Shape& shape, const DifferenceMask& mask, Sink* sink) {
  std::atomic<Index> masked = 0;
  for_each_chunk(job, {0, shape.height}, 4 * shape.width, [&](Rows rows, int) {
    std::vector<std::uint8_t> bits(shape.width * rows.count);
    Index count = 0;
    for (Index y = 0; y < rows.count; ++y) {
      mask.for_each_span(rows.first + y, [&](Rows span, std::uint8_t bit) {
        for (std::uint8_t& pixel :
             std::span(bits).subspan(y * shape.width + span.first, span.count)) {
          count += pixel == 0 ? 1 : 0;
          pixel |= bit;
        }
      });
    }
    masked += count;
    if (sink)
      sink->write(0, rows.first, View<const std::uint8_t>{bits.data(), shape.width, rows.count});
  });
  return masked;
}

}  // namespace

PixelType KernelFit::variance_type() const {
  const double noise = std::max(science.noise, reference.noise * std::abs(flux_scale()));
  const double least = std::min(science.noise, reference.noise * std::abs(flux_scale()));
  return least > 1e-15 && noise < 1e13 ? PixelType::float32 : PixelType::float64;
}

SubtractSummary subtract(const Exposure& science, const Exposure& reference, const KernelFit& fit,
                         const SubtractOutputs& outputs, const Execution& execution) {
  const Job job(execution);
  const Shape shape = science.image.shape();
  check_shapes(science, reference);
  check_kernel(fit.kernel, shape);
  const bool reversed = fit.convolved == Convolved::science;
  const Exposure& source = reversed ? science : reference;
  const Exposure& target = reversed ? reference : science;
  const ExposureModel& source_model = reversed ? fit.science : fit.reference;
  const ExposureModel& target_model = reversed ? fit.reference : fit.science;
  const Defects source_defects = find_defects(job, source, source_model);
  const Defects target_defects = find_defects(job, target, target_model);
  const DifferenceMask mask(fit, shape, source_defects, target_defects);
  // If the science image is convolved, the kernel's sum has taken it to the reference's units.
  const std::vector<double> divisor = reversed ? sum_polynomial(fit.kernel) : std::vector<double>{};

  const Taps taps(fit.kernel, shape);
  gpu::Context* context = nullptr;
  job.expect(static_cast<double>(shape.height *
                                 ((outputs.difference ? 1 : 0) + (outputs.variance ? 1 : 0))));
  const auto run = [&](const Convolution& work) {
    // Both results share the cost of opening a GPU.
    const gpu::Cost cost = work.cost();
    if (!context) context = gpu::choose(job, {1.5 * cost.cpu_seconds, 2 * cost.bytes_moved});
    work.run(job, context);
  };
  if (outputs.difference) {
    FinishingSink sink(*outputs.difference, shape, mask, {reversed ? -1.0 : 1.0, divisor});
    run({taps, FilledSource(source.image, source_defects, source_model.sky), Outside::nearest,
         &target.image, sink});
  }
  if (outputs.variance) {
    const RelativeVarianceSource of_source(source, source_model);
    const RelativeVarianceSource of_target(target, target_model);
    // Negative, as the convolution is subtracted.
    const Taps square(squared(fit.kernel, -std::pow(source_model.noise / target_model.noise, 2)),
                      shape);
    FinishingSink sink(*outputs.variance, shape, mask,
                       {std::pow(target_model.noise, 2), divisor, 2, fit.variance_type()});
    run({square, FilledSource(of_source, source_defects, 1), Outside::nearest, &of_target, sink});
  }
  return {write_mask(job, shape, mask, outputs.mask), gpu::device_of(context)};
}

}  // namespace etendue
