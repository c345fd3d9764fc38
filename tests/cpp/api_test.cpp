// The public C++ interface, as a program outside the project uses it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numbers>

#include "etendue/error.hpp"
#include "etendue/io.hpp"
#include "etendue/rht.hpp"

namespace etendue {
namespace {

Image<float> horizontal_ridge(Index side) {
  Image<float> image(side, side);
  for (Index y = 0; y < side; ++y) std::fill_n(image.row(y), side, std::abs(y - side / 2) < 2);
  return image;
}

RhtOptions small_window() {
  RhtOptions options;
  options.wlen = 15;
  options.smr = 4;
  return options;
}

TEST(Api, FindsARidgeInPartOfALargerImage) {
  const Image<float> image = horizontal_ridge(61);
  const RhtMaps maps = rht(image.view().columns(5, 41), small_window());
  EXPECT_EQ(maps.backprojection.width(), 41);
  EXPECT_FLOAT_EQ(maps.backprojection.row(30)[20], 1);
  EXPECT_NEAR(std::abs(maps.angle.row(30)[20]), std::numbers::pi / 2, 1e-5);
  EXPECT_TRUE(std::isnan(maps.angle.row(12)[20]));
}

TEST(Api, ErrorsSayWhoseFaultItIs) {
  const Image<float> image = horizontal_ridge(20);
  RhtOptions even = small_window();
  even.wlen = 4;
  EXPECT_THROW(rht(image.view(), even), ArgumentError);
  EXPECT_THROW(rht(image.view(), small_window()), DataError);
  EXPECT_THROW(open_image("no such file.fits"), FileError);
}

TEST(Api, AnExceptionFromProgressCancels) {
  struct Stop {};
  Execution execution;
  execution.threads = 1;
  execution.progress = [](double /*fraction*/) { throw Stop{}; };
  EXPECT_THROW(rht(horizontal_ridge(61).view(), small_window(), execution), Stop);
}

TEST(Api, AFileAppearsOnlyWhenCommitted) {
  const auto path = std::filesystem::path(testing::TempDir()) /
                    ("etendue-api-" + std::to_string(getpid()) + ".fits");
  const Image<float> image = horizontal_ridge(9);
  Header header;
  header.set("OBJECT", "Barnard's Loop");
  const auto output = create_output(path);
  output->add_image({}, {9, 9}, PixelType::uint16, header).write(0, 0, image.view());
  EXPECT_FALSE(std::filesystem::exists(path));
  output->commit();

  const auto input = open_image(path);
  std::filesystem::remove(path);
  Image<float> read(9, 9);
  input->read(0, 0, read.view());
  EXPECT_EQ(input->type(), PixelType::uint16);
  EXPECT_EQ(input->header().text("OBJECT"), "Barnard's Loop");
  EXPECT_TRUE(std::equal(read.data(), read.data() + read.size(), image.data()));
}

}  // namespace
}  // namespace etendue
