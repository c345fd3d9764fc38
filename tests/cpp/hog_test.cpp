#include "etendue/hog.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "etendue/error.hpp"
#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue {
namespace {

TEST(Hog, RampsAtRightAnglesAreWhollyCrossed) {
  Image<float> along_x(40, 30);
  Image<std::uint16_t> along_y(40, 30);
  for (Index i = 0; i < along_x.size(); ++i) {
    along_x.data()[i] = static_cast<float>(i % 40);
    along_y.data()[i] = static_cast<std::uint16_t>(i / 40);
  }
  HogOptions options;
  options.ksz = 3;
  const HogResult result = hog(along_x.view(), along_y.view(), options);
  EXPECT_EQ(result.at("ngood"), 1200);
  EXPECT_NEAR(result.at("V"), -std::sqrt(2 * 1200), 1e-4);
  EXPECT_NEAR(result.at("meanphid"), std::acos(0), 1e-6);
  EXPECT_THROW(result.at("s_V"), ArgumentError);
  EXPECT_THROW(result.at("V", 0, 1), ArgumentError);
  EXPECT_THROW(hog(along_x.view(), along_y.view().rows(0, 29)), DataError);
  EXPECT_THROW(hog(HogInputs{}), ArgumentError);
}

class HogInPlace : public GpuTest<> {
 protected:
  // The pixels lie among NaNs, which any step outside them would spread. The maps are large enough
  // for the significance to come from their cells: that of smaller ones is found on the host.
  void check(const Shape& shape, const HogOptions& options,
             const std::array<HogChannels, 2>& channels, HogField field = HogField::image) {
    const Index pitch = shape.width + 3;
    gpu::ResidentPixels pixels{
        *context_, {}, PixelType::float32, shape, pitch, (shape.height + 1) * pitch, pitch + 1};
    std::vector<float> memory(pixels.index_of(shape.frames), std::nanf(""));
    Image<float> packed(shape.width, shape.height * shape.frames);
    std::minstd_rand random(7);
    const double unit = field == HogField::angle ? 0.006 : 1;  // Radians stay within a turn.
    for (Index y = 0; y < packed.height(); ++y) {
      std::generate_n(packed.row(y), shape.width, [&] {
        return static_cast<float>(unit * static_cast<double>(random() % 1000));
      });
      std::copy_n(packed.row(y), shape.width,
                  &memory[pixels.index_of(y / shape.height, y % shape.height)]);
    }
    const Job job(execution_);
    pixels.buffer = gpu::Queue(*context_, job).upload(memory);

    const auto compare = [&](const Source& cube) {
      HogInputs inputs{
          {&cube}, {&cube}, field, field == HogField::stokes_healpix ? &cube : nullptr};
      inputs.first.channels = channels[0];
      inputs.second.channels = channels[1];
      return hog(inputs, {}, options, execution_);
    };
    const HogResult expected = compare(MemorySource(packed.view(), shape.frames));
    const Index before = gpu::bytes_moved();
    const HogResult found = compare(gpu::ResidentSource(pixels));
    EXPECT_LT(gpu::bytes_moved() - before, shape.width * shape.height);
    for (std::size_t i = 0; i < expected.statistics.size(); ++i) {
      const auto& [name, values] = expected.statistics[i];
      for (std::size_t pair = 0; pair < values.size(); ++pair) {
        // A channel against itself has no s_Zx.
        if (std::isnan(values[pair]) && std::isnan(found.statistics[i].values[pair])) continue;
        // The host has its own sine.
        const double slack = field == HogField::angle ? 1e-4 : 0;
        EXPECT_NEAR(found.statistics[i].values[pair], values[pair], slack) << name;
      }
    }
  }
};

TEST_P(HogInPlace, Pairs) {
  HogOptions options;
  options.ksz = 2;
  for (const Shape shape : {Shape{459, 451, 3}, Shape{1031, 1021, 3}}) {
    check(shape, options, {{{2, 2}, {1, 1}}});
  }
}

TEST_P(HogInPlace, ChosenChannelsOfCubes) {
  HogOptions options;
  options.ksz = 3;
  options.null_tests = true;
  check({459, 451, 7}, options, {{{1, 6, 2}, {0, 6, 3}}});
}

TEST_P(HogInPlace, FieldsOfAnglesAndOfStokesParameters) {
  for (const HogField field : {HogField::angle, HogField::stokes_healpix}) {
    check({459, 451, 3}, {}, {{{2, 2}, {1, 1}}}, field);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, HogInPlace, each_gpu_backend());

}  // namespace
}  // namespace etendue
