#include "rht/stokes.hpp"

#include "core/adapters/derived_source.hpp"
#include "sky/geometry.hpp"

namespace etendue::filaments {

SkyStokes::SkyStokes(const Job& job, const Shape& shape, const RhtOutputs& outputs,
                     const RhtSky& sky, const Part& part)
    : job_(job), shape_(shape), outputs_(outputs), channel_width_(sky.channel_width) {
  constexpr Index kPartsOfMemory = 8;
  const bool wants_stokes = outputs.q || outputs.u || wants_template();
  if (auto grid =
          wants_stokes && sky.header ? sky::usable_sky_grid(*sky.header, {}, {}) : std::nullopt) {
    bearings_.emplace(*grid, shape,
                      Point{static_cast<double>(part.x), static_cast<double>(part.y)});
    if (bearings_->is_upright()) bearings_.reset();
  }
  if (!has_work()) return;
  const engine::Room room = engine::Room::part_of(job, nullptr, kPartsOfMemory);
  for (std::size_t i = wants_template() ? 0 : 1; i < held_.size(); ++i) {
    held_.at(i) = std::make_unique<engine::Scratch>(
        Shape{shape.width, shape.height}, PixelType::float32, room, "a channel's Q and U");
  }
  if (wants_template() && shape.frames > 1) {
    sums_ = std::make_unique<engine::Scratch>(Shape{shape.width, shape.height, 3},
                                              PixelType::float64, room, "the template");
  }
}

const RhtOutputs& SkyStokes::begin(Index frame) {
  frame_sinks_.clear();
  const auto part_of = [&](Sink* all) -> Sink* {
    return all ? &frame_sinks_.emplace_back(*all, frame) : nullptr;
  };
  of_frame_ = {held_[0] ? held_[0].get() : part_of(outputs_.backprojection),
               part_of(outputs_.angle),
               held_[1].get(),
               held_[2].get(),
               part_of(outputs_.flags),
               {}};
  if (outputs_.spectra) {
    of_frame_.spectra = [this, frame](RhtSpectra spectra) {
      spectra.frame = frame;
      outputs_.spectra(spectra);
    };
  }
  return of_frame_;
}

void SkyStokes::add(Index frame, const Source& intensity, double unit) {
  constexpr Index kBytesForPixel = 56;
  for_each_chunk(job_, {0, shape_.height}, kBytesForPixel * shape_.width,
                 [&](Rows rows, int /*worker*/) { add_rows(frame, rows, intensity, unit); });
}

void SkyStokes::add_rows(Index frame, Rows rows, const Source& intensity, double unit) {
  Image<double> q = rows_as<double>(*held_[1], 0, rows);
  Image<double> u = rows_as<double>(*held_[2], 0, rows);
  for (Index y = 0; bearings_ && y < rows.count; ++y) {
    const std::vector<sky::Bearing> row = bearings_->row(rows.first + y);
    for (Index x = 0; x < shape_.width; ++x) {
      const sky::Bearing::Complex turned = row[x].stokes_on_sky({q.row(y)[x], u.row(y)[x]});
      q.row(y)[x] = turned.real();
      u.row(y)[x] = turned.imag();
    }
  }
  if (outputs_.q) outputs_.q->write(frame, rows.first, q.view());
  if (outputs_.u) outputs_.u->write(frame, rows.first, u.view());
  if (!wants_template()) return;

  const Image<float> power = rows_as<float>(*held_[0], 0, rows);
  if (outputs_.backprojection) outputs_.backprojection->write(frame, rows.first, power.view());
  Image<double> own = rows_as<double>(intensity, 0, rows);
  for (Index i = 0; i < own.size(); ++i) {
    double& value = own.data()[i];
    value = std::isfinite(value) ? value * channel_width_ : NAN;
    const double weight = power.data()[i] > 0 ? value / (power.data()[i] * unit) : 0 * value;
    q.data()[i] *= weight;
    u.data()[i] *= weight;
  }
  const std::array terms = {own.view(), q.view(), u.view()};
  const std::array results = {outputs_.template_i, outputs_.template_q, outputs_.template_u};
  for (Index k = 0; k < 3; ++k) {
    const View<double> term = terms.at(k);
    if (frame > 0) {
      // A pixel is NaN only if every channel lacks it.
      const Image<double> before = rows_as<double>(*sums_, k, rows);
      std::transform(term.data, term.data + before.size(), before.data(), term.data,
                     [](double a, double b) {
                       return std::isnan(a) ? b : std::isnan(b) ? a : a + b;
                     });
    }
    if (frame + 1 < shape_.frames) {
      sums_->write(k, rows.first, term);
    } else if (results.at(k)) {
      results.at(k)->write(0, rows.first, term);
    }
  }
}

}  // namespace etendue::filaments
