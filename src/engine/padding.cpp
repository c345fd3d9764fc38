#include "engine/padding.hpp"

#include <algorithm>
#include <array>

#include "core/math.hpp"

namespace etendue::engine {
namespace {

Index phase_of(Index index, Index period) {
  return (index % period + period) % period;
}

struct Term {
  Index at = 0;
  float weight = 0;
};

// Turning a line about both ends repeats it, raised each time by twice its rise. Terms of no weight
// are to be passed over, as their pixels may be NaN.
std::array<Term, 3> slope_terms(Index index, Index size) {
  if (size == 1) return {{{0, 1}}};
  const Index last = size - 1;
  const Index phase = phase_of(index, 2 * last);
  const Index turns = (index - phase) / last;
  const bool turned = phase > last;
  return {{{0, static_cast<float>(-turns)},
           {last, static_cast<float>(turned ? turns + 2 : turns)},
           turned ? Term{2 * last - phase, -1} : Term{phase, 1}}};
}

void read_less_level(const Source& source, Index frame, Index first_row, double level,
                     View<float> to) {
  constexpr Index kPixelsAtOnce = 1 << 16;
  RowReader reader(source, PixelType::float64);
  const Index step = ceil_div(kPixelsAtOnce, to.width);
  for (Index top = 0; top < to.height; top += step) {
    const Rows part{first_row + top, std::min(step, to.height - top)};
    const auto exact = reader.read(frame, part).as<const double>();
    for (Index y = 0; y < part.count; ++y) {
      std::transform(exact.row(y), exact.row(y) + to.width, to.row(top + y),
                     [level](double value) { return static_cast<float>(value - level); });
    }
  }
}

template <class T>
class Padder {
 public:
  Padder(const Input& input, Index frame)
      : input_(input),
        shape_(input.source->shape()),
        frame_(frame),
        outside_(static_cast<T>(static_cast<T>(input.outside - input.level(frame)) *
                                static_cast<double>(input.factor))) {}

  void fill(Index top, View<T> to) {
    middle_ = to.columns(input_.columns_before(), shape_.width);
    top_ = top;
    real_ = Rows{top, to.height}.grown(0, shape_.height);
    if (real_.count > 0) read(real_.first, middle_.rows(real_.first - top, real_.count));
    for (Index y = top; y < top + to.height; ++y) {
      if (y < 0 || y >= shape_.height) make_row(y, middle_.row(y - top));
    }
    for (Index y = 0; y < to.height; ++y) {
      std::fill(to.row(y), middle_.row(y), T{});
      std::fill(middle_.row(y) + shape_.width, to.row(y) + to.width, T{});
    }
    // A few rows at a time stay in the cache while each column's terms are worked out once.
    constexpr Index kRowsAtOnce = 16;
    const Index halo = input_.pads() ? input_.halo : 0;
    for (Index y = 0; y < to.height; y += kRowsAtOnce) {
      const View<T> rows = middle_.rows(y, std::min(kRowsAtOnce, to.height - y));
      for (Index i = 0; i < halo; ++i) {
        make_column(-1 - i, rows);
        make_column(shape_.width + i, rows);
      }
    }
  }

 private:
  void read(Index first, View<T> to) const {
    if (input_.flip_y) first = shape_.height - first - to.height;
    if (const double level = input_.level(frame_); level != 0) {
      read_less_level(*input_.source, frame_, first, level, AnyView(to).as<float>());
    } else {
      input_.source->read(frame_, first, to);
    }
    for (Index y = 0; y < to.height; ++y) {
      T* row = to.row(y);
      if (input_.flip_y && 2 * y + 1 < to.height) {
        std::swap_ranges(row, row + to.width, to.row(to.height - 1 - y));
      }
      if (input_.flip_x) std::reverse(row, row + to.width);
      if (input_.factor == 1) continue;
      for (Index x = 0; x < to.width; ++x) row[x] = static_cast<T>(row[x] * input_.factor);
    }
  }

  const T* real_row(Index y) {
    if (y >= real_.first && y < real_.end()) return middle_.row(y - top_);
    if (fetched_.size() == 0) fetched_ = {shape_.width, 1};
    read(y, fetched_.view());
    return fetched_.data();
  }

  void make_row(Index y, T* row) {
    if (input_.edge == Edge::slope) {
      std::fill_n(row, shape_.width, T{});
      for (const Term term : slope_terms(y, shape_.height)) {
        if (term.weight == 0) continue;
        const T* from = real_row(term.at);
        for (Index x = 0; x < shape_.width; ++x) row[x] += static_cast<T>(term.weight * from[x]);
      }
    } else if (const Index shown = shown_at(input_.edge, y, shape_.height); shown >= 0) {
      std::copy_n(real_row(shown), shape_.width, row);
    } else {
      std::fill_n(row, shape_.width, outside_);
    }
  }

