#include <atomic>
#include <cmath>
#include <cstring>

#include "core/math.hpp"
#include "neutron/engine.hpp"
#include "neutron/rows_simd.hpp"
#include "neutron/tile.hpp"

namespace etendue::neutron {
namespace {

// A float can round up past the largest value of a wide integer type.
template <class T>
T as_pixel(float value) {
  constexpr T kLargest = std::numeric_limits<T>::max();
  return value >= static_cast<float>(kLargest) ? kLargest : static_cast<T>(value);
}

// Some rows of a frame.
template <class Byte>
struct Plane {
  // What they have of the tile that starts in column `x`, and of `halo` pixels round it.
  BasicAnyView<Byte> tile(Index x, Rows band, Index halo = 0) const {
    const Rows across = Rows{x, kTileWidth}.grown(halo, pixels.width);
    const Rows down = Rows{band.first - rows.first, band.count}.grown(halo, rows.count);
    return columns_of(pixels.rows(down.first, down.count), across.first, across.count);
  }

  BasicAnyView<Byte> pixels;
  Rows rows;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(const Setup& setup, const Share& share)
      : setup_(setup),
        shape_(setup.source.shape()),
        type_(setup.source.type()),
        area_(setup.dose_area()),
        reader_(setup.source, type_),
        tiles_(share.threads),
        row_sums_(area_.rows.count) {
    const FrameOutputs& outputs = setup.outputs;
    if (outputs.frames) {
      writer_.emplace(*outputs.frames, setup.calibration ? PixelType::float32 : type_,
                      shape_.width);
    }
    if (setup.plan && (setup.calibration || !writer_)) scratch_ = {type_, shape_.width, share.rows};
    if (outputs.spots) spots_ = {shape_.width, share.rows};
    if (setup.calibration) {
      dark_reader_.emplace(*setup.calibration->dark, PixelType::float32);
      open_reader_.emplace(*setup.calibration->open, PixelType::float32);
    }
  }

  void load(Index /*slot*/, Index frame, const Strip& strip) override {
    frame_ = frame;
    input_ = cleaned_ = tiles_.size() > 1 && shape_.frames == 1
                            ? reader_.read(setup_.job, frame, strip.input)
                            : reader_.read(frame, strip.input);
  }

  void sample_noise(Index /*slots*/, const Strip& strip) override {
    neutron::sample_noise(input_, strip.input.first, strip.own, shape_.height, samples_);
  }

  void fit_noise(Index /*slots*/) override {
    noise_ = neutron::fit_noise(samples_, least_noise(type_));
  }

  void clean(Index /*slots*/, const Strip& strip) override {
    const AnyView out = scratch_.view().data ? scratch_.view() : writer_->begin(frame_, strip.own);
    cleaned_ = out;
    changed_ = 0;
    for_each_band(strip.cleaned, [&](Rows band, int worker) {
      if (!tiles_[worker]) tiles_[worker] = std::make_unique<Tile>();
      const Index first = band.first - strip.cleaned.first;
      if (spots_.data()) std::memset(spots_.row(first), 0, band.count * shape_.width);
      const Plane<const std::byte> before{input_, strip.input};
      const Plane<std::byte> after{out, strip.cleaned};
      for (Index x = 0; x < shape_.width; x += kTileWidth) {
        Tile& tile = *tiles_[worker];
        tile.load(input_, strip.input.first, shape_.height, x, band);
        convert(before.tile(x, band), after.tile(x, band));
        const bool last = x + kTileWidth >= shape_.width;
        const Index next_x = last ? 0 : x + kTileWidth;
        const Rows next = last ? Rows{band.end(), kTileHeight} : band;
        tile.next = {Lookahead(before.tile(next_x, next, kHalo)),
                     Lookahead(after.tile(next_x, next))};
        if (setup_.plan->method == DespeckleMethod::automatic) {
          find_spots_by_noise(*setup_.plan, noise_, tile);
        } else {
          find_spots_by_thresholds(*setup_.plan, tile);
        }
        apply(tile, strip, out);
      }
    });
  }

  void sample_dose(Index /*slots*/, const Strip& strip) override {
    load_maps(strip);
    for_each_band(area_.within(strip.own), [&](Rows band, int /*worker*/) {
      std::vector<float> samples(area_.width);
      for (Index y = band.first; y < band.end(); ++y) {
        read_cleaned(strip, area_.left, y, area_.width, samples.data());
        const float* darks = dark_.row(y - strip.cleaned.first) + area_.left;
        const float* opens = open_.row(y - strip.cleaned.first) + area_.left;
        std::array<double, 2> sums{};
        for (Index i = 0; i < area_.width; ++i) {
          const float net = samples[i] - darks[i];
          const float open = opens[i];
          if (!std::isfinite(net) || std::isnan(open)) continue;
          sums[0] += std::max(net, setup_.floor());
          sums[1] += open;
        }
        row_sums_[y - area_.rows.first] = sums;
      }
    });
  }

  void fit_dose(Index /*slots*/) override {
    double net = 0;
    double open = 0;
    for (const auto& sums : row_sums_) {
      net += sums[0];
      open += sums[1];
    }
    dose_ = net > 0 ? net / (open * setup_.calibration->dose_scale) : std::nan("");
  }

