#include <algorithm>
#include <cmath>

#include "blobs/search.hpp"
#include "core/math.hpp"
#include "engine/pacer.hpp"
#include "filters/separable/separable_gpu.hpp"
#include "filters/separable/volume.hpp"

namespace etendue::spots {
namespace {

using engine::GpuView;
using filters::GpuFilter;
using filters::PlaneSlab;
using Arguments = std::vector<gpu::Argument>;

// A tile has room for a peak in so many pixels, up to a limit, and for one in each pixel of a row.
constexpr Index kPixelsPerPeak = 8;
constexpr Index kMostPeaks = 1 << 19;
constexpr Index kBytesPerPeak = sizeof(Peak) + sizeof(Form);
static_assert(sizeof(Peak) == 18 * sizeof(float) && sizeof(Form) == 16 * sizeof(float));

constexpr Index kMostPoints = Index{1} << 31;  // The count of peaks is one word.

// The walk through the scales, and the way of the peaks to the sieve. It searches lines: a tile's
// rows, in one plane after another.
class GpuSearch : public engine::Worker {
 protected:
  static constexpr Index kGroup = 128;
  static constexpr Index kSpan = 4;  // Runs or pixels for each thread.

  GpuSearch(Search& search, const engine::Site& site)
      : search_(search),
        queue_(*site.queue),
        pacer_(queue_),
        capacity_(site.width + std::min(site.width * site.rows / kPixelsPerPeak, kMostPeaks)),
        counts_(queue_.allocate<std::uint32_t>(2)),
        peaks_(queue_.allocate<Peak>(capacity_)) {
    if (tests_shape(search.options)) prepare_forms();
  }

  static gpu::Program program(const char* file) {
    return gpu::Program{file}
        .define("GROUP", kGroup)
        .define("RUN", GpuFilter::kRun)
        .define("SPAN", kSpan)
        .define("CELL", kNoiseCell)
        .define("ROUGH_RADIUS", Form::kRoughRadius)
        .define("OWN_RADIUS", Form::kOwnRadius)
        .define("ROUGH_PIXELS", Form::kRoughPixels);
  }

  virtual void fill(Index scale) = 0;

  // Adds to the peaks that are waiting on the device.
  virtual void find(Index scale, Rows lines) = 0;

  // `pixels` are at the tile's first row in the first of `planes`.
  void search(const engine::Tile& tile, Rows planes, const GpuView& pixels) {
    pixels_ = pixels;
    rows_ = tile.rows();
    planes_ = planes;
    sieve_ = &search_.sieve(tile.frame());
    const Rows lines{0, rows_.count * planes.count};
    // The host need not wait for each scale, unless the levels rise with what it finds, or there
    // are more peaks than room.
    const bool at_once =
        !search_.options.threshold_rel &&
        search_.shape.width * lines.count * std::ssize(search_.scales) <= kMostPoints;
    queue_.fill(counts_, 0);
    upload_noise();
    look_for_missing();
    if (at_once) {
      walk(true, [&](Index scale) { find(scale, lines); });
      if (collect()) return;
    }
    walk(!at_once, [&](Index scale) { gather(scale, lines); });
  }

  // Adds those that both searches end with. `planes` has the responses, by scale modulo 3.
  Arguments after(Index scale, const std::array<GpuView, 3>& planes, Arguments all) const {
    const auto plane = [&](Index i) {
      return i >= 0 && i < std::ssize(search_.scales) ? planes.at(i % 3).buffer : gpu::Buffer{};
    };
    const PeakRule rule = sieve_->rule(scale);
    const auto& [finer, own, coarser] = rule.levels;
    all.insert(all.end(), {{"finer", plane(scale - 1)},
                           {"plane", plane(scale)},
                           {"coarser", plane(scale + 1)},
                           {"pitch", planes[0].pitch},
                           {"width", search_.shape.width},
                           {"finer_fixed", finer.fixed},
                           {"finer_in_noise", finer.in_noise},
                           {"fixed", own.fixed},
                           {"in_noise", own.in_noise},
                           {"coarser_fixed", coarser.fixed},
                           {"coarser_in_noise", coarser.in_noise},
                           {"bright", rule.bright ? 1 : 0},
                           {"dark", rule.dark ? 1 : 0},
                           {"noise", noise_},
                           {"least_noise", least_noise_},
                           {"row_in_cell", rows_.first % kNoiseCell},
                           {"scale", scale},
                           {"count", counts_},
                           {"capacity", capacity_},
                           {"peaks", peaks_}});
    return all;
  }

  Search& search_;
  gpu::Queue& queue_;
  GpuView pixels_;
  Rows rows_;
  Rows planes_;

 private:
  void prepare_forms() {
    std::vector<float> weights;
    std::vector<std::int32_t> tables;
    for (const Scale& scale : search_.scales) {
      tables.insert(tables.end(), {static_cast<std::int32_t>(weights.size()), scale.filter.radius,
                                   static_cast<std::int32_t>(scale.radius_z())});
      for (const auto& axis : scale.derivatives) {
        weights.insert(weights.end(), axis.begin(), axis.end());
      }
    }
    derivatives_ = queue_.upload(weights);
    tables_ = queue_.upload(tables);
    forms_ = queue_.allocate<Form>(capacity_);
  }

