#include "subtract/difference.hpp"

#include <limits>

#include "core/math.hpp"
#include "core/sinks.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/exposure/mended_pair.hpp"

namespace etendue {
namespace {

using namespace subtraction;
using namespace filters;

class CpuDifference final : public engine::Worker {
 public:
  static StripCost cost(const DifferencePlan& plan) {
    const Index pitch = plan.shape.width + 2 * plan.halo();
    // At worst, every other pixel of both exposures starts a defect.
    const Index row = pitch * (2 * 4 + Index{sizeof(Defect)});
    const Index parts = 4 * pitch * (2 * kConvolutionRows + ceil_div(kBlockSlack, pitch));
    const auto bytes_of = [&](const DifferencePart& part) {
      return part.wanted ? convolution_bytes(part.taps, plan.shape.width) : 0;
    };
    return {row, 2 * plan.halo() * row + parts +
                     std::max(bytes_of(plan.difference), bytes_of(plan.variance))};
  }

  CpuDifference(const DifferencePlan& plan, std::atomic<Index>& masked, const engine::Site& site)
      : plan_(plan),
        masked_(masked),
        width_(site.width),
        halo_(plan.halo()),
        padded_(width_ + 2 * halo_,
                site.rows + 2 * halo_ + ceil_div(kBlockSlack, width_ + 2 * halo_)),
        reference_(width_, site.rows),
        minuend_(width_, kConvolutionRows),
        convolved_(width_, kConvolutionRows) {}

  void run(engine::Tile& tile) override {
    const Roles& roles = plan_.roles;
    rows_ = tile.rows();
    held_ = rows_.grown(halo_, plan_.shape.height);
    const ExposureRows target(roles.target_model, tile, kTargetInput, rows_);
    const ExposureRows source(roles.source_model, tile, kSourceInput, held_);
    const DifferenceMask::Defects of_target = target.defects();
    const DifferenceMask::Defects of_source = source.defects();
    const DifferenceMask mask(plan_.reach, roles.reversed, plan_.shape, of_source, held_.first,
                              of_target, rows_);
    const View<float> inner =
        padded_.view().rows(halo_ + held_.first - rows_.first, held_.count).columns(halo_, width_);
    if (plan_.difference.wanted) {
      convert(source.pixels(held_), inner);
      fill_and_pad(inner, of_source, static_cast<float>(roles.source_model.sky));
      write_difference(target, mask, tile.output(kDifferenceOutput), tile.output(kMatchedOutput));
    }
    if (plan_.variance.wanted) {
      source.relative_variance(held_.first, inner);
      fill_and_pad(inner, of_source, 1);
      write_variance(target, mask, tile.writer(kVarianceOutput).on_host(0, rows_));
    }
    write_mask(mask, tile.output<std::uint8_t>(kMaskOutput));
  }

 private:
  void fill_and_pad(View<float> inner, const DifferenceMask::Defects& defects, float fallback) {
    for (Index y = 0; y < inner.height; ++y) {
      float* row = inner.row(y);
      for (const Defect& defect : defects[y]) {
        if (!defect.saturated) fill_gap({row, row + width_}, defect.first, defect.end, fallback);
      }
      std::fill_n(row - halo_, halo_, row[0]);
      std::fill_n(row + width_, halo_, row[width_ - 1]);
    }
    const Index top = rows_.first - halo_;
    for (Index y = 0; y < rows_.count + 2 * halo_; ++y) {
      const Index nearest = std::clamp(top + y, held_.first, held_.end() - 1) - top;
      if (nearest != y) std::copy_n(padded_.row(nearest), padded_.width(), padded_.row(y));
    }
    std::fill_n(padded_.row(rows_.count + 2 * halo_), kBlockSlack, 0.0F);
  }

  // Leaves `minuend` less the convolution of these rows in `convolved_`.
  void convolve_rows(const VaryingTaps& taps, Rows some, View<const float> minuend) {
    convolve_block(
        taps,
        padded_.view()
            .rows(some.first - rows_.first + halo_ - taps.radius, some.count + 2 * taps.radius)
            .columns(halo_ - taps.radius, width_ + 2 * taps.radius),
        plan_.only_filters ? View<const float>{} : minuend, 0, some.first,
        convolved_.view().rows(0, some.count));
  }