  void make_column(Index x, View<T> rows) const {
    if (input_.edge == Edge::slope) {
      for (const Term term : slope_terms(x, shape_.width)) {
        for (Index y = 0; y < rows.height && term.weight != 0; ++y) {
          rows.row(y)[x] += static_cast<T>(term.weight * rows.row(y)[term.at]);
        }
      }
      return;
    }
    const Index shown = shown_at(input_.edge, x, shape_.width);
    for (Index y = 0; y < rows.height; ++y) {
      rows.row(y)[x] = shown >= 0 ? rows.row(y)[shown] : outside_;
    }
  }

  const Input& input_;
  Shape shape_;
  Index frame_;
  T outside_;
  View<T> middle_;  // The frame's own columns, from its row `top_` on.
  Index top_ = 0;
  Rows real_;  // Those of them that are the frame's.
  Image<T> fetched_;
};

void read_padded(const Input& input, Index frame, Index first_row, AnyView to) {
  const auto fill = [&]<class T>(T) { Padder<T>(input, frame).fill(first_row, to.as<T>()); };
  if (to.type == PixelType::float32) return fill(float{});
  if (to.type == PixelType::float64) return fill(double{});
  if (to.type == PixelType::uint8) return fill(std::uint8_t{});
  if (to.type == PixelType::uint16) return fill(std::uint16_t{});
  if (input.pads() || input.flip_x || input.flip_y || input.left > 0) {
    throw std::logic_error("only float32, float64, uint8 and uint16 are padded");
  }
  input.source->read(frame, first_row, columns_of(to, 0, input.source->shape().width));
}

}  // namespace

Index Input::copy_pitch() const {
  constexpr Index kAlignment = 32;
  if (pitch > 0) return pitch;
  const Index columns = columns_before() + source->shape().width;
  return pads() ? kAlignment * (ceil_div(columns + halo, kAlignment) | 1) : columns;
}

bool Input::needs_copy() const {
  return pads() || factor != 1 || flip_x || flip_y || left > 0 || spare_rows > 0 || writable ||
         has_levels();
}

Index shown_at(Edge edge, Index index, Index size) {
  if (index >= 0 && index < size) return index;
  switch (edge) {
    case Edge::reflect:
      return reflected(index, size);
    case Edge::mirror: {
      const Index phase = size == 1 ? 0 : phase_of(index, 2 * size - 2);
      return phase < size ? phase : 2 * size - 2 - phase;
    }
    case Edge::nearest:
      return index < 0 ? 0 : size - 1;
    case Edge::wrap:
      return phase_of(index, size);
    default:
      return -1;
  }
}

void PaddedRows::read(Index /*frame*/, Index first_row, AnyView rows) const {
  for (Index done = 0; done < rows.height;) {
    const Index frame = frames_.first + (first_row + done) / rows_.count;
    const Index y = (first_row + done) % rows_.count;
    const Index count = std::min(rows.height - done, rows_.count - y);
    read_padded(input_, reflected(frame, input_.source->shape().frames), rows_.first + y,
                rows.rows(done, count));
    done += count;
  }
}

void pad_on_gpu(gpu::Queue& queue, const Input& input, const gpu::ResidentPixels& from,
                const gpu::Buffer& levels, Rows frames, Rows rows, const gpu::Buffer& to,
                Index start) {
  constexpr Index kThreads = 128;
  constexpr Index kRows = 8;
  const Index pitch = input.copy_pitch();
  const Index across = ceil_div(pitch, kThreads);
  const Index groups = across * ceil_div(rows.count, kRows);
  queue.launch(gpu::Program{"engine/kernels/pad.cl"}
                   .define("FROM", gpu::type_in_kernels(from.type))
                   .define("TO", gpu::type_in_kernels(input.type))
                   .define("GROUP", kThreads)
                   .define("ROWS", kRows),
               "pad", {{groups * frames.count}, {kThreads}},
               {{"from", from.buffer},
                {"from_start", from.index_of(0, input.flip_y ? from.shape.height - 1 : 0) +
                                   (input.flip_x ? from.shape.width - 1 : 0)},
                {"x_step", input.flip_x ? -1 : 1},
                {"y_step", input.flip_y ? -from.pitch : from.pitch},
                {"frame_step", from.frame_stride},
                {"width", from.shape.width},
                {"height", from.shape.height},
                {"frames", from.shape.frames},
                {"edge", static_cast<int>(input.edge)},
                {"halo", input.pads() ? input.halo : 0},
                {"outside", input.outside},
                {"levels", levels},
                {"factor", input.factor},
                {"first_frame", frames.first},
                {"first_row", rows.first},
                {"rows", rows.count},
                {"left", input.columns_before()},
                {"to", to},
                {"to_start", start},
                {"pitch", pitch},
                {"groups_across", across},
                {"groups_per_frame", groups}});
}

}  // namespace etendue::engine
