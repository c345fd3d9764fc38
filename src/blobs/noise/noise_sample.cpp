#include "blobs/noise/noise_sample.hpp"

#include <algorithm>
#include <cmath>

#include "blobs/noise/noise_map.hpp"
#include "blobs/scale.hpp"
#include "core/math.hpp"
#include "engine/reader.hpp"

namespace etendue::spots {
namespace {

constexpr Index kProbeReach = 8;
constexpr Index kBandRows = 4;
constexpr Index kMostBands = 32;
constexpr Index kSamplesInBand = 384;  // At least.

// Every `stride`th pixel of a few bands of rows. kernels/noise.cl has the same.
struct SamplePlaces {
  SamplePlaces(const Shape& frame, Index wanted)
      : shape(frame),
        rows(std::min(kBandRows, shape.height)),
        bands(std::min({kMostBands, shape.height / rows, ceil_div(wanted, kSamplesInBand)})),
        stride(ceil_div(bands * rows * shape.width, wanted)),
        per_row(ceil_div(shape.width, stride)) {}

  Rows band(Index i) const { return {(shape.height * (2 * i + 1) / bands - rows) / 2, rows}; }
  Index count() const { return bands * rows * per_row; }

  Shape shape;
  Index rows;
  Index bands;
  Index stride;
  Index per_row;
};

using ProbeFilters = std::array<filters::Separable, 2>;

// Counts how often a sequence changes its sign.
struct Turns {
  void add(float value) {
    if (value == 0) return;
    const float next = value > 0 ? 1 : -1;
    count += next == -heading ? 1 : 0;
    heading = next;
  }

  int count = 0;
  float heading = 0;
};

// Noise turns up and down often, or on a steep slope bends to and fro. Fills, clipped areas and
// clean shapes do not. kernels/noise.cl has the same.
bool looks_noisy(const float* pixel) {
  constexpr int kLeastTurns = 2;
  constexpr int kLeastBends = 5;
  constexpr float kRoundingOfStep = 1e-3F;
  Turns turns;
  Turns bends;
  float last = 0;
  for (Index i = -kProbeReach; i < kProbeReach; ++i) {
    const float step = pixel[i + 1] - pixel[i];
    if (step == 0) continue;
    turns.add(step);
    if (last != 0 && std::abs(step - last) > kRoundingOfStep * std::abs(step))
      bends.add(step - last);
    last = step;
  }
  return turns.count >= kLeastTurns || bends.count >= kLeastBends;
}

void probe_band(const Job& job, const engine::Input& input, const ProbeFilters& probes,
                const SamplePlaces& places, Index frame, Rows rows, Probe* found) {
  const Index width = places.shape.width;
  engine::Reader reader(input, {.job = job, .width = width, .rows = rows.count});
  const auto pixels = reader.on_host(frame, rows).as<const float>();
  std::array<Image<float>, 2> responses;
  filters::CpuFilter filter;
  for (int i = 0; i < 2; ++i) {
    responses[i] = {round_up(width, filters::kFilterStep), rows.count};
    filter.apply(probes[i], pixels.data, pixels.stride, responses[i].view().columns(0, width));
  }
  for (Index y = 0; y < rows.count; ++y) {
    Probe* next = found + y * places.per_row;
    for (Index x = y * places.stride / kBandRows; x < width; x += places.stride) {
      const float* pixel = pixels.row(y) + x;
      const auto four = [&](Index dx, Index dy) {
        const Index one = dy * pixels.stride + dx;
        const Index other = dx * pixels.stride - dy;
        return (pixel[one] + pixel[-one]) + (pixel[other] + pixel[-other]);
      };
      const float near = (four(1, 0) + four(1, 1)) / 8;
      const float* above = pixel - pixels.stride;
      const float* below = pixel + pixels.stride;
      const auto [least, most] = std::minmax(
          {above[-1], above[0], above[1], pixel[-1], pixel[1], below[-1], below[0], below[1]});
      *next++ = {{responses[0].row(y)[x], responses[1].row(y)[x]},
                 std::abs(*pixel),
                 *pixel - near,
                 std::max(std::abs(near - (four(3, 0) + four(2, 2)) / 8), (most - least) / 8),
                 looks_noisy(pixel) ? 1 : 0,
                 static_cast<std::int32_t>(x),
                 static_cast<std::int32_t>(rows.first + y)};
    }
  }
}

std::vector<Probe> probe_on_host(const Job& job, const engine::Input& image,
                                 const ProbeFilters& probes, const SamplePlaces& places,
                                 Index frame) {
  constexpr Index kBytesPerColumn = 400;
  engine::Input input = filters::filter_input(*image.source, kProbeReach, engine::Edge::reflect);
  input.levels = image.levels;
  std::vector<Probe> found(places.count());
  const Index workers =
      std::clamp<Index>(job.memory() / (kBytesPerColumn * input.copy_pitch()), 1, kMostBands);
  job.parallel_for(places.bands, static_cast<int>(workers), [&](Index i, int /*worker*/) {
    probe_band(job, input, probes, places, frame, places.band(i),
               &found[i * places.rows * places.per_row]);
  });
  return found;
}

std::vector<Probe> probe_on_gpu(const Job& job, const gpu::ResidentPixels& image, double level,
                                const ProbeFilters& probes, const SamplePlaces& places,
                                Index frame) {
  gpu::Queue queue(image.context, job);
  const gpu::Buffer found = queue.allocate<Probe>(places.count());
  queue.launch(noise_program(image.type), "probe_noise",
               {{ceil_div(places.per_row, kNoiseGroup), places.rows, places.bands}, {kNoiseGroup}},
               {{"pixels", image.buffer},
                {"start", image.index_of(frame)},
                {"pitch", image.pitch},
                {"width", image.shape.width},
                {"height", image.shape.height},
                {"level", level},
                {"fine", queue.upload(probes[0].down)},
                {"fine_radius", probes[0].radius},
                {"coarse", queue.upload(probes[1].down)},
                {"rows", places.rows},
                {"bands", places.bands},
                {"stride", places.stride},
                {"per_row", places.per_row},
                {"found", found}});
  return queue.download<Probe>(found, places.count());
}

}  // namespace

gpu::Program noise_program(PixelType type) {
  return gpu::Program{"blobs/kernels/noise.cl"}
      .define("FROM", gpu::type_in_kernels(type))
      .define("TO", "float")
      .define("GROUP", kNoiseGroup)
      .define("CELL", kNoiseCell)
      .define("REACH", kProbeReach)
      .define("BAND_ROWS", kBandRows);
}

std::vector<Probe> sample_frame(const Job& job, const engine::Input& image, Index frame,
                                Index count) {
  const SamplePlaces places(image.source->shape(), count);
  const auto probe = [](double sigma) { return Scale({sigma, sigma, 0}, false).filter; };
  static const ProbeFilters probes = {probe(kProbeSigmas[0]), probe(kProbeSigmas[1])};
  const gpu::ResidentPixels* resident = gpu::resident_pixels(*image.source);
  return resident ? probe_on_gpu(job, *resident, image.level(frame), probes, places, frame)
                  : probe_on_host(job, image, probes, places, frame);
}

}  // namespace etendue::spots
