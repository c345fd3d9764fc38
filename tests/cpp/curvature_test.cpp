// Curvature and blobs through the public C++ interface.
#include "etendue/curvature.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "etendue/error.hpp"

namespace etendue {
namespace {

TEST(Curvature, MeasuresAndFindsASpotInPartOfALargerImage) {
  Image<float> image(60, 41);
  for (Index i = 0; i < image.size(); ++i) {
    image.data()[i] = std::exp(-(std::pow(i % 60 - 30, 2) + std::pow(i / 60 - 20, 2)) / 50);
  }
  const View<float> part = image.view().columns(5, 50);
  EXPECT_NEAR(curvature(part).row(20)[25], -1.0 / 25, 2e-3);

  BlobOptions options;
  options.max_sigma = 10;
  options.threshold = 0.1;
  const std::vector<Blob> found = blobs(part, options);
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].x, 25);
  EXPECT_EQ(found[0].sigma, 5);
  EXPECT_THROW(curvature(part.rows(0, 0)), DataError);
  EXPECT_THROW(curvature(MemorySource(part), {}), ArgumentError);
}

#ifndef __SANITIZE_ADDRESS__
// Flat but for one pixel near the end, past 2^31 others. It checks its own curvature.
class VastPlain final : public Source, public Sink {
 public:
  static constexpr Index kSide = 46400;
  static constexpr Index kPeak = kSide - 9;

  Shape shape() const override { return {kSide, kSide}; }
  PixelType type() const override { return PixelType::float32; }

  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    for (Index y = 0; y < rows.height; ++y) {
      std::fill_n(rows.row(y), rows.pitch, std::byte{0});
      if (first_row + y == kPeak) rows.as<float>().row(y)[kPeak] = 1;
    }
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    written += rows.height;
    if (kPeak < first_row || kPeak >= first_row + rows.height) return;
    at_peak = rows.as<const float>().row(kPeak - first_row)[kPeak];
  }

  std::atomic<Index> written = 0;
  float at_peak = 0;
};

TEST(Curvature, StreamsMoreThanTwoBillionPixels) {
  VastPlain plain;
  Execution execution;
  execution.device = {Backend::cpu};
  execution.memory = Index{64} << 20;
  curvature(plain, {{CurvatureKind::mean, &plain}}, {}, execution);
  EXPECT_EQ(plain.written, VastPlain::kSide);
  EXPECT_FLOAT_EQ(plain.at_peak, -0.5F);
}
#endif

}  // namespace
}  // namespace etendue
