#include "subtract/fit/stamps.hpp"

#include <numbers>

#include "core/math.hpp"
#include "filters/algebra/algebra_simd.hpp"
#include "filters/exposure/hits.hpp"
#include "filters/robust.hpp"
#include "subtract/fit/overlap.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

// False if a pixel is bad.
bool all_below(const Cutout& cutout, float level) {
  int others = 0;
  for (const float pixel : cutout.pixels) others |= pixel < level ? 0 : 1;
  return others == 0;
}

// Marks the pixels of a stamp that the source's defects reach. A filled pixel is nearly right, so
// it need not count under the whole kernel; a saturated one may lack any amount of light.
std::vector<std::uint8_t> spoiled_by_source(const Pairing& pairing, const Cutout& source,
                                            Index bad_reach) {
  const Index side = pairing.side();
  std::vector<std::uint8_t> spoiled(side * side);
  if (all_below(source, threshold_for(pairing.source.model.saturation))) return spoiled;
  for (Index y = 0; y < source.side; ++y) {
    for (Index x = 0; x < source.side; ++x) {
      if (source.at(x, y) < pairing.source.model.saturation) continue;
      const bool bad = std::isnan(source.at(x, y));
      const Index first = x;
      while (bad && x + 1 < source.side && std::isnan(source.at(x + 1, y))) ++x;
      const Index reach = bad ? bad_reach : pairing.radius;
      const Rows across = Rows{first - pairing.radius, x + 1 - first}.grown(reach, side);
      const Rows down = Rows{y - pairing.radius, 1}.grown(reach, side);
      for (Index row = down.first; row < down.end(); ++row) {
        std::fill_n(spoiled.begin() + row * side + across.first, across.count, 1);
      }
    }
  }
  return spoiled;
}

void mark_avoided(const Pairing& pairing, Pixel centre, std::vector<std::uint8_t>& unusable) {
  const double radius = pairing.avoided_radius;
  for (const Point place : pairing.avoided) {
    const double x = place.x - static_cast<double>(centre.x);
    const double y = place.y - static_cast<double>(centre.y);
    if (!(std::max(std::abs(x), std::abs(y)) < static_cast<double>(pairing.half) + radius))
      continue;
    Index k = 0;
    for_square(pairing.half, [&](Index dx, Index dy) {
      const double squared =
          std::pow(static_cast<double>(dx) - x, 2) + std::pow(static_cast<double>(dy) - y, 2);
      unusable[k++] |= squared < radius * radius ? 1 : 0;
    });
  }
}

// Among faint stars, a few rays would outvote them all. False if the stamp is of one.
bool take_off_hits(const Pairing& pairing, Stamp& stamp) {
  const ScaledCutout source{stamp.source, pairing.source.model, pairing.flux_ratio};
  const ScaledCutout target{stamp.target, pairing.target.model};
  const std::vector<Hit> in_source = find_hits(source, target);
  const std::vector<Hit> in_target = find_hits(target, source);
  remove_hits(in_source, stamp.source);
  remove_hits(in_target, stamp.target);
  return std::ranges::none_of(in_source, &Hit::is_by_middle) &&
         std::ranges::none_of(in_target, &Hit::is_by_middle);
}

// Sets `count` and returns the unusable pixels, or nothing if the stamp is of no use.
std::vector<std::uint8_t> find_unusable(const Pairing& pairing, Subject subject, Stamp& stamp) {
  const Index side = pairing.side();
  const Index near = std::min<Index>(pairing.radius, std::lround(2 * pairing.kernel_width + 1));
  for (const Index reach : {Index{pairing.radius}, near}) {
    std::vector<std::uint8_t> unusable = spoiled_by_source(pairing, stamp.source, reach);
    for (Index k = 0; k < side * side; ++k) {
      if (!(stamp.target.pixels[k] < pairing.target.model.saturation)) unusable[k] = 1;
    }
    if (subject == Subject::star) mark_avoided(pairing, stamp.centre, unusable);
    bool middle = true;
    for (Index k = 0; k < 9 && subject == Subject::star; ++k) {
      middle =
          middle && unusable[(pairing.half + k / 3 - 1) * side + pairing.half + k % 3 - 1] == 0;
    }
    stamp.count = std::count(unusable.begin(), unusable.end(), 0);
    if (middle && 10 * stamp.count >= (reach == near ? 2 : 6) * side * side) return unusable;
  }
  stamp.count = 0;
  return {};
}

