#include "hog/plan.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/padding.hpp"
#include "etendue/error.hpp"
#include "filters/input_checks.hpp"
#include "filters/level.hpp"
#include "filters/missing/rule.hpp"
#include "filters/separable/gaussian.hpp"
#include "filters/smoothing/smoothing.hpp"
#include "filters/summary.hpp"
#include "hog/layers.hpp"
#include "hog/options.hpp"

namespace etendue {

Parameters parameters_of(HogOptions& options) {
  return {
      {options.ksz, {"ksz", 0, "KSZ", "FWHM of the derivative kernel (default: 1)", 0}},
      {options.sigma, {"sigma", 0, "SIGMA", "The kernel's deviation, in place of ksz", 0}},
      {options.pxsz, {"pxsz", 0, "PXSZ", "Size of a pixel in the units of ksz or sigma", 0}},
      {options.gradthres1,
       {"gradthres1", 0, "GRADTHR1", "Drop input 1's gradients up to this length", 0}},
      {options.gradthres2,
       {"gradthres2", 0, "GRADTHR2", "Drop input 2's gradients up to this length", 0}},
      {options.vecthres, {"vecthres", 0, "VECTHRES", "Drop vectors up to this length", 0}},
      {options.rotatepol, {"rotatepol", 0, "ROTATPOL", "Turn the vectors by 90 degrees"}},
      {options.mode,
       {.name = "mode",
        .keyword = "EDGEMODE",
        .help = "What lies beyond the edges",
        .choices = {"nearest", "reflect", "mirror", "wrap", "constant"}}},
      {options.nruns, {"nruns", 0, "NRUNS", "Noisy copies of each input (default: 10)", 2, 10000}},
      {options.seed, {"seed", 0, "SEED", "Seed of the noise", 0, 4294967295}},
      {options.null_tests, {"null_tests", 0, "", "Also find V with input 2 mirrored"}},
      {options.blocks, {"blocks", 0, "", "Also find V in this many blocks each way", 0, 256}},
      {options.bins, {"bins", 0, "", "Also count a pair's angles in this many bins", 0, 3600}},
      {options.only_v, {"only_v", 0, "", "Leave out what V does not need: faster for cubes"}},
      {options.level_bins,
       {"level_bins", 0, "", "Also compare a pair in this many bins of level", 0, 256}},
      {options.level_edges, {"level_edges", 0, "", "The edges of those bins, in place of a count"}},
      filters::missing_parameter(options.missing),
  };
}

namespace gradients {

double sigma_in_pixels(const HogOptions& options, bool against_vectors) {
  using filters::kFwhmPerSigma;
  if (options.ksz && options.sigma) throw ArgumentError("give ksz or sigma, not both");
  if (options.pxsz == 0) throw ArgumentError("pxsz must be above 0");
  const double fwhm = options.ksz.value_or(1) / options.pxsz;
  double sigma = options.sigma ? *options.sigma / options.pxsz : fwhm / kFwhmPerSigma;
  if (against_vectors && !options.sigma && fwhm <= 1) sigma = 1;  // As astroHOG does.
  constexpr double kLeastSigma = 0.125;  // Below it the kernel has one tap, and so no slope.
  if (sigma < kLeastSigma || sigma > kLargestRadius / 4.0) {
    throw ArgumentError(fmt::format(
        "the kernel's sigma is {:.4g} pixels (ksz {:.4g}), but must be from {} to {}: {}", sigma,
        sigma * kFwhmPerSigma, kLeastSigma, kLargestRadius / 4,
        sigma < 1 ? "check its units" : "check its units, or bin the maps"));
  }
  return sigma;
}

engine::Edge edge_of(HogEdge mode) {
  using engine::Edge;
  constexpr std::array kEdges = {Edge::nearest, Edge::reflect, Edge::mirror, Edge::wrap,
                                 Edge::constant};
  return kEdges.at(static_cast<std::size_t>(mode));
}

namespace {

std::vector<Tap> make_taps(double sigma, int radius) {
  const std::vector<double> smooth = filters::gaussian_weights(sigma, 0, radius);
  const std::vector<double> slope = filters::gaussian_weights(sigma, 1, radius);
  std::vector<Tap> taps(radius + 1);
  double outward = 0;
  for (int u = radius; u >= 0; --u) {
    outward += slope[radius + u];
    taps[u] = {static_cast<float>(smooth[radius + u]), static_cast<float>(slope[radius + u]),
               static_cast<float>(outward)};
  }
  return taps;
}

std::vector<std::int32_t> padded_axis(Index size, Index length, int radius, engine::Edge edge) {
  std::vector<std::int32_t> shown(length, -1);
  for (Index i = 0; i < size + 2 * radius; ++i) {
    shown[i] = static_cast<std::int32_t>(engine::shown_at(edge, i - radius, size));
  }
  return shown;
}

// Returns the largest value.
double require_not_negative(const Job& job, const Source& map, std::string_view role) {
  const filters::PixelSummary summary = filters::summarise(job, map);
  if (summary.min < 0 || summary.max > std::numeric_limits<float>::max()) {
    throw DataError(fmt::format("{} holds the value {:g}, but must be finite and not negative",
                                role, summary.min < 0 ? summary.min : summary.max));
  }
  return summary.max;
}

Side make_side(const Job& job, const HogInput& input, int number, double threshold) {
  const Index frames = input.image->shape().frames;
  Side side;
  side.channels = input.channels.value_or(HogChannels{0, frames - 1});
  const auto [first, last, step] = side.channels;
  if (first < 0 || last < first || last >= frames || step < 1) {
    throw ArgumentError(
        fmt::format("channels{} is {} to {} in steps of {}, but must go upward within 0 to {}",
                    number, first, last, step, frames - 1));
  }
  if (!(input.noise >= 0 && input.noise <= std::numeric_limits<float>::max())) {
    throw ArgumentError(
        fmt::format("noise{} must be a number of at least 0, not {}", number, input.noise));
  }
  if (input.mask) require_matching_shape(*input.image, *input.mask, fmt::format("mask{}", number));
  if (input.noise_map) {
    const std::string role = fmt::format("noise{}", number);
    if (input.noise > 0) throw ArgumentError(role + " is given both as a number and as a map");
    require_matching_shape(*input.image, *input.noise_map, role);
    require_not_negative(job, *input.noise_map, role);
  }
  side.layers[kPixels].source = input.image;
  side.layers[kMask].source = input.mask;
  side.layers[kNoise].source = input.noise_map;
  side.offsets.resize(side.channels.count());
  side.threshold =
      static_cast<float>(std::min<double>(threshold, std::numeric_limits<float>::max()));
  side.noise = static_cast<float>(input.noise);
  return side;
}

void check_sources(const HogInputs& inputs) {
  const Shape one = inputs.first.image->shape();
  const Shape two = inputs.second.image->shape();
  if (one.width != two.width || one.height != two.height) {
    throw DataError(fmt::format("the inputs are {} and {} pixels: put them on one grid first",
                                describe(one), describe(two)));
  }
  if (one.width * one.height * one.frames * two.frames == 0) throw DataError("an input is empty");
  if (inputs.first_field != HogField::image && inputs.first_field != HogField::angle) {
    throw ArgumentError("the first input must be an image or angles");
  }
  const bool two_maps = inputs.field != HogField::image && inputs.field != HogField::angle;
  if (two_maps != (inputs.partner != nullptr)) {
    throw ArgumentError("components and Stokes parameters come as two maps, other inputs as one");
  }
  if (inputs.partner && inputs.partner->shape() != two) {
    throw DataError(fmt::format("the vector field's two maps are {} and {} pixels", describe(two),
                                describe(inputs.partner->shape())));
  }
  if ((inputs.field == HogField::angle && filters::looks_like_degrees(*inputs.second.image)) ||
      (inputs.first_field == HogField::angle && filters::looks_like_degrees(*inputs.first.image))) {
    throw DataError(
        "most of the angles are over 2 pi: if they are in degrees, state that unit (BUNIT = 'deg') "
        "or convert them; if in radians, take them modulo pi");
  }
}

void check_options(const Plan& plan, HogField first_field) {
  const HogOptions& options = plan.options;
  if (first_field == HogField::angle && (options.gradthres1 > 0 || plan.sides[0].noisy())) {
    throw ArgumentError("angles as input 1 take no gradthres1 and no noise1");
  }
  if (plan.field == HogField::image && (options.vecthres > 0 || options.rotatepol)) {
    throw ArgumentError("vecthres and rotatepol need a vector field as the second input");
  }
  if (plan.field != HogField::image && (options.gradthres2 > 0 || plan.sides[1].noisy())) {
    throw ArgumentError("a vector field takes no gradthres2 (use vecthres) and no noise2");
  }
  if (plan.field == HogField::angle && options.vecthres > 0) {
    throw ArgumentError("angles have no length for vecthres to cut: use mask2");
  }
  if (options.nruns && !plan.monte_carlo()) {
    throw ArgumentError("nruns needs a noise level: give noise1, noise2 or both");
  }
  if (options.blocks > std::min(plan.width, plan.height)) {
    throw ArgumentError(fmt::format("{} x {} pixels cannot make {} blocks each way", plan.width,
                                    plan.height, options.blocks));
  }
}

void add_weights(const Job& job, const HogInputs& inputs, Plan& plan) {
  if (!(inputs.weight > 0 && std::isfinite(inputs.weight))) {
    throw ArgumentError(fmt::format("weights must be above 0, not {}", inputs.weight));
  }
  plan.weight = inputs.weight;
  if (!inputs.weight_map) return;
  require_matching_shape(*inputs.first.image, *inputs.weight_map, "the map of weights");
  const double largest = require_not_negative(job, *inputs.weight_map, "the map of weights");
  // The passes see weights of about 1, whose squares stay in range.
  const double unit = std::ldexp(1, std::ilogb(std::clamp(largest, 1e-37, 1e37)));
  plan.sides[0].layers[kWeights] = {inputs.weight_map, static_cast<float>(1 / unit)};
  plan.weight *= unit;
}

void add_vectors(const Job& job, const HogInputs& inputs, Plan& plan) {
  Layer x{inputs.second.image};
  Layer y{inputs.partner};
  if (inputs.field != HogField::components) {
    x.source = plan.derived.emplace_back(vector_component(job, plan, inputs, 0)).get();
    y.source = plan.derived.emplace_back(vector_component(job, plan, inputs, 1)).get();
  }
  plan.sides[1].layers[kPixels] = plan.options.rotatepol ? y : x;
  plan.sides[1].layers[kVectorY] = plan.options.rotatepol ? Layer{x.source, -1} : y;
}

void add_first_angles(const Job& job, const HogInputs& inputs, Plan& plan) {
  const HogInputs angles{{}, inputs.first, HogField::angle};
  for (const Role role : {kPixels, kVectorY}) {
    plan.sides[0].layers.at(role).source =
        plan.derived.emplace_back(vector_component(job, plan, angles, role == kVectorY ? 1 : 0))
            .get();
  }
}

void keep_chosen_channels(Plan& plan, Side& side) {
  for (Layer& layer : side.layers) {
    if (!layer.per_channel() || side.channels.count() == layer.source->shape().frames) continue;
    layer.source = plan.derived.emplace_back(chosen_channels(*layer.source, side.channels)).get();
  }
}

// A channel gets one if it varies little about a high level, so that rounding does not erase the
// variation. Float32 pixels need it only for the sums of their squares, and only in extreme cases.
void offset_channels(const Job& job, Side& side) {
  constexpr double kLevelInReliefs = 16;
  constexpr double kLevelInReliefsOfFloats = 4096;
  const Source& source = *side.layers[kPixels].source;
  if (size_of(source.type()) <= 2 || side.has(kVectorY)) return;
  side.offsets = filters::levels_of(
      job, source, source.type() == PixelType::float32 ? kLevelInReliefsOfFloats : kLevelInReliefs);
}

gpu::Context* home_of(const Job& job, const HogInputs& inputs) {
  const Device& asked = job.device();
  for (const Source* image : {inputs.first.image, inputs.second.image}) {
    const gpu::ResidentPixels* pixels = gpu::resident_pixels(*image);
    if (!pixels || !asked.others.empty()) continue;
    const Device own = gpu::device_of(&pixels->context);
    const bool named = asked.backend == own.backend && asked.index == own.index;
    if (named || asked.backend == Backend::automatic) return &pixels->context;
  }
  return nullptr;
}

}  // namespace

Plan::Plan(const Job& job, const HogInputs& inputs, const HogOptions& given)
    : options(given), field(inputs.field) {
  check_ranges(options);
  sigma =
      sigma_in_pixels(options, field != HogField::image || inputs.first_field != HogField::image);
  radius = filters::gaussian_radius(sigma);
  taps = make_taps(sigma, radius);
  check_sources(inputs);
  width = inputs.first.image->shape().width;
  height = inputs.first.image->shape().height;
  cubes = inputs.first.image->shape().frames > 1 || inputs.second.image->shape().frames > 1;
  edge = edge_of(options.mode);
  home = home_of(job, inputs);

  const bool vectors = field != HogField::image;
  sides = {make_side(job, inputs.first, 1, options.gradthres1),
           make_side(job, inputs.second, 2, vectors ? options.vecthres : options.gradthres2)};
  check_options(*this, inputs.first_field);
  add_weights(job, inputs, *this);
  if (vectors) add_vectors(job, inputs, *this);
  if (inputs.first_field == HogField::angle) add_first_angles(job, inputs, *this);
  for (Side& side : sides) keep_chosen_channels(*this, side);
  if (!monte_carlo()) return;
  columns = padded_axis(width, pitch(), radius, edge);
  rows = padded_axis(height, height + 2 * radius, radius, edge);
}

void Plan::find_offsets(const Job& job) {
  for (Side& side : sides) offset_channels(job, side);
}

// cos(t2 - t1) = cos t1 cos t2 + sin t1 sin t2, and sin(t2 - t1) = cos t1 sin t2 - sin t1 cos t2.
Recipe::Recipe(bool weighted, bool every_sum) : complete(every_sum) {
  const int plain = complete ? kFeatures : kFeaturesForV;
  const int extra = complete ? kWeightedFeatures : kWeightedFeaturesForV;
  features = {plain + (weighted ? extra : 0), plain};
  const auto cosine = [](Sum sum, int left, int right) {
    return Product{sum, left, right, 1, left + 1, right + 1};
  };
  const auto sine = [](Sum sum, int left, int right) {
    return Product{sum, left, right + 1, -1, left + 1, right};
  };
  const int orientation = weighted ? plain + kWCos2t : kCos2t;
  const int direction = weighted ? plain + kWCos1t : kCos1t;

  products = {cosine(kCos, orientation, kCos2t),
              {kWeight, weighted ? plain + kW : kUsable, kUsable}};
  const auto add = [&](std::initializer_list<Product> more) {
    products.insert(products.end(), more);
  };
  if (complete) {
    add({sine(kSin, orientation, kCos2t), cosine(kCosDirection, direction, kCos1t),
         sine(kSinDirection, direction, kCos1t), cosine(kCosDoubled, kCos4t, kCos4t)});
    add({{kAB, kValue, kValue}, {kA, kValue, kUsable}, {kB, kUsable, kValue}});
    add({{kAA, kSquare, kUsable}, {kBB, kUsable, kSquare}});
  }
  if (weighted) add({{kWeightSquared, plain + kWSquared, kUsable}, {kCount, kUsable, kUsable}});
  if (weighted && complete) {
    add({cosine(kPlainCos, kCos2t, kCos2t), sine(kPlainSin, kCos2t, kCos2t),
         cosine(kPlainCosDirection, kCos1t, kCos1t), sine(kPlainSinDirection, kCos1t, kCos1t)});
  }
}

}  // namespace gradients
}  // namespace etendue
