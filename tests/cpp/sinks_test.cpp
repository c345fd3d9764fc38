// Views and sinks as a C++ caller may give them: strided, upside down, shared or of the wrong size.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include "etendue/align.hpp"
#include "etendue/curvature.hpp"
#include "etendue/detect.hpp"
#include "etendue/error.hpp"
#include "etendue/hog.hpp"
#include "etendue/io.hpp"
#include "etendue/neutron.hpp"
#include "etendue/rht.hpp"

namespace etendue {
namespace {

constexpr Index kMapWidth = 37;
constexpr Index kMapHeight = 29;

Image<float> noise_map(Index width = kMapWidth, Index height = kMapHeight) {
  Image<float> map(width, height);
  std::mt19937 generator(width);
  std::generate_n(map.data(), map.size(), [&] { return 100 + generator() % 50; });
  return map;
}

KernelFit plain_fit() {
  KernelFit fit;
  fit.kernel.coefficients = {0, 0.1, 0, 0.1, 0.6, 0.1, 0, 0.1, 0};
  fit.kernel_sum = 1;
  fit.science = {.sky = 125, .noise = 15, .gain = 1, .saturation = INFINITY, .fwhm = 3};
  fit.reference = fit.science;
  return fit;
}

using MapOperation = std::function<void(const Source&, Sink&)>;

std::map<std::string, MapOperation> map_operations() {
  std::map<std::string, MapOperation> all;
  all["rht"] = [](const Source& image, Sink& sink) {
    RhtOptions options;
    options.wlen = 7;
    options.smr = 2;
    RhtOutputs outputs;
    outputs.backprojection = &sink;
    rht(image, outputs, options);
  };
  all["hog"] = [](const Source& image, Sink& sink) {
    const Image<float> other = noise_map(kMapWidth + 1);
    const MemorySource second(other.view().columns(0, kMapWidth));
    hog({{&image}, {&second}}, {&sink});
  };
  all["curvature"] = [](const Source& image, Sink& sink) {
    curvature(image, {{CurvatureKind::mean, &sink}});
  };
  all["resample"] = [](const Source& image, Sink& sink) {
    resample(
        image, [](std::span<Point> /*places*/) {}, image.shape(), sink);
  };
  all["despeckle"] = [](const Source& image, Sink& sink) {
    despeckle(image, {&sink, nullptr, {}});
  };
  all["normalize"] = [](const Source& image, Sink& sink) {
    normalize(image, calibrate(image, nullptr), {&sink, nullptr, {}});
  };
  all["stats"] = [](const Source& image, Sink& sink) { stats(image, {&sink}); };
  all["convolve"] = [](const Source& image, Sink& sink) {
    convolve(image, plain_fit().kernel, sink);
  };
  all["subtract"] = [](const Source& image, Sink& sink) {
    subtract({image}, {image}, plain_fit(), {&sink});
  };
  return all;
}

void run_on_views(const MapOperation& operation, View<const float> from, View<float> to) {
  MemorySink sink(to);
  operation(MemorySource(from), sink);
}

bool same_bits(View<const float> a, View<const float> b) {
  for (Index y = 0; y < a.height; ++y) {
    if (std::memcmp(a.row(y), b.row(y), a.width * sizeof(float)) != 0) return false;
  }
  return true;
}

TEST(Sinks, MayLieBesideTheSourceAndUpsideDown) {
  for (const auto& [name, operation] : map_operations()) {
    const Image<float> image = noise_map();
    Image<float> wanted(kMapWidth, kMapHeight);
    run_on_views(operation, image.view(), wanted.view());

    Image<float> both(2 * kMapWidth, kMapHeight);
    const View<float> flipped{both.row(kMapHeight - 1), both.width(), kMapHeight, -both.width()};
    for (const View<float> whole : {both.view(), flipped}) {
      MemorySink(whole.columns(0, kMapWidth)).write(0, 0, image.view());
      run_on_views(operation, whole.columns(0, kMapWidth), whole.columns(kMapWidth, kMapWidth));
      EXPECT_TRUE(same_bits(whole.columns(kMapWidth, kMapWidth), wanted.view())) << name;
    }
  }
}

TEST(Sinks, ThatShareAPixelWithTheSourceAreRefused) {
  Image<float> both = noise_map(2 * kMapWidth, 2 * kMapHeight);
  const auto part = [&](Index x, Index y) {
    return both.view().columns(x, kMapWidth).rows(y, kMapHeight);
  };
  for (const auto& [name, operation] : map_operations()) {
    const View<float> corner = part(kMapWidth - 1, kMapHeight - 1);
    EXPECT_THROW(run_on_views(operation, corner, corner), ArgumentError) << name;
    EXPECT_THROW(run_on_views(operation, part(0, 0), corner), ArgumentError) << name;
    EXPECT_THROW(run_on_views(operation, corner, part(0, 0)), ArgumentError) << name;
  }
}

TEST(Sinks, OfAnotherSizeAreRefused) {
  const Image<float> image = noise_map();
  Image<float> room(kMapWidth + 1, kMapHeight + 1);
  for (const auto& [name, operation] : map_operations()) {
    for (const View<float> wrong : {View<float>{room.data(), kMapWidth, kMapHeight + 1},
                                    {room.data(), kMapWidth, kMapHeight - 1},
                                    {room.data(), kMapWidth + 1, kMapHeight},
                                    {room.data(), kMapWidth, kMapHeight, 1},
                                    {nullptr, kMapWidth, kMapHeight}}) {
      EXPECT_THROW(run_on_views(operation, image.view(), wrong), ArgumentError) << name;
    }
  }
}

TEST(Sinks, InAFileOfAnotherSizeAreRefused) {
  const Image<float> image = noise_map();
  for (const std::string extension : {".fits", ".tif", ".h5", ".npy"}) {
    const auto file = create_output(testing::TempDir() + "etendue-never-committed" + extension);
    Sink& sink = file->add_image({}, {2, kMapHeight, kMapWidth}, PixelType::float32, {});
    EXPECT_THROW(curvature(MemorySource(image.view()), {{CurvatureKind::mean, &sink}}),
                 ArgumentError)
        << extension;
  }
}

TEST(Sinks, AScoreCannotReplaceItsDifference) {
  const Image<float> image = noise_map();
  Image<float> difference = noise_map();
  const MemorySource source(image.view());
  MemorySink score(difference.view());
  EXPECT_THROW(detect({source}, {source}, plain_fit(), MemorySource(difference.view()), &score),
               ArgumentError);
}

TEST(Sinks, CannotTakeTwoResults) {
  const Image<float> image = noise_map();
  Image<float> result(kMapWidth, kMapHeight);
  MemorySink sink(result.view());
  EXPECT_THROW(curvature(MemorySource(image.view()),
                         {{CurvatureKind::dx, &sink}, {CurvatureKind::dy, &sink}}),
               ArgumentError);
}

TEST(Sinks, AnEmptyImageIsAnError) {
  const View<const float> none;
  EXPECT_THROW(rht(none), DataError);
  EXPECT_THROW(hog(none, none), DataError);
  EXPECT_THROW(curvature(none), DataError);
  EXPECT_THROW(blobs(none), DataError);
  EXPECT_THROW(despeckle(MemorySource(none), {}), DataError);
  EXPECT_THROW(calibrate(MemorySource(none), nullptr), DataError);
  EXPECT_THROW(stats(MemorySource(none), {}), DataError);
}

TEST(Sinks, MayAllBeNull) {
  const Image<float> image = noise_map(101, 101);
  const MemorySource source(image.view());
  EXPECT_NO_THROW(rht(source, {}));
  EXPECT_NO_THROW(blobs(source, {}));
  EXPECT_EQ(despeckle(source, {}).changed.size(), 1);
  EXPECT_EQ(normalize(source, calibrate(source, nullptr), {}).undefined, 0);
  EXPECT_NEAR(stats(source, {}).frame_means.at(0), 124.5, 1);
}

}  // namespace
}  // namespace etendue