void fill_bad_pixels(Cutout& cutout, float fallback) {
  if (all_below(cutout, INFINITY)) return;
  for (Index y = 0; y < cutout.side; ++y) {
    for (Index x = 0; x < cutout.side; ++x) {
      const Index first = x;
      while (x < cutout.side && std::isnan(cutout.at(x, y))) ++x;
      if (x > first)
        fill_gap(std::span(cutout.pixels).subspan(y * cutout.side, cutout.side), first, x,
                 fallback);
    }
  }
}

// The variances by which a cutout's pixels are weighted. Among few photons, a pixel that chanced to
// be low would outvote the rest and bias the kernel's sum, so there its neighbours speak for it.
class PixelVariance {
 public:
  PixelVariance(const Cutout& cutout, const ExposureModel& model)
      : cutout_(cutout),
        relative_(model),
        noise_(model.noise),
        few_photons_(std::round(model.gain * model.noise) < kLeastSkySigmas) {}

  double operator()(Index x, Index y) const {
    const double own = at(x, y);
    if (!few_photons_) return own;
    double sum = 0;
    int count = 0;
    for_square(1, [&](Index dx, Index dy) {
      if (std::min(x + dx, y + dy) < 0 || std::max(x + dx, y + dy) >= cutout_.side) return;
      const double near = at(x + dx, y + dy);
      if ((dx == 0 && dy == 0) || !is_good_variance(near)) return;
      sum += near;
      ++count;
    });
    constexpr double kOfRay = 6;
    // A cosmic ray keeps its own.
    return own * count < kOfRay * sum ? sum / count : own;
  }

 private:
  double at(Index x, Index y) const {
    const Index k = y * cutout_.side + x;
    if (!cutout_.variance.empty()) return cutout_.variance[k];
    return relative_(cutout_.pixels[k]) * noise_ * noise_ *
           (cutout_.local.empty() ? 1 : weighty_part(cutout_.local[k]));
  }

  const Cutout& cutout_;
  RelativeVariance relative_;
  double noise_;
  bool few_photons_;
};

void weigh(const Pairing& pairing, const std::vector<std::uint8_t>& unusable, Stamp& stamp) {
  // No kernel is perfect, and without this floor the brightest cores would outvote all else.
  constexpr double kModelError = 0.002;
  const Index side = pairing.side();
  const double smoothing =
      1 / (1 + 4 * std::numbers::pi * pairing.kernel_width * pairing.kernel_width);
  const double source_share = pairing.flux_ratio * pairing.flux_ratio * smoothing;
  const PixelVariance of_source(stamp.source, pairing.source.model);
  const PixelVariance of_target(stamp.target, pairing.target.model);
  const auto level = static_cast<float>(median(stamp.target.pixels));
  stamp.root_weight.assign(side * side, 0);
  stamp.goal.assign(side * side, 0);
  for_square(pairing.half, [&](Index dx, Index dy) {
    const Index x = pairing.half + dx;
    const Index y = pairing.half + dy;
    const Index k = y * side + x;
    if (unusable[k] != 0) return;
    stamp.goal[k] = stamp.target.pixels[k] - level;
    const double error = kModelError * stamp.goal[k];
    const double variance =
        of_target(x, y) + source_share * of_source(x + pairing.radius, y + pairing.radius);
    stamp.root_weight[k] = static_cast<float>(1 / std::sqrt(variance + error * error));
  });
}

