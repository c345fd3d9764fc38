// The public functions: the passes that the options ask for.
#include "etendue/hog.hpp"

#include <fmt/format.h>

#include "core/math.hpp"
#include "core/sinks.hpp"
#include "filters/missing/mended.hpp"
#include "hog/histogram.hpp"
#include "hog/levels.hpp"
#include "hog/options.hpp"
#include "hog/significance/texture.hpp"
#include "hog/statistics.hpp"

namespace etendue {
namespace gradients {
namespace {

// Each noisy copy of the first input meets fresh copies of the second.
void run_monte_carlo(Passes& passes, Pass pass, Tally& tally) {
  const Plan& plan = passes.setup().plan;
  for (Index i = 0; i < plan.copies(0); ++i) {
    for (Index j = 0; j < plan.copies(1); ++j) {
      if (plan.sides[0].noisy()) pass.sides[0].copy = i;
      if (plan.sides[1].noisy()) pass.sides[1].copy = i * plan.copies(1) + j;
      tally.add_noisy(passes.setup(), pass, passes.run(pass));
    }
  }
  tally.finish_noisy(pass);
}

// Maps on a GPU are first compared without a look at their pixels, which most do not need.
struct Presumption {
  bool no_offsets = false;
  bool ordinary = false;
  bool needs_offsets = false;
};

bool can_presume_no_offsets(const Plan& plan) {
  return plan.home && plan.is_pair() && std::ranges::all_of(plan.sides, [](const Side& side) {
           return side.layers[kPixels].source->type() == PixelType::float32;
         });
}

// Whether a map varies so little about its mean that even sums in double lose the variation.
bool has_high_level(const Totals& pair, bool weighted) {
  constexpr double kLeastVarianceOverSquare = 1e-8;
  const std::vector<double>& s = pair.sums;
  const double count = s.at(weighted ? kCount : kWeight);
  return s[kA] * s[kA] > (1 - kLeastVarianceOverSquare) * count * s[kAA] ||
         s[kB] * s[kB] > (1 - kLeastVarianceOverSquare) * count * s[kBB];
}

// Returns the devices that took part.
Device find_statistics(const Setup& setup, Tally& tally, Presumption* presumption) {
  Passes passes(setup);
  if (presumption) presumption->ordinary = true;
  for (Pass pass : passes.blocks(Detail::scatter)) {
    pass.writes_maps = true;
    const Totals totals = passes.run(pass);
    if (presumption) {
      presumption->ordinary &= totals.ordinary;
      presumption->needs_offsets =
          presumption->no_offsets && has_high_level(totals, setup.plan.weighted());
    }
    if (textures_need_room(setup)) passes.rest();
    tally.add_plain(setup, pass, totals);
    if (setup.plan.monte_carlo()) run_monte_carlo(passes, {pass.sides}, tally);
  }
  // The kernels vouch only for the pixels that they use.
  if (presumption) presumption->ordinary &= tally.used_all();
  return passes.device();
}

void find_flipped(const Setup& setup, Tally& tally) {
  Passes passes(setup);
  for (const Pass& pass : passes.blocks(Detail::none)) {
    tally.add_flipped(setup, pass, passes.run(pass));
  }
}

void find_blocks(const Setup& setup, Tally& tally) {
  Passes passes(setup);
  for (const Pass& pass : passes.blocks(Detail::cells)) tally.add_blocks(pass, passes.run(pass));
}

constexpr std::string_view kWhyUnusable =
    "each is masked, flat, under a threshold, without weight or near a NaN in one input or the "
    "other";

HogResult compare(const Job& job, const HogInputs& inputs, const HogOutputs& outputs,
                  const HogOptions& options, Index& empty_pairs,
                  Presumption* presumption = nullptr) {
  Plan plan(job, inputs, options);
  HogResult result;
  result.histogram.resize(options.bins);
  if ((outputs.phi || outputs.cos2phi || options.bins > 0 || wants_levels(options)) &&
      !plan.is_pair()) {
    throw ArgumentError(
        "angle maps, histograms and bins of level are of one pair: choose one channel of each");
  }
  result.sigma = plan.sigma;

  Tally tally(job, plan, result);
  if (presumption) presumption->no_offsets = can_presume_no_offsets(plan);
  if (!presumption || !presumption->no_offsets) plan.find_offsets(job);
  job.expect(plan.passes() * static_cast<double>(plan.height * plan.pairs()));
  const auto setup = [&](bool complete, Cells cells, HogOutputs maps = {}, Flip flip = {}) {
    const Recipe recipe(plan.weighted(), complete || plan.is_pair());
    return Setup{job, plan, recipe, std::move(cells), tally.result_bytes(), maps, flip};
  };
  HistogramSink histogram(outputs.phi, result.histogram);
  const HogOutputs maps{options.bins > 0 ? &histogram : outputs.phi, outputs.cos2phi};
  const Cells cells = cells_for_significance(plan);
  result.device = find_statistics(setup(!options.only_v, cells, maps), tally, presumption);
  empty_pairs = tally.empty_pairs();
  result.peak = find_peak(result.statistics.at(1).values, result.channels2, plan.has_vectors());
  if (empty_pairs == plan.pairs()) return result;
  for (const Flip flip : kFlips) {
    if (options.null_tests) find_flipped(setup(false, cells, {}, flip), tally);
  }
  if (options.blocks > 0) find_blocks(setup(false, cells_for_blocks(plan)), tally);
  return result;
}

// The maps that can be padded. Zero is as good an angle as any.
class MendedInputs {
 public:
  MendedInputs(const Job& job, const HogInputs& inputs, const HogOptions& options)
      : given_(inputs) {
    const bool angles = inputs.field == HogField::angle;
    const std::array maps = {inputs.first_field == HogField::angle ? nullptr : inputs.first.image,
                             angles ? nullptr : inputs.second.image, inputs.partner};
    const filters::MissingRule rule = filters::rule_for_comparing(options.missing);
    for (std::size_t i = 0; i < maps.size(); ++i) {
      if (maps.at(i)) maps_.at(i).emplace(job, *maps.at(i), rule);
    }
  }

