// What the demo's scenes are drawn with.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <span>

#include "cli/demo.hpp"

namespace etendue::cli::demo {

class Dice {
 public:
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  double normal() { return normal_(engine_); }

 private:
  std::mt19937 engine_{1};  // The same scene every time.
  std::normal_distribution<> normal_;
};

struct Spot {
  double x;
  double y;
  double sigma;
  double peak;

  double flux() const { return 2 * std::numbers::pi * sigma * sigma * peak; }
};

// Square frames, one below the other.
class Canvas {
 public:
  explicit Canvas(int side, int frames = 1) : side_(side), pixels_(side, Index{side} * frames) {
    std::ranges::fill(values(), 0);
  }

  Canvas(const std::filesystem::path& path, const std::string& part) {
    const auto file = open_image(path, part);
    side_ = static_cast<int>(file->shape().width);
    pixels_ = {side_, side_};
    file->read(0, 0, pixels_.view());
  }

  std::span<float> values() { return {pixels_.data(), static_cast<std::size_t>(pixels_.size())}; }
  float& at(int x, int y, int frame = 0) { return pixels_.row(Index{frame} * side_ + y)[x]; }

  void each_near(const Spot& spot, double reach, const std::function<void(int, int)>& task) const {
    const auto limit = [&](double place) { return std::clamp(static_cast<int>(place), 0, side_); };
    for (int y = limit(spot.y - reach + 1); y < limit(spot.y + reach + 1); ++y) {
      for (int x = limit(spot.x - reach + 1); x < limit(spot.x + reach + 1); ++x) task(x, y);
    }
  }

  void add(const Spot& spot, int frame = 0) {
    each_near(spot, 5 * spot.sigma, [&](int x, int y) {
      const double square = (x - spot.x) * (x - spot.x) + (y - spot.y) * (y - spot.y);
      const auto exponent = static_cast<float>(-0.5 * square / (spot.sigma * spot.sigma));
      at(x, y, frame) += static_cast<float>(spot.peak) * std::exp(exponent);
    });
  }

  // Counting noise about a pixel's value plus `level`.
  void expose(Dice& dice, double level, double gain = 1) {
    for (float& value : values()) {
      value += static_cast<float>(level + std::sqrt((value + level) / gain) * dice.normal());
    }
  }

  void save(const Folder& folder, const std::string& name, const Header& header = {},
            PixelType type = PixelType::float32) const {
    const Index frames = pixels_.height() / side_;
    const auto file = create_output(folder.path / name, folder.if_exists);
    Sink& sink = file->add_image("", frames > 1 ? Axes{frames, side_, side_} : Axes{side_, side_},
                                 type, header);
    for (Index i = 0; i < frames; ++i) sink.write(i, 0, pixels_.view().rows(i * side_, side_));
    file->commit();
  }

 private:
  int side_ = 0;
  Image<float> pixels_;
};

}  // namespace etendue::cli::demo
