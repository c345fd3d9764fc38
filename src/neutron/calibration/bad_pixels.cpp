#include "neutron/calibration/bad_pixels.hpp"

#include <cmath>

#include "core/math.hpp"
#include "engine/driver.hpp"
#include "etendue/neutron.hpp"
#include "filters/robust.hpp"
#include "neutron/spots/patch.hpp"

namespace etendue::neutron {
namespace {

constexpr double kBadSigmas = 6;
constexpr double kUnlitSigmas = 2;         // A weaker beam cannot be told from none.
constexpr Index kSampledPixels = 1 << 16;  // For the noise.
constexpr float kResponseShare = 0.5F;  // Of its neighbours' signal, by which a bad pixel is off.
constexpr float kHotShare = 0.1F;       // Of that signal, by which a hot pixel's dark is high.

// The medians of 5 x 5 squares, and how far every `step`th pixel is above its own.
// `unlit` gets the same where the median is not positive.
class MedianWorker final : public engine::Worker {
 public:
  MedianWorker(const Shape& shape, Index step, std::vector<float>& differences,
               std::vector<float>& unlit, const engine::Site& /*site*/)
      : shape_(shape), step_(step), differences_(differences), unlit_(unlit) {}

  void run(engine::Tile& tile) override {
    const Rows own = tile.rows();
    const View<const float> pixels = tile.input(0);
    const View<float> medians = tile.output(0);
    convert(pixels, medians);
    for (Index x = 0; x < shape_.width; x += kPatchWidth) {
      patch_.load({pixels, own.first, shape_.height}, x, own);
      find_medians(window_, patch_);
      for (const Patch::Fix& fix : patch_.fixes) {
        medians.row(fix.place / kPatchPitch)[x + fix.place % kPatchPitch] = fix.value;
      }
    }
    for (Index i = round_up(own.first * shape_.width, step_); i < own.end() * shape_.width;
         i += step_) {
      const Index x = i % shape_.width;
      const Index y = i / shape_.width - own.first;
      differences_[i / step_] = pixels.row(y)[x] - medians.row(y)[x];
      if (medians.row(y)[x] <= 0) unlit_[i / step_] = differences_[i / step_];
    }
  }

 private:
  Shape shape_;
  Index step_;
  std::vector<float>& differences_;
  std::vector<float>& unlit_;
  Window window_ = Window::square(5);
  Patch patch_;
};

// A map beside the medians of its 5 x 5 squares.
class Neighbourhoods {
 public:
  Neighbourhoods(const Job& job, const Source& map, const BadPixelRoom& room)
      : medians_(held_map(map.shape(), PixelType::float32, room.maps_in_memory)) {
    const Shape shape = map.shape();
    const Index step =
        shape.width * shape.height / kSampledPixels | 1;  // Odd, to meet all columns.
    std::vector<float> differences(ceil_div(shape.width * shape.height, step));
    std::vector<float> unlit(differences.size(), NAN);
    engine::Driver(job,
                   {.shape = shape,
                    .inputs = {{&map, kHalo}},
                    .outputs = {{&medians_}},
                    .cpu = {.make = engine::worker<MedianWorker>(shape, step, differences, unlit),
                            .best_rows = kPatchHeight},
                    .reserved_bytes = room.reserved_bytes,
                    .progress_per_row = 0},
                   nullptr)
        .run();
    significant_ = static_cast<float>(kBadSigmas * filters::robust_sigma(differences, 0));
    faintest_ = static_cast<float>(kUnlitSigmas * filters::robust_sigma(unlit, 0));
  }

  Image<float> medians(Rows rows) const { return rows_as<float>(medians_, 0, rows); }

  /// The least difference from a median that noise does not explain.
  float significant() const { return significant_; }

  /// Whether such a median is lost in the noise of the areas that have no signal, if there are any.
  bool is_unlit(float median) const { return median < faintest_ && median < significant_; }

 private:
  engine::Scratch medians_;
  float significant_ = 0;
  float faintest_ = 0;
};

}  // namespace

void find_bad_pixels(const Job& job, const Source& open, const Source* least_dark, Sink& bad,
                     bool needs_beam, const BadPixelRoom& room) {
  const Neighbourhoods in_beam(job, open, room);
  std::optional<Neighbourhoods> in_dark;
  if (least_dark) in_dark.emplace(job, *least_dark, room);
  for_each_piece(job, open.shape(), [&](Rows rows) {
    const Image<float> beam = rows_as<float>(open, 0, rows);
    const Image<float> signal = in_beam.medians(rows);
    Image<std::uint8_t> flags(beam.width(), beam.height());
    for (Index i = 0; i < flags.size(); ++i) {
      const float error = std::abs(beam.data()[i] - signal.data()[i]);
      const bool off = error > std::max(in_beam.significant(), kResponseShare * signal.data()[i]);
      const bool unlit = needs_beam && in_beam.is_unlit(signal.data()[i]);
      flags.data()[i] = off || unlit || !(beam.data()[i] > 0) ? kBadResponse : 0;
    }
    if (in_dark) {
      const Image<float> dark = rows_as<float>(*least_dark, 0, rows);
      const Image<float> usual = in_dark->medians(rows);
      for (Index i = 0; i < flags.size(); ++i) {
        const float least = std::max(in_dark->significant(), kHotShare * signal.data()[i]);
        if (dark.data()[i] - usual.data()[i] > least) flags.data()[i] |= kBadHot;
      }
    }
    bad.write(0, rows.first, flags.view());
  });
}

}  // namespace etendue::neutron