// Takes stamps' packed products, and makes them normal matrices: the constant is eliminated, and
// the functions give up their share of function 0.
class NormalSink final : public Sink {
 public:
  NormalSink(const Basis& basis, View<double> normals)
      : shares_(basis.shares()), normals_(normals) {
    shares_.push_back(0);
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    for (Index y = 0; y < rows.height; ++y)
      reduce(rows.as<const double>().row(y), normals_.row(first_row + y));
  }

 private:
  void reduce(const double* products, double* normal) const {
    const Index count = std::ssize(shares_) - 1;
    const auto row_of = [&](Index i) { return i < count ? i : count + 1; };
    std::vector<double> level(count + 1);
    std::vector<double> first(count + 1);
    const double root = std::sqrt(products[packed(count, count)]);
    for (Index i = 0; i <= count; ++i) {
      level[i] = products[packed(count, row_of(i))] / root;
      first[i] = products[packed(row_of(i), 0)] - level[i] * level[0];
    }
    for (Index i = 0; i <= count; ++i) {
      const double* row = products + packed(row_of(i), 0);
      const double own_level = level[i];
      const double own_share = shares_[i];
      const double own_first = first[i] - own_share * first[0];
      const auto reduced = [&](double product, Index j) {
        return product - own_level * level[j] - own_share * first[j] - shares_[j] * own_first;
      };
      double* to = normal + packed(i, 0);
      for (Index j = 0; j < i; ++j) to[j] = reduced(row[j], j);
      to[i] = reduced(row[row_of(i)], i);
    }
    std::fill(normal + packed(count + 1, 0), normal + normals_.width, 0.0);
  }

  std::vector<double> shares_;
  View<double> normals_;
};

// A thread's buffers for the products that `stamp_products_on_gpu` describes. Images are filtered
// as one long row each.
class StampProducts {
 public:
  StampProducts(const Pairing& pairing, const Basis& basis)
      : basis_(basis),
        side_(pairing.side()),
        source_side_(pairing.source_side()),
        source_(source_side_ * (source_side_ + 1) + kDoubleLanes),
        filtered_(source_.size()),
        across_(basis.filter_count() * source_side_ * side_ + kDoubleLanes),
        design_(round_up(side_ * side_, kDoubleLanes), basis.size() + 2),
        dots_(design_.height(), kRowsDottedAtOnce),
        products_(packed(design_.height(), 0), 1) {}

  View<const double> compute(const Stamp& stamp) {
    const Index last = basis_.side() - 1;
    for (Index k = 0; k < source_side_ * source_side_; ++k) {
      source_[k] = double{stamp.source.pixels[k]} - stamp.source_level;
    }
    for (Index f = 0; f < basis_.filter_count(); ++f) {
      weighted_sum(&source_[last], -1, basis_.filter(f),
                   round_up(source_side_ * source_side_, kDoubleLanes), filtered_.data());
      for (Index y = 0; y < source_side_; ++y) {
        std::copy_n(&filtered_[y * source_side_], side_, &across_[(f * source_side_ + y) * side_]);
      }
    }
    const Index count = basis_.size();
    for (Index i = 0; i < count; ++i) {
      const Powers function = basis_.functions()[i];
      weighted_sum(&across_[(function.x * source_side_ + last) * side_], -side_,
                   basis_.filter(function.y), design_.width(), design_.row(i));
    }
    std::fill_n(design_.row(count), side_ * side_, 1.0);
    std::copy(stamp.goal.begin(), stamp.goal.end(), design_.row(count + 1));
    for (Index i = 0; i < design_.height(); ++i) {
      double* row = design_.row(i);
      for (Index k = 0; k < side_ * side_; ++k) row[k] *= stamp.root_weight[k];
      std::fill(row + side_ * side_, row + design_.width(), 0.0);
    }
    for (Index i = 0; i < design_.height(); i += kRowsDottedAtOnce) {
      const Index rows = std::min<Index>(kRowsDottedAtOnce, design_.height() - i);
      dot_products(design_.view().rows(i, rows), design_.view().rows(0, i + rows), dots_.view());
      for (Index r = 0; r < rows; ++r)
        std::copy_n(dots_.row(r), i + r + 1, products_.data() + packed(i + r, 0));
    }
    return products_.view();
  }

