#include "core/rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/math.hpp"
#include "core/platform.hpp"
#include "etendue/error.hpp"

namespace etendue {
namespace {

// A second strip has one halo more than the first. Its buffer would not fit the first's block,
// which glibc would keep beside it.
void grow_buffer(AnyImage& buffer, PixelType type, Index width, Index rows) {
  constexpr Index kWorthReturning = 4 << 20;
  const Index held = buffer.view().height;
  if (held >= rows) return;
  buffer = {};
  if (held * width * size_of(type) >= kWorthReturning) platform::trim_heap();
  buffer = AnyImage(type, width, rows);
}

// What the user must allow for a budget of `bytes`, if what is kept grows with the whole.
Index limit_for(Index bytes, Index budget, Index kept) {
  constexpr double kPartOfJob = 0.6;  // Job::memory() keeps back the rest.
  const auto memory = static_cast<double>(std::max<Index>(budget + kept, 1));
  const double growing = std::min(static_cast<double>(kept), memory / 2);
  const double fixed = static_cast<double>(bytes + kept) - growing;
  return std::lround(fixed / (1 - growing / memory) / kPartOfJob) + 5;
}

}  // namespace

Rows Rows::grown(Index halo, Index height) const {
  const Index top = std::clamp<Index>(first - halo, 0, height);
  return {top, std::clamp<Index>(end() + halo, top, height) - top};
}

std::vector<Rows> plan_strips(Index height, const StripCost& cost, Index budget, Index kept) {
  const Index step_bytes = std::max<Index>(cost.per_row * cost.step, 1);
  const Index steps_that_fit = (budget - cost.fixed) / step_bytes;
  if (steps_that_fit < 1) {
    const Index needed = limit_for(cost.fixed + step_bytes, budget, kept);
    throw ArgumentError(fmt::format("too little memory for an image this wide: allow at least {}M",
                                    ceil_div(needed, 1 << 20)));
  }
  std::vector<Rows> strips;
  if (height == 0) return strips;
  const Index steps = ceil_div(height, cost.step);
  const Index rows = ceil_div(steps, ceil_div(steps, steps_that_fit)) * cost.step;
  for (Index y = 0; y < height; y += rows) strips.push_back({y, std::min(rows, height - y)});
  return strips;
}

void for_each_chunk(const Job& job, Rows rows, Index row_bytes,
                    const std::function<void(Rows, int)>& task) {
  const Index step = std::max<Index>((1 << 20) / std::max<Index>(row_bytes, 1), 1);
  job.parallel_for(ceil_div(rows.count, step), [&](Index i, int worker) {
    task({rows.first + i * step, std::min(step, rows.count - i * step)}, worker);
  });
}

void read_rows(const Job& job, const Source& source, Index frame, Index first_row, AnyView rows) {
  for_each_chunk(job, {0, rows.height}, rows.width * size_of(rows.type), [&](Rows part, int) {
    source.read(frame, first_row + part.first, rows.rows(part.first, part.count));
  });
}

void write_rows(const Job& job, Sink& sink, Index frame, Index first_row, ConstAnyView rows) {
  for_each_chunk(job, {0, rows.height}, rows.width * size_of(rows.type), [&](Rows part, int) {
    sink.write(frame, first_row + part.first, rows.rows(part.first, part.count));
  });
}

std::optional<ConstAnyView> RowReader::borrow(Index frame, Rows rows) const {
  const auto whole = source_.in_memory(frame);
  if (!whole || whole->type != type_) return std::nullopt;
  return whole->rows(rows.first, rows.count);
}

AnyView RowReader::reserve(Index rows) {
  grow_buffer(buffer_, type_, source_.shape().width, rows);
  return buffer_.view().rows(0, rows);
}

ConstAnyView RowReader::read(Index frame, Rows rows) {
  if (const auto borrowed = borrow(frame, rows)) return *borrowed;
  const AnyView copy = reserve(rows.count);
  if (rows.count > 0) source_.read(frame, rows.first, copy);
  return copy;
}

ConstAnyView RowReader::read(const Job& job, Index frame, Rows rows) {
  if (const auto borrowed = borrow(frame, rows)) return *borrowed;
  const AnyView copy = reserve(rows.count);
  read_rows(job, source_, frame, rows.first, copy);
  return copy;
}

AnyView RowWriter::begin(Index frame, Rows rows) {
  const auto whole = sink_.in_memory(frame);
  if (whole && whole->type == type_ && whole->width == width_ && rows.end() <= whole->height) {
    buffered_ = {};
    return whole->rows(rows.first, rows.count);
  }
  grow_buffer(buffer_, type_, width_, rows.count);
  frame_ = frame;
  buffered_ = rows;
  return buffer_.view().rows(0, rows.count);
}

void RowWriter::finish() {
  if (buffered_.count > 0) {
    sink_.write(frame_, buffered_.first, buffer_.view().rows(0, buffered_.count));
  }
}

void RowWriter::finish(const Job& job) {
  write_rows(job, sink_, frame_, buffered_.first, buffer_.view().rows(0, buffered_.count));
}

void require_matching_shape(const Source& image, const Source& other, std::string_view role) {
  const Shape wanted = image.shape();
  const Shape found = other.shape();
  if (found != wanted && found != Shape{wanted.width, wanted.height, 1}) {
    throw DataError(fmt::format("{} is {} pixels, but the image is {}", role, describe(found),
                                describe(wanted)));
  }
}

}  // namespace etendue
