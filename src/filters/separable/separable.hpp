// Separable filters. Every back end adds the same terms in the same order, and so gives the same
// bits. separable_gpu.hpp has the GPU's side.
#pragma once

#include <span>
#include <vector>

#include "engine/input.hpp"

namespace etendue::filters {

/// The weights of a filter along one axis. They are even or odd about their middle.
struct Taps {
  /// From the weights of pixels -radius to radius, as `gaussian_weights` gives them. Zeros extend
  /// them to `radius` if that is larger.
  explicit Taps(std::span<const double> all, int least_radius = 0);

  int radius = 0;
  bool odd = false;

  /// Weight t is for the pixel `radius - t` after the middle, plus or minus the one as far before.
  /// So the middle's is halved. Taking the pair first gives mirror images the same bits.
  std::vector<float> weights;
};

/// A correlation down the columns and then along the rows, or the sum of two such terms.
struct Separable {
  struct Weights {
    float first = 0;  ///< Of the first term.
    float second = 0;
  };

  /// The weights are as for `Taps`.
  Separable(std::span<const double> along_x, std::span<const double> along_y);

  /// A Gaussian, or its derivative of these orders.
  static Separable gaussian(double sigma, int order_x = 0, int order_y = 0);

  /// Of two filters with one even term each and the same radius, as a Laplacian is. It costs little
  /// more than one.
  static Separable sum(Separable first, const Separable& second);

  int radius = 0;
  int terms = 1;
  bool odd_down = false;
  bool odd_across = false;
  std::vector<Weights> down;
  std::vector<Weights> across;
};

/// An input that filters of up to `reach` can read, on any device.
engine::Input filter_input(const Source& source, Index reach, engine::Edge edge);

/// About what a filter costs one thread for each pixel.
inline double filter_seconds(const Separable& filter) {
  return (filter.terms == 1 ? 1e-10 : 1.4e-10) * (filter.radius + 5);
}

/// Rows are filtered in whole steps of this many pixels.
inline constexpr Index kFilterStep = 64;

/// The widest block that is filtered at once.
inline constexpr Index kFilterColumns = 17 * kFilterStep;

/// Filters on one thread of the CPU.
class CpuFilter {
 public:
  /// Of its scratch space.
  static Index bytes(Index radius);

  /// Fills `to` from the pixels at `corner` and on, which lie in a tile of a `filter_input`. The
  /// rows of `to` have room for whole steps. Results that are not finite become NaN.
  void apply(const Separable& filter, const float* corner, Index pitch, View<float> to);

 private:
  Image<float> lines_;
};

/// The first pass for a volume: `frames` lie about one, as far as any of the `taps` reach. Each of
/// those has a view in `to`, which may then be filtered as an image. Give frames with their halos.
void filter_frames(std::span<const Taps> taps, std::span<const View<const float>> frames,
                   std::span<const View<float>> to);

}  // namespace etendue::filters
