#include "curvature/sources.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "etendue/error.hpp"
#include "gpu/gather.hpp"

namespace etendue::surface {
namespace {

double level_of(const Source& image, Index frame) {
  const Shape shape = image.shape();
  RowReader reader(image, PixelType::float64);
  std::vector<double> sample;
  for (const Index sixths : {1, 3, 5}) {
    const Rows line{shape.height * sixths / 6, 1};
    const double* row = reader.read(frame, line).as<const double>().data;
    for (Index x = 0; x < shape.width; x += ceil_div(shape.width, 64)) {
      if (std::isfinite(row[x])) sample.push_back(row[x]);
    }
  }
  if (sample.empty()) return 0;
  std::sort(sample.begin(), sample.end());
  const std::size_t tail = sample.size() / 20;
  const double relief = sample[sample.size() - 1 - tail] - sample[tail];
  const double middle = sample[sample.size() / 2];
  // A flat sample may be a fill value, such as -1e30, that says nothing of the data.
  return relief > 0 && std::abs(middle) > 4 * relief ? middle : 0;
}

}  // namespace

void require_pixels(const Shape& shape) {
  if (shape.width * shape.height * shape.frames == 0) {
    throw DataError("the image has no pixels: it is " + describe(shape));
  }
}

LevelledSource::LevelledSource(const Job& job, const Source& image, bool wanted,
                               const Source* sample)
    : image_(image), levels_(image.shape().frames) {
  if (!wanted) return;
  job.parallel_for(std::ssize(levels_), [&](Index frame, int /*worker*/) {
    levels_[frame] = level_of(sample ? *sample : image, frame);
  });
}

void LevelledSource::read(Index frame, Index first_row, AnyView rows) const {
  const double level = levels_[frame];
  if (level == 0) return image_.read(frame, first_row, rows);
  RowReader reader(image_, PixelType::float64);
  const Index step = ceil_div(1 << 16, rows.width);
  for (Index top = 0; top < rows.height; top += step) {
    const Rows part{first_row + top, std::min(step, rows.height - top)};
    const auto exact = reader.read(frame, part).as<const double>();
    for (Index y = 0; y < part.count; ++y) {
      std::transform(exact.row(y), exact.row(y) + rows.width, rows.as<float>().row(top + y),
                     [level](double value) { return static_cast<float>(value - level); });
    }
  }
}

std::optional<ConstAnyView> LevelledSource::in_memory(Index frame) const {
  return levels_[frame] == 0 ? image_.in_memory(frame) : std::nullopt;
}

bool LevelledSource::read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset,
                                  Index frame, Rows rows) const {
  if (levels_[frame] == 0) {
    return gpu::copy_from_resident(queue, to, image_, frame, rows, PixelType::float32, offset);
  }
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(image_, queue.context());
  if (!pixels) return false;
  gpu::Gather(queue, *pixels, gpu::blends_of(0, shape().width, gpu::Blend::of),
              gpu::blends_of(rows.first, rows.count, gpu::Blend::of))
      .run(frame, to, offset, {.level = levels_[frame]});
  return true;
}

PaddedSource::PaddedSource(const Source& image, Index margin, CurvatureEdge edge)
    : image_(image),
      inner_(image.shape()),
      margin_(margin),
      pitch_(32 * (ceil_div(inner_.width + 2 * margin, 32) | 1)),
      edge_(edge) {
  for (Index i = 0; i < margin; ++i) {
    for (const Index x : {-1 - i, inner_.width + i}) {
      for (const Term term : terms(x, inner_.width)) sides_.emplace_back(x, term);
    }
  }
}

std::vector<PaddedSource::Term> PaddedSource::terms(Index index, Index size) const {
  if (edge_ == CurvatureEdge::zero) return {};
  if (edge_ == CurvatureEdge::reflect || size == 1) return {{mirror(index, size), 1}};
  // Turning about both ends repeats the line, raised each time by twice its rise.
  const Index last = size - 1;
  const Index phase = (index % (2 * last) + 2 * last) % (2 * last);
  const Index turns = (index - phase) / last;
  const bool turned = phase > last;
  std::vector<Term> sum = {{0, static_cast<float>(-turns)},
                           {last, static_cast<float>(turned ? turns + 2 : turns)},
                           turned ? Term{2 * last - phase, -1} : Term{phase, 1}};
  std::erase_if(sum, [](Term term) { return term.weight == 0; });
  return sum;
}

void PaddedSource::fill_sides(float* row) const {
  std::fill_n(row - margin_, margin_, 0.0F);
  std::fill(row + inner_.width, row - margin_ + pitch_, 0.0F);
  for (const auto& [x, term] : sides_) row[x] += term.weight * row[term.at];
}

void PaddedSource::read(Index frame, Index first_row, AnyView rows) const {
  const View<float> middle = rows.as<float>().columns(margin_, inner_.width);
  const Index top = first_row - margin_;
  const Rows real = Rows{top, rows.height}.grown(0, inner_.height);
  if (real.count > 0) image_.read(frame, real.first, middle.rows(real.first - top, real.count));

  RowReader reader(image_, PixelType::float32);
  for (Index y = top; y < top + rows.height; ++y) {
    float* row = middle.row(y - top);
    if (y < 0 || y >= inner_.height) {
      std::fill_n(row, inner_.width, 0.0F);
      for (const Term term : terms(y, inner_.height)) {
        const float* from = term.at >= real.first && term.at < real.end()
                                ? middle.row(term.at - top)
                                : reader.read(frame, {term.at, 1}).as<const float>().data;
        for (Index x = 0; x < inner_.width; ++x) row[x] += term.weight * from[x];
      }
    }
    fill_sides(row);
  }
}

bool PaddedSource::read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset, Index frame,
                                Rows rows) const {
  const auto* levelled = dynamic_cast<const LevelledSource*>(&image_);
  const gpu::ResidentPixels* pixels =
      gpu::resident_pixels(levelled ? levelled->image() : image_, queue.context());
  if (!pixels) return false;
  const auto lines = [&](Index first, Index count, Index size) {
    return gpu::blends_of(first - margin_, count, [&](Index index) {
      if (index >= 0 && index < size) return gpu::Blend::of(index);
      gpu::Blend blend;
      if (index >= size + margin_) return blend;
      std::ranges::transform(terms(index, size), blend.terms.begin(), [](Term term) {
        return gpu::Blend::Term{static_cast<std::int32_t>(term.at), term.weight};
      });
      return blend;
    });
  };
  gpu::Gather(queue, *pixels, lines(0, pitch_, inner_.width),
              lines(rows.first, rows.count, inner_.height))
      .run(frame, to, offset, {.level = levelled ? levelled->level(frame) : 0});
  return true;
}

}  // namespace etendue::surface
