#include "etendue/hog.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "etendue/error.hpp"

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

}  // namespace
}  // namespace etendue
