// An array that lies on a GPU is mended there, to the bits that the host gives.
#include <gtest/gtest.h>

#include <random>

#include "etendue/curvature.hpp"
#include "etendue/hog.hpp"
#include "filters/missing/mended.hpp"
#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

class MendingOnGpu : public GpuTest<> {
 protected:
  static constexpr Shape kShape{203, 151, 2};
  static constexpr Index kRows = kShape.height * kShape.frames;
  static constexpr Index kPixels = kShape.width * kRows;

  // The second frame is sparse. The first has a corner of `padding`, and both have some `holes`.
  template <class T>
  static std::vector<T> scene(T padding, T holes) {
    std::mt19937 random(1);
    std::vector<T> pixels(kPixels);
    for (Index i = 0; i < kPixels; ++i) {
      const bool dark = i >= kPixels / 2 && random() % 5 > 0;
      pixels[i] = dark ? 0 : static_cast<T>(100 + random() % 50);
      if (random() % 40 == 0) pixels[i] = holes;
      if (i % kShape.width + 2 * (i / kShape.width) < 70) pixels[i] = padding;
    }
    return pixels;
  }

  template <class T>
  static MemorySource on_host(const std::vector<T>& pixels) {
    return MemorySource(View<const T>{pixels.data(), kShape.width, kRows}, kShape.frames);
  }

  template <class T>
  gpu::ResidentSource on_gpu(const std::vector<T>& pixels) {
    const Job job(execution_);
    return gpu::ResidentSource(
        {*context_, gpu::Queue(*context_, job).upload(pixels), on_host(pixels).type(), kShape});
  }

  static void expect_same(const Source& found, const Source& expected) {
    Image<double> a(kShape.width, kShape.height);
    Image<double> b(kShape.width, kShape.height);
    for (Index frame = 0; frame < kShape.frames; ++frame) {
      found.read(frame, 0, a.view());
      expected.read(frame, 0, b.view());
      ASSERT_TRUE(std::equal(a.data(), a.data() + a.size(), b.data(), [](double x, double y) {
        return x == y || (std::isnan(x) && std::isnan(y));
      }));
    }
  }

  template <class T>
  void check(const std::vector<T>& pixels, const filters::MissingRule& rule, bool copied = true) {
    const Job job(execution_);
    const MemorySource host = on_host(pixels);
    const gpu::ResidentSource resident = on_gpu(pixels);
    filters::Mended expected(job, host, rule);
    const Index before = gpu::bytes_moved();
    filters::Mended found(job, resident, rule);
    EXPECT_NE(gpu::resident_pixels(found.source()), nullptr);
    EXPECT_EQ(&found.source() != &resident, copied);
    EXPECT_LT(gpu::bytes_moved() - before, kPixels);
    expect_same(found.source(), expected.source());
    EXPECT_EQ(found.report(), expected.report());
  }
};

TEST_P(MendingOnGpu, GivesTheHostsPixels) {
  check(scene(0.0F, NAN), {.fill = 3});
  check(scene(0.0F, NAN), {});
  check(scene(-1.6375e30F, INFINITY), {.fill = 2, .range = 40});
  check(scene(0.0F, NAN), {kNoMissingValue, 3});
  check(scene<std::int16_t>(-9, -9), {-9, 3});
  check(scene<std::int16_t>(-32768, -32768), {.fill = 3});
  check(scene(-999.9F, NAN), {});
  check(scene(1e15F, 9.96921e36F), {.fill = 3});
}

TEST_P(MendingOnGpu, FindsAnIslandBetweenTheJudgedRows) {
  std::vector<float> pixels = scene(7.0F, 7.0F);
  for (Index i = 0; i < kPixels / 2; ++i) {
    if (i / kShape.width < 47 || i / kShape.width > 53 || i % kShape.width > 90) pixels[i] = 0;
  }
  check(pixels, {});
}

TEST_P(MendingOnGpu, CopiesNoCleanArray) {
  check(scene(7.0F, 7.0F), {.fill = 3}, false);
  check(scene(7.0F, NAN), {}, false);
  check(scene(-100.0F, 120.0F), {}, false);  // It is not far enough below the data.
  std::vector<float> columns = scene(7.0F, 7.0F);
  for (float& each : columns) each *= 1e19F;
  check(columns, {}, false);
}

