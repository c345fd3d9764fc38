// What only the C++ interface to files can reach. tests/formats has the rest.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <limits>

#include "core/pool.hpp"
#include "etendue/error.hpp"
#include "etendue/io.hpp"

namespace etendue {
namespace {

class Formats : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string contents(const std::string& name, std::size_t most = 1000) const {
    std::string text(most, '\0');
    text.resize(std::ifstream(folder_ / name).read(text.data(), std::ssize(text)).gcount());
    return text;
  }

  std::filesystem::path folder_ = testing::TempDir() + "etendue-" + std::to_string(getpid());
};

TEST_F(Formats, RowsGoInAnyOrderAndType) {
  for (const char* name : {"a.fits", "a.fits.gz", "a.tif", "a.h5", "a.npy"}) {
    const auto file = create_output(folder_ / name);
    Sink& sink = file->add_image({}, {3, 5, 2}, PixelType::int16, {});
    run_in_pool(15, 4, [&](Index task, int /*worker*/) {
      const Index row = task * 7 % 15;
      const std::vector<double> values = {static_cast<double>(row), -1};
      sink.write(row / 5, row % 5, View<const double>{values.data(), 2, 1});
    });
    std::vector<float> found(6, 9);
    const View<float> spaced{found.data(), 2, 2, 3};
    EXPECT_THROW(sink.write(2, 4, spaced), ArgumentError);
    file->commit();
    const auto image = open_image(folder_ / name);
    image->read(2, 1, spaced);
    EXPECT_EQ(found, (std::vector<float>{11, -1, 9, 12, -1, 9})) << name;
    EXPECT_THROW(image->read(3, 0, spaced), ArgumentError);
  }
}

// Only the last row is written, so the file takes next to no room on the disk.
TEST_F(Formats, TiffPast4GBIsBig) {
  std::vector<std::uint16_t> row(1024, 7);
  const View<std::uint16_t> view{row.data(), 1024, 1};
  for (const Index frames : {2047, 2049}) {
    const auto file = create_output(folder_ / "a.tif", IfExists::replace);
    file->add_image({}, {frames, 1024, 1024}, PixelType::uint16, {}).write(frames - 1, 1023, view);
    file->commit();
    EXPECT_EQ(contents("a.tif", 3), frames == 2047 ? "II*" : "II+");
    row.back() = 0;
    open_image(folder_ / "a.tif")->read(frames - 1, 1023, view);
    EXPECT_EQ(row.back(), 7);
  }
}

TEST_F(Formats, CsvHasTheFewestDigitsThatReadBack) {
  const std::vector<float> singles = {0.1F, 3, -std::numeric_limits<float>::quiet_NaN(), 1e30F};
  const std::vector<double> doubles = {0.1 + 0.2, -std::numeric_limits<double>::infinity()};
  const std::vector<std::uint64_t> integers = {0, ~std::uint64_t{0}};
  const auto file = create_output(folder_ / "a.csv");
  const std::vector<Column> columns = {{"p", PixelType::float32, 2, {}},
                                       {"a,\"b\"", PixelType::float64, 1, {}},
                                       {"=n", PixelType::uint64, 1, {}}};
  const std::vector<ConstAnyView> values = {View<const float>{singles.data(), 2, 2},
                                            View<const double>{doubles.data(), 1, 2},
                                            View<const std::uint64_t>{integers.data(), 1, 2}};
  file->add_table("T", columns, {}).append(values);
  EXPECT_THROW(file->add_table("U", columns, {}), ArgumentError);
  file->commit();
  EXPECT_EQ(contents("a.csv"),
            "p_0,p_1,\"a,\"\"b\"\"\",'=n\n"
            "0.1,3.0,0.30000000000000004,0\n"
            "nan,1e+30,-inf,18446744073709551615\n");
}

TEST_F(Formats, ImageKeyBesideAStackGivesFrameKeys) {
  const std::vector<int> keys = {2, 1, 0};
  const auto file = create_output(folder_ / "a.nxs");
  file->add_image({}, {3, 4, 5}, PixelType::uint16, {});
  file->add_image("image_key", {3}, PixelType::uint8, {})
      .write(0, 0, View<const int>{keys.data(), 3, 1});
  file->commit();
  EXPECT_EQ(open_image(folder_ / "a.nxs")->description().frame_keys, keys);
}

TEST_F(Formats, ADescriptionSurvivesEveryFormat) {
  const Axes axes = {3, 2, 4, 5};
  Description image = describe({}, axes);
  image.axes = {{"t", 3, 0.5, "s"}, {"c", 2}, {"y", 4, 0.25, "um"}, {"x", 5, 0.125, "um"}};
  image.unit = "Jy/beam";
  image.gain = 1.5;
  image.beam = Beam{0.2, 0.1, 30};
  image.angles = AngleConvention{"+y", "-x"};
  image.frame_keys = {2, 1, 0, 0, 0, 3};
  image.frame_angles = {0, 0, 0.1, 60, 120, 1.0 / 3};
  image.frame_times = {0, 1, 2, 3, 4, 5.5};
  Header header;
  store(image, header);
  for (const char* name : {"a.fits", "a.tif", "a.ome.tif", "a.h5", "a.nxs"}) {
    SCOPED_TRACE(name);
    const auto file = create_output(folder_ / name);
    file->add_image({}, axes, PixelType::uint8, header);
    file->add_image("FLAT", {4, 5}, PixelType::uint8, header);
    file->commit();
    const Description found = open_image(folder_ / name)->description();
    EXPECT_EQ(found.axes, image.axes);
    EXPECT_EQ(std::tie(found.unit, found.gain, found.beam, found.angles),
              std::tie(image.unit, image.gain, image.beam, image.angles));
    EXPECT_EQ(std::tie(found.frame_keys, found.frame_angles, found.frame_times),
              std::tie(image.frame_keys, image.frame_angles, image.frame_times));
    const Description flat = open_image(folder_ / name, "FLAT")->description();
    EXPECT_EQ(flat.axes, std::vector(image.axes.begin() + 2, image.axes.end()));
    EXPECT_TRUE(flat.frame_keys.empty());
  }
  const std::vector<FrameAxis> named = image.frame_axes();
  ASSERT_EQ(named.size(), 2U);
  EXPECT_EQ(named[0].place_of(5), 2);
  EXPECT_EQ(named[1].place_of(5), 1);
}

TEST_F(Formats, ImageJsDescriptionFollowsTheStack) {
  Header header;
  header.set("DESCRIP", "ImageJ=1.53\nimages=6\nchannels=2\nslices=3\nunit=mm\n");
  for (const Index frames : {4, 6}) {
    const auto file = create_output(folder_ / "a.tif", IfExists::replace);
    file->add_image({}, {frames, 2, 5}, PixelType::uint8, header);
    file->commit();
    EXPECT_EQ(open_image(folder_ / "a.tif")->axes(),
              frames == 4 ? (Axes{4, 2, 5}) : (Axes{3, 2, 2, 5}));
    EXPECT_NE(
        contents("a.tif").find(frames == 4 ? "1.53\nunit=mm\nimages=4\n" : "slices=3\nunit=mm\n"),
        std::string::npos);
  }
}

TEST_F(Formats, AnOutputBeyondTheLimitsIsRefused) {
  for (const char* name : {"a.fits", "a.tif", "a.h5", "a.npy"}) {
    const Axes axes(4, 1 << 20);
    EXPECT_THROW(create_output(folder_ / name)->add_image({}, axes, PixelType::uint8, {}),
                 ArgumentError);
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
}

}  // namespace
}  // namespace etendue