  // Either may be empty. `reference_` gets the matched reference, in the target's units.
  void write_difference(const ExposureRows& target, const DifferenceMask& mask,
                        View<float> difference, View<float> matched) {
    const DifferencePart& part = plan_.difference;
    const float convolved_share = plan_.roles.reversed ? 0 : 1;
    for (Index top = 0; top < rows_.count; top += kConvolutionRows) {
      const Rows some{rows_.first + top, std::min(kConvolutionRows, rows_.count - top)};
      const View<const float> pixels = target.pixels(some);
      convolve_rows(part.taps, some, pixels);
      for (Index y = 0; y < some.count; ++y) {
        const float* left = convolved_.row(y);
        float* reference = reference_.row(top + y);
        std::transform(pixels.row(y), pixels.row(y) + width_, left, reference,
                       [=](float pixel, float rest) { return pixel - convolved_share * rest; });
        if (difference.data)
          finish_row(part, part.factor, mask, left, some.first + y, difference.row(top + y));
        if (matched.data)
          finish_row(part, 1, mask, reference, some.first + y, matched.row(top + y));
      }
    }
  }

  void write_variance(const ExposureRows& target, const DifferenceMask& mask, AnyView result) {
    const DifferencePart& part = plan_.variance;
    const auto sky = static_cast<float>(plan_.roles.target_model.sky);
    for (Index top = 0; top < rows_.count; top += kConvolutionRows) {
      const Rows some{rows_.first + top, std::min(kConvolutionRows, rows_.count - top)};
      const View<float> own = minuend_.view().rows(0, some.count);
      target.relative_variance(some.first, own);
      for (Index y = 0; y < some.count; ++y) {
        std::transform(own.row(y), own.row(y) + width_, reference_.row(top + y), own.row(y),
                       [sky, error = plan_.kernel_error](float variance, float light) {
                         const float deviation = (light - sky) * error;
                         return variance + deviation * deviation;
                       });
      }
      convolve_rows(part.taps, some, own);
      for (Index y = 0; y < some.count; ++y) {
        const auto finish = [&](auto* to) {
          finish_row(part, part.factor, mask, convolved_.row(y), some.first + y, to);
        };
        part.type == PixelType::float32 ? finish(result.as<float>().row(top + y))
                                        : finish(result.as<double>().row(top + y));
      }
    }
  }

  template <class T>
  void finish_row(const DifferencePart& part, double factor, const DifferenceMask& mask,
                  const float* from, Index y, T* to) const {
    const auto width = static_cast<int>(width_);
    if (!plan_.roles.reversed) {
      const auto plain = static_cast<T>(factor);
      for (int x = 0; x < width; ++x) to[x] = from[x] * plain;
    } else {
      const UnitAxis across = part.taps.x_axis;
      const auto c = plan_.divisor.along(part.taps.y_axis(y));
      const double squaring = part.power - 1;
      for (int x = 0; x < width; ++x) {
        const double at = (x - across.centre) * across.scale;
        const double divisor = c[0] + at * (c[1] + at * (c[2] + at * c[3]));
        to[x] =
            static_cast<T>(from[x] * factor / (divisor * (squaring * divisor + (1 - squaring))));
      }
    }
    const auto fill = [&](std::uint8_t bits, T value) {
      mask.for_each_span(y, [=](Rows span, std::uint8_t bit) {
        if ((bit & bits) != 0) std::fill_n(to + span.first, span.count, value);
      });
    };
    if (plan_.only_filters) fill(kSaturatedInReference, kFilteredSaturation);
    fill(plan_.only_filters ? kBadInReference : 0xff, std::numeric_limits<T>::quiet_NaN());
  }

  // The pixels are counted even if the mask is not wanted.
  void write_mask(const DifferenceMask& mask, View<std::uint8_t> result) {
    std::vector<std::uint8_t> spare(result.data ? 0 : width_);
    Index count = 0;
    for (Index y = 0; y < rows_.count; ++y) {
      std::uint8_t* bits = result.data ? result.row(y) : spare.data();
      std::fill_n(bits, width_, 0);
      mask.for_each_span(rows_.first + y, [&](Rows span, std::uint8_t bit) {
        int fresh = 0;
        for (std::uint8_t& pixel : std::span(bits + span.first, span.count)) {
          fresh += pixel == 0 ? 1 : 0;
          pixel |= bit;
        }
        count += fresh;
      });
    }
    masked_ += count;
  }