  // The cells that the tile's rows lie in, plane after plane.
  void upload_noise() {
    const NoiseMap* map = sieve_->noise_map();
    if (!map) return;
    std::vector<float> cells;
    for (Index z = planes_.first; z < planes_.end(); ++z) {
      cells.insert(cells.end(), map->row(rows_.first / kNoiseCell, z),
                   map->row((rows_.end() - 1) / kNoiseCell, z) + map->across());
    }
    least_noise_ = std::ranges::min(cells);
    noise_ = queue_.upload(cells);
  }

  template <class Find>
  void walk(bool counts_as_progress, const Find& find_in) {
    const Index pixels = search_.shape.width * rows_.count * planes_.count;
    const auto paced_fill = [&](Index scale) {
      fill(scale);
      pacer_.add(static_cast<double>(pixels) * seconds_of(search_.scales[scale]));
    };
    walk_scales(std::ssize(search_.scales), paced_fill, [&](Index scale) {
      find_in(scale);
      if (counts_as_progress) queue_.job().advance(search_.progress(pixels));
    });
  }

  void look_for_missing() {
    queue_.launch(program("blobs/kernels/form.cl"), "look_for_missing",
                  {{rows_.count, planes_.count}, {kGroup}},
                  {{"pixels", pixels_.buffer},
                   {"start", pixels_.start},
                   {"pitch", pixels_.pitch},
                   {"frame_stride", pixels_.frame_stride},
                   {"width", search_.shape.width},
                   {"counts", counts_}});
  }

  // Gives the waiting peaks to the sieve, or drops them and returns false if some found no room.
  bool collect() {
    const auto counts = queue_.download<std::uint32_t>(counts_, 2);
    if (counts[1] != 0) search_.met_missing = true;
    const Index count = counts[0];
    queue_.fill(counts_, 0);
    if (count > capacity_) return false;
    if (count == 0) return true;
    std::vector<Form> forms;
    if (tests_shape(search_.options)) {
      queue_.launch(program("blobs/kernels/form.cl"), "measure_forms", {{count}, {kGroup}},
                    {{"pixels", pixels_.buffer},
                     {"start", pixels_.start - planes_.first * pixels_.frame_stride},
                     {"pitch", pixels_.pitch},
                     {"frame_stride", pixels_.frame_stride},
                     {"depth", search_.shape.frames},
                     {"derivatives", derivatives_},
                     {"tables", tables_},
                     {"peaks", peaks_},
                     {"forms", forms_}});
      forms = queue_.download<Form>(forms_, count);
    }
    sieve_->add(queue_.job(), rows_.first, queue_.download<Peak>(peaks_, count), forms);
    return true;
  }

  // Lines with more peaks than the buffer holds are searched again in halves. One always fits.
  void gather(Index scale, Rows lines) {
    find(scale, lines);
    if (collect()) return;
    gather(scale, {lines.first, lines.count / 2});
    gather(scale, {lines.first + lines.count / 2, (lines.count + 1) / 2});
  }

  engine::Pacer pacer_;
  Index capacity_;
  gpu::Buffer counts_;  // Of waiting peaks, and whether a pixel is missing.
  gpu::Buffer peaks_;
  gpu::Buffer forms_;
  gpu::Buffer derivatives_;
  gpu::Buffer tables_;
  gpu::Buffer noise_;
  float least_noise_ = 0;
  Sieve* sieve_ = nullptr;
};

class GpuImageSearch final : public GpuSearch {
 public:
  GpuImageSearch(Search& search, const engine::Site& site)
      : GpuSearch(search, site),
        filter_(queue_, search.scales.back().filter, site.width + 2 * kPlaneBorder,
                site.rows + 2 * kPlaneBorder) {
    for (GpuView& plane : responses_) plane = filter_.allocate_plane();
    for (gpu::Buffer& sizes : sizes_) sizes = filter_.allocate_sizes();
    for (const Scale& scale : search.scales) weights_.push_back(filter_.upload(scale.filter, true));
  }

  void run(engine::Tile& tile) override { search(tile, {0, 1}, tile.gpu_input(0)); }

 private:
  void fill(Index scale) override {
    filter_.apply(weights_[scale], pixels_.from(-kPlaneBorder, -kPlaneBorder),
                  rows_.count + 2 * kPlaneBorder, responses_.at(scale % 3), sizes_.at(scale % 3));
  }

  void find(Index scale, Rows rows) override {
    const Index bands = ceil_div(rows.end() + kPlaneBorder, GpuFilter::kRun) -
                        (rows.first + kPlaneBorder) / GpuFilter::kRun;
    queue_.launch(
        program("blobs/kernels/peaks.cl"), "find_peaks",
        {{ceil_div(bands * filter_.pitch(), kGroup * kSpan)}, {kGroup}},
        after(
            scale, responses_,
            {{"sizes", sizes_.at(scale % 3)}, {"first_row", rows.first}, {"end_row", rows.end()}}));
  }

