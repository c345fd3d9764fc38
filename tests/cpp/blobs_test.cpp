// The noise of an array that lies on a GPU is measured there, as the host measures it.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "etendue/blobs.hpp"
#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

class BlobsOnGpu : public GpuTest<> {};

// Spots in the middle plane, in shot noise that grows along x.
std::vector<float> uneven_spots(const Shape& shape) {
  std::mt19937 random(1);
  std::vector<float> pixels;
  for (Index i = 0; i < shape.width * shape.height * shape.frames; ++i) {
    const Index x = i % shape.width;
    const Index dy = i / shape.width % shape.height % 24 - 12;
    const Index dz = i / (shape.width * shape.height) - shape.frames / 2;
    const auto away = static_cast<double>((x % 24 - 12) * (x % 24 - 12) + dy * dy + dz * dz);
    const double light = 2 + static_cast<double>(x) + 200 * std::exp(-away / 5);
    pixels.push_back(static_cast<float>(std::poisson_distribution<int>(light)(random)));
  }
  return pixels;
}

TEST_P(BlobsOnGpu, AreTheHosts) {
  const Job job(execution_);
  for (const Shape shape : {Shape{147, 51, 1}, Shape{147, 51, 7}}) {
    const std::vector<float> pixels = uneven_spots(shape);
    BlobOptions options;
    options.max_sigma = 2;
    options.volume = shape.frames > 1;
    options.fit = true;
    const auto search = [&](const Source& image) {
      std::vector<Blob> list;
      const auto take = [&](const BlobFrame& found) {
        list.assign(found.blobs.begin(), found.blobs.end());
      };
      blobs(image, take, options, execution_);
      return list;
    };
    const std::vector<Blob> expected = search(MemorySource(
        View<const float>{pixels.data(), shape.width, shape.height * shape.frames}, shape.frames));
    const std::vector<Blob> found = search(gpu::ResidentSource(
        {*context_, gpu::Queue(*context_, job).upload(pixels), PixelType::float32, shape}));
    ASSERT_EQ(expected.size(), 12);
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].x_refined, expected[i].x_refined);
      EXPECT_NEAR(found[i].snr, expected[i].snr, 1e-5 * expected[i].snr);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, BlobsOnGpu, each_gpu_backend());

}  // namespace
}  // namespace etendue
