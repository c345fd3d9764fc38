#include "filters/exposure/tiles.hpp"

#include <cstring>

#include "core/lookahead.hpp"
#include "filters/algebra/polynomial.hpp"
#include "filters/exposure/cell_map.hpp"

namespace etendue::filters {
namespace {

constexpr std::uint8_t kSaturatedState = 1;
constexpr std::uint8_t kBadState = 2;

// `states` is followed by a word of zeros.
std::vector<Defect> defects_of(const std::uint8_t* states, Index width) {
  std::vector<Defect> runs;
  for (Index x = 0; x < width;) {
    std::uint64_t word = 0;
    std::memcpy(&word, states + x, sizeof word);
    if (states[x] == 0) {
      x += word == 0 ? 8 : 1;
      continue;
    }
    const Index first = x;
    const bool saturated = states[x] == kSaturatedState;
    while (states[x] != 0 && (states[x] == kSaturatedState) == saturated) ++x;
    runs.push_back({static_cast<std::int32_t>(first), static_cast<std::int32_t>(x), saturated});
  }
  return runs;
}

void mark_masked(ConstAnyView row, std::uint8_t* states) {
  with_pixel_type(row.type, [=]<class T>(T) {
    const T* flags = row.as<const T>().data;
    std::transform(flags, flags + row.width, states, states,
                   [](T flag, std::uint8_t state) { return state | (flag != 0 ? kBadState : 0); });
  });
}

// Most stretches have no defect, and finding that out is quicker than marking each pixel.
void mark_pixels(std::span<const float> pixels, float saturation, float bad_value,
                 std::uint8_t* states) {
  int any = 0;
  for (const float pixel : pixels)
    any |=
        (pixel < saturation ? 0 : 1) | (pixel == -INFINITY ? 1 : 0) | (pixel == bad_value ? 1 : 0);
  if (any == 0) return;
  std::ranges::transform(pixels, states, [=](float pixel) {
    return (pixel >= saturation ? kSaturatedState : 0) | (std::isfinite(pixel) ? 0 : kBadState) |
           (pixel == bad_value ? kBadState : 0);
  });
}

PixelType map_type(const Source& map) {
  return map.type() == PixelType::float64 ? PixelType::float64 : PixelType::float32;
}

template <class Use>
void with_map_row(ConstAnyView map, Index y, const Use& use) {
  map.type == PixelType::float64 ? use(map.as<const double>().row(y))
                                 : use(map.as<const float>().row(y));
}

ConstAnyView held_rows(engine::Tile& tile, Index input, Rows held) {
  const ConstAnyView own = tile.reader(input).on_host(0, tile.rows());
  return own.data ? own.rows(held.first - tile.rows().first, held.count) : own;
}

// The same as `Layout` in kernels/tiles.cl.
struct GpuLayout {
  Index image_start, image_pitch, mask_start, mask_pitch, map_start, map_pitch;
  double map_scale;
  RelativeVariance relative;
  float saturation;
  std::int32_t zero_is_bad, mask_bytes, last_byte_bits, map_bytes, first_row, cell_columns;
};

// Calls `use(first, end, factor)` for each stretch of a row whose local factor is not 1.
template <class Use>
void for_local_factors(const ExposureModel& model, Index y, Index width, const Use& use) {
  for (Index x = 0; model.local && x < width; x += CellMap::kSide) {
    if (const float factor = model.local->at(x, y); factor != 1)
      use(x, std::min(x + CellMap::kSide, width), factor);
  }
}

}  // namespace

void add_inputs(std::vector<engine::Input>& inputs, const Exposure& exposure, Index halo) {
  const auto [image, mask, map] = std::array{&exposure.image, exposure.mask, exposure.variance};
  inputs.push_back({.source = image, .halo = halo});
  inputs.push_back({.source = mask, .halo = halo, .type = mask ? mask->type() : PixelType::uint8});
  inputs.push_back(
      {.source = map, .halo = halo, .type = map ? map_type(*map) : PixelType::float32});
}

gpu::Context* preferred_by(const Job& job, const Source& source) {
  const gpu::ResidentPixels* resident = gpu::resident_pixels(source);
  return resident && job.device().backend == Backend::automatic ? &resident->context : nullptr;
}

Device run_near_inputs(const Job& job, engine::Operation operation) {
  for (const engine::Input& input : operation.inputs) {
    if (gpu::Context* context = input.source ? preferred_by(job, *input.source) : nullptr) {
      job.expect(static_cast<double>(operation.shape.height));
      engine::Driver(job, std::move(operation), context).run();
      return gpu::device_of(context);
    }
  }
  return engine::run(job, std::move(operation));
}

ExposureRows::ExposureRows(const ExposureModel& model, engine::Tile& tile, Index first_input,
                           Rows held)
    : ExposureRows(model, held.first, held_rows(tile, first_input, held),
                   held_rows(tile, first_input + 1, held), held_rows(tile, first_input + 2, held)) {
}

std::vector<std::vector<Defect>> ExposureRows::defects() const {
  const float saturation = threshold_for(model_.saturation);
  const float bad_value = model_.zero_is_bad ? 0 : NAN;
  const Index width = image_.width;
  std::vector<std::uint8_t> buffer(width + 8);
  std::uint8_t* states = buffer.data();
  std::vector<std::vector<Defect>> found(image_.height);
  for (Index y = 0; y < image_.height; ++y) {
    along_row({image_, mask_}, y, [&](Index first, Index end) {
      mark_pixels({image_.row(y) + first, image_.row(y) + end}, saturation, bad_value,
                  states + first);
      if (mask_.data) mark_masked(columns_of(mask_.rows(y, 1), first, end - first), states + first);
    });
    if (variance_.data) {
      with_map_row(variance_, y, [=](const auto* map) {
        for (Index x = 0; x < width; ++x) states[x] |= is_good_variance(map[x]) ? 0 : kBadState;
      });
    }
    for_local_factors(model_, first_row_ + y, width, [=](Index first, Index end, float factor) {
      if (factor == 0) std::fill(states + first, states + end, kBadState);
    });
    found[y] = defects_of(states, width);
    for (const Defect& defect : found[y]) std::fill(states + defect.first, states + defect.end, 0);
  }
  return found;
}

void ExposureRows::relative_variance(Index first, View<float> to) const {
  const RelativeVariance relative(model_);
  const double scale = 1 / (model_.noise * model_.noise);
  for (Index y = 0; y < to.height; ++y) {
    const Index own = first - first_row_ + y;
    if (variance_.data) {
      with_map_row(variance_, own, [&](const auto* map) {
        std::transform(map, map + to.width, to.row(y),
                       [scale](double value) { return static_cast<float>(value * scale); });
      });
    } else {
      along_row({image_}, own, [&](Index from, Index end) {
        std::transform(image_.row(own) + from, image_.row(own) + end, to.row(y) + from, relative);
      });
      float* row = to.row(y);
      for_local_factors(model_, first + y, to.width, [=](Index from, Index end, float factor) {
        for (Index x = from; x < end; ++x) row[x] *= factor;
      });
    }
  }
}

void ModelledSource::read(Index frame, Index first_row, AnyView rows) const {
  constexpr Index kStep = 16;  // Rows that stay in cache.
  RowReader image(exposure_.image, PixelType::float32);
  std::optional<RowReader> mask;
  std::optional<RowReader> map;
  if (exposure_.mask) mask.emplace(*exposure_.mask, exposure_.mask->type());
  if (exposure_.variance) map.emplace(*exposure_.variance, map_type(*exposure_.variance));
  for (Index first = 0; first < rows.height; first += kStep) {
    const Rows part{first_row + first, std::min(kStep, rows.height - first)};
    const ExposureRows some(model_, part.first, image.read(frame, part),
                            mask ? mask->read(frame, part) : ConstAnyView{},
                            map ? map->read(frame, part) : ConstAnyView{});
    work_out(some, part, rows.as<float>().rows(first, part.count));
  }
}

void BlankedSource::work_out(const ExposureRows& from, Rows rows, View<float> to) const {
  const auto defects = from.defects();
  convert(from.pixels(rows), to);
  for (Index y = 0; y < rows.count; ++y) {
    for (const Defect& defect : defects[y]) {
      if (!defect.saturated) std::fill(to.row(y) + defect.first, to.row(y) + defect.end, NAN);
    }
  }
}

GpuExposure::GpuExposure(gpu::Queue& queue, const Exposure& exposure, const ExposureModel& model)
    : exposure_(exposure), model_(model) {
  constexpr Index kHead = sizeof(GpuLayout);
  const Index cell_bytes = model.local ? 4 * std::ssize(model.local->values) : 0;
  layout = queue.allocate<std::byte>(kHead + cell_bytes);
  if (model.local) queue.upload(layout, model.local->values.data(), cell_bytes, kHead);
}

void GpuExposure::load(gpu::Queue& queue, engine::Tile& tile, Index first_input, Rows rows) {
  const auto view = [&](Index i) { return tile.reader(first_input + i).on_gpu({0, 1}, rows); };
  const std::array views = {view(0), view(1), view(2)};
  image = views[0].buffer;
  mask = views[1].buffer;
  map = views[2].buffer;
  const Source* flags = exposure_.mask;
  const GpuLayout values{
      views[0].start,
      views[0].pitch,
      views[1].start,
      views[1].pitch,
      views[2].start,
      views[2].pitch,
      1 / (model_.noise * model_.noise),
      RelativeVariance(model_),
      threshold_for(model_.saturation),
      model_.zero_is_bad ? 1 : 0,
      static_cast<std::int32_t>(flags ? size_of(flags->type()) : 0),
      flags && is_float(flags->type()) ? 0x7f : 0xff,
      static_cast<std::int32_t>(exposure_.variance ? size_of(map_type(*exposure_.variance)) : 0),
      static_cast<std::int32_t>(rows.first),
      static_cast<std::int32_t>(model_.local ? model_.local->columns : 0)};
  queue.upload(layout, &values, sizeof values);
}

void launch_on_rows(gpu::Queue& queue, const std::string& file, const std::string& kernel,
                    Index rows, const std::vector<gpu::Argument>& arguments) {
  constexpr Index kGroup = 256;
  queue.launch(gpu::Program{file}
                   .define("GROUP", kGroup)
                   .define("CELL", CellMap::kSide)
                   .define("POWERS", RowPolynomial::kPowers),
               kernel, {{rows}, {kGroup}}, arguments);
}

}  // namespace etendue::filters
