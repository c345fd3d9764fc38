#include <cstdio>
#include <etendue/rht.hpp>
#include <vector>

int main() {
  constexpr etendue::Index kSide = 101;
  std::vector<float> pixels(kSide * kSide);
  for (etendue::Index i = 0; i < kSide; ++i) pixels[i * kSide + i] = 1;
  etendue::RhtOptions options;
  options.thresh = 0.5;
  const auto maps = etendue::rht(etendue::View<const float>{pixels.data(), kSide, kSide}, options);
  std::printf("%.1f\n", maps.angle.row(kSide / 2)[kSide / 2]);
}