  void divide(Index /*slots*/, const Strip& strip) override {
    undefined_ = 0;
    if (!writer_) return;
    load_maps(strip);
    const Calibration& calibration = *setup_.calibration;
    const View<float> out = writer_->begin(frame_, strip.own).as<float>();
    for_each_band(strip.own, [&](Rows band, int /*worker*/) {
      for (Index y = band.first; y < band.end(); ++y) {
        float* row = out.row(y - strip.own.first);
        Index undefined = transmit(strip, 0, y, shape_.width, calibration.options.log, row);
        const float* open = open_.row(y - strip.cleaned.first);
        for (Index x = 0; x < shape_.width && undefined > 0 && setup_.fills(); ++x) {
          if (!std::isnan(open[x])) continue;
          row[x] = from_neighbours(strip, x, y);
          if (!std::isnan(row[x])) --undefined;
        }
        undefined_ += undefined;
      }
    });
  }

  std::vector<Tally> tallies(Index /*slots*/) override { return {{changed_, undefined_, dose_}}; }

  void store(Index /*slot*/, Index frame, const Strip& strip) override {
    if (writer_) writer_->finish();
    if (Sink* sink = setup_.outputs.spots) {
      sink->write(frame, strip.own.first,
                  spots_.view().rows(strip.own.first - strip.cleaned.first, strip.own.count));
    }
  }

 private:
  // With one strip, once for all frames.
  void load_maps(const Strip& strip) {
    if (std::exchange(mapped_, &strip) == &strip) return;
    dark_ = dark_reader_.value().read(setup_.job, 0, strip.cleaned).as<const float>();
    open_ = open_reader_.value().read(setup_.job, 0, strip.cleaned).as<const float>();
  }

  void for_each_band(Rows rows, const std::function<void(Rows, int)>& task) const {
    const Index bands = ceil_div(rows.count, kTileHeight);
    const auto workers = static_cast<int>(tiles_.size());
    setup_.job.parallel_apart(bands, workers, bands, [&](Index i, int worker) {
      const Index first = rows.first + i * kTileHeight;
      task({first, std::min<Index>(kTileHeight, rows.end() - first)}, worker);
    });
  }

  void apply(const Tile& tile, const Strip& strip, AnyView out) {
    with_pixel_type(type_, [&]<class T>(T) {
      Index own = 0;
      for (const Tile::Fix& fix : tile.fixes) {
        const Index x = tile.left + fix.place % kTilePitch;
        const Index y = tile.top + fix.place / kTilePitch;
        reinterpret_cast<T*>(out.row(y - strip.cleaned.first))[x] = as_pixel<T>(fix.value);
        if (spots_.data()) spots_.row(y - strip.cleaned.first)[x] = 1;
        own += y >= strip.own.first && y < strip.own.end() ? 1 : 0;
      }
      changed_ += own;
    });
  }

  void read_cleaned(const Strip& strip, Index x, Index y, Index count, float* to) const {
    convert(columns_of(cleaned_.rows(y - strip.cleaned.first, 1), x, count),
            View<float>{to, count, 1});
  }

  Index transmit(const Strip& strip, Index x, Index y, Index count, bool log, float* to) const {
    read_cleaned(strip, x, y, count, to);
    const Index row = y - strip.cleaned.first;
    return divide_row(to, dark_.row(row) + x, open_.row(row) + x, count,
                      {setup_.floor(), static_cast<float>(1 / dose_), log});
  }

  // From the smallest square that has a good pixel.
  float from_neighbours(const Strip& strip, Index x, Index y) const {
    std::array<float, Index{2 * kFillReach + 1} * (2 * kFillReach + 1)> values{};
    for (int reach = 1; reach <= kFillReach; ++reach) {
      const Rows across = Rows{x, 1}.grown(reach, shape_.width);
      const Rows down = Rows{y, 1}.grown(reach, shape_.height);
      float* end = values.data();
      for (Index row = down.first; row < down.end(); ++row, end += across.count) {
        transmit(strip, across.first, row, across.count, false, end);
      }
      const Index good =
          std::remove_if(values.data(), end, [](float v) { return std::isnan(v); }) - values.data();
      if (good == 0) continue;
      std::stable_sort(values.data(), values.data() + good);
      const float median = 0.5F * values.at((good - 1) / 2) + 0.5F * values.at(good / 2);
      if (!setup_.calibration->options.log) return median;
      return median > 0 ? -std::log(median) : std::nanf("");
    }
    return std::nanf("");
  }

  Setup setup_;
  Shape shape_;
  PixelType type_;
  DoseArea area_;
  RowReader reader_;
  std::optional<RowReader> dark_reader_;
  std::optional<RowReader> open_reader_;
  const Strip* mapped_ = nullptr;  // Whose cleaned rows `dark_` and `open_` hold.
  View<const float> dark_;
  View<const float> open_;
  std::optional<RowWriter> writer_;
  AnyImage scratch_;
  Image<std::uint8_t> spots_;
  std::vector<std::unique_ptr<Tile>> tiles_;
  std::vector<NoiseSample> samples_;
  NoiseTable noise_;
  std::vector<std::array<double, 2>> row_sums_;  // Sample and open beam, in the dose area.
  Index frame_ = 0;
  ConstAnyView input_;
  ConstAnyView cleaned_;
  std::atomic<Index> changed_ = 0;
  std::atomic<Index> undefined_ = 0;
  double dose_ = 1;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup, const Share& share) {
  return std::make_unique<CpuEngine>(setup, share);
}

}  // namespace etendue::neutron
