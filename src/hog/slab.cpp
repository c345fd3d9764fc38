#include "hog/slab.hpp"

#include <algorithm>
#include <cmath>

namespace etendue::gradients {
namespace {

Image<double> read_doubles(const Source& source, Index frame, Index first_row, Index count) {
  Image<double> rows(source.shape().width, count);
  source.read(frame, first_row, rows.view());
  return rows;
}

double offset_of(const Source& source, Index frame) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const Index quarter : {1, 2, 3}) {
    const Image<double> row = read_doubles(source, frame, source.shape().height * quarter / 4, 1);
    for (Index x = 0; x < row.width(); ++x) {
      if (!std::isfinite(row.data()[x])) continue;
      low = std::min(low, row.data()[x]);
      high = std::max(high, row.data()[x]);
    }
  }
  // Float32 pixels need it only for the sums of their squares, and only in extreme cases.
  const double ratio = source.type() == PixelType::float32 ? 4096 : 16;
  return high > low && ratio * (high - low) < std::abs(low) ? low : 0;
}

void read_less_offset(const Source& source, Index frame, Index top, double offset,
                      View<float> rows) {
  Image<double> wide = read_doubles(source, frame, top, rows.height);
  for (Index i = 0; i < wide.size(); ++i) wide.data()[i] -= offset;
  convert(wide.view(), rows);
}

class VectorComponent final : public Source {
 public:
  VectorComponent(const HogInputs& inputs, int axis)
      : first_(*inputs.second.image),
        stokes_u_(inputs.partner),
        sign_of_u_(inputs.field == HogField::stokes_healpix ? -1 : 1),
        axis_(axis) {}

  Shape shape() const override { return first_.shape(); }
  PixelType type() const override { return PixelType::float32; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    Image<double> values = read_doubles(first_, frame, first_row, rows.height);
    double* const begin = values.data();
    if (stokes_u_) {
      const Image<double> u = read_doubles(*stokes_u_, frame, first_row, rows.height);
      std::transform(begin, begin + values.size(), u.data(), begin,
                     [&](double q, double each) { return of_stokes(q, sign_of_u_ * each); });
    } else {
      std::transform(begin, begin + values.size(), begin,
                     [&](double angle) { return axis_ == 0 ? -std::sin(angle) : std::cos(angle); });
    }
    convert(values.view(), rows);
  }

 private:
  // By the formulas for half an angle.
  double of_stokes(double q, double u) const {
    const double length = std::sqrt(q * q + u * u);
    return axis_ == 0 ? -std::copysign(std::sqrt(length * (length - q) / 2), u)
                      : std::sqrt(length * (length + q) / 2);
  }

  const Source& first_;
  const Source* stokes_u_;
  double sign_of_u_;
  int axis_;
};

}  // namespace

Slab::Slab(const Plan& plan, const Side& side, Role role, Rows channels, Rows rows, Flip flip)
    : plan_(plan),
      side_(side),
      role_(role),
      layer_(side.layers.at(role)),
      channels_(layer_.per_channel() ? channels : Rows{0, 1}),
      rows_{rows.first, rows.count + 2 * plan.radius},
      flip_(role == kMask ? Flip{} : flip) {
  // Vectors turn over with their field, as a gradient does.
  if (side.has(kVectorY) && (role == kPixels ? flip_.x : flip_.y)) layer_.factor *= -1;
}

void Slab::read(Index /*frame*/, Index first_row, AnyView rows) const {
  const View<float> all = rows.as<float>();
  const int radius = plan_.radius;
  // Sources that derive their pixels hold several doubles for each one that is asked for.
  const Index rows_at_once = std::max<Index>((1 << 16) / plan_.width, 1);
  for (Index done = 0, run = 1; done < all.height; done += run) {
    const Index channel = channels_.first + (first_row + done) / rows_.count;
    const Index y = rows_.first + (first_row + done) % rows_.count;
    const Index most = std::min({all.height - done, rows_.end() - y, rows_at_once});
    const Index top = plan_.rows[y];
    for (run = 1; run < most && top >= 0 && plan_.rows[y + run] == top + run;) ++run;

    const View<float> inside = all.rows(done, run).columns(radius, plan_.width);
    const float outside = beyond(channel);
    if (top >= 0) {
      read_inside(channel, top, inside);
    } else {
      std::fill_n(inside.data, inside.width, outside);
    }
    for (Index i = 0; i < run; ++i) {
      float* row = all.row(done + i);
      for (Index left = 0; left < radius; ++left) {
        for (const Index x : {left, left + radius + plan_.width}) {
          row[x] = plan_.columns[x] < 0 ? outside : row[radius + plan_.columns[x]];
        }
      }
      std::fill(row + plan_.width + 2 * radius, row + all.width, 0.0F);
    }
  }
}

float Slab::beyond(Index channel) const {
  return role_ == kPixels ? static_cast<float>(-side_.offsets[channel]) : 0;
}

void Slab::read_inside(Index channel, Index first_row, View<float> rows) const {
  const Index frame = layer_.per_channel() ? side_.frame(channel) : 0;
  const Index top = flip_.y ? plan_.height - first_row - rows.height : first_row;
  const double offset = role_ == kPixels ? side_.offsets[channel] : 0;
  if (offset == 0) {
    layer_.source->read(frame, top, rows);
  } else {
    read_less_offset(*layer_.source, frame, top, offset, rows);
  }
  const float factor = layer_.factor;
  for (Index y = 0; y < rows.height; ++y) {
    float* row = rows.row(y);
    if (flip_.y && y < rows.height / 2) {
      std::swap_ranges(row, row + rows.width, rows.row(rows.height - 1 - y));
    }
    if (flip_.x) std::reverse(row, row + rows.width);
    if (factor != 1) std::for_each(row, row + rows.width, [=](float& value) { value *= factor; });
  }
}

void find_offsets(const Job& job, Side& side) {
  const Source& source = *side.layers[kPixels].source;
  if (size_of(source.type()) <= 2) return;
  job.parallel_for(side.channels.count(), [&](Index channel, int /*worker*/) {
    side.offsets[channel] = offset_of(source, side.frame(channel));
  });
}

std::unique_ptr<Source> vector_component(const HogInputs& inputs, int axis) {
  return std::make_unique<VectorComponent>(inputs, axis);
}

}  // namespace etendue::gradients