TEST_P(MendingOnGpu, WorkThatPresumedWronglyIsDoneAgain) {
  const std::vector<float> pixels = scene(0.0F, NAN);
  const MemorySource host = on_host(pixels);
  const gpu::ResidentSource resident = on_gpu(pixels);
  std::array maps = {std::vector<float>(kPixels), std::vector<float>(kPixels)};
  std::vector<double> counts;
  for (const Source* image : std::initializer_list<const Source*>{&host, &resident}) {
    MemorySink sink(View<float>{maps.at(counts.size()).data(), kShape.width, kRows}, kShape.frames);
    curvature(*image, {{CurvatureKind::dx, &sink}}, {}, execution_);
    counts.push_back(hog({{image}, {image}}, {}, {}, execution_).at("ngood"));
  }
  expect_same(on_host(maps[1]), on_host(maps[0]));
  EXPECT_EQ(counts[1], counts[0]);
}

TEST_P(MendingOnGpu, KernelsVouchForNoFrameWithAFlaw) {
  constexpr Index kWidth = 204;
  constexpr Index kHeight = 80;
  execution_.warn = [](const std::string& /*message*/) {};
  const Job job(execution_);
  std::mt19937 random(2);
  std::vector<float> clean(kWidth * kHeight);
  const auto view_of = [&](std::vector<float>& pixels) {
    return View<float>{pixels.data(), kWidth, kHeight};
  };
  const auto resident = [&](const std::vector<float>& pixels, const Shape& shape) {
    return gpu::ResidentSource(
        {*context_, gpu::Queue(*context_, job).upload(pixels), PixelType::float32, shape});
  };
  const auto results = [&](const Source& image, std::optional<double> missing) {
    std::vector<float> map(clean.size());
    MemorySink sink(view_of(map), image.shape().frames);
    CurvatureOptions options;
    options.missing = missing;
    std::vector<Index> blanks;
    for (const double sigma : {0, 1}) {
      options.sigma = sigma;
      curvature(image, {{CurvatureKind::dx, &sink}}, options, execution_);
      blanks.push_back(std::ranges::count_if(map, [](float each) { return std::isnan(each); }));
    }
    HogOptions how;
    how.missing = missing;
    const gpu::ResidentSource other = resident(clean, image.shape());
    const HogResult pairs = hog({{&image}, {&other}}, {}, how, execution_);
    return std::tuple(blanks, pairs.at("ngood"), pairs.at("ngood", image.shape().frames - 1),
                      static_cast<float>(pairs.at("pearsonr")));
  };
  // A pair's high level is taken off only after a first try. Cubes with one are copied.
  for (const auto& [frames, level] : {std::pair<Index, float>{1, 1e7F}, {2, 10}}) {
    std::ranges::generate(clean,
                          [&, from = level] { return from + static_cast<float>(random() % 50); });
    for (const float flaw : {level, 0.0F, -999.0F, 1e20F, INFINITY, 7.0F, 8.0F}) {
      const Index length = flaw == INFINITY ? 1 : flaw == 8 ? 12 * kWidth : 6;
      for (const Index first : {Index{0}, 20 * kWidth + 100, std::ssize(clean) - length}) {
        std::vector<float> pixels = clean;
        std::fill_n(&pixels[first], length, flaw);
        const MemorySource host(view_of(pixels), frames);
        const auto missing = flaw == 7 ? std::optional(7.0) : std::nullopt;
        EXPECT_EQ(results(resident(pixels, host.shape()), missing), results(host, missing));
      }
    }
  }
}

TEST_P(MendingOnGpu, HogFindsAStripeThatIsNarrowerThanItsKernel) {
  execution_.warn = [](const std::string& /*message*/) {};
  std::mt19937 random(3);
  std::normal_distribution<float> noise(50, 5);
  HogOptions options;
  options.sigma = 3;
  using Stripe = std::tuple<bool, Index, Index>;  // Whether it is upright, its place and its width.
  for (const auto& [upright, first, width] :
       {Stripe{true, 40, 7}, {true, 61, 1}, {false, 47, 7}, {false, 58, 1}}) {
    std::vector<float> pixels(kPixels);
    for (Index i = 0; i < kPixels; ++i) {
      const Index at = upright ? i % kShape.width : i / kShape.width % kShape.height;
      pixels[i] = at >= first && at < first + width ? 20 : noise(random);
    }
    const Index lost = (width + 2 * 12) * (upright ? kShape.height : kShape.width);
    const MemorySource host = on_host(pixels);
    const gpu::ResidentSource resident = on_gpu(pixels);
    for (const Index last : {0, 1}) {
      const auto usable = [&](const Source& image) {
        HogInputs inputs{{&image}, {&image}};
        inputs.first.channels = inputs.second.channels = {0, last};
        return hog(inputs, {}, options, execution_).at("ngood");
      };
      EXPECT_EQ(usable(host), kShape.width * kShape.height - lost);
      EXPECT_EQ(usable(resident), usable(host));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, MendingOnGpu, each_gpu_backend());

}  // namespace
}  // namespace etendue
