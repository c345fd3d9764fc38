// The score of a whole frame and its extremes, a tile at a time. Extremes need the score of a row
// on each side of the tile. The difference's NaN say all that the exposures' masks do.
#include <bit>
#include <mutex>

#include "core/math.hpp"
#include "detect/score.hpp"
#include "filters/exposure/tiles.hpp"

namespace etendue::detection {
namespace {

using namespace filters;

constexpr Index kTargetInput = 0;
constexpr Index kSourceInput = kExposureInputs;
constexpr Index kDifferenceInput = 2 * kExposureInputs;

struct ScoreWork {
  const ScorePlan& plan;
  Exposure target;
  Exposure source;
  Index height;
  float least;
  std::vector<Extreme> extremes = {};
  std::mutex mutex = {};

  void add(const std::vector<Extreme>& found) {
    const std::lock_guard lock(mutex);
    extremes.insert(extremes.end(), found.begin(), found.end());
  }
};

// Of equal neighbours, the first counts. kernels/score.cl does the same.
bool is_extreme(View<const float> score, Index x, Index y) {
  const float value = score.row(y)[x];
  bool beaten = false;
  for_square(1, [&](Index u, Index v) {
    if (x + u < 0 || y + v < 0 || x + u >= score.width || y + v >= score.height) return;
    const float other = std::copysign(1.0F, value) * score.row(y + v)[x + u];
    beaten |= 3 * v + u < 0 ? other >= std::abs(value) : other > std::abs(value);
  });
  return !beaten;
}

void add_extremes(View<const float> score, Index y, Index frame_y, float least,
                  std::vector<Extreme>& found) {
  constexpr Index kRun = 64;
  const float* row = score.row(y);
  for (Index first = 0; first < score.width; first += kRun) {
    const Index end = std::min(first + kRun, score.width);
    int high = 0;
    for (Index x = first; x < end; ++x) high |= std::abs(row[x]) >= least ? 1 : 0;
    for (Index x = first; high != 0 && x < end; ++x) {
      if (std::abs(row[x]) >= least && is_extreme(score, x, y))
        found.push_back({{x, frame_y}, row[x]});
    }
  }
}

class CpuScore final : public engine::Worker {
 public:
  CpuScore(ScoreWork& work, const engine::Site& site)
      : work_(work),
        target_(site.width, site.rows + work.plan.side() + 1),
        source_(site.width, target_.height()),
        score_(site.width, site.rows + 2) {}

  void run(engine::Tile& tile) override {
    const ScorePlan& plan = work_.plan;
    const Rows rows = tile.rows();
    const bool listing = std::isfinite(work_.least);
    const Rows scored = rows.grown(listing ? 1 : 0, work_.height);
    const Rows held = scored.grown(plan.radius, work_.height);
    const View<float> target = target_.view().rows(0, held.count);
    const View<float> source = source_.view().rows(0, held.count);
    ExposureRows(plan.roles.target_model, tile, kTargetInput, held)
        .relative_variance(held.first, target);
    ExposureRows(plan.roles.source_model, tile, kSourceInput, held)
        .relative_variance(held.first, source);
    const View<float> result = tile.output(0);
    const View<float> score = listing ? score_.view().rows(0, scored.count) : result;
    score_block(plan,
                {{0, held.first},
                 tile.input(kDifferenceInput).rows(held.first - rows.first, held.count),
                 target,
                 source},
                scored.first - held.first, score);
    if (!listing) return;
    if (result.data) convert(score.rows(rows.first - scored.first, rows.count), result);
    std::vector<Extreme> found;
    for (Index y = rows.first; y < rows.end(); ++y)
      add_extremes(score, y - scored.first, y, work_.least, found);
    work_.add(found);
  }

 private:
  ScoreWork& work_;
  Image<float> target_;
  Image<float> source_;
  Image<float> score_;
};

class GpuScore final : public engine::Worker {
 public:
  GpuScore(ScoreWork& work, const engine::Site& site)
      : queue_(*site.queue),
        work_(work),
        plan_(work.plan),
        width_(site.width),
        target_(queue_, work.target, plan_.roles.target_model),
        source_(queue_, work.source, plan_.roles.source_model),
        sums_(queue_.allocate<float>(3 * width_ * (site.rows + 2))),
        score_(queue_.allocate<float>(std::isfinite(work.least) ? width_ * (site.rows + 2) : 0)),
        weights_(queue_.upload(plan_.weights)),
        scale_(queue_.upload(plan_.scale.table)),
        share_(queue_.upload(plan_.share.table)),
        levels_(plan_.levels ? queue_.upload(plan_.levels->values) : gpu::Buffer{}) {}

