// How alike the orientations of one map are at each distance. For unrelated maps, the variance of a
// sum of cosines is the sum over lags of the product of their two covariances.
#pragma once

#include "hog/passes.hpp"
#include "hog/significance/texture_simd.hpp"

namespace etendue::gradients {

struct Texture {
  struct InCell {
    double filled = 0;        ///< The share of its pixels that is usable.
    double mean_square = 1;   ///< Of their weights.
    std::vector<Ring> rings;  ///< Only the short ones, and none if the cell is empty.
  };

  Moments whole;
  std::vector<Ring> rings;  ///< From lag 0 outward.
  std::vector<InCell> cells;
};

struct TextureRequest {
  Index channel = 0;           ///< Among those chosen.
  std::vector<Moments> cells;  ///< Those with a count are measured. Empty to measure nothing.
};

/// Whether measuring them might not fit in memory beside the main pass's workers.
bool textures_need_room(const Setup& setup);

/// On the CPU.
std::vector<Texture> textures_of(const Setup& setup, int side,
                                 const std::vector<TextureRequest>& requests);

/// Of the pixels that two maps share.
struct Overlap {
  double count = 0;
  double effective = 0;  ///< The count that their weights are worth.
  bool centred = true;   ///< The product of the mean orientations is taken off the sum.
  double likeness = 0;   ///< The mean of cos 2phi, less that product.
};

/// How many times larger the variance is than for independent pixels.
double pixels_per_angle(const Cells& cells, const Texture& a, const Texture& b,
                        const Overlap& overlap);

}  // namespace etendue::gradients
