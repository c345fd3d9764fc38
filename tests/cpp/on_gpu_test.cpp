// Padding an array that lies on the device gives what padding it on the host does.
#include <gtest/gtest.h>

#include <cmath>

#include "etendue/convolve.hpp"
#include "etendue/curvature.hpp"
#include "etendue/hog.hpp"
#include "etendue/neutron.hpp"
#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

class OnGpu : public GpuTest<> {
 protected:
  using Operation = std::function<void(const Source&, Sink&, const Execution&)>;

  // The pixels' high level makes `curvature` and `hog` take one off.
  void check(const Operation& operation) {
    // Enough cells for the significance of `hog`, and far more pixels than its samples have.
    constexpr Shape kShape{503, 481};
    constexpr Index kPixels = kShape.width * kShape.height;
    std::vector<double> pixels(kPixels);
    for (Index i = 0; i < kPixels; ++i) pixels[i] = 1e6 + static_cast<double>(i * i % 1009) / 7;
    Image<float> expected(kShape.width, kShape.height);
    MemorySink host_sink(expected.view());
    operation(MemorySource(View<const double>{pixels.data(), kShape.width, kShape.height}),
              host_sink, execution_);

    const Job job(execution_);
    gpu::Queue queue(*context_, job);
    const gpu::ResidentSource source({*context_, queue.upload(pixels), PixelType::float64, kShape});
    const gpu::Buffer result = queue.allocate<float>(kPixels);
    gpu::ResidentSink sink({*context_, result, PixelType::float32, kShape});
    const Index before = gpu::bytes_moved();
    operation(source, sink, execution_);
    EXPECT_LT(gpu::bytes_moved() - before, 2 * kPixels);
    const std::vector<float> found = queue.download<float>(result, kPixels);
    for (Index i = 0; i < kPixels; ++i) {
      const float wanted = expected.data()[i];
      ASSERT_TRUE(found[i] == wanted || (std::isnan(found[i]) && std::isnan(wanted))) << i;
    }
  }
};

TEST_P(OnGpu, Curvature) {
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

TEST_P(OnGpu, Convolve) {
  VaryingKernel kernel;
  kernel.radius = 1;
  kernel.coefficients = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  check([&](const Source& image, Sink& map, const Execution& execution) {
    convolve(image, kernel, map, &image, execution);
  });
}

TEST_P(OnGpu, Hog) {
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

// A window of a larger stack in, and a window of another out.
TEST_P(OnGpu, NeutronStacksWithGaps) {
  constexpr Shape kShape{70, 45, 6};
  constexpr Index kPitch = 83;
  constexpr Index kStride = kPitch * 50;
  constexpr Index kStart = 3;
  execution_.threads = 1;  // Each worker uploads the calibration.
  const Job job(execution_);
  gpu::Queue queue(*context_, job);
  std::vector<float> pixels(kStride * kShape.frames);
  for (Index i = 0; i < std::ssize(pixels); ++i) {
    pixels[i] = static_cast<float>(1000 + i * i % 61 + (i % 331 == 0 ? 5000 : 0));
  }
  const auto window = [&](const gpu::Buffer& buffer, Index frames) {
    return gpu::ResidentPixels{
        *context_, buffer, PixelType::float32, {kShape.width, kShape.height, frames}, kPitch,
        kStride,   kStart};
  };
  const gpu::ResidentSource source(window(queue.upload(pixels), kShape.frames));
  Image<float> packed(kShape.width, kShape.height * kShape.frames);
  for (Index i = 0; i < kShape.frames; ++i) {
    source.read(i, 0, packed.view().rows(i * kShape.height, kShape.height));
  }
  NormalizeOptions options;
  options.despeckle = true;
  options.spots.method = DespeckleMethod::frame;
  options.dose_roi = {1, 2, 30, 20};
  const MemorySource on_host(packed.view(), kShape.frames);
  const Calibration calibration = calibrate(on_host, nullptr, options, execution_);

  const auto compare = [&](Index frames, const std::function<void(const Source&, Sink&)>& work,
                           Index sample_bytes = 0) {
    Image<float> expected(kShape.width, kShape.height * frames);
    MemorySink host_sink(expected.view(), frames);
    work(on_host, host_sink);
    const gpu::Buffer result = queue.upload(pixels);
    gpu::ResidentSink sink(window(result, frames));
    const Index before = gpu::bytes_moved();
    work(source, sink);
    EXPECT_LT(gpu::bytes_moved() - before, 2 * packed.size() + sample_bytes);
    std::vector<float> wanted = pixels;
    for (Index y = 0; y < expected.height(); ++y) {
      std::copy_n(expected.row(y), kShape.width,
                  &wanted[kStart + y / kShape.height * kStride + y % kShape.height * kPitch]);
    }
    EXPECT_EQ(queue.download<float>(result, std::ssize(pixels)), wanted);
  };
  compare(kShape.frames, [&](const Source& in, Sink& out) {
    despeckle(in, {&out, nullptr, {}}, options.spots, execution_);
  });
  // The host judges whether frames are alike, from a sample whose size is fixed.
  constexpr Index kSampleBytes = 128 << 10;
  compare(
      kShape.frames,
      [&](const Source& in, Sink& out) {
        despeckle(in, {&out, nullptr, {}}, {}, execution_);
      },
      kShape.frames * kSampleBytes);
  compare(kShape.frames, [&](const Source& in, Sink& out) {
    normalize(in, calibration, {&out, nullptr, {}}, execution_);
  });
  compare(1, [&](const Source& in, Sink& out) { stats(in, {.median = &out}, execution_); });
}

INSTANTIATE_TEST_SUITE_P(Gpu, OnGpu, each_gpu_backend());

}  // namespace
}  // namespace etendue