  const DifferencePlan& plan_;
  std::atomic<Index>& masked_;
  Index width_;
  Index halo_;
  Image<float> padded_;  // The source's pixels, and then its variances.
  Image<float> reference_;
  Image<float> minuend_;
  Image<float> convolved_;
  Rows rows_;
  Rows held_;
};

// `fit` is as applied, and the target has been through its blur.
SubtractSummary run_difference(const Job& job, const Roles& roles, const KernelFit& fit,
                               const SubtractOutputs& outputs, bool only_filters) {
  const Shape shape = roles.source.image.shape();
  const double noise = roles.target_model.noise;
  // Negative if the convolution is subtracted.
  const VaryingKernel square =
      squared(fit.kernel, (only_filters ? 1 : -1) * std::pow(roles.source_model.noise / noise, 2));
  const DifferencePlan plan{
      shape,
      roles,
      DefectReach(fit),
      RowPolynomial(roles.reversed ? sum_polynomial(fit.kernel) : std::vector{1.0}),
      {outputs.difference || outputs.variance || outputs.matched,
       {fit.kernel, shape},
       roles.reversed ? -1.0 : 1.0,
       1,
       PixelType::float32},
      {outputs.variance != nullptr, {square, shape}, noise * noise, 2, fit.variance_type()},
      static_cast<float>(fit.kernel_error / noise),
      only_filters};

  const auto pixels = static_cast<double>(shape.width * shape.height);
  const VaryingTaps& taps = plan.difference.taps;
  std::atomic<Index> masked = 0;
  engine::Operation operation{
      .shape = shape,
      .outputs = {{outputs.difference},
                  {outputs.variance, plan.variance.type},
                  {outputs.mask, PixelType::uint8},
                  {outputs.matched}},
      .cost = {pixels * (8e-9 + 4e-11 * taps.side() * taps.side() * taps.powers()), 17 * pixels},
      .cpu = {.make = engine::worker<CpuDifference>(plan, masked),
              .scratch = CpuDifference::cost(plan),
              .best_rows = best_convolution_rows(job, shape)},
      .gpu = difference_on_gpu(plan, masked)};
  add_inputs(operation.inputs, roles.source, plan.halo());
  add_inputs(operation.inputs, roles.target, 0);
  const Device device = run_near_inputs(job, std::move(operation));
  return {masked, device};
}

engine::Room room_beside(const Job& job, const Source& image) {
  constexpr Index kParts = 12;
  const gpu::ResidentPixels* resident = gpu::resident_pixels(image);
  return engine::Room::part_of(job, resident ? &resident->context : nullptr, kParts);
}

}  // namespace

FilteredExposure::FilteredExposure(const Job& job, const Exposure& exposure,
                                   const ExposureModel& model, const VaryingKernel& kernel,
                                   bool with_variance)
    : share_(noise_share(kernel)),
      image_(exposure.image.shape(), PixelType::float32, room_beside(job, exposure.image),
             "the filtered image") {
  KernelFit fit;
  fit.kernel = kernel;
  fit.kernel_sum = 1;
  fit.science = fit.reference = model;
  if (with_variance) {
    variance_.emplace(image_.shape(), fit.variance_type(), room_beside(job, exposure.image),
                      "the filtered variance");
  }
  run_difference(job, {exposure, exposure, fit}, fit, {&image_, variance_ ? &*variance_ : nullptr},
                 true);
}

ExposureModel FilteredExposure::filtered(ExposureModel model) const {
  model.noise *= std::sqrt(share_);
  model.least_noise *= std::sqrt(share_);
  model.gain /= share_;
  model.saturation = kFilteredSaturation;
  model.zero_is_bad = false;
  return model;
}

void FilteredExposure::restore_noise(const ExposureModel& filtered, ExposureModel& original) const {
  original.noise = filtered.noise / std::sqrt(share_);
  original.least_noise = filtered.least_noise / std::sqrt(share_);
  original.gain = filtered.gain * share_;
}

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
  check_sinks(shape, {outputs.difference, outputs.variance, outputs.mask, outputs.matched},
              {&science.image, science.mask, science.variance, &reference.image, reference.mask,
               reference.variance});
  check_kernel(fit.kernel, shape);
  const MendedPair pair(job, science, reference, fit);
  KernelFit applied = as_applied(fit);
  const Roles roles(pair.science(), pair.reference(), applied);
  if (!applied.blur) return run_difference(job, roles, applied, outputs, false);
  const FilteredExposure target(job, roles.target, roles.target_model, *applied.blur,
                                outputs.variance != nullptr);
  (roles.reversed ? applied.reference : applied.science) = target.filtered(roles.target_model);
  return run_difference(job,
                        {roles.reversed ? roles.source : target.exposure(),
                         roles.reversed ? target.exposure() : roles.source, applied},
                        applied, outputs, false);
}

}  // namespace etendue
