// Clark's transform as published: for each pixel, a loop over its disc and a loop over each line.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

// `disc` and `taps` are offsets in the image; line k is taps[starts[k]] up to taps[starts[k + 1]].
// The image has no missing pixels, and the maps start as zeros. Sums are not normalised.
extern "C" void direct_rht(const float* image, int width, int height, int smr, int radius,
                           const int* disc, int area, const int* taps, const int* starts,
                           int angles, const double* cos2, const double* sin2, double thresh,
                           float* sums, float* angle) {
  std::vector<std::uint8_t> bitmap(static_cast<std::size_t>(width) * height);
  for (std::ptrdiff_t y = smr; y < height - smr; ++y) {
    for (std::ptrdiff_t at = y * width + smr; at < (y + 1) * width - smr; ++at) {
      double sum = 0;
      for (int i = 0; i < area; ++i) sum += image[at + disc[i]];
      bitmap[at] = image[at] > static_cast<float>(sum) / static_cast<float>(area) ? 1 : 0;
    }
  }
  const int border = smr + radius;
  for (std::ptrdiff_t y = border; y < height - border; ++y) {
    for (std::ptrdiff_t at = y * width + border; at < (y + 1) * width - border; ++at) {
      double sum = 0;
      double q = 0;
      double u = 0;
      for (int k = 0; k < angles; ++k) {
        int count = 0;
        for (int i = starts[k]; i < starts[k + 1]; ++i) count += bitmap[at + taps[i]];
        const double length = starts[k + 1] - starts[k];
        const double power = std::max(count / length - thresh, 0.0);
        sum += power;
        q += power * cos2[k];
        u += power * sin2[k];
      }
      sums[at] = static_cast<float>(sum);
      angle[at] = static_cast<float>(0.5 * std::atan2(u, q));
    }
  }
}
