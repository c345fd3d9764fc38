// The noise of an array that lies on a GPU is measured there, as the host measures it.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "etendue/blobs.hpp"
#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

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

// One pixel in 97, and the first and the last.
std::vector<float> with_hot_pixels(std::vector<float> pixels) {
  for (std::size_t i = 0; i < pixels.size(); i += 97) pixels[i] += 3000;
  pixels.back() += 3000;
  return pixels;
}

class BlobsOnGpu : public GpuTest<> {
 protected:
  std::vector<Blob> search(const Source& image, bool volume) const {
    BlobOptions options;
    options.max_sigma = 2;
    options.volume = volume;
    options.fit = true;
    std::vector<Blob> list;
    const auto take = [&](const BlobFrame& found) {
      list.insert(list.end(), found.blobs.begin(), found.blobs.end());
    };
    blobs(image, take, options, execution_);
    return list;
  }

  // Returns their number.
  std::size_t expect_the_hosts(const std::vector<float>& pixels, Shape shape, bool volume) {
    const Job job(execution_);
    gpu::Queue queue(*context_, job);
    const gpu::Buffer buffer = queue.upload(pixels);
    const View<const float> view{pixels.data(), shape.width, shape.height * shape.frames};
    const std::vector<Blob> expected = search(MemorySource(view, shape.frames), volume);
    const std::vector<Blob> found =
        search(gpu::ResidentSource({*context_, buffer, PixelType::float32, shape}), volume);
    EXPECT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < std::min(found.size(), expected.size()); ++i) {
      EXPECT_EQ(found[i].x_refined, expected[i].x_refined);
      EXPECT_NEAR(found[i].snr, expected[i].snr, 1e-5 * expected[i].snr);
    }
    EXPECT_EQ(queue.download<float>(buffer, std::ssize(pixels)), pixels);
    return found.size();
  }
};

TEST_P(BlobsOnGpu, AreTheHosts) {
  for (const Shape shape : {Shape{147, 51, 1}, Shape{147, 51, 7}}) {
    const std::vector<float> pixels = uneven_spots(shape);
    EXPECT_EQ(expect_the_hosts(pixels, shape, shape.frames > 1), 12);
    EXPECT_EQ(expect_the_hosts(with_hot_pixels(pixels), shape, shape.frames > 1), 12);
  }
}

TEST_P(BlobsOnGpu, AmongHotPixelsInSmallFramesAndInStacks) {
  for (const Shape shape : {Shape{17, 17, 1}, Shape{18, 19, 1}, Shape{50, 34, 3}})
    EXPECT_GT(expect_the_hosts(with_hot_pixels(uneven_spots(shape)), shape, false), 0);
}

TEST_P(BlobsOnGpu, AmongHotPixelsWithNoRoomForACopy) {
  const Shape shape{147, 147, 40};
  execution_.memory = 6 << 20;
  EXPECT_GT(expect_the_hosts(with_hot_pixels(uneven_spots(shape)), shape, false), 36);
}

INSTANTIATE_TEST_SUITE_P(Gpu, BlobsOnGpu, each_gpu_backend());

}  // namespace
}  // namespace etendue
