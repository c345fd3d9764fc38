// Padding an array that lies on the device gives what padding it on the host does.
#include <gtest/gtest.h>

#include <cmath>

#include "etendue/convolve.hpp"
#include "etendue/curvature.hpp"
#include "etendue/hog.hpp"
#include "gpu/resident.hpp"

namespace etendue {
namespace {

class OnCard : public testing::TestWithParam<Backend> {
 protected:
  using Operation = std::function<void(const Source&, Sink&, const Execution&)>;

  // The pixels' high level makes `curvature` and `hog` take one off.
  static void check(const Operation& operation) {
    constexpr Shape kShape{403, 301};
    constexpr Index kPixels = kShape.width * kShape.height;
    Execution execution;
    execution.device = {GetParam()};
    gpu::Context* context = nullptr;
    try {
      context = &gpu::Context::open(execution.device);
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
    std::vector<double> pixels(kPixels);
    for (Index i = 0; i < kPixels; ++i) pixels[i] = 1e6 + static_cast<double>(i * i % 1009) / 7;
    Image<float> expected(kShape.width, kShape.height);
    MemorySink host_sink(expected.view());
    operation(MemorySource(View<const double>{pixels.data(), kShape.width, kShape.height}),
              host_sink, execution);

    const Job job(execution);
    gpu::Queue queue(*context, job);
    const gpu::ResidentSource source({*context, queue.upload(pixels), PixelType::float64, kShape});
    const gpu::Buffer result = queue.allocate<float>(kPixels);
    gpu::ResidentSink sink({*context, result, PixelType::float32, kShape});
    const Index before = gpu::bytes_moved();
    operation(source, sink, execution);
    EXPECT_LT(gpu::bytes_moved() - before, 2 * kPixels);
    const std::vector<float> found = queue.download<float>(result, kPixels);
    for (Index i = 0; i < kPixels; ++i) {
      const float wanted = expected.data()[i];
      ASSERT_TRUE(found[i] == wanted || (std::isnan(found[i]) && std::isnan(wanted))) << i;
    }
  }
};

TEST_P(OnCard, Curvature) {
  for (const auto edge : {CurvatureEdge::slope, CurvatureEdge::reflect, CurvatureEdge::zero}) {
    CurvatureOptions options;
    options.edge = edge;
    for (const double sigma : {0.0, 2.0}) {
      options.sigma = sigma;
      check([&](const Source& image, Sink& map, const Execution& execution) {
        curvature(image, {{CurvatureKind::mean, &map}}, options, execution);
      });
    }
  }
}

TEST_P(OnCard, Convolve) {
  VaryingKernel kernel;
  kernel.radius = 1;
  kernel.coefficients = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  check([&](const Source& image, Sink& map, const Execution& execution) {
    convolve(image, kernel, map, &image, execution);
  });
}

TEST_P(OnCard, Hog) {
  for (const HogEdge mode : {HogEdge::reflect, HogEdge::constant}) {
    HogOptions options;
    options.sigma = 1.5;
    options.mode = mode;
    options.null_tests = true;
    std::vector<double> mirrored;
    check([&](const Source& image, Sink& map, const Execution& execution) {
      HogInputs inputs{{&image}, {&image}, HogField::components, &image};
      mirrored.push_back(hog(inputs, {&map}, options, execution).at("V_flip_xy"));
    });
    EXPECT_TRUE(mirrored.empty() || mirrored[0] == mirrored[1]);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, OnCard, testing::Values(Backend::cuda, Backend::opencl));

}  // namespace
}  // namespace etendue
