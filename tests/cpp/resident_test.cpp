#include "gpu/resident.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "etendue/rht.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

class Resident : public GpuTest<> {};

TEST_P(Resident, ArraysStayOnTheirDeviceAndServeTheCpuToo) {
  constexpr Shape kShape{301, 203};
  constexpr Index kPixels = kShape.width * kShape.height;
  std::vector<std::int16_t> pixels(kPixels);
  for (Index i = 0; i < kPixels; ++i) pixels[i] = static_cast<std::int16_t>(i * i % 1009 - 500);
  RhtOptions options;
  options.wlen = 11;
  options.smr = 3;
  const RhtMaps expected =
      rht(View<const std::int16_t>{pixels.data(), kShape.width, kShape.height}, options);

  const Job job(execution_);
  gpu::Queue queue(*context_, job);
  const gpu::ResidentSource source({*context_, queue.upload(pixels), PixelType::int16, kShape});
  for (const Backend backend : {GetParam(), Backend::cpu}) {
    const gpu::Buffer result = queue.allocate<float>(kPixels);
    gpu::ResidentSink sink({*context_, result, PixelType::float32, kShape});
    RhtOutputs outputs;
    outputs.backprojection = &sink;
    execution_.device = {backend};
    const Index before = gpu::bytes_moved();
    EXPECT_GT(rht(source, outputs, options, execution_).listed, 0);
    EXPECT_EQ(gpu::bytes_moved() - before < kPixels, backend != Backend::cpu);
    const std::vector<float> got = queue.download<float>(result, kPixels);
    for (Index i = 0; i < kPixels; ++i)
      ASSERT_NEAR(got[i], expected.backprojection.data()[i], 2e-7);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, Resident, each_gpu_backend());

}  // namespace
}  // namespace etendue