  void run(engine::Tile& tile) override {
    const Rows rows = tile.rows();
    const Rows scored = rows.grown(1, work_.height);
    target_.load(queue_, tile, kTargetInput, rows);
    source_.load(queue_, tile, kSourceInput, rows);
    const engine::GpuView difference = tile.gpu_input(kDifferenceInput);
    const engine::GpuView result = tile.gpu_output(0);
    launch_on_rows(queue_, kKernels, "score_down", scored.count,
                   {{"difference", difference.buffer},
                    {"start", difference.start},
                    {"pitch", difference.pitch},
                    {"target", target_.image},
                    {"target_map", target_.map},
                    {"target_layouts", target_.layout},
                    {"source", source_.image},
                    {"source_map", source_.map},
                    {"source_layouts", source_.layout},
                    {"width", width_},
                    {"top", scored.first - rows.first},
                    {"first_row", rows.first},
                    {"height", work_.height},
                    {"weights", weights_},
                    {"radius", plan_.radius},
                    {"unit", 1 / plan_.roles.target_model.noise},
                    {"sums", sums_}});
    launch_on_rows(queue_, kKernels, "score_across", scored.count,
                   {{"difference", difference.buffer},
                    {"start", difference.start},
                    {"pitch", difference.pitch},
                    {"sums", sums_},
                    {"width", width_},
                    {"top", scored.first - rows.first},
                    {"rows", rows.count},
                    {"weights", weights_},
                    {"radius", plan_.radius},
                    {"scale", scale_},
                    {"share", share_},
                    {"levels", levels_},
                    {"per_level", plan_.response_to_level()},
                    {"first_row", rows.first},
                    {"height", work_.height},
                    {"x_centre", plan_.x_axis.centre},
                    {"x_scale", plan_.x_axis.scale},
                    {"y_centre", plan_.y_axis.from(rows.first).centre},
                    {"y_scale", plan_.y_axis.scale},
                    {"score", score_},
                    {"result", result.buffer},
                    {"result_start", result.start},
                    {"result_pitch", result.pitch}});
    if (std::isfinite(work_.least)) list_extremes(scored, rows);
  }

 private:
  static constexpr const char* kKernels = "detect/kernels/score.cl";

  // The list takes the place of the sums, which have room for an extreme at every pixel.
  void list_extremes(Rows scored, Rows rows) {
    const Index capacity = std::min<Index>((sums_.size() / 4 - 1) / 3, 1 << 29);
    const std::int32_t none = 0;
    queue_.upload(sums_, &none, sizeof none);
    launch_on_rows(queue_, kKernels, "list_extremes", scored.count,
                   {{"score", score_},
                    {"width", width_},
                    {"first", rows.first - scored.first},
                    {"end", rows.end() - scored.first},
                    {"least", work_.least},
                    {"capacity", capacity},
                    {"list", sums_}});
    const Index count = std::min<Index>(queue_.download<std::int32_t>(sums_, 1)[0], capacity);
    const auto list = queue_.download<std::int32_t>(sums_, 3 * count + 1);
    std::vector<Extreme> found;
    for (Index i = 1; i < std::ssize(list); i += 3)
      found.push_back({{list[i], scored.first + list[i + 1]}, std::bit_cast<float>(list[i + 2])});
    work_.add(found);
  }

  gpu::Queue& queue_;
  ScoreWork& work_;
  const ScorePlan& plan_;
  Index width_;
  GpuExposure target_;
  GpuExposure source_;
  gpu::Buffer sums_;
  gpu::Buffer score_;
  gpu::Buffer weights_;
  gpu::Buffer scale_;
  gpu::Buffer share_;
  gpu::Buffer levels_;
};

}  // namespace

FrameScore score_frame(const Job& job, const ScorePlan& plan, const Source& difference, Sink* score,
                       float least) {
  constexpr Index kBestRows = 96;
  const Shape shape = difference.shape();
  const auto pixels = static_cast<double>(shape.width * shape.height);
  const Index halo = plan.radius + 1;
  const Index row = 4 * shape.width;
  ScoreWork work{plan, without_mask(plan.roles.target), without_mask(plan.roles.source),
                 shape.height, least};
  engine::Operation operation{
      .shape = shape,
      .outputs = {{score}},
      .cost = {pixels * 8e-9, pixels * 16},
      .cpu = {.make = engine::worker<CpuScore>(work),
              .scratch = {3 * row, (4 * halo + 2) * row},
              .best_rows = std::min(kBestRows, ceil_div(shape.height, job.threads()))},
      .gpu = {.make = engine::worker<GpuScore>(work), .scratch = {4 * row, 8 * row}}};
  add_inputs(operation.inputs, work.target, halo);
  add_inputs(operation.inputs, work.source, halo);
  operation.inputs.push_back({&difference, halo});
  const Device device = run_near_inputs(job, std::move(operation));
  std::ranges::sort(work.extremes, {}, [](const Extreme& e) { return std::pair(e.at.y, e.at.x); });
  return {std::move(work.extremes), device};
}

}  // namespace etendue::detection