 private:
  const Basis& basis_;
  Index side_;
  Index source_side_;
  std::vector<double> source_;
  std::vector<double> filtered_;
  std::vector<double> across_;
  Image<double> design_;
  Image<double> dots_;
  Image<double> products_;
};

}  // namespace

std::vector<Stamp> make_stamps(const Job& job, const Pairing& pairing,
                               std::span<const Pixel> centres, Subject subject) {
  std::vector<Cutout> sources;
  std::vector<Cutout> targets;
  overlap(job, pairing.source.exposure.image, [&](int which) {
    const Measured& own = which == 0 ? pairing.source : pairing.target;
    (which == 0 ? sources : targets) = cut(
        job, own.exposure, centres, pairing.half + (which == 0 ? pairing.radius : 0), own.model);
  });
  std::vector<Stamp> stamps(centres.size());
  job.parallel_for(std::ssize(centres), [&](Index i, int) {
    Stamp& stamp = stamps[i];
    stamp.centre = centres[i];
    stamp.terms = pairing.terms_at(centres[i]);
    stamp.source = std::move(sources[i]);
    stamp.target = std::move(targets[i]);
    if (subject == Subject::star && !take_off_hits(pairing, stamp)) return;
    const std::vector<std::uint8_t> unusable = find_unusable(pairing, subject, stamp);
    if (stamp.count == 0) return;
    std::vector<float> samples;
    for (std::size_t k = 0; k < stamp.source.pixels.size(); k += 8)
      samples.push_back(stamp.source.pixels[k]);
    const double level = median(std::move(samples));
    stamp.source_level = static_cast<float>(std::isnan(level) ? pairing.source.model.sky : level);
    fill_bad_pixels(stamp.source, stamp.source_level);
    stamp.source.pixels.resize(stamp.source.pixels.size() + kBlockSlack);
    weigh(pairing, unusable, stamp);
  });
  std::erase_if(stamps, [](const Stamp& stamp) { return stamp.count == 0; });
  return stamps;
}

std::vector<float> convolve_stamp(const Pairing& pairing, const Stamp& stamp,
                                  const VaryingTaps& taps, const std::vector<float>& pixels) {
  const Index side = pairing.side();
  const Index unused = pairing.radius - taps.radius;
  const Index used = side + 2 * taps.radius;
  const View<const float> source{pixels.data(), pairing.source_side(), pairing.source_side()};
  std::vector<float> result(side * side);
  convolve_block(taps, source.rows(unused, used).columns(unused, used), {},
                 stamp.centre.x - pairing.half, stamp.centre.y - pairing.half,
                 {result.data(), side, side});
  return result;
}

Index normal_length(Index functions) {
  return round_up(packed(functions + 1, 0), kDoubleLanes) + kDoubleLanes;
}

Image<double> stamp_normals(const Job& job, gpu::Context* context, const Pairing& pairing,
                            const Basis& basis, std::span<const Stamp> stamps) {
  const Index count = basis.size() + 2;
  Image<double> normals(normal_length(basis.size()), std::ssize(stamps));
  NormalSink sink(basis, normals.view());
  if (context) {
    stamp_products_on_gpu(job, *context, pairing, basis, stamps, sink);
    return normals;
  }
  const Index scratch_bytes =
      8 * pairing.source_side() * pairing.side() * (count + basis.filter_count());
  const auto workers =
      static_cast<int>(std::clamp<Index>(job.memory() / 4 / scratch_bytes, 1, job.threads()));
  std::vector<std::optional<StampProducts>> scratch(workers);
  job.parallel_for(std::ssize(stamps), workers, [&](Index i, int worker) {
    std::optional<StampProducts>& own = scratch[worker];
    sink.write(0, i, (own ? *own : own.emplace(pairing, basis)).compute(stamps[i]));
  });
  return normals;
}

}  // namespace etendue::subtraction
