#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <random>
#include <span>

#include "cli/demo.hpp"
#include "io/picture.hpp"

namespace etendue::cli::demo {
namespace {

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

Spot spot_in(Dice& dice, double low, double high, double sigma, double peak) {
  return {dice.between(low, high), dice.between(low, high), sigma, peak};
}

double median_of(const std::vector<float>& values) {
  return io::quantile({values.data(), std::ssize(values), 1}, 0.5);
}

// Radians from +y towards -x.
double field_angle(double x, double y) {
  return 0.9 * std::sin(x / 170) + 1.1 * std::cos(y / 230);
}

// The transmission of a spoked wheel with a rim and a hub.
double wheel(double x, double y) {
  const auto inside = [](double depth) { return std::clamp(0.5 + depth / 1.5, 0.0, 1.0); };
  const double radius = std::hypot(x, y);
  const double spokes = inside(radius * std::sin(18 * std::atan2(y, x)) / 18) * inside(radius - 40);
  const double rim = inside(radius - 190);
  return std::exp(-inside(220 - radius) * (0.2 + std::max(0.7 * spokes, 1.2 * rim)) -
                  inside(24 - radius));
}

}  // namespace

Example filaments(const Folder& folder) {
  constexpr int kSide = 1000;
  constexpr int kSteps = 280;
  Dice dice;
  Canvas sky(kSide);
  for (int strand = 0; strand < 190; ++strand) {
    Spot spot = spot_in(dice, -50, kSide + 50, 1.6, 0);
    const double brightness = dice.between(3, 10);
    for (int step = 0; step < kSteps; ++step) {
      const double angle = field_angle(spot.x, spot.y);
      spot = {spot.x - std::sin(angle), spot.y + std::cos(angle), spot.sigma,
              brightness * std::sin(std::numbers::pi * step / kSteps)};
      sky.add(spot);
    }
  }
  for (int cloud = 0; cloud < 40; ++cloud) sky.add(spot_in(dice, 0, kSide, 45, 18));
  sky.expose(dice, 36);
  sky.save(folder, "sky.fits");

  const auto judge = [=]() -> Verdict {
    Canvas power(folder.path / "rht.fits", "");
    Canvas angle(folder.path / "rht.fits", "ANGLE");
    std::vector<float> errors;
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        if (!(power.at(x, y) > 0.1F)) continue;
        const double error = std::remainder(angle.at(x, y) - field_angle(x, y), std::numbers::pi);
        errors.push_back(static_cast<float>(std::abs(error) * 180 * std::numbers::inv_pi));
      }
    }
    const double error = median_of(errors);
    return {
        errors.size() > 10000 && error < 3,
        fmt::format("{} pixels on filaments, whose angles have a median error of {:.1f} degrees",
                    errors.size(), error)};
  };
  return {"Filaments along a winding field, in a 1000 x 1000 sky",
          {"rht", "sky.fits", "-o", "rht.fits"},
          judge};
}

Example shared_cloud(const Folder& folder) {
  constexpr int kSide = 128;
  constexpr int kChannels = 48;
  static constexpr std::array kCloudAt = {18, 27};
  Dice dice;
  Canvas cloud(kSide);
  for (int i = 0; i < 150; ++i) cloud.add(spot_in(dice, 0, kSide, 3, 12));
  Header header;
  header.set("CTYPE3", std::string("VRAD"));
  header.set("CUNIT3", std::string("km/s"));
  for (const char* keyword : {"CRPIX3", "CDELT3"}) header.set(keyword, 1.0);
  header.set("CRVAL3", 0.0);
  for (const int side : {0, 1}) {
    Canvas cube(kSide, kChannels);
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int i = 0; i < 100; ++i) cube.add(spot_in(dice, 0, kSide, 3, 12), channel);
      const auto line = static_cast<float>(std::exp(-std::pow(channel - kCloudAt.at(side), 2) / 6));
      cube.each_near({}, kSide,
                     [&](int x, int y) { cube.at(x, y, channel) += line * cloud.at(x, y); });
    }
    cube.expose(dice, 25);
    cube.save(folder, side == 0 ? "hi.fits" : "co.fits", header);
  }

  const auto judge = [=]() -> Verdict {
    Canvas plane(folder.path / "hog.fits", "V");
    const float peak = std::ranges::max(plane.values());
    double first = 0;
    double second = 0;
    double sum = 0;
    plane.each_near({}, kChannels, [&](int x, int y) {
      const double weight = std::max(plane.at(x, y) - peak / 2, 0.0F);
      first += weight * y;
      second += weight * x;
      sum += weight;
    });
    return {std::hypot(first / sum - kCloudAt[0], second / sum - kCloudAt[1]) < 0.5,
            fmt::format("over {} pairs of channels, V peaks at {:.1f} and {:.1f} km/s",
                        kChannels * kChannels, first / sum, second / sum)};
  };
  return {fmt::format("Two cubes that share one cloud, at {} km/s in one and {} in the other",
                      kCloudAt[0], kCloudAt[1]),
          {"hog", "hi.fits", "co.fits", "--ksz", "4", "-o", "hog.fits"},
          judge};
}