  /// `form` is `Mended::source` or `Mended::presumed`.
  HogInputs as(const Source& (filters::Mended::*form)()) {
    HogInputs inputs = given_;
    const std::array places = {&inputs.first.image, &inputs.second.image, &inputs.partner};
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (auto& map = maps_.at(i)) *places.at(i) = &(*map.*form)();
    }
    return inputs;
  }

  void vouch() {
    for (auto& map : maps_) {
      if (map) map->vouch();
    }
  }

  /// Returns whether any was padded.
  bool report() const {
    const auto told = [&](int i, const char* name) {
      const auto& map = maps_.at(i);
      return map && map->report(name);
    };
    const bool first = told(0, "input 1");
    return told(1, "input 2") || told(2, "input 2") || first;
  }

 private:
  HogInputs given_;
  std::array<std::optional<filters::Mended>, 3> maps_;
};

bool same_maps(const HogInputs& a, const HogInputs& b) {
  return a.first.image == b.first.image && a.second.image == b.second.image &&
         a.partner == b.partner;
}

}  // namespace
}  // namespace gradients

double HogResult::at(std::string_view name, Index channel1, Index channel2) const {
  if (channel1 >= 0 && channel1 < channels1 && channel2 >= 0 && channel2 < channels2) {
    for (const HogStatistic& each : statistics) {
      if (each.name == name) return each.values[channel1 * channels2 + channel2];
    }
  }
  throw ArgumentError(
      fmt::format("there is no {} for channels {} and {}", name, channel1, channel2));
}

HogResult hog(const HogInputs& inputs, const HogOutputs& outputs, const HogOptions& options,
              const Execution& execution) {
  using namespace gradients;
  using filters::Mended;
  const Job job(execution);
  check_ranges(options);
  const auto& [first, second, field, partner, weight, weight_map, first_field, level_map] = inputs;
  if (!first.image || !second.image) throw ArgumentError("hog needs two inputs");
  const Shape shape = first.image->shape();
  const std::array sinks = {outputs.phi, outputs.cos2phi};
  check_sinks({shape.width, shape.height}, {outputs.phi, outputs.cos2phi},
              {first.image, first.mask, first.noise_map, second.image, second.mask,
               second.noise_map, partner, weight_map, level_map});
  check_levels(inputs, options);

  MendedInputs mended(job, inputs, options);
  const bool presumes = filters::can_rewrite(sinks);
  const HogInputs presumed = mended.as(presumes ? &Mended::presumed : &Mended::source);
  Index empty = 0;
  Presumption found;
  HogResult result = compare(job, presumed, outputs, options, empty, presumes ? &found : nullptr);
  if (found.ordinary) mended.vouch();
  const HogInputs sound = mended.as(&Mended::source);
  if (!same_maps(sound, presumed) || found.needs_offsets) {
    result = compare(job, sound, outputs, options, empty);
  }
  if (empty == result.channels1 * result.channels2) {
    throw DataError(fmt::format(
        "no pixel is usable: {}{}", kWhyUnusable,
        mended.report() ? ", or near padding: set missing to none if that has values" : ""));
  }
  if (wants_levels(options)) {
    add_levels(sound, options, result,
               [&](const HogInputs& part, Sink& phi, const HogOptions& how) {
                 Index ignored = 0;
                 return compare(job, part, {&phi}, how, ignored);
               });
  }
  mended.report();
  if (empty > 0) {
    job.warn(
        fmt::format("{} of {} channel pairs have NaN for statistics, as no pixel is usable: {}",
                    empty, result.channels1 * result.channels2, kWhyUnusable));
  }
  return result;
}

HogResult hog(ConstAnyView first, ConstAnyView second, const HogOptions& options,
              const Execution& execution) {
  const MemorySource one(first);
  const MemorySource two(second);
  return hog({{&one}, {&two}}, {}, options, execution);
}

}  // namespace etendue