  GpuFilter filter_;
  std::array<GpuView, 3> responses_;
  std::array<gpu::Buffer, 3> sizes_;
  std::vector<GpuFilter::Weights> weights_;
};

// A slab's planes, with one more on each side, are filtered as one tall image.
class GpuVolumeSearch final : public GpuSearch {
 public:
  static constexpr int kTallImages = 4;

  GpuVolumeSearch(Search& search, const engine::Site& site, Index slab_planes)
      : GpuSearch(search, site),
        slab_planes_(slab_planes),
        slab_(search.input, site, held_planes(search, slab_planes)),
        filter_(queue_, search.scales.back().filter, site.width + 2 * kPlaneBorder,
                held_planes(search, slab_planes) * (site.rows + 2 * search.reach())),
        term_(filter_.allocate_plane()) {
    for (GpuView& plane : responses_) plane = filter_.allocate_plane();
    for (const Scale& scale : search.scales) {
      weights_.push_back({filter_.upload(scale.filter), filter_.upload(*scale.blur)});
      taps_.push_back({queue_.upload(scale.across_planes[0].weights),
                       queue_.upload(scale.across_planes[1].weights)});
    }
  }

  static Index held_planes(const Search& search, Index slab_planes) {
    return std::min(slab_planes + 2, search.shape.frames);
  }

  void run(engine::Tile& tile) override {
    const Index depth = search_.shape.frames;
    for (Index z = 0; z < depth; z += slab_planes_) {
      const Rows own{z, std::min(slab_planes_, depth - z)};
      held_ = own.grown(1, depth);
      slab_.load(tile, held_, search_.reach_z());
      search(tile, own, slab_.pixels().from(0, (z - held_.first) * slab_.rows_apart()));
    }
  }

 private:
  void fill(Index scale) override {
    const Index rows = slab_.tall_rows() + 2 * kPlaneBorder;
    const GpuView& sum = responses_.at(scale % 3);
    for (const int i : {0, 1}) {
      const GpuView flat = slab_.filter(search_.scales[scale].across_planes[i], taps_[scale].at(i));
      filter_.apply(weights_[scale].at(i), flat.from(-kPlaneBorder, -kPlaneBorder), rows,
                    i == 0 ? sum : term_);
    }
    const Index quads = rows * filter_.pitch() / 4;
    queue_.launch(program("blobs/kernels/volume.cl"), "add_term",
                  {{ceil_div(quads, kGroup)}, {kGroup}},
                  {{"term", term_.buffer}, {"quads", quads}, {"sum", sum.buffer}});
  }

  void find(Index scale, Rows lines) override {
    queue_.launch(program("blobs/kernels/volume.cl"), "find_volume_peaks",
                  {{lines.count}, {kGroup}},
                  after(scale, responses_,
                        {{"first_line", lines.first},
                         {"rows", rows_.count},
                         {"rows_apart", slab_.rows_apart()},
                         {"first_plane", planes_.first},
                         {"first_held", held_.first},
                         {"depth", search_.shape.frames}}));
  }

  Index slab_planes_;
  PlaneSlab slab_;
  GpuFilter filter_;
  GpuView term_;
  std::array<GpuView, 3> responses_;
  std::vector<std::array<GpuFilter::Weights, 2>> weights_;
  std::vector<std::array<gpu::Buffer, 2>> taps_;
  Rows held_;
};

}  // namespace

engine::Method gpu_search(Search& search, const Job& job) {
  const Index width = search.shape.width + 2 * kPlaneBorder;
  const filters::Separable& largest = search.scales.back().filter;
  engine::Method method{.make = engine::worker<GpuImageSearch>(search),
                        .scratch = GpuFilter::cost(largest, width, 3),
                        .most_rows = kMostPoints / round_up(width, GpuFilter::kRun)};
  if (search.options.volume) {
    constexpr Index kCopies = GpuVolumeSearch::kTallImages + 4;
    const Index planes = PlaneSlab::planes_for(job, search.shape, search.reach(), kCopies);
    const Index held = GpuVolumeSearch::held_planes(search, planes);
    const StripCost tall = GpuFilter::cost(largest, width, GpuVolumeSearch::kTallImages);
    method.make = [&search, planes](const engine::Site& site) -> std::unique_ptr<engine::Worker> {
      return std::make_unique<GpuVolumeSearch>(search, site, planes);
    };
    method.scratch = PlaneSlab::cost(search.input, held);
    method.scratch.per_row += held * tall.per_row;
    method.scratch.fixed += tall.fixed + held * 2 * search.reach() * tall.per_row;
    method.most_rows /= held;
    method.inputs = {search.input};
    method.inputs[0].frames = std::min(held + 2 * search.reach_z(), search.shape.frames);
  }
  method.scratch.per_row += width * kBytesPerPeak / kPixelsPerPeak;
  method.scratch.fixed += 2 * width * kBytesPerPeak;
  return method;
}

}  // namespace etendue::spots