Example transients(const Folder& folder) {
  constexpr int kSide = 500;
  constexpr double kScale = 0.7;
  const auto seeing = [](double x) { return 1.7 + 0.3 * x / kSide; };
  Dice dice;
  Canvas science(kSide);
  Canvas reference(kSide);
  for (int i = 0; i < 350; ++i) {
    const double peak = std::min(100 * std::pow(dice.between(0, 1), -1.5), 3e4);
    const Spot star = spot_in(dice, 0, kSide, 1.2, peak);
    reference.add(star);
    const double sigma = seeing(star.x);
    science.add({star.x, star.y, sigma, kScale * peak * std::pow(star.sigma / sigma, 2)});
  }
  std::vector<Spot> added;
  for (const int top : {40, 190, 340}) {
    for (const int left : {40, 190, 340}) {
      const double x = left + dice.between(0, 120);
      science.add(added.emplace_back(Spot{x, top + dice.between(0, 120), seeing(x), 600}));
    }
  }
  science.expose(dice, 400);
  reference.expose(dice, 150, 6);
  science.save(folder, "science.fits");
  reference.save(folder, "reference.fits");

  const auto judge = [=]() -> Verdict {
    Canvas difference(folder.path / "difference.fits", "");
    std::vector<float> errors;
    for (const Spot& spot : added) {
      double flux = 0;
      difference.each_near(spot, 6, [&](int x, int y) { flux += difference.at(x, y); });
      errors.push_back(static_cast<float>(100 * std::abs(flux / spot.flux() - 1)));
    }
    const auto found = std::ranges::count_if(errors, [](float error) { return error < 10; });
    return {found == std::ssize(added),
            fmt::format("{} of {} are in the difference, with a median error in flux of {:.1f}%",
                        found, added.size(), median_of(errors))};
  };
  return {"Nine new stars among 350 old ones, in seeing that varies over the frame",
          {"subtract", "science.fits", "reference.fits", "-o", "difference.fits"},
          judge};
}

Example spots(const Folder& folder) {
  constexpr int kSide = 500;
  Dice dice;
  Canvas picture(kSide);
  std::vector<Spot> truth;
  while (truth.size() < 120) {
    const double sigma = 1.5 * std::pow(6, dice.between(0, 1));
    const Spot spot = spot_in(dice, 20, kSide - 20, sigma, dice.between(80, 300));
    const auto touches = [&](const Spot& other) {
      return std::hypot(other.x - spot.x, other.y - spot.y) < 3.5 * (other.sigma + spot.sigma);
    };
    if (std::ranges::none_of(truth, touches)) picture.add(truth.emplace_back(spot));
  }
  for (float& value : picture.values()) value += static_cast<float>(200 + 10 * dice.normal());
  picture.save(folder, "spots.tif", {}, PixelType::uint16);

  const auto judge = [=]() -> Verdict {
    std::ifstream table(folder.path / "spots.csv");
    std::vector<float> errors;
    Index others = 0;
    std::string row;
    for (std::getline(table, row); std::getline(table, row);) {
      double x = 0;
      double y = 0;
      std::sscanf(row.c_str(), "%*f,%*f,%*f,%*f,%lf,%lf", &x, &y);
      double error = kSide;
      for (const Spot& spot : truth) error = std::min(error, std::hypot(spot.x - x, spot.y - y));
      error < 1 ? errors.push_back(static_cast<float>(error)) : void(++others);
    }
    return {errors.size() + 2 >= truth.size() && others <= 2,
            fmt::format("{} of {} found and {} false, with a median error of {:.2f} pixels",
                        errors.size(), truth.size(), others, median_of(errors))};
  };
  return {"Spots of many sizes, in noise",
          {"blobs", "spots.tif", "--max-sigma", "12", "-o", "spots.csv"},
          judge};
}

Example radiograph(const Folder& folder) {
  constexpr int kSide = 500;
  constexpr int kHits = 1500;
  constexpr double kCentre = kSide / 2.0;
  const auto beam = [](int x, int y) {
    return 9000 * std::exp(-std::pow(std::hypot(x - 200, y - 220) / 420, 2));
  };
  Dice dice;
  std::vector<Spot> hits;  // Those of the last file, the sample.
  const auto take = [&](const char* name, int frames,
                        const std::function<double(int, int)>& light) {
    Canvas stack(kSide, frames);
    for (int frame = 0; frame < frames; ++frame) {
      stack.each_near({}, kSide, [&](int x, int y) {
        stack.at(x, y, frame) = static_cast<float>(light(x, y));
      });
      hits.resize(kHits);
      for (Spot& hit : hits) {
        hit = spot_in(dice, 0, kSide - 1, 0.5, dice.between(4000, 16000));
        stack.add(hit, frame);
      }
    }
    stack.expose(dice, 300);
    stack.save(folder, name, {}, PixelType::uint16);
  };
  take("dark.tif", 3, [](int, int) { return 0; });
  take("flat.tif", 3, beam);
  take("wheel.tif", 1, [&](int x, int y) { return beam(x, y) * wheel(x - kCentre, y - kCentre); });

  const auto judge = [=]() -> Verdict {
    Canvas found(folder.path / "transmission.tif", "");
    const auto error_at = [&](int x, int y) {
      return found.at(x, y) - wheel(x - kCentre, y - kCentre);
    };
    std::vector<float> errors;
    found.each_near({}, kSide, [&](int x, int y) {
      errors.push_back(static_cast<float>(std::abs(error_at(x, y))));
    });
    const auto gone = std::ranges::count_if(hits, [&](const Spot& hit) {
      return error_at(static_cast<int>(std::lround(hit.x)), static_cast<int>(std::lround(hit.y))) <
             0.15;
    });
    const double error = median_of(errors);
    return {
        gone > kHits * 95 / 100 && error < 0.015,
        fmt::format("{} of {} spots are gone, and the transmission has a median error of {:.3f}",
                    gone, kHits, error)};
  };
  return {"A neutron radiograph of a wheel, in an uneven beam, with gamma spots",
          {"normalize", "wheel.tif", "--flat", "flat.tif", "--dark", "dark.tif", "--despeckle",
           "-o", "transmission.tif"},
          judge};
}

}  // namespace etendue::cli::demo
