// How far a sum of cosines lies from what unrelated maps would give. docs/hog.md has the method.
#pragma once

#include "hog/significance/texture.hpp"

namespace etendue::gradients {

/// At most 8 by 8 cells that are wide against the kernel, inside a rim where the edges bend
/// gradients.
Cells cells_for_significance(const Plan& plan);

/// The last two are in the unit of kCos.
struct Evidence {
  double significance = 0;
  double error = 0;
  double uniform = 0;  ///< What the maps' mean orientations account for.
};

/// For the pairs of one pass. Where many cells have pixels, their scatter gives the error. Where
/// few do, it takes the two maps' textures, which cost another look at the pixels.
class Significance {
 public:
  Significance(const Setup& setup, const Pass& pass, const Totals& totals);

  /// For the pairs from `first` on, from any thread. It is NaN for a pair without pixels, and for
  /// one that needs textures until those are measured.
  void find(Index first, std::span<const Sums> sums, std::span<Evidence> found);

  bool needs_textures(Index pair) const { return needs_textures_[pair] != 0; }

  /// After `find` for every pair. False if none needs them.
  bool measure_textures();

 private:
  using Scatters = std::array<double, kScatters>;

  const Moments& moments(int side, Index cell, Index channel) const {
    return totals_.moments.at(side)[cell * counts_.at(side) + channel];
  }
  void find_scatter(Index first);
  Scatters scatter_of(Index pair) const;
  /// The significance is Student's t if it sets `freedom`.
  Evidence of(Index pair, const Sums& sums, double& freedom);
  Evidence by_textures(Index pair, const Sums& sums, const Scatters& scatter) const;

  const Setup& setup_;
  const Pass& pass_;
  const Totals& totals_;
  Block counts_;
  std::vector<Index> inner_;  // The cells inside the rim.
  double cell_area_ = 0;
  std::vector<double> own_scatter_;  // If the totals have only cells.
  std::vector<char> needs_textures_;
  std::array<std::vector<Texture>, 2> textures_;
};

/// From each pair's own significance. `either_sign` is for a vector field.
HogPeak find_peak(std::span<const double> significances, Index channels2, bool either_sign);

}  // namespace etendue::gradients
